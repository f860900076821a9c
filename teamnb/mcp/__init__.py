"""A room's tools over MCP, as one named member. This is what `teamnb mcp` runs."""

from contextlib import suppress
from typing import Any, NamedTuple

from mcp.server.lowlevel import Server

from teamnb.agents.outside.serving import server_of
from teamnb.api.hub import Hub
from teamnb.api.inside import seat_of
from teamnb.api.lookup import find_room
from teamnb.api.room import Room
from teamnb.domain import names
from teamnb.domain.errors import NotFoundError
from teamnb.mcp import agent, person


class Served(NamedTuple):
    """A server, and the room and member that it acts for."""

    server: Server[Any]
    place: str


def as_person(room: Room) -> Server[Any]:
    """A server that acts as the person whom `room` acts as. It runs nobody's work."""
    return server_of(person.Person(seat_of(room)), person.INSTRUCTIONS)


def as_agent(room: Room, name: str, patience: float = 900) -> Server[Any]:
    """A server for a member added with `run=teamnb.mcp_client()`. The room's hub runs no other from then on."""
    return server_of(agent.Agent(seat_of(room), name, patience), agent.INSTRUCTIONS)


def as_member(hub: Hub, room: str | None, name: str, sponsor: str | None, add: bool, patience: float) -> Served:
    """A server for the person of that name, if this home folder can act as one, or else for the agent."""
    if not (add or sponsor):
        with suppress(NotFoundError):
            found = find_room(hub, room, name)
            return Served(as_person(found), _place(found, name))
    found = find_room(hub, room, sponsor)
    if add:
        agent.add_unless_present(found, name)
    return Served(as_agent(found, name, patience), _place(found, name))


def _place(room: Room, name: str) -> str:
    return f"{seat_of(room).engine.store.path}/{seat_of(room).id}/{names.fold(name)}"

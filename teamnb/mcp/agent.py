"""A client that acts as an agent. This process holds that member's runs, and no other's."""

import asyncio
import json
from contextlib import suppress
from typing import Any

from teamnb.agents import threads
from teamnb.agents.code import Code
from teamnb.agents.offers import Offer
from teamnb.agents.outside import kinds, tools
from teamnb.agents.outside.tools import Reply
from teamnb.api.room import Room
from teamnb.api.seat import Seat
from teamnb.domain import names
from teamnb.domain.errors import InvalidError, NotAllowedError, NotFoundError, TeamError
from teamnb.domain.fingerprints import MCP_CLIENT, Fingerprint
from teamnb.domain.records import MemberRow
from teamnb.mcp import inbox
from teamnb.mcp.desk import Desk
from teamnb.operations import members, surface

INSTRUCTIONS = (
    "You are an agent in a team's room. Call inbox_wait to get your next task or message, and end each with "
    "task_report: for a message, its `result` is your reply. In long work, report `progress` now and then. After "
    "task_assign or question_ask, call inbox_wait: your task comes back with the results. guide_read explains the rest."
)


def add_unless_present(room: Room, name: str) -> None:
    if all(names.fold(each.name) != names.fold(name) for each in room.members()):
        room.add(name, run=kinds.mcp_client())


def _member_named(seat: Seat, name: str) -> MemberRow:
    found = {each.name: each for each in seat.channel.call(members.member_rows)}
    member = next((each for each in found.values() if names.fold(each.name) == names.fold(name)), None)
    if member is None:
        raise NotFoundError(
            f"No member {name!r} in {seat.name!r}. {names.suggestion(name, found, 'Members')} --add makes a new agent."
        )
    if member.spec is None or member.spec.code != Fingerprint(MCP_CLIENT).current():
        raise NotAllowedError(
            f"{member.name!r} is not an MCP member of yours. Choose a new name with --add, "
            "or add one with room.add(name, run=teamnb.mcp_client())."
        )
    return member


class Agent:
    def __init__(self, seat: Seat, name: str, patience: float) -> None:
        if not 0 < patience < float("inf"):
            raise InvalidError(f"--patience {patience}: give a number of seconds above 0.")
        self._call, self._engine = seat.channel.call, seat.engine
        self._member = member = _member_named(seat, name)
        assert member.spec
        self._call(surface.tools_offered, member.id)  # It refuses an agent that someone else brought.
        store, self._controller = self._engine.store, self._engine.controller
        self._desk = Desk(patience, min(patience, store.settings.lease), self._set_online)
        # One client does one thing at a time, even with the rows of a batch.
        store.settings.max_concurrent_runs = 1
        self._engine.outfit.only = frozenset()
        code = Code(self._desk, fingerprint=Fingerprint(MCP_CLIENT))
        self._engine.bind(member.agent or 0, code, member.spec, seat.id)
        self._controller.keeper.passive = False
        self._controller.keeper.activate(seat.id)
        self._controller.soon(self._desk.expect)

    def _set_online(self, online: bool) -> None:
        self._engine.outfit.only = frozenset([self._member.id] * online)
        with suppress(TeamError):  # The client is told why when it next calls.
            self._controller.keeper.refresh()
            self._controller.look_again()

    async def offered(self) -> list[Offer]:
        allowed = await threads.in_thread(lambda: self._call(surface.tools_offered, self._member.id))
        return [inbox.OFFER, tools.REPORT, *tools.offers_of(allowed)]

    async def call(self, name: str, arguments: dict[str, Any]) -> Reply:
        if name == "guide_read":
            return inbox.guide_with(INSTRUCTIONS)
        answer = asyncio.run_coroutine_threadsafe(self._answer(name, arguments), self._controller._loop)  # noqa: SLF001
        return await asyncio.wrap_future(answer)

    async def _answer(self, name: str, arguments: dict[str, Any]) -> Reply:
        if name == "inbox_wait":
            seconds = inbox.seconds_in(arguments)
            self._operate("role_list", {})  # A member that was removed is told so, and does not wait for ever.
            self._controller.raise_crash()
            return await self._desk.wait(seconds)
        if self._desk.attended or name == "task_report":
            return await self._desk.call(name, arguments)
        return self._operate(name, arguments)

    def _operate(self, name: str, arguments: dict[str, Any]) -> Reply:
        return Reply.of(json.loads(self._call(surface.agent_operate, self._member.id, name, arguments)))

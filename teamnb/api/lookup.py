"""Finding a room that exists, here or elsewhere, for commands that must create nothing."""

from teamnb.api.hub import Home, Hub, resolve_home
from teamnb.api.room import Room
from teamnb.domain import names
from teamnb.domain.errors import InvalidError, NotFoundError
from teamnb.operations import membership
from teamnb.store.home import DATABASE, is_absent
lazy from teamnb.network import memberships
lazy from teamnb.network.dialing import Credentials


def passive_hub(home: Home, create: bool = False) -> Hub:
    """A hub that starts no run, for a process that is about to exit."""
    path = resolve_home(home)
    if not create and is_absent(path / DATABASE):
        raise NotFoundError(f"There is no teamnb home folder at {path}. Name one with --home or TEAMNB_HOME.")
    hub = Hub(path)
    hub._engine.controller.keeper.passive = True
    return hub


def _elsewhere(hub: Hub) -> list[tuple[str, str, Credentials]]:
    if not (hub.home / "joined").exists():
        return []
    return memberships.remembered(hub.home)


def find_room(hub: Hub, name: str | None, member: str | None = None) -> Room:
    """A room of this hub or one that it has joined, as its user or as the `member` that they joined as."""
    here, joined = hub._call(membership.room_names), _elsewhere(hub)
    known = list(dict.fromkeys([*here, *(room for room, _, _ in joined)]))
    if name is None and len(known) != 1:
        raise InvalidError(f"Say which room, with --room or TEAMNB_ROOM. {names.suggestion('', known, 'Rooms')}")
    wanted = names.fold(name or known[0])
    is_here = wanted in map(names.fold, here)
    for room, joined_as, credentials in joined:
        if names.fold(room) == wanted and (names.fold(joined_as) == names.fold(member) if member else not is_here):
            return hub._room_elsewhere(credentials)
    if not is_here:
        as_whom = f" that was joined as {member!r}" * bool(member)
        raise NotFoundError(f"No room {name or known[0]!r}{as_whom}. {names.suggestion(wanted, known, 'Rooms')}")
    return hub._room_of(hub._call(membership.seat_find, wanted, member))

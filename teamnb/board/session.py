"""One view's side of the conversation with the front end, whatever carries it: a widget's comm, or HTTP."""

import threading
import time
from typing import Any

from teamnb.api.inside import engine_of, seat_of
from teamnb.board.actions import HUB_ACTIONS, ROOM_ACTIONS
from teamnb.board.following import RoomFollower
from teamnb.board.lines import Json
from teamnb.board.lookups import LOOKUPS
from teamnb.board.pace import Section
from teamnb.commands import COMMANDS
from teamnb.domain import secrets
from teamnb.domain.errors import InvalidError, NotAllowedError, NotFoundError, TeamError
from teamnb.domain.records import Actor, plain
from teamnb.operations import feed_hub
lazy from teamnb.api.hub import Hub
lazy from teamnb.api.room import Room

HEARTBEAT = 2.0


class Session:
    """Shows one part of a room, or a hub's listing and whichever room is opened from it.

    Every message has a number, so that the front end can tell when it has missed one.
    """

    def __init__(self, hub: Hub | None, room: Room | None, part: str, read_only: bool = False) -> None:
        assert hub or room
        self._hub, self._part = hub, part
        self._read_only = read_only or (room is not None and getattr(seat_of(room).channel, "read_only", False))
        self.engine = seat_of(room).engine if room else engine_of(hub)  # type: ignore[arg-type]
        self.follower = RoomFollower(room, part) if room else None
        self._listing = Section(self._read_listing, drifts=True)
        # Held from making a message until it is sent, so that they leave in order.
        self.lock = threading.RLock()
        self.number = 0
        self._spoke = 0.0
        self._stale = False

    @property
    def subject(self) -> int:
        """The id of the room that it follows, or 0 for the hub."""
        follower = self.follower
        return follower.id if follower else 0

    @property
    def reader(self) -> Actor | None:
        """Who reads the room that it follows. Sessions with the same reader have the same `latest`."""
        follower = self.follower
        return follower.reader if follower else None

    def latest(self) -> int:
        try:
            if follower := self.follower:
                return follower.latest()
        except NotFoundError:
            if self._hub is None:
                raise
            # The room was destroyed, and the listing is still there to go back to.
            self.open(None)
        return self.engine.channel.call(feed_hub.feed_last_event)

    def picture(self) -> Json:
        """A message that replaces all that the view holds."""
        if self.follower:
            content = self.follower.picture()
        else:
            self._listing.load(latest := self.latest())
            content = {"latest": latest, "sections": {"hub": self._listing.value}}
        settings, self._stale = self.engine.store.settings, False
        setup = {
            "part": self._part,
            "hub": self._hub is not None,
            "read_only": self._read_only,
            "model": settings.model,
            "most_bytes": settings.max_attachment_bytes,
            "commands": [{"name": each.name, "usage": each.usage, "help": each.help} for each in COMMANDS],
        }
        return self._numbered(content | {"setup": setup})

    def look(self) -> Json:
        """A picture of this moment, which leaves the numbered messages undisturbed."""
        follower = self.follower
        return Session(self._hub, follower.room if follower else None, self._part).picture()

    def next(self, latest: int) -> Json | None:
        """The next message, if one is due: changes, a new picture, or a heartbeat."""
        follower = self.follower
        if follower and not self._stale and follower.holds_back(latest):
            return None
        if self._stale or (follower and follower.needs_picture(latest)):
            return self.picture()
        if follower:
            changes = follower.changes(latest)
        else:
            changes = {"sections": {"hub": self._listing.value}} if self._listing.follow(latest) else {}
        if changes:
            return self._numbered(changes)
        return self.heartbeat() if time.monotonic() - self._spoke >= HEARTBEAT else None

    def start_over(self) -> None:
        """Make the next message a whole picture."""
        self._stale = True

    def heartbeat(self) -> Json:
        self._spoke = time.monotonic()
        return {"after": self.number, "now": time.time()}

    def _numbered(self, content: Json) -> Json:
        self.number += 1
        self._spoke = time.monotonic()
        return content | {"number": self.number, "now": time.time(), "room": self.subject or None}

    def _read_listing(self) -> Json:
        call = self.engine.channel.call
        return {"rooms": plain(call(feed_hub.feed_rooms)), "agents": plain(call(feed_hub.feed_agents))}

    def answer(self, name: str, room: int | None, arguments: Json) -> Json:
        """Do what the front end asks, in the room that it names. Whatever goes wrong is told to whoever clicked."""
        try:
            return {"value": self._do(name, room, arguments)}
        except Exception as error:
            said = str(error) if isinstance(error, TeamError) else f"{type(error).__name__}: {error}"
            return {"error": secrets.redact(said)}

    def _do(self, name: str, room: int | None, arguments: Json) -> Any:
        if name == "open" and self._hub:
            return self.open(**arguments)
        if name in LOOKUPS:
            with self.lock:
                if self.follower is None or self.follower.id != room:
                    raise NotFoundError("That room is no longer open on this board.")
                return LOOKUPS[name](self.follower, **arguments)
        if self._read_only:
            raise NotAllowedError("This view only reads. Use room.board() in a notebook to act.")
        if name in HUB_ACTIONS and self._hub:
            if made := HUB_ACTIONS[name](self._hub, **arguments):
                self.open(made)
            return None
        if name in ROOM_ACTIONS:
            done = ROOM_ACTIONS[name](self._room(room), **arguments)
            if follower := self.follower:
                # Reading leaves no event.
                follower.sections["outline"].outdate()
            return done
        raise InvalidError(f"The board cannot do {name!r}. Reload the page.")

    def open(self, id: int | None) -> None:
        """Show one of the hub's rooms, or with None, its listing."""
        follower = None if id is None else RoomFollower(self._room(id), self._part)
        with self.lock:
            self.follower, self._stale = follower, True

    def _room(self, id: int | None) -> Room:
        if (follower := self.follower) and follower.id == id:
            return follower.room
        for room in self._hub.rooms() if self._hub else ():
            if seat_of(room).id == id:
                return room
        raise NotFoundError("That room no longer exists.")

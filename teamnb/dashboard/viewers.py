"""The pages that are open. Each asks for its next message, so one that has closed costs nothing."""

import json
import secrets
import threading
import time
from collections.abc import Mapping

from teamnb.api.inside import seat_of
from teamnb.board.lines import Json
from teamnb.board.pump import TICK
from teamnb.board.session import Session
from teamnb.dashboard.homes import Homes
from teamnb.domain.errors import InvalidError, NotFoundError

_MOST = 100
Query = Mapping[str, str]


class Viewers:
    def __init__(self, homes: Homes) -> None:
        self._homes = homes
        # The least recently used comes first.
        self._sessions: dict[str, Session] = {}
        self._lock = threading.Lock()

    def begin(self, query: Query) -> Json:
        """Start a session, at the room that the page had open if that is still there. With no home, there is none."""
        demo, found = query.get("demo") == "1", self._homes.found()
        home = query["home"] if query.get("home") in found else next(iter(found), "")
        about: Json = {"homes": list(found), "home": home}
        if not (demo or found):
            return about
        hub = self._homes.sample() if demo else self._homes.hub(found[home])
        session, id = Session(hub, None, "board", read_only=True), secrets.token_hex(8)
        wanted = query.get("room") or (str(seat_of(hub.rooms()[0]).id) if demo else "")
        if wanted.isdecimal():
            session.answer("open", None, {"id": int(wanted)})
        with self._lock:
            self._sessions = dict(list(self._sessions.items())[1 - _MOST :]) | {id: session}
        return about | {"session": id, "picture": session.picture()}

    def next(self, query: Query) -> Json:
        """Wait for the session's next message. A heartbeat comes within seconds."""
        session = self._session(query)
        while True:
            time.sleep(TICK)
            if session.engine.store.deleted:
                raise NotFoundError("The home folder was deleted.")
            with session.lock:
                if message := session.next(session.latest()):
                    return message

    def look(self, query: Query) -> Json:
        try:
            asked = json.loads(query.get("request", ""))
            name, room, arguments = str(asked["name"]), asked["room"], {**asked["arguments"]}
        except ValueError, TypeError, KeyError, RecursionError:
            raise InvalidError("`request` must be a JSON object with a name, a room and arguments.") from None
        return self._session(query).answer(name, room, arguments)

    def _session(self, query: Query) -> Session:
        id = query.get("session", "")
        with self._lock:
            if id not in self._sessions:
                raise NotFoundError("That session has ended. Begin another.")
            session = self._sessions[id] = self._sessions.pop(id)
        return session

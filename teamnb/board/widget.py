"""The board as a Jupyter widget."""

import os
import threading
import time
from typing import Any

import anywidget
import traitlets
lazy from IPython.display import display

from teamnb.board import assets, pump
from teamnb.board.lines import Json
from teamnb.board.saving import SavedCopy, in_kernel
from teamnb.board.session import Session
from teamnb.board.snapshot import html_of
from teamnb.board.uploads import Uploads
from teamnb.domain import secrets
from teamnb.domain.errors import NetworkError
from teamnb.domain.records import Actor

_RETRY = 3.0


class Board(anywidget.AnyWidget):
    """A live view of a room or a hub. Display it, or put it in any ipywidgets layout.

    `board.layout.height = "800px"` resizes it, and `board.close()` ends it.
    """

    _esm = assets.script()
    _css = assets.style()
    # A trait reaches a view that is made while the kernel is busy. Changes to it follow as messages.
    _picture: "traitlets.Dict[str, Any]" = traitlets.Dict().tag(sync=True)
    _token = traitlets.Unicode().tag(sync=True)

    def __init__(self, session: Session) -> None:
        super().__init__(_picture=session.picture(), _token=os.urandom(6).hex())
        self._session, self._uploads = session, Uploads()
        self._copy = SavedCopy(self._token, self._snapshot)
        # Whether a browser has said that it shows this board.
        self._seen = False
        self._repeat_after, self._painted = 0.5, time.monotonic()
        self._retry_at = 0.0
        self.on_msg(self._receive)
        if in_kernel():
            pump.wake(self)

    def _update(self, latest: dict[Actor | None, int]) -> None:
        """Send what has changed. `latest` holds the last event for each reader that has looked already."""
        session = self._session
        if time.monotonic() < self._retry_at:
            return
        try:
            with session.lock:
                if (reader := session.reader) not in latest:
                    latest[reader] = session.latest()
                if message := session.next(latest[reader]):
                    self._deliver(message)
                if self._may_have_missed():
                    self._repeat_after *= 2
                    self._deliver(session.picture())
            self._copy.refresh_when_settled(latest[reader])
        except Exception as error:
            self._retry_at, closed = time.monotonic() + _RETRY, session.engine.store.closed
            if closed:
                pump.rest(self)
            # What was read before the failure was never sent.
            session.start_over()
            why = "The hub was closed." if closed else secrets.redact(str(error))
            self.send({"ended": why, "away": isinstance(error, NetworkError)})

    def _may_have_missed(self) -> bool:
        """Messages sent while a view loads are lost, and it cannot say so until the running cell ends."""
        behind = self._session.number != self._picture["number"]
        return behind and not self._seen and time.monotonic() > self._painted + self._repeat_after

    def _deliver(self, message: Json) -> None:
        if "setup" in message:
            self._picture, self._painted = message, time.monotonic()
        else:
            self.send(message)

    def _receive(self, _: object, message: Json, buffers: list[memoryview]) -> None:
        kind = message.get("kind")
        if kind == "shown":
            self._seen = True
            pump.wake(self)
            with self._session.lock:
                self.send(self._session.heartbeat())
        elif kind == "hidden":
            pump.rest(self)
            # Another browser may still show it, and will say so.
            self.send({"resting": True})
        elif kind == "missed":
            self._session.start_over()
        elif kind == "piece":
            self._uploads.add(message["ask"], message["file"], buffers[0])
        elif kind == "ask" and message["name"] == "command":
            # A command may wait for the team, and the kernel has to stay free for Stop.
            threading.Thread(target=self._answer, args=[message], name="teamnb-command", daemon=True).start()
        elif kind == "ask":
            self._answer(message)

    def _answer(self, message: Json) -> None:
        arguments = message["arguments"]
        if "files" in arguments:
            arguments["files"] = self._uploads.take(message["ask"], arguments["files"])
        answer = self._session.answer(message["name"], message["room"], arguments)
        pump.note_watched(self._session.engine)
        self._update({})
        self.send(answer | {"ask": message["ask"]})

    def _snapshot(self) -> str:
        return html_of(self._session.look())

    def _ipython_display_(self) -> None:
        if not in_kernel():
            display({"text/plain": repr(self)}, raw=True)  # type: ignore[no-untyped-call]
            return
        with self._session.lock:
            if self._picture["latest"] != self._session.latest() or self._picture["number"] != self._session.number:
                self._deliver(self._session.picture())
        self._seen, self._repeat_after = False, 0.5
        pump.wake(self)
        data, metadata = super()._repr_mimebundle_() or ({}, {})
        display(data | {"text/html": "<span></span>"}, metadata=metadata, raw=True)  # type: ignore[no-untyped-call]
        self._copy.show(html_of(self._picture), self._picture["latest"])

    def _repr_mimebundle_(self, **_: Any) -> tuple[Json, Json]:
        data, metadata = super()._repr_mimebundle_() or ({}, {})
        return data | {"text/html": self._snapshot()}, metadata

    def close(self) -> None:
        """End it, and remove it from the page. The room goes on."""
        if hasattr(self, "_session"):
            pump.rest(self)
        super().close()

    def __repr__(self) -> str:
        follower = self._session.follower
        if follower is None:
            return "<Board of a hub's rooms>"
        outline = follower.sections["outline"].value
        return f"<Board of {outline['room']['name']!r}>" if outline else "<Board of a room>"

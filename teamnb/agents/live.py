"""The contexts kept in memory, with their child processes, within bounds."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import asynccontextmanager, suppress
from typing import Any, NamedTuple, Protocol

from teamnb.domain.records import Claim, Event
from teamnb.domain.settings import Settings
lazy from teamnb.agents.history import History
lazy from teamnb.agents.toolbox import Needs
lazy from teamnb.store.transaction import Tx

_ENDINGS = frozenset({"room_cleared", "room_closed", "room_archived", "room_destroyed", "member_removed"})


class Child(Protocol):
    async def close(self) -> None: ...


class _Key(NamedTuple):
    room: int
    member: int
    epoch: int
    # The task, for a row of a batch. 0 is the member's continuing context.
    row: int


class LiveContext:
    def __init__(self, key: _Key) -> None:
        self.history, self.key = History(), key
        self.children: dict[Hashable, Any] = {}


class LiveContexts:
    """A history can be rebuilt from the store, and a child started again, so the least recently used goes."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._idle: dict[_Key, LiveContext] = {}
        self._with_children: set[LiveContext] = set()
        self._closing: set[asyncio.Task[None]] = set()
        self._loop: asyncio.AbstractEventLoop | None = None

    @asynccontextmanager
    async def use(self, claim: Claim) -> AsyncIterator[LiveContext]:
        key = _Key(claim.task.room, claim.member.id, claim.member.epoch, claim.task.id if claim.task.isolated else 0)
        context, spent = self._idle.pop(key, None) or LiveContext(key), False
        try:
            yield context
            spent = bool(key.row)
        except asyncio.CancelledError:
            self._end_children(context)
            raise
        finally:
            if earlier := self._idle.pop(key, None):
                self._end_children(earlier)
            # A finished row will not be used again, so it is the first to go.
            self._idle = {key: context, **self._idle} if spent else {**self._idle, key: context}
            while len(self._idle) > self._settings.max_idle_contexts:
                self._end_children(self._idle.pop(next(iter(self._idle))))

    async def child[C: Child](self, needs: Needs, name: Hashable, make: Callable[[], C], *, shared: bool = False) -> C:
        """A run's child, once there is a place for it. A `shared` one serves all of its member's contexts here."""
        context = needs.context
        if self._loop is None:
            self._loop = asyncio.get_running_loop()
            needs.stage.channel.store.listeners.append(self._on_commit)
        await self._find_place(context)
        if name not in context.children:
            kin = (each for each in self._with_children if shared and each.key.member == context.key.member)
            context.children[name] = (
                next((each.children[name] for each in kin if name in each.children), None) or make()
            )
        child: C = context.children[name]
        return child

    async def _find_place(self, context: LiveContext) -> None:
        # A child that is still closing is still a process.
        while context not in self._with_children:
            if len(self._with_children) + len(self._closing) < self._settings.max_live_contexts:
                self._with_children.add(context)
            elif not self._closing and (idle := next((each for each in self._idle.values() if each.children), None)):
                self._end_children(idle)
            else:
                await asyncio.sleep(0.02)

    def release(self, context: LiveContext, name: Hashable) -> None:
        """Take a child from a context, and close it unless another context shares it."""
        child = context.children.pop(name)
        if not context.children:
            self._with_children.discard(context)
        if not any(each.children.get(name) is child for each in self._with_children):
            closing = asyncio.create_task(child.close())
            self._closing.add(closing)
            closing.add_done_callback(self._closing.discard)

    def _end_children(self, context: LiveContext) -> None:
        for name in list(context.children):
            self.release(context, name)

    def _on_commit(self, tx: Tx | None) -> None:
        """A room that is stopped or over, and a member that is removed, leave nothing running."""
        if tx is None or not self._with_children or not self._loop:
            return
        for event in map(Event._make, tx.events):
            if event.kind in _ENDINGS or event.kind == "room_paused":
                data = json.loads(event.data or "{}")
                if event.kind in _ENDINGS or data["why"] == "stopped":
                    with suppress(RuntimeError):  # The loop has closed.
                        self._loop.call_soon_threadsafe(self._vacate, event.room or data["room"], data.get("member"))

    def _vacate(self, room: int, member: int | None) -> None:
        for context in list(self._with_children):
            if context.key.room == room and member in (None, context.key.member):
                self._end_children(context)

    async def close(self) -> None:
        for context in list(self._with_children):
            self._end_children(context)
        self._idle.clear()
        await asyncio.gather(*self._closing, return_exceptions=True)

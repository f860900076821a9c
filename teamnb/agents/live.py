"""The contexts kept in memory, with their child processes, within bounds."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from teamnb.domain.records import Claim
from teamnb.domain.settings import Settings

if TYPE_CHECKING:
    from teamnb.agents.history import History


class Child(Protocol):
    async def close(self) -> None: ...


C = TypeVar("C", bound=Child)


@dataclass(eq=False)
class LiveContext:
    history: "History"
    children: dict[object, Any] = field(default_factory=dict)


class LiveContexts:
    """Everything here can be rebuilt from the store, so the least recently used simply goes."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._idle: dict[tuple[int, int, int], LiveContext] = {}
        self._with_children: set[LiveContext] = set()
        self._closing: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def use(self, claim: Claim) -> AsyncIterator[LiveContext]:
        from teamnb.agents.history import History

        key = (claim.member.id, claim.member.epoch, claim.task.id if claim.task.isolated else 0)
        context = self._idle.pop(key, None) or LiveContext(History())
        try:
            yield context
        finally:
            self._drop(self._idle.pop(key, None))
            self._idle[key] = context
            while len(self._idle) > self._settings.max_idle_contexts:
                # A finished row of a batch will not be used again, so those go before any member's own context.
                self._drop(self._idle.pop(next((each for each in self._idle if each[2]), next(iter(self._idle)))))

    async def child(self, context: LiveContext, name: object, start: Callable[[], Awaitable[C]]) -> C:
        """A context's child process, started if need be, once there is a place for it."""
        while context not in self._with_children and len(self._with_children) >= self._settings.max_live_contexts:
            if key := next((key for key, idle in self._idle.items() if idle.children), None):
                self._drop(self._idle.pop(key))
            else:
                await asyncio.sleep(0.05)
        self._with_children.add(context)
        if name not in context.children:
            context.children[name] = await start()
        child: C = context.children[name]
        return child

    def _drop(self, context: LiveContext | None) -> None:
        if context in self._with_children and context:
            self._with_children.discard(context)
            for child in context.children.values():
                closing = asyncio.create_task(child.close())
                self._closing.add(closing)
                closing.add_done_callback(self._closing.discard)

    async def close(self) -> None:
        for context in list(self._with_children):
            self._drop(context)
        self._idle.clear()
        await asyncio.gather(*self._closing, return_exceptions=True)

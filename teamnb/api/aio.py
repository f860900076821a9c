"""A room's methods, awaitable."""

import functools
import os
from collections.abc import Callable, Coroutine, Iterable
from pathlib import Path
from typing import Any, Concatenate

from teamnb.agents import threads
from teamnb.api.agent import Named
from teamnb.api.outcome import Outcome
from teamnb.api.room import Room
from teamnb.api.room.control import Awaited
from teamnb.operations.following import Sync


def _awaitable[**P, R](
    method: Callable[Concatenate[Room, P], R],
) -> Callable[Concatenate[AsyncRoom, P], Coroutine[Any, Any, R]]:
    # These take one short transaction each, so a thread would cost more than it saves.
    @functools.wraps(method)
    async def call(self: AsyncRoom, /, *args: P.args, **kwargs: P.kwargs) -> R:
        # By name, since a replay's room has methods of its own.
        result: R = getattr(self._room, method.__name__)(*args, **kwargs)
        return result

    return call


class AsyncRoom:
    """What `room.aio` is. While you await, the kernel's own loop keeps running."""

    def __init__(self, room: Room) -> None:
        self._room = room

    add = _awaitable(Room.add)
    admit = _awaitable(Room.admit)
    approve_role = _awaitable(Room.approve_role)
    archive = _awaitable(Room.archive)
    ask = _awaitable(Room.ask)
    assign = _awaitable(Room.assign)
    board = _awaitable(Room.board)
    chat = _awaitable(Room.chat)
    clear = _awaitable(Room.clear)
    close = _awaitable(Room.close)
    close_goal = _awaitable(Room.close_goal)
    command = _awaitable(Room.command)
    deny = _awaitable(Room.deny)
    deny_role = _awaitable(Room.deny_role)
    destroy = _awaitable(Room.destroy)
    discuss = _awaitable(Room.discuss)
    fork = _awaitable(Room.fork)
    hand_over = _awaitable(Room.hand_over)
    history = _awaitable(Room.history)
    interrupt = _awaitable(Room.interrupt)
    invitations = _awaitable(Room.invitations)
    invite = _awaitable(Room.invite)
    lead = _awaitable(Room.lead)
    leave = _awaitable(Room.leave)
    map = _awaitable(Room.map)
    members = _awaitable(Room.members)
    pause = _awaitable(Room.pause)
    plan = _awaitable(Room.plan)
    propose_role = _awaitable(Room.propose_role)
    publish = _awaitable(Room.publish)
    remove = _awaitable(Room.remove)
    rename = _awaitable(Room.rename)
    request = _awaitable(Room.request)
    requests = _awaitable(Room.requests)
    resume = _awaitable(Room.resume)
    revoke = _awaitable(Room.revoke)
    roles = _awaitable(Room.roles)
    roster = _awaitable(Room.roster)
    say = _awaitable(Room.say)
    set_goal = _awaitable(Room.set_goal)
    set_role = _awaitable(Room.set_role)
    set_state = _awaitable(Room.set_state)
    share_goal = _awaitable(Room.share_goal)
    status = _awaitable(Room.status)
    stop = _awaitable(Room.stop)
    task = _awaitable(Room.task)
    task_board = _awaitable(Room.task_board)
    timeline = _awaitable(Room.timeline)
    update_role = _awaitable(Room.update_role)
    use_model = _awaitable(Room.use_model)

    async def wait(self, *tasks: Awaited | Iterable[Awaited], timeout: float | None = None) -> Outcome:
        """As `room.wait`. Cancelling it pauses the room, as an interrupt does."""
        return await self._room._waiter(tasks, timeout).arrive()

    async def compact(self, member: Named | None = None, *, timeout: float | None = None) -> Outcome:
        """As `room.compact`."""
        return await self._room._compaction(member, timeout).arrive()

    async def export(self, path: str | os.PathLike[str]) -> Path:
        """As `room.export`."""
        return Path(await threads.in_thread(lambda: self._room.export(path)))

    async def sync(self, *, timeout: float | None = 0) -> Sync:
        """As `room.sync`."""
        synced: Sync = await threads.in_thread(lambda: self._room.sync(timeout=timeout))
        return synced

    async def admitted(self, timeout: float | None = None) -> bool:
        """As `room.admitted`."""
        return bool(await threads.in_thread(lambda: self._room.admitted(timeout)))

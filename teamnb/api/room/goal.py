"""A room's goal, and keeping up with the room."""

from collections import deque

from teamnb.api.agent import Named
from teamnb.api.arguments import name_of, text_of
from teamnb.api.room.base import RoomBase
from teamnb.api.task import Task
from teamnb.api.watching import until
from teamnb.domain.states import Publication
from teamnb.operations import following, goals, membership, rooms
from teamnb.operations.following import Status, Sync


class Goal(RoomBase):
    @property
    def goal(self) -> str | None:
        """What the room is for, if that has been set."""
        return self._call(rooms.room_status).goal

    @property
    def goal_state(self) -> str | None:
        """`proposed`, `shared`, `in_progress`, `blocked`, `refining`, `achieved` or `closed`."""
        return self._call(rooms.room_status).goal_state

    def set_goal(self, goal: str) -> None:
        """Propose what the room is for. The room is `forming` until you share it."""
        self._call(goals.goal_set, text_of(goal, "The goal"))

    def share_goal(self) -> None:
        """Share the proposed goal, which makes the room `active`."""
        self._call(goals.goal_share)

    def close_goal(self, summary: str = "") -> None:
        """Accept that the goal is achieved, which closes the room."""
        self._call(membership.goal_close, text_of(summary, "The summary"))

    def publish(self, kind: Publication, text: str = "", *, to: Named | None = None) -> Task | None:
        """Put news on the timeline. Every kind but `decision` and `update` moves the goal.

        With `to`, the text is also that agent's task, which is returned, unless the room has `auto_execute=False`.
        """
        id = self._call(goals.goal_publish, kind, text_of(text, "The text"), None if to is None else name_of(to, "to"))
        if id is None:
            return None
        self._seat.gave([id])
        return Task(self._seat, id)

    def status(self) -> Status:
        """The room's state, goal, members, task counts and open requests."""
        return self._call(following.status_read)

    def sync(self, *, timeout: float | None = 0) -> Sync:
        """The status, and the events since you last synced. With `timeout`, it waits that long for some."""
        if timeout != 0 and self._seat.engine.store.remote:
            # The hub says when to look, so asking first whether there is news would only add a round trip.
            latest: deque[Sync] = deque(maxlen=1)

            def has_news() -> bool:
                latest.append(self._call(following.room_sync))
                return bool(latest[0].events)

            until(self._seat, has_news, timeout)
            return latest[0]
        if timeout != 0:
            until(self._seat, lambda: self._call(following.sync_due), timeout)
        return self._call(following.room_sync)

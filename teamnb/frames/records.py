"""The frames that a room and a hub have in common."""

from collections.abc import Callable, Iterable
from inspect import cleandoc
from typing import Any

import pandas as pd

from teamnb.frames.building import frame_of
from teamnb.frames.selecting import Moment, Refs, Words, selection
from teamnb.operations import tables
from teamnb.operations.channel import Channel
from teamnb.operations.table_columns import TABLES, Column

_FILTERS = """A filter takes one value or several: names, ids, or handles such as a Task.
`since` (inclusive) and `until` (exclusive) take a datetime with a time zone, text, or a timedelta for that long ago.
`limit` keeps the newest rows."""


def with_columns[F: Callable[..., Any]](columns: Iterable[Column]) -> Callable[[F], F]:
    """Add a frame's columns to its method's docstring, from the table that makes them."""

    def document(method: F) -> F:
        listed = "\n".join(f"    {each.name}: {each.meaning}" for each in columns)
        filters = [_FILTERS] * ("since" in method.__annotations__)
        method.__doc__ = "\n\n".join([cleandoc(method.__doc__ or ""), *filters, f"Columns:\n{listed}"])
        return method

    return document


class Records:
    """Each filter takes one value or several, and is applied in SQL."""

    def __init__(self, channel: Channel, rooms: list[str] | None = None) -> None:
        self._channel, self._rooms = channel, rooms
        self._is_hub = channel.actor.member is None

    def _table(self, name: str, /, **filters: Any) -> pd.DataFrame:
        read = tables.hub_table_read if self._is_hub else tables.table_read
        return frame_of(TABLES[name].columns, self._channel.call(read, name, selection(room=self._rooms, **filters)))

    @with_columns(TABLES["members"].columns)
    def members(self, *, member: Refs = None, role: Words = None) -> pd.DataFrame:
        """One row for each member, people and those who have left included."""
        return self._table("members", member=member, role=role)

    @with_columns(TABLES["messages"].columns)
    def messages(
        self,
        *,
        member: Refs = None,
        kind: Words = None,
        run: Refs = None,
        since: Moment = None,
        until: Moment = None,
        limit: int | None = None,
    ) -> pd.DataFrame:
        """One row for each message. `member` filters by sender."""
        return self._table("messages", member=member, kind=kind, run=run, since=since, until=until, limit=limit)

    @with_columns(TABLES["tasks"].columns)
    def tasks(
        self,
        *,
        member: Refs = None,
        task: Refs = None,
        state: Words = None,
        since: Moment = None,
        until: Moment = None,
        limit: int | None = None,
    ) -> pd.DataFrame:
        """One row for each task, with its result or the reason that it has none. `member` filters by assignee."""
        return self._table("tasks", member=member, id=task, state=state, since=since, until=until, limit=limit)

    @with_columns(TABLES["runs"].columns)
    def runs(
        self,
        *,
        member: Refs = None,
        task: Refs = None,
        message: Refs = None,
        state: Words = None,
        stop_reason: Words = None,
        since: Moment = None,
        until: Moment = None,
        limit: int | None = None,
    ) -> pd.DataFrame:
        """One row for each attempt at a task or at a reply, with its time, tokens and cost."""
        when = {"since": since, "until": until, "limit": limit}
        return self._table(
            "runs", member=member, task=task, message=message, state=state, stop_reason=stop_reason, **when
        )

    @with_columns(TABLES["calls"].columns)
    def calls(
        self,
        *,
        member: Refs = None,
        task: Refs = None,
        run: Refs = None,
        model: Words = None,
        purpose: Words = None,
        state: Words = None,
        since: Moment = None,
        until: Moment = None,
        limit: int | None = None,
    ) -> pd.DataFrame:
        """One row for each model call, summaries and failed calls included. `sent(id)` shows what one sent."""
        when = {"since": since, "until": until, "limit": limit}
        return self._table(
            "calls", member=member, task=task, run=run, model=model, purpose=purpose, state=state, **when
        )

    @with_columns(TABLES["tool_calls"].columns)
    def tool_calls(
        self,
        *,
        member: Refs = None,
        task: Refs = None,
        run: Refs = None,
        tool: Words = None,
        state: Words = None,
        since: Moment = None,
        until: Moment = None,
        limit: int | None = None,
    ) -> pd.DataFrame:
        """One row for each tool call of your own members, with its arguments and its whole result."""
        when = {"since": since, "until": until, "limit": limit}
        return self._table("tool_calls", member=member, task=task, run=run, tool=tool, state=state, **when)

    @with_columns(TABLES["failures"].columns)
    def failures(
        self,
        *,
        member: Refs = None,
        task: Refs = None,
        run: Refs = None,
        kind: Words = None,
        since: Moment = None,
        until: Moment = None,
        limit: int | None = None,
    ) -> pd.DataFrame:
        """One row for each failure, those that a retry got past included."""
        when = {"since": since, "until": until, "limit": limit}
        return self._table("failures", member=member, task=task, run=run, kind=kind, **when)

    @with_columns(TABLES["requests"].columns)
    def requests(
        self,
        *,
        member: Refs = None,
        task: Refs = None,
        kind: Words = None,
        state: Words = None,
        since: Moment = None,
        until: Moment = None,
        limit: int | None = None,
    ) -> pd.DataFrame:
        """One row for each approval, question or proposal, open or settled. `member` filters by asker."""
        when = {"since": since, "until": until, "limit": limit}
        return self._table("requests", member=member, task=task, kind=kind, state=state, **when)

    @with_columns(TABLES["events"].columns)
    def events(
        self,
        *,
        member: Refs = None,
        task: Refs = None,
        kind: Words = None,
        id: Refs = None,
        since: Moment = None,
        until: Moment = None,
        limit: int | None = None,
    ) -> pd.DataFrame:
        """The ledger: one row for each event, with the id of what caused it. `member` filters by actor."""
        return self._table("events", member=member, task=task, kind=kind, id=id, since=since, until=until, limit=limit)

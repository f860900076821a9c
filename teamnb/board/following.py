"""Following one room's ledger: a whole picture first, then only what has changed."""

import time
from collections.abc import Sequence
from typing import Any

from teamnb.api.inside import seat_of
from teamnb.board import lines
from teamnb.board.lines import Json
from teamnb.board.pace import Section, prompt_pace
from teamnb.domain import spelling
from teamnb.domain.errors import NotAllowedError
from teamnb.domain.records import plain
from teamnb.domain.states import PRESENT, TOOL_FINISHED
from teamnb.operations import feed, feed_chat, feed_members, feed_tasks, membership, rooms
from teamnb.operations.requests import RequestRow
lazy from teamnb.api.room import Room

# What each view needs besides the room's outline and its members.
PARTS = {
    "board": {"totals", "requests", "tasks", "runs", "events", "lines"},
    "roster": set[str](),
    "task_board": {"totals", "tasks"},
    "timeline": {"runs", "events"},
    "chat": {"requests", "lines"},
}
CARDS, LINES = 30, 40
_EVENTS, _RUNS, _REQUESTS, _STREAMS, _OPEN_CALLS = 300, 300, 20, 8, 100
_WAIT_FOR_EACH_EVENT, _LONGEST_WAIT = 0.0005, 0.3


class RoomFollower:
    """Not safe to share between threads: its session locks it."""

    def __init__(self, room: Room, part: str) -> None:
        self.room, self._seat = room, seat_of(room)
        self.id, self.reader, self.call = self._seat.id, self._seat.channel.actor, self._seat.channel.glance
        self.cards, self._needs = CARDS, PARTS[part]
        every = {
            "outline": Section(lambda: plain(self.call(feed.feed_outline)), drifts=True),
            "members": Section(lambda: plain(self.call(feed_members.feed_members)), drifts=True),
            "totals": Section(lambda: plain(self.call(feed.feed_totals)), drifts=True),
            "requests": Section(self._requests, drifts=True),
            "tasks": Section(lambda: [card._asdict() for card in self.call(feed_tasks.feed_tasks, self.cards)]),
            "runs": Section(lambda: [list(run) for run in self.call(feed.feed_runs, _RUNS)]),
        }
        self.sections = {name: each for name, each in every.items() if name in {"outline", "members", *self._needs}}
        # The last event that was checked for an erasure, sent, and searched for lines.
        self._checked = self._sent = self._searched = 0
        self._next_look = 0.0
        self._open_calls: dict[int, str] = {}
        self._streamed: dict[int, str] = {}
        self._line_pace, self._stream_pace = prompt_pace(), prompt_pace()

    def latest(self) -> int:
        """The room's last event, or 0 for a reader who waits to be admitted."""
        try:
            return self.call(rooms.last_event)
        except NotAllowedError:
            if self.call(membership.membership_read).state not in ("pending", *PRESENT):
                raise
            return 0

    def picture(self) -> Json:
        """All that a view needs to start. Changes are counted from here."""
        self._checked = self._sent = self._searched = latest = self.latest()
        if not latest:
            return {"latest": 0, "sections": {"admission": plain(self.call(membership.membership_read))}}
        for section in self.sections.values():
            section.load(latest)
        sections = {name: each.value for name, each in self.sections.items()}
        picture: Json = {"latest": latest, "sections": sections}
        if "events" in self._needs:
            page = self.call(feed.feed_events_before, latest + 1, _EVENTS)
            picture |= {"events": page.rows, "older_events": page.size == _EVENTS}
        if "lines" in self._needs:
            self._open_calls, self._streamed = {}, {}
            picture |= {"lines": self.lines_between(0, latest + 1), "streams": self._streams() or []}
        return picture

    def holds_back(self, latest: int) -> bool:
        """In a flood of events, fewer and larger messages cost the controller and the browser less."""
        now = time.monotonic()
        if now < self._next_look:
            return True
        self._next_look = now + min((latest - self._checked) * _WAIT_FOR_EACH_EVENT, _LONGEST_WAIT)
        return False

    def needs_picture(self, latest: int) -> bool:
        """Whether the reader has just been admitted, or something that it was sent has been erased."""
        after, self._checked = self._checked, latest
        return latest > after and (not after or self.call(feed.feed_erased, after))

    def changes(self, latest: int) -> Json:
        """What has changed, if the ledger ends at `latest`. What is not due yet comes with a later call."""
        changes: Json = {}
        if not (latest and self._sent):
            return changes
        if "events" in self._needs and latest > self._sent:
            page = self.call(feed.feed_events_after, self._sent, feed.MOST_EVENTS)
            changes["events"], self._sent = page.rows, page.last or latest
        if sections := {name: each.value for name, each in self.sections.items() if each.follow(latest)}:
            changes["sections"] = sections
        if "lines" in self._needs:
            changes |= self._conversation(latest)
        return changes

    def _conversation(self, latest: int) -> Json:
        changes: Json = {}
        if latest > self._searched and self._line_pace.rested:
            with self._line_pace.working():
                if rows := self._calls_that_moved() + self.lines_between(self._searched, latest + 1):
                    changes["lines"] = rows
                self._searched = latest
        if self._stream_pace.rested or changes:
            with self._stream_pace.working():
                if (streams := self._streams()) is not None:
                    changes["streams"] = streams
        return changes

    def lines_between(self, after: int, before: int) -> list[Json]:
        page = self.call(feed_chat.feed_lines, after, before, LINES)
        self._note_calls(page.lines)
        return lines.page(page)

    def _calls_that_moved(self) -> list[Json]:
        found = self.call(feed_chat.feed_lines_again, list(self._open_calls)) if self._open_calls else []
        moved = [lines.shown(line) for line in found if line.facts["state"] != self._open_calls[line.id]]
        self._open_calls = {}
        self._note_calls(found)
        return moved

    def _note_calls(self, found: list[feed_chat.Line]) -> None:
        calls = self._open_calls | {line.id: line.facts["state"] for line in found if line.kind == "tool"}
        self._open_calls = dict(sorted(each for each in calls.items() if each[1] not in TOOL_FINISHED)[-_OPEN_CALLS:])

    def _streams(self) -> list[Json] | None:
        """The answers that are arriving, or None if they are as they were."""
        texts = {run: text for run, text in self._seat.streaming().items() if text}
        if texts == self._streamed:
            return None
        self._streamed = texts
        runs = [run for run in self.call(feed_members.feed_live_runs) if run.id in texts] if texts else []
        return [run._asdict() | {"html": lines.streamed(texts[run.id])} for run in runs[:_STREAMS]]

    def _requests(self) -> dict[str, Any]:
        found = self.call(feed.feed_requests, _REQUESTS)
        cards = [row._asdict() | {"arguments": _spelt(row), "mine": row.id in found.mine} for row in found.rows]
        return {"cards": cards, "count": found.size}


def _spelt(request: RequestRow) -> Sequence[object]:
    """The tasks of a plan and the members of a team are compared side by side. Code needs the whole width."""
    return (spelling.with_tables if request.kind == "proposal" else spelling.arguments)(request.arguments)

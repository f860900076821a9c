"""What a view can ask to see of its room, beyond what it is sent. None of it changes anything."""

from collections.abc import Callable
from typing import Any

from teamnb.board import display, lines
from teamnb.board.following import CARDS, RoomFollower
from teamnb.board.lines import Json
from teamnb.domain.previews import excerpt
from teamnb.domain.records import plain
from teamnb.operations import feed, feed_chat, feed_tasks

_DETAIL = 50_000


def older_events(follower: RoomFollower, before: int, limit: int) -> Json:
    page = follower.call(feed.feed_events_before, before, limit)
    return {"events": page.rows, "older_events": page.size == limit}


def older_lines(follower: RoomFollower, before: int) -> list[Json]:
    return follower.lines_between(0, before)


def whole_line(follower: RoomFollower, id: int) -> list[Json]:
    found = follower.call(feed_chat.feed_lines_again, [id])
    return [lines.shown(line, lines.WHOLE) for line in found]


def more_tasks(follower: RoomFollower) -> None:
    follower.cards = min(follower.cards + 2 * CARDS, feed_tasks.MOST_CARDS)
    follower.sections["tasks"].outdate()


def task_detail(follower: RoomFollower, task: int) -> Json:
    detail = follower.call(feed_tasks.feed_task, task)
    shown: Json = plain(detail._replace(text=excerpt(detail.text, _DETAIL)))
    return shown | {
        "inputs": detail.inputs and display.value_html(detail.inputs, _DETAIL, prose=False),
        "result": detail.result and display.value_html(detail.result, _DETAIL),
    }


LOOKUPS: dict[str, Callable[..., Any]] = {
    each.__name__: each for each in (older_events, older_lines, whole_line, more_tasks, task_detail)
}

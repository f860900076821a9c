"""What `room.frames` and `hub.frames` are."""

import pandas as pd

from teamnb.frames.building import frame_of
from teamnb.frames.layouts import TRANSCRIPT
from teamnb.frames.records import Records, with_columns
from teamnb.frames.selecting import Refs, Words, id_of, selection, wanted, word_of
from teamnb.operations import inspecting, signs
from teamnb.operations.channel import Channel
lazy from teamnb.frames.contexts import Sent, sent, transcript


class Frames(Records):
    @with_columns(TRANSCRIPT)
    def transcript(self, member: Refs, *, task: Refs = None) -> pd.DataFrame:
        """A member's whole private context, with the parts that summaries have retired and a row for each tool call.

        The continuing context comes first, then that of each isolated task. `task` keeps that task's rows.
        """
        name, tasks = word_of("member", member), None if task is None else wanted("task", task)
        if self._is_hub:
            page = self._channel.call(inspecting.hub_context_read, name, tasks, self._rooms)
        else:
            page = self._channel.call(inspecting.context_read, name, tasks)
        whole = transcript(page)
        return whole if tasks is None else whole[whole["task"].isin(tasks)].reset_index(drop=True)

    def sent(self, call: int) -> "Sent":
        """Exactly what a model call sent: `.instructions`, `.tools`, `.settings` and a frame of `.messages`.

        Args:
            call: An id from `calls()`.
        """
        read = inspecting.hub_call_request if self._is_hub else inspecting.call_request
        return sent(self._channel.call(read, id_of("call", call)))

    @with_columns(signs.WARNINGS)
    def warnings(self, *, sign: Words = None, member: Refs = None, task: Refs = None, times: int = 3) -> pd.DataFrame:
        """Warning signs with their evidence, found by fixed rules. They are places to look, not diagnoses.

        The signs are `repeated_step`, `no_progress`, `closed_with_open_work`, `success_after_failed_tool` and
        `unread_message`. `times` is how many repeats, or turns in a row, make one of the first two.
        """
        among = selection(room=self._rooms, sign=sign, member=member, task=task).among
        read = signs.hub_warnings_read if self._is_hub else signs.warnings_read
        return frame_of(signs.WARNINGS, self._channel.call(read, among, times))

    def __repr__(self) -> str:
        names = (name for name in dir(self) if not name.startswith("_"))
        return f"<{type(self).__name__}: {', '.join(f'{name}()' for name in names)}>"


class RoomFrames(Frames):
    """A room's records as DataFrames. Each call reads the store afresh, and frames join on their ids."""


class HubFrames(Frames):
    """Every room's records as DataFrames, each with `room` as its first column."""

    def of(self, *rooms: Refs) -> HubFrames:
        """The same frames for these rooms only: `hub.frames.of("Trial 1", "Trial 2").runs()`."""
        return HubFrames(self._channel, [name for each in rooms for name in wanted("room", each)])


def story(channel: Channel, task: int) -> pd.DataFrame:
    """A task's events, with those that caused them and those that its runs caused."""
    return frame_of(inspecting.STORY, channel.call(inspecting.story_read, task))

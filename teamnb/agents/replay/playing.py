"""The model loop with a recording in place of the provider."""

import asyncio
import json
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NoReturn

from pydantic_ai.models.function import FunctionModel

from teamnb.agents import compaction, toolbox
from teamnb.agents.connections import Connection, is_embedded
from teamnb.agents.history import History
from teamnb.agents.live import LiveContext
from teamnb.agents.loop import Loop
from teamnb.agents.replay import comparing
from teamnb.agents.replay.comparing import Request
from teamnb.agents.replay.matching import Matcher
from teamnb.agents.replay.recording import Recording, Step
from teamnb.agents.requesting import Prompt, Requester
from teamnb.agents.scene import Halt, Stage
from teamnb.domain import names, replays
from teamnb.domain.previews import preview
from teamnb.domain.records import Claim, Ending
from teamnb.operations import calls, replaying
from teamnb.operations.calls import Answer, Setup
from teamnb.operations.replaying import Standing

# How long a call that the recording shows being cancelled waits to be cancelled again.
_PATIENCE = 30.0
_FRAME = 0.05
_FIX = "Undo the change, or leave out replay= to run live, and export again."


@dataclass
class Player:
    """One recording in one hub. `pace` is the multiple of its recorded speed, or 0 for no waiting."""

    recording: Recording
    pace: float = 0
    matchers: dict[tuple[int, int], Matcher] = field(default_factory=dict)

    def connection(self, model: str) -> Recorded:
        spec = replays.model(model, self.recording.digest)
        known = self.recording.traits
        traits = known.get(spec.name) or next(iter(known.values()), {})
        settings, window, small = dict(traits.get("settings", {})), traits.get("window"), traits.get("small", False)
        # The loop knows a llama.cpp server by its slots, and gives it simpler schemas.
        slots = asyncio.Semaphore() if is_embedded(spec.name) else None
        return Recorded(spec, FunctionModel(_never), settings, window, small, slots=slots, loop=Replay, player=self)


@dataclass(kw_only=True)
class Recorded(Connection):
    player: Player


def _never(*_: object) -> NoReturn:
    raise Halt("not_recorded", f"The recording has no answer for this call. {_FIX}")


class Replay(Loop):
    def __init__(self, stage: Stage, claim: Claim, connection: Connection, context: LiveContext) -> None:
        super().__init__(stage, claim, connection, context)
        self.requester = self._replayer = _Replayer(stage, claim, connection, self.history)

    async def run(self) -> Ending:
        if self.claim.task.kind == "notice" and not self._replayer.has_notice():
            return Ending("completed", "null")
        return await super().run()

    async def _compact(self, window: int, keep: int) -> bool:
        """A context's size varies with timing, so it is compacted where the recording's was, and only there."""
        if self.claim.task.kind == "compaction":
            await self._replayer.compact()
        return False


class _Replayer(Requester):
    def __init__(self, stage: Stage, claim: Claim, connection: Connection, history: History) -> None:
        super().__init__(stage, claim, connection, history)
        assert isinstance(connection, Recorded)
        self._player, self._recording = connection.player, connection.player.recording
        self._pauses = self._recording.pauses

    def _stand(self) -> tuple[Standing, Matcher]:
        standing = self._channel.call(replaying.replay_standing)
        if standing.place not in self._player.matchers:
            self._player.matchers[standing.place] = Matcher(self._recording)
        matcher = self._player.matchers[standing.place]
        matcher.note(self._channel.call(replaying.replay_work, matcher.latest))
        return standing, matcher

    def has_notice(self) -> bool:
        """False if the recorded leader heard this run's news only together with more that is still to come."""
        standing, matcher = self._stand()
        if standing.progress.entries:
            return True
        text, another = matcher.notices.regroup(self._claim.text)
        if text is not None:
            self._channel.call(replaying.replay_notice, text, another)
        return text is not None

    async def compact(self) -> None:
        standing, matcher = self._stand()
        task = matcher.chosen.get(self._claim.task.id) or matcher.choose(self._claim, {}, {}) or _never()
        for step in self._recording.steps(task, self._claim.member.name)[standing.played :]:
            await self._pauses.hold(self._channel, self._pauses.before_call(step.call))
            await self._play(task, step, None, None)

    async def answer(self, prompt: Prompt, tokens: int) -> None:
        claim, (standing, matcher) = self._claim, self._stand()
        setup = comparing.of_setup(self._connection.spec.name, prompt.purpose, json.loads(prompt.setup.data))
        request = setup | comparing.of_progress(standing.progress, claim.task.kind)
        task = matcher.chosen.get(claim.task.id) or matcher.choose(claim, setup, request)
        if task is None:
            self._differs(matcher.nearest(claim, request), request)
        for step in self._recording.steps(task, claim.member.name)[standing.played :]:
            await self._pauses.hold(self._channel, self._pauses.before_call(step.call))
            if step.purpose == "summary":
                await self._play(task, step, None, None)
                continue
            self._align(task, step)
            if (recorded := matcher.request(task, step, claim.task.kind)) != request:
                self._differs(recorded, request)
            self._check_messages(standing)
            answer = None if step.ending else self._in_present_terms(self._recording.answer(step), standing, matcher)
            return await self._play(task, step, prompt.setup, answer)
        await self._pauses.hold(self._channel, self._pauses.before_end(self._recording.end_of(task)))
        if self._recording.was_cut_off(task):
            await asyncio.sleep(_PATIENCE)
        self._fail("The recording ends before this call")

    def _fail(self, what: str, detail: str = "") -> NoReturn:
        where = f"{what}, in {self._claim.member.name}'s replay of {self._recording.file}."
        raise Halt("not_recorded", "\n".join(filter(None, [where, detail, _FIX])))

    def _differs(self, recorded: Request | None, request: Request) -> NoReturn:
        if recorded is None:
            self._fail("The recording has no call by this member")
        if recorded == request:
            self._fail("This task was asked for more times than it was recorded")
        self._fail("The prompt is not as recorded (- recorded, + now)", comparing.difference(recorded, request))

    def _align(self, task: int, step: Step) -> None:
        if not (recorded := self._recording.children(task, step)):
            return
        present = self._channel.call(replaying.replay_align, recorded)
        if present is None:
            raise Halt("delegated")
        for then, now in zip(recorded, present, strict=False):
            results = [comparing.steady(preview(each.result or "null", 40_000)) for each in (then, now)]
            if then.state and (now.state != then.state or (now.state == "completed" and len(set(results)) > 1)):
                before, after = (f"{each.state}: {result}" for each, result in zip((then, now), results, strict=True))
                self._differs({f"the news of task {then.name}": before}, {f"the news of task {then.name}": after})

    def _check_messages(self, standing: Standing) -> None:
        history = "".join(each.data.get("history", "") for each in standing.progress.entries[:1])
        if history and (lines := comparing.unrecorded_lines(history, self._recording.said)):
            self._differs({}, {"what was said in the room": "\n".join(lines)})

    def _in_present_terms(self, answer: Answer, standing: Standing, matcher: Matcher) -> Answer:
        """The team tools' arguments may name the recorded room, or a task by its recorded id."""

        def translated(arguments: dict[str, Any]) -> dict[str, Any]:
            if names.fold(str(arguments.get("room"))) == names.fold(self._recording.room.name):
                arguments["room"] = standing.room_name
            if (named := str(arguments.get("task")).removeprefix("#")).isdecimal():
                arguments["task"] = str(matcher.present(int(named)) or arguments["task"])
            return arguments

        asked = []
        for id, tool, arguments in answer.calls:
            with suppress(ValueError, TypeError, RecursionError):
                if tool in toolbox.BUILT_IN and (new := translated({**json.loads(arguments)})) != json.loads(arguments):
                    arguments = json.dumps(new)
            asked.append((id, tool, arguments))
        return answer._replace(calls=asked)

    async def _play(self, task: int, step: Step, setup: Setup | None, answer: Answer | None) -> None:
        setup = setup or Setup(step.setup, json.dumps(self._recording.setup(step.setup)))
        permit = self._channel.call(replaying.replay_begin, task, self._connection.spec.name, step.purpose, setup)
        if not permit.call:
            raise Halt(permit.stop or "paused")
        await self._take_time(answer.text if answer else "", step.seconds)
        if step.ending:
            self._channel.call(calls.call_fail, permit.call, "failed")
            raise Halt(step.ending.reason, step.ending.detail)
        summary = None if answer else (self._recording.answer(step).text, self._first_kept())
        self._channel.call(replaying.replay_end, permit.call, step.usage, answer, summary)

    def _first_kept(self) -> int:
        entries = self._history.entries
        cut = compaction.first_kept(entries, min(self.window or 2**62, self._history.tokens(0)) // 4)
        return entries[cut].id if cut < len(entries) else self._history.loaded + 1

    async def _take_time(self, text: str, seconds: float) -> None:
        """At the recorded pace, the text comes in even pieces. Otherwise other runs merely get their turn."""
        seconds = seconds / self._player.pace if self._player.pace else 0
        count = max(int(seconds / _FRAME), 1)
        pieces = self._stage.streaming[self._claim.run] = []
        try:
            for at in range(count):
                pieces.append(text[len(text) * at // count : len(text) * (at + 1) // count])
                await asyncio.sleep(seconds / count)
        finally:
            del self._stage.streaming[self._claim.run]

"""Which recorded task answers for each of a replaying room's, in whatever order they come to run."""

from collections import Counter
from collections.abc import Callable
from difflib import SequenceMatcher
from typing import NamedTuple

from teamnb.agents.replay import comparing
from teamnb.agents.replay.comparing import Request
from teamnb.agents.replay.notices import Notices
from teamnb.agents.replay.recording import Recording, Step
from teamnb.domain.records import Claim
from teamnb.operations.replaying import Work

_MOST_COMPARED = 200


class Place(NamedTuple):
    """A task's place among those with the same key, in the order they were given."""

    work: Work
    rank: int


class Matcher:
    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self.notices = Notices(recording.notices())
        self.latest = 0
        self.chosen: dict[int, int] = {}
        self._taken: set[int] = set()
        self._places: dict[int, Place] = {}
        self._ranks: Counter[str] = Counter()
        self._fitting: dict[tuple[str, str, str], list[int]] = {}
        self._present: dict[int, int] = {}

    def note(self, work: list[Work]) -> None:
        for each in work:
            rank = self._ranks[each.key]
            self._places[each.id], self.latest = Place(each, rank), each.id
            self._ranks[each.key] += 1
            for twin in self.recording.work.get(each.key, [])[rank : rank + 1]:
                self._present[twin.id] = each.id
            if each.replays:
                self._take(each.id, each.replays)

    def _take(self, task: int, recorded: int) -> int:
        self.chosen[task], self._present[recorded] = recorded, task
        self._taken.add(recorded)
        return recorded

    def present(self, recorded: int) -> int | None:
        """The id that a recorded task has here."""
        return self._present.get(recorded)

    def request(self, task: int, step: Step, kind: str) -> Request:
        """What was recorded of a step's request."""
        setup = comparing.of_setup(step.model, step.purpose, self.recording.setup(step.setup))
        return setup | comparing.of_progress(self.recording.progress(task, step), kind)

    def _first(self, task: int, claim: Claim) -> Request | None:
        steps = (each for each in self.recording.steps(task, claim.member.name) if each.purpose != "summary")
        return next((self.request(task, each, claim.task.kind) for each in steps), None)

    def choose(self, claim: Claim, setup: Request, request: Request) -> int | None:
        """The recorded task in the same place, or else the first free one, whose first request was this one."""
        work, rank = self._places[claim.task.id]
        cached = (work.key, work.code, repr(setup))
        if cached not in self._fitting:
            self._fitting[cached] = self._with_setup(claim, work, setup)
        fitting = self._fitting[cached]

        def fits(task: int) -> bool:
            return self._first(task, claim) == request

        for task in fitting[rank : rank + 1]:
            # One that was cancelled or left before its first answer has no request to compare.
            if task not in self._taken and (fits(task) or self._has_no_steps(task, claim)):
                return self._take(work.id, task)
        tests: list[Callable[[int], bool]] = [lambda task: task not in self._taken and fits(task)]
        # A cell that says something sends it again when it is re-run. A person's task is never a repeat.
        tests += [fits] * (claim.task.kind != "task" or claim.task.parent is not None)
        found = next((task for test in tests for task in fitting if test(task)), None)
        return found and self._take(work.id, found)

    def _has_no_steps(self, task: int, claim: Claim) -> bool:
        rests = claim.task.kind == "compaction" or self.recording.was_cut_off(task) or not self.recording.end_of(task)
        return rests and self._first(task, claim) is None

    def _with_setup(self, claim: Claim, work: Work, setup: Request) -> list[int]:
        """A recording may also hold the same task from before an edit."""
        twins = self.recording.work.get(work.key, [])
        # Another version of Python gives other fingerprints for the same code.
        twins = [each for each in twins if each.code == work.code] or twins
        firsts = {each.id: self._first(each.id, claim) for each in twins}
        fitting = {id for id, first in firsts.items() if first and setup.items() <= first.items()}
        # Rows that an edit left over never asked anything, and must not take the places of their successors.
        versions = set(map(self.recording.version_of, fitting))
        unasked = (id for id, first in firsts.items() if first is None)
        return sorted(fitting.union(id for id in unasked if not fitting or self.recording.version_of(id) in versions))

    def nearest(self, claim: Claim, request: Request) -> Request | None:
        """The recorded first request that is most like one that has no match."""
        twins = [each.id for each in self.recording.work.get(self._places[claim.task.id].work.key, [])]
        others = sorted(self.recording.tasks_of(claim.member.name), key=lambda task: task in self._taken)
        firsts = [(task, self._first(task, claim)) for task in (twins or others)[:_MOST_COMPARED]]

        def likeness(task: int, first: Request) -> tuple[float, bool]:
            then, now = (each.get("the task", "")[:1000] for each in (first, request))
            return SequenceMatcher(None, then, now).quick_ratio(), task not in self._taken

        best = max(((task, first) for task, first in firsts if first), key=lambda pair: likeness(*pair), default=None)
        return best and best[1]

"""Running a few tool calls as a scripted member, and watching the processes that they start."""

import psutil

from teamnb.testing import ScriptedModel, report


class Driver:
    """A member whose tool calls a test gives task by task."""

    def __init__(self, room, name="worker", **options):
        self.room, self.name = room, name
        steps = self._steps = _Steps()
        self.model = ScriptedModel(then=lambda prompt: steps.next())
        self.member = room.add(name, model=self.model, **options)

    def start(self, *steps, **options):
        self._steps.left = list(steps)
        self._from = len(self.model.prompts)
        self.task = self.room.assign(f"Job {self._from}", to=self.name, **options)
        return self.task

    def do(self, *steps, **options):
        """Carry out a task, and return what the model was told after each step."""
        outcome = self.room.wait(self.start(*steps, **options), timeout=120)
        assert outcome, outcome
        return self.told

    @property
    def told(self):
        return [prompt.text for prompt in self.model.prompts[self._from + 1 :]]


class _Steps:
    def next(self):
        return self.left.pop(0) if self.left else report("done")


def is_running(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def recorded(hub, tool):
    """The stored values of a tool's calls."""
    from teamnb.domain import values
    from teamnb.domain.records import Actor

    query = "SELECT result FROM tool_calls WHERE tool = ? AND result NOT NULL ORDER BY id"
    return [values.decode(row[0]) for row in hub._engine.store.read(Actor(), lambda tx: tx.all(query, tool))]

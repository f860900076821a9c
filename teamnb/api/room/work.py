"""A room's tasks."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from teamnb.agents.contracts import NO_CONTRACT, Contract
from teamnb.api.agent import Named
from teamnb.api.arguments import key_of, name_of, several, text_of
from teamnb.api.room.team import Team
from teamnb.api.task import Task
from teamnb.domain import values
from teamnb.domain.errors import InvalidError
from teamnb.operations import members, plans, tasks
from teamnb.operations.assigning import Draft


class Work(Team):
    def assign(
        self,
        text: str,
        *,
        to: Named,
        after: Task | str | Iterable[Task | str] = (),
        inputs: Any = None,
        output: Any = None,
        check: Callable[..., Any] | None = None,
        key: str | None = None,
        isolated: bool = False,
    ) -> Task:
        """Give a member a task. It starts in the background. The same task again is the stored one.

        Args:
            text: What to do.
            to: The member.
            after: Tasks, or their keys, that must complete first. The member is given their results.
            inputs: JSON values, pydantic models or DataFrames to work on, usually in a dict.
            output: The result's type: a pydantic model, a type such as `list[str]`, or a JSON schema.
            check: `check(result)`, or `check(result, calls)` to see the tool calls too. It rejects a result by
                returning False or a reason, or by raising ValueError or AssertionError.
            key: A name for the task. A changed task with the same key replaces and cancels the open one.
            isolated: Use a fresh context, so that it can run beside the member's other work.
        """
        return self._submit(text, name_of(to, "to"), after, inputs, output, check, key, isolated)

    def lead(
        self,
        text: str,
        *,
        review: bool = False,
        inputs: Any = None,
        output: Any = None,
        check: Callable[..., Any] | None = None,
        key: str | None = None,
    ) -> Task:
        """Have the leader plan a task, delegate its parts, and report the final answer.

        A room with no leader gets one, named `leader`, on the model that its first model member uses. With
        `review=True`, each plan waits in `room.requests()` to be approved, edited or denied. The tasks that the
        leader assigns get `inputs` too. The other arguments are those of `assign`.
        """
        text_of(text, "A task's text")
        leader = self._call(members.leader_find) or self.add("leader", leader=True).name
        return self._submit(text, leader, (), inputs, output, check, key, review=review)

    def _submit(
        self,
        text: str,
        to: str,
        after: Any,
        inputs: Any,
        output: Any,
        check: Any,
        key: object,
        isolated: bool = False,
        review: bool = False,
    ) -> Task:
        contract = NO_CONTRACT if output is None and check is None else Contract(output, check)
        draft = Draft(
            text_of(text, "A task's text"),
            to,
            tuple(map(self._prerequisite, several(after))) if after != () else (),
            None if inputs is None else values.encode(inputs),
            contract.stored,
            contract.code,
            key_of(key),
            bool(isolated),
            bool(review),
        )
        (assigned,) = self._seat.submit([draft], contract)
        return Task(self._seat, assigned.id, assigned.reused, contract)

    def _prerequisite(self, task: object) -> int | str:
        if isinstance(task, Task) and task._seat.engine.store.path == self._seat.engine.store.path:
            return task.id
        if isinstance(task, str | int) and not isinstance(task, bool):
            return task
        raise InvalidError(
            f"after= takes this room's tasks (a batch has them in .tasks), or their keys, and {task!r} is neither."
        )

    def plan(self, steps: Iterable[Mapping[str, Any]]) -> dict[str, Task]:
        """Assign several tasks at once, or none if any is wrong. Each step is `{key, text, to, after: [key]}`."""
        ordered = plans.in_order([_step(each) for each in several(steps)])
        drafts = [Draft(step["text"], step["to"], tuple(step["after"]), key=step["key"]) for step in ordered]
        assigned = self._seat.submit(drafts, NO_CONTRACT)
        return {s["key"]: Task(self._seat, each.id, each.reused) for s, each in zip(ordered, assigned, strict=True)}

    def task(self, key: int | str) -> Task:
        """A stored task, by its id or its key."""
        return Task(self._seat, self._call(tasks.task_status, key if isinstance(key, str) else int(key)).id)


def _step(given: Any) -> plans.Step:
    if not isinstance(given, Mapping) or not {"key", "text", "to"} <= given.keys() <= {"key", "text", "to", "after"}:
        raise InvalidError(f"Each step of a plan has `key`, `text`, `to` and perhaps `after`, unlike {given!r}.")
    after = [key_of(each) or "" for each in several(given.get("after"))]
    return {
        "key": key_of(given["key"]) or "",
        "text": text_of(given["text"], "A task's text"),
        "to": name_of(given["to"], "to"),
        "after": after,
    }

"""Whatever people, agents and processes do, in whatever order, the store keeps its rules and every wait ends."""

from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis.stateful import run_state_machine_as_test
from rigs.machine import Team

from teamnb.operations import budgets, dispatch, runs, transitions, wire
from teamnb.operations.channel import LocalChannel

# Operations that need a recording, a worker, a connection, an outside agent or a real run. They have their own tests.
ELSEWHERE = (
    *("replay_", "trial_", "worker", "server_", "receipts_", "conversation_", "step", "agent_operate"),
    *("call_end_summary", "context_prompt", "run_wait_on", "task_wait"),
)


def explore(examples):
    chosen = settings(
        max_examples=examples,
        stateful_step_count=50,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(Team, settings=chosen)


def test_no_order_of_operations_breaks_a_rule():
    explore(150)


def test_the_machine_makes_every_operation_that_writes(monkeypatch):
    called, call = set(), LocalChannel.call
    monkeypatch.setattr(
        LocalChannel, "call", lambda self, f, /, *a, **k: called.add(f.__name__) or call(self, f, *a, **k)
    )
    wanted = {name for name, each in wire.by_name().items() if each.writes and not name.startswith(ELSEWHERE)}
    for seed in range(200):
        team = Team()
        try:
            for _ in range(50):
                team.move(seed)
        finally:
            team.teardown()
        if wanted <= called:
            break
    assert wanted <= called


@pytest.mark.parametrize(
    ("module", "name", "broken", "noticed"),
    [
        (transitions, "_release_dependants", lambda *_: None, "count of open prerequisites"),
        (runs, "_FIRST_IN_LINE", runs._FIRST_IN_LINE.replace("BY id", "BY id DESC"), "overtook"),
        (runs, "_abandon_steps", lambda *_: None, "in flight"),
        (budgets, "allow_run", lambda *_: True, "overran its budget"),
        (dispatch, "runs", SimpleNamespace(**vars(runs) | {"is_held": lambda tx, member: member % 2}), "hangs"),
    ],
    ids=["dependants", "order", "steps", "budget", "a member passed over"],
)
def test_a_rule_that_is_broken_on_purpose_is_noticed(monkeypatch, module, name, broken, noticed):
    monkeypatch.setattr(module, name, broken)
    with pytest.raises(AssertionError, match=noticed):
        explore(1000)

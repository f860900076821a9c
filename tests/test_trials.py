"""`teamnb.trials`."""

import itertools
import threading

import numpy as np
import pandas as pd
import pytest
from rigs.processes import until
from rigs.provider import call, report

import teamnb
from teamnb.testing import ScriptedModel

CALLED = []


@pytest.fixture(autouse=True)
def _fresh():
    CALLED.clear()


def product(room, a, b=1):
    CALLED.append((a, b))
    return a * b


def asking(model):
    def ask(room, count):
        room.add("guesser", price=(10, 10), **model)
        tasks = [room.assign(f"Guess {n}", to="guesser") for n in range(count)]
        room.wait()
        return sum(int(each.result) for each in tasks)

    return ask


@pytest.fixture
def counting(provider):
    numbers = itertools.count(1)
    provider.respond = lambda request: report(str(next(numbers)))


def test_each_trial_is_a_fresh_sample_with_its_usage(hub, provider, model, counting):
    found = teamnb.trials(asking(model), {"count": [1, 2]}, repeats=3, hub=hub)
    assert list(zip(found["count"], found["repeat"], found.calls, strict=True)) == [
        (n, r, n) for n in (1, 2) for r in range(3)
    ]
    assert (found.score.sum(), found.room.nunique(), set(found.stop_reason)) == (sum(range(10)), 6, {"completed"})
    calls = hub.frames.calls()
    assert found.tokens.sum() == calls.input_tokens.sum() + calls.output_tokens.sum()
    assert found.cost.sum() == pytest.approx(calls.cost.sum()) != 0
    assert (found.duration > pd.Timedelta(0)).all()
    assert found.error.isna().all()


def test_trials_run_side_by_side(hub):
    barrier = threading.Barrier(4, timeout=30)
    found = teamnb.trials(lambda room, n: barrier.wait(), {"n": range(4)}, parallel=4, hub=hub)
    assert sorted(found.score) == [0, 1, 2, 3]


def test_only_what_is_new_or_changed_runs_again(hub, capsys):
    first = teamnb.trials(product, {"a": [1, 2], "b": 3}, hub=hub)
    CALLED.clear()
    again = teamnb.trials(product, [{"b": 3, "a": 2}, {"a": 4, "b": 3}], repeats=2, hub=hub)
    assert (sorted(CALLED), list(again.reused)) == ([(2, 3), (4, 3), (4, 3)], [True, False, False, False])
    assert again.duration[0] == first.duration[1]
    assert "reused 1 of 4 trials" in capsys.readouterr().err
    edited = teamnb.trials(lambda room, a, b: a + b, {"a": [1], "b": [3]}, name="product", hub=hub)
    assert (edited.score[0], edited.reused[0]) == (4, False)
    assert not teamnb.trials(product, {"a": [1], "b": [3]}, name="afresh", hub=hub).reused[0]


def test_an_edit_to_the_data_runs_trials_again_and_what_they_write_does_not(hub):
    key, table, cache = {"a": 1}, pd.DataFrame({"b": [10]}), {}

    def lookup():
        return table.b.sum()

    def scored(room, tool):
        CALLED.append(1)
        cache[len(cache)] = "seen"
        return key["a"] + tool()

    def run():
        found = teamnb.trials(scored, {"tool": [lookup]}, hub=hub)
        return found.score[0], found.reused[0]

    assert [run(), run()] == [(11, False), (11, True)]
    key["a"] = 2
    assert run() == (12, False)
    table.loc[0, "b"] = 20
    assert [run(), run()] == [(22, False), (22, True)]
    CALLED.append("by hand")
    cache.clear()
    assert run() == (22, True)


def test_functions_and_models_in_the_grid_are_told_apart(hub):
    def trial(room, how):
        room.add("member", **how)
        task = room.assign("Go", to="member")
        task.wait()
        return {"said": task.result}

    def grid(word):
        models = [{"model": ScriptedModel(then=teamnb.testing.report(each))} for each in ("b", word)]
        return {"how": [{"run": lambda turn: "a"}, {"run": lambda turn: word}, *models]}

    teamnb.trials(trial, grid("x"), hub=hub)
    found = teamnb.trials(trial, grid("y"), hub=hub)
    assert (list(found.said), list(found.reused)) == (["a", "y", "b", "y"], [True, False, True, False])


def test_a_trial_that_raises_is_a_row_and_runs_again_only_on_request(hub):
    def fragile(room, n):
        CALLED.append(n)
        return [1 / (n + len(CALLED) // 4), None][n == 2]

    found = teamnb.trials(fragile, {"n": [0, 1, 2]}, hub=hub)
    assert (list(found.stop_reason), list(found.score.isna())) == (["error", "completed", "error"], [True, False, True])
    assert ("ZeroDivisionError" in found.error[0], "returns a number" in found.error[2]) == (True, True)
    assert teamnb.trials(fragile, {"n": [0, 1]}, hub=hub).reused.all()
    assert list(teamnb.trials(fragile, {"n": [0, 1]}, retry=True, hub=hub).score) == [1, 1]


def test_a_spent_budget_is_the_stop_reason_and_a_higher_one_goes_on(hub, provider, model, counting):
    def run(runs):
        return teamnb.trials(asking(model), {"count": [3]}, budget=teamnb.Budget(runs=runs), hub=hub).iloc[0]

    assert [(run(2).stop_reason, len(provider.requests)) for _ in range(2)] == [("budget", 2)] * 2
    assert (run(5).score, run(5).calls, len(provider.requests)) == (6, 3, 3)


def test_a_limit_or_open_work_never_passes_for_completed(hub, provider, model):
    def careless(room, wait):
        room.add("looper", **model)
        room.add("stuck", run=lambda turn: threading.Event().wait(5))
        task = room.assign("Go", to="looper" if wait else "stuck")
        return bool(wait and task.wait())

    hub.settings.max_steps, provider.respond = 2, call("read_file")
    found = teamnb.trials(careless, {"wait": [True, False]}, hub=hub)
    assert (list(found.stop_reason), list(found.cost.isna())) == (["max_steps", "unfinished"], [True, False])
    assert hub.frames.runs(state="running").empty


def test_dicts_become_columns_and_no_name_is_lost(hub):
    async def scored(room, cost, size):
        return {"accuracy": np.float32(0.5), "size": size + 1, "error": "mine"}

    found = teamnb.trials(scored, pd.DataFrame({"cost": ["low"], "size": [2]}), hub=hub)
    assert list(found.iloc[0, :6].items()) == [
        *[("cost_param", "low"), ("size", 2), ("repeat", 0)],
        *[("accuracy", 0.5), ("size_score", 3), ("error_score", "mine")],
    ]
    empty = teamnb.trials(product, {"a": []}, hub=hub)
    assert (len(empty), str(empty.duration.dtype), "score" in empty) == (0, "timedelta64[us]", True)


@pytest.mark.parametrize(
    ("grid", "options", "why"),
    [
        ({"c": [1]}, {}, "called as"),
        ([1, 2], {}, "dict of lists"),
        ({"a": [object()]}, {}, "Put a name"),
        ({"a": range(1000), "b": range(1000)}, {}, "max_rooms"),
        ({"a": [1]}, {"repeats": 0}, "whole number"),
        ({"a": [1]}, {"budget": 3}, "Budget"),
        ({"a": [1]}, {"replay": "nowhere"}, "no recording"),
    ],
)
def test_a_mistake_is_refused_before_anything_runs(hub, grid, options, why):
    with pytest.raises(teamnb.TeamError, match=why):
        teamnb.trials(product, grid, hub=hub, **options)
    assert hub.rooms() == []


def test_recorded_trials_replay_with_no_request(hub, provider, model, counting, tmp_path):
    live = teamnb.trials(asking(model), {"count": [1, 2]}, repeats=2, hub=hub, export="recorded")
    for reused in (False, True):
        found = teamnb.trials(asking(model), {"count": [1, 2]}, repeats=2, hub=hub, replay="recorded")
        pd.testing.assert_frame_equal(
            *(each[["score", "tokens", "live_cost", "stop_reason"]] for each in (live, found))
        )
        assert (found.replayed.all(), found.cost.sum(), set(found.reused)) == (True, 0, {reused})
    assert len(provider.requests) == 6


def test_two_experiments_can_be_recorded_in_one_folder(hub, model, counting):
    def run(**how):
        return [teamnb.trials(asking(model), {"count": 1}, name=name, hub=hub, **how).score[0] for name in "ab"]

    assert run(export="recorded") == run(replay="recorded") == [1, 2]


CELL = """
import pathlib, time, teamnb

def step(turn):
    with open("steps.txt", "a") as file:
        file.write(turn.text + "\\n")
    while turn.text == "1 second" and not pathlib.Path("go").exists():
        time.sleep(0.02)
    return 1

def trial(room, n):
    room.add("worker", run=step)
    first = room.assign(f"{n} first", to="worker")
    second = room.assign(f"{n} second", to="worker", after=first)
    room.wait()
    return n + second.result

print("scores", list(teamnb.trials(trial, {"n": [0, 1, 2]}, parallel=1).score))
"""


def steps(folder):
    return (folder / "steps.txt").read_text().splitlines() if (folder / "steps.txt").exists() else []


def test_interrupted_trials_go_on_in_the_same_kernel(kernel, tmp_path):
    kernel.start(CELL)
    until(lambda: "1 second" in steps(tmp_path), 60)
    kernel.interrupt()
    assert "1 of 3 trials done" in str(kernel.finish())
    (tmp_path / "go").touch()
    assert "scores [1.0, 2.0, 3.0]" in str(kernel.run(CELL))
    assert steps(tmp_path) == [f"{n} {which}" for n in range(3) for which in ("first", "second")]


def test_killed_trials_go_on_without_repeating_finished_work(scripts, tmp_path):
    script = scripts.start(CELL)
    until(lambda: "1 second" in steps(tmp_path), 60)
    script.kill()
    (tmp_path / "go").touch()
    assert "scores [1.0, 2.0, 3.0]" in scripts.run(CELL).stdout
    assert steps(tmp_path)[:4] == ["0 first", "0 second", "1 first", "1 second"]
    assert steps(tmp_path)[4:] == ["1 second", "2 first", "2 second"]

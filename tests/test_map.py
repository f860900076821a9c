"""room.map: every row comes back, in place, and is paid for once."""

import asyncio
import datetime as dt
import enum
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pandas as pd
import pytest
from pydantic import BaseModel, Field
from rigs.processes import until
from rigs.provider import report

import teamnb
from teamnb.domain.errors import InvalidError, LimitError, NotFoundError

seen = []
broken = set()


class Size(enum.Enum):
    SMALL = "small"


class Label(BaseModel):
    label: Literal["yes", "no"]
    score: float | None = Field(None, alias="Score")
    state: int = 0
    size: Size = Size.SMALL
    tags: list[str] = []


@dataclass
class Point:
    x: int
    when: dt.datetime


def echo(turn):
    seen.append(turn.text)
    if turn.text in broken:
        raise ValueError(f"cannot do {turn.text}")
    return turn.text


@pytest.fixture(autouse=True)
def _forgotten():
    seen.clear(), broken.clear()


def table(texts):
    return pd.DataFrame({"text": list(texts)})


def in_a_new_process(home, frame, template="{text}"):
    with teamnb.Hub(home) as hub:
        room = hub.room("Lab")
        room.add("worker", run=echo)
        batch = room.map(frame, template, to="worker")
        return batch.frame(), batch.reused


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([7, 7, 1], name="n"),
        pd.MultiIndex.from_tuples([("a", 1), ("a", 1), ("b", 0)], names=["text", "state"]),
        pd.date_range("2027", periods=3, tz="Europe/Oslo"),
    ],
)
def test_the_input_comes_back_with_its_index_and_a_result_for_each_row(room, index):
    room.add("worker", run=echo)
    given = pd.DataFrame({"text": ["a", "b", "a"], "kind": pd.Categorical([1, 2, 1])}, index=index)
    out = room.map(given, "say {text}", to="worker").frame()
    pd.testing.assert_frame_equal(out[["text", "kind"]], given)
    assert out.result.tolist() == ["say a", "say b", "say a"]
    assert out.columns.tolist() == ["text", "kind", "result", "state", "error", "task"]
    assert out.task.tolist() == room.frames.tasks().id.tolist()
    assert out.error.isna().all()


def test_a_function_gets_the_whole_row_with_plain_values(room):
    room.add("worker", run=lambda turn: [turn.text, turn.inputs])
    when = pd.Timestamp("2027-01-01", tz="UTC")
    given = pd.DataFrame(
        {"a b": ["{x} {", None], 0: [1, 2], "f": pd.array([0.1, None], "Float32"), "t": [when, pd.NaT]}
    )
    assert room.map(given, "{a b}|{0}|{f}", to="worker").frame().result.tolist() == [
        ["{x} {|1|0.1", {"a b": "{x} {", 0: 1, "f": 0.1, "t": when}],
        ["(missing)|2|(missing)", {"a b": None, 0: 2, "f": None, "t": None}],
    ]


def test_an_empty_cell_does_not_stop_the_batch(room):
    room.add("worker", run=echo)
    out = room.map(pd.Series(["", None], name="text"), "{text}", to="worker", missing="n/a").frame()
    assert out.result.tolist() == ["(blank)", "n/a"]


def test_a_model_is_sent_only_its_own_row_and_only_the_named_columns(room, provider):
    provider.respond = report({"label": "yes"})
    room.add("judge", model="m", base_url=provider.url)
    given = table(["first-row", "second-row"]).assign(label="GOLD", unstorable=object()).set_axis(["IDX1", "IDX2"])
    out = room.map(given, "Judge {text}", to="judge", output=Label).frame()
    bodies = [json.dumps(request.body) for request in provider.requests]
    assert sorted(("first-row" in body, "second-row" in body) for body in bodies) == [(False, True), (True, False)]
    assert not any("GOLD" in body or "IDX" in body for body in bodies)
    assert (out.label.tolist(), out.label_input.tolist()) == (["yes"] * 2, ["GOLD"] * 2)


def test_typed_output_has_the_same_columns_before_and_after_it_runs(room):
    room.add("worker", run=lambda turn: {"label": turn.text, "Score": 1, "state": 4, "tags": ["t"]})
    room.pause()
    given = table(["yes", "maybe"]).assign(state="TX", state_input=1)
    batch = room.map(given, "{text}", to="worker", output=Label)
    before = batch.frame()
    assert before.state.tolist() == ["queued"] * 2
    assert "paused" in before.error[0]
    room.resume()
    after = batch.frame()
    assert after.dtypes.astype(str).to_dict() == before.dtypes.astype(str).to_dict()
    assert after.iloc[0].drop(["error", "task"]).to_dict() == {
        **{"text": "yes", "state_input_input": "TX", "state_input": 1, "label": "yes", "score": 1.0},
        **{"state_output": 4, "size": "small", "tags": ["t"], "state": "completed"},
    }
    assert (after.state[1], after.score[1]) == ("needs_help", pd.NA)
    assert "label" in after.error[1]


@pytest.mark.parametrize(
    ("output", "value", "dtypes"),
    [
        (int, 2**60 + 1, {"result": "Int64"}),
        (int, 2**70, {"result": "object"}),
        (bool, False, {"result": "boolean"}),
        (None, 0.5, {"result": "Float64"}),
        (list[int], [1], {"result": "object"}),
        (None, {"a": 1}, {"result": "object"}),
        (
            {"type": "object", "properties": {"a": {"type": "integer"}}},
            {"a": 1, "b": "x"},
            {"a": "Int64", "b": "string"},
        ),
        (Point, {"x": 1, "when": dt.datetime(2027, 1, 1)}, {"x": "Int64", "when": "datetime64"}),
    ],
)
def test_results_keep_their_values_beside_a_failed_row(room, output, value, dtypes):
    room.add("worker", run=lambda turn: value if turn.text == "a" else 1 / 0)
    out = room.map(table("ab"), "{text}", to="worker", output=output).frame().iloc[:, 1:-3]
    assert {name: str(dtype).partition("[")[0] for name, dtype in out.dtypes.items()} == dtypes
    assert {name: out[name][0] for name in out} == ({"result": value} if "result" in dtypes else value)
    assert out.iloc[1].isna().all()


def test_only_failed_rows_are_retried(room, capsys):
    room.add("worker", run=echo)
    broken.add("b")
    batch = room.map(table("abc"), "{text}", to="worker", check=lambda result: result != "c" or "no c")
    assert batch.frame().error.tolist() == [pd.NA, "ValueError: cannot do b", batch.tasks[2].reason]
    assert "2 of 3 rows have no result" in capsys.readouterr().err
    assert batch.counts() == {"completed": 1, "failed": 1, "needs_help": 1}
    broken.clear()
    assert batch.retry().frame().state.tolist() == ["completed", "completed", "needs_help"]
    assert sorted(seen) == list("abbcc")


def test_after_a_restart_only_new_and_changed_rows_run_wherever_they_are(home):
    first, _ = in_a_new_process(home, table("abca"))
    assert first.task.is_unique
    assert sorted(seen) == list("aabc")
    seen.clear()
    second, reused = in_a_new_process(home, table("Xacaa").set_axis(list("vwxyz")))
    assert (sorted(seen), reused) == (["X", "a"], 3)
    assert second.result.tolist() == list("Xacaa")
    assert second.task.is_unique


def test_rows_queued_before_a_restart_are_resumed_and_not_duplicated(home):
    with teamnb.Hub(home) as hub:
        room = hub.room("Lab", budget=teamnb.Budget(runs=2))
        room.add("worker", run=echo)
        assert room.wait(room.map(table("abcde"), "{text}", to="worker")).reason == "paused"
    with teamnb.Hub(home) as hub:
        hub.room("Lab").budget = None
    out, _ = in_a_new_process(home, table("abcde"))
    assert out.result.tolist() == sorted(seen) == list("abcde")


def test_the_rows_of_an_earlier_version_are_announced_and_can_be_replaced(home, capsys):
    for texts, replace in (("abc", False), ("abX", False), ("abY", True)):
        with teamnb.Hub(home) as hub:
            room = hub.room("Lab")
            room.pause()
            room.add("worker", run=echo)
            room.map(table(texts), "{text}", to="worker", replace=replace)
            assert ("which will run too" in capsys.readouterr().err) == (texts == "abX")
            if replace:
                room.resume()
                room.wait()
    assert sorted(seen) == ["Y", "a", "b"]


def test_editing_a_batch_that_came_to_a_halt_does_not_run_its_old_rows(home, capsys):
    with teamnb.Hub(home) as hub:
        room = hub.room("Lab", budget=teamnb.Budget(runs=1))
        room.add("worker", run=echo)
        assert room.wait(room.map(table("abcd"), "{text}", to="worker")).reason == "paused"
    with teamnb.Hub(home) as hub:
        hub.room("Lab").budget = None
    out, _ = in_a_new_process(home, table("abXY"))
    assert out.result.tolist() == list("abXY")
    assert sorted(seen) == ["X", "Y", "a", "b"]
    assert "2 other unfinished rows from earlier, which are now cancelled" in capsys.readouterr().err

    out, _ = in_a_new_process(home, table("abcd"))
    assert out.result.tolist() == list("abcd")
    assert sorted(seen) == ["X", "Y", "a", "b", "c", "d"]


def test_a_capped_batch_projects_its_whole_cost_and_goes_on_when_raised(hub, provider):
    provider.respond = report("ok")
    room = hub.room("Capped", budget=teamnb.Budget(runs=3))
    room.add("judge", model="m", base_url=provider.url, price=(1, 2))
    batch = room.map(table("abcdefghij"), "Judge {text}", to="judge")
    assert batch.wait().reason == "paused"
    early = batch.estimate()
    assert (early.rows, early.done) == (10, 3)
    assert early.spent == pytest.approx(room.frames.calls().cost.sum())
    assert batch.estimate(rows=1000).cost == pytest.approx(100 * early.cost)
    room.budget = None
    assert batch.wait()
    calls = room.frames.calls()
    assert early.cost == pytest.approx(calls.cost.sum(), rel=0.05)
    assert batch.estimate().tokens == calls.input_tokens.sum() + calls.output_tokens.sum()


def test_an_estimate_counts_delegated_work_and_leaves_an_unknown_price_unknown(room, provider):
    provider.respond = report("ok")
    room.add("judge", model="m", base_url=provider.url)
    room.add("boss", run=lambda turn: turn.text == "a" and bool(turn.room.assign("help", to="judge").wait()))
    batch = room.map(table("ab"), "{text}", to="boss")
    assert batch.wait()
    calls, estimate = room.frames.calls(), batch.estimate(4)
    assert (estimate.tokens, estimate.cost) == (2 * (calls.input_tokens[0] + calls.output_tokens[0]), None)
    assert "cost unknown" in repr(estimate)


@pytest.mark.parametrize(("price", "shown"), [(0, "no cost"), (0.001, "under $0.0001"), (10, "about $0.00")])
def test_an_estimate_tells_a_free_batch_from_a_cheap_one(room, provider, price, shown):
    room.add("judge", model="m", base_url=provider.url, price=(price, price))
    batch = room.map(table("a"), "{text}", to="judge")
    assert batch.wait()
    assert shown in repr(batch.estimate())


@pytest.mark.parametrize(
    ("last", "template", "kind", "message"),
    [
        ("a", "{txt}", InvalidError, "Did you mean 'text'"),
        ("a", " ", InvalidError, "needs some text"),
        ("a", "{text:.1f}", InvalidError, r"Row 600 .*does not suit"),
        (object(), "go", InvalidError, r"Row 600 .*Cannot store"),
        ("\ud800", "{text}", InvalidError, r"Row 600 .*not valid Unicode"),
        ("x" * 200_001, "{text}", LimitError, r"Row 600 .*max_message_chars"),
    ],
    ids=["column", "blank", "format", "object", "surrogate", "long"],
)
def test_one_bad_cell_refuses_the_whole_batch(room, last, template, kind, message):
    room.add("worker", run=echo)
    with pytest.raises(kind, match=message):
        room.map(pd.DataFrame({"text": [1.0] * 600 + [last]}, dtype=object), template, to="worker")
    assert room.frames.tasks().empty


def test_bad_arguments_are_refused(room, provider):
    room.add("worker", run=echo), room.add("judge", model="m", base_url=provider.url)
    twice = pd.DataFrame([[1, 2]], columns=["a", "a"])
    for frame, template, to, message in [
        ([{"a": 1}], "{a}", "worker", "not list"),
        (twice, "go", "worker", "Several columns"),
        (twice, "{a}", "judge", "several columns"),
        (table("a"), "Judge this", "judge", "names no column"),
        (table(""), "{text}", "wroker", "Did you mean 'worker'"),
    ]:
        with pytest.raises((InvalidError, NotFoundError), match=message):
            room.map(frame, template, to=to)


def test_a_batch_past_max_tasks_is_refused_whole_but_stored_rows_do_not_count(home):
    for _ in range(2):
        with teamnb.Hub(home, max_tasks=600) as hub:
            room = hub.room("Lab")
            room.add("worker", run=echo)
            held = len(room.frames.tasks())
            with pytest.raises(LimitError, match="max_tasks"):
                room.map(table(range(601)), "{text}", to="worker")
            assert len(room.frames.tasks()) == held
            assert room.map(table(range(600)), "{text}", to="worker").wait()
    assert len(seen) == 600


def test_an_empty_table_gives_an_empty_frame_without_waiting_for_other_work(room):
    room.add("worker", run=echo)
    room.pause()
    room.assign("other", to="worker")
    batch = room.map(table(""), "{text}", to="worker", output=Label)
    assert batch.wait()
    assert batch.frame().empty
    assert "label" in batch.frame()


def test_editing_the_table_afterwards_changes_nothing(room):
    room.add("worker", run=echo)
    given = table("ab")
    batch = room.map(given, "{text}", to="worker")
    given.loc[0, "text"] = "z"
    assert batch.frame().text.tolist() == ["a", "b"]
    assert given.columns.tolist() == ["text"]


def test_cancelled_and_cleared_rows_are_still_rows(room):
    room.add("worker", run=echo)
    room.pause()
    batch = room.map(table("ab"), "{text}", to="worker")
    assert batch.cancel() == 2
    assert repr(batch) == "<Batch of 2 rows: 2 cancelled>"
    room.clear()
    assert batch.frame().error.tolist() == ["The room was cleared."] * 2


def test_rows_run_side_by_side_and_can_be_awaited(room):
    barrier = asyncio.Barrier(3)

    async def meet(turn):
        return await barrier.wait()

    async def main():
        batch = await room.aio.map(table("abc"), "{text}", to="worker")
        assert await room.aio.wait(batch, timeout=30)
        return batch.frame()

    room.add("worker", run=meet)
    assert sorted(asyncio.run(main()).result) == [0, 1, 2]


def test_an_interrupted_cell_shows_progress_and_goes_on_when_run_again(kernel):
    cell = """
        import asyncio, pathlib, pandas, teamnb
        async def slow(turn):
            while turn.text == "b" and not pathlib.Path("go").exists():
                await asyncio.sleep(0.02)
            return turn.text
        room = teamnb.room("Lab")
        room.add("worker", run=slow)
        room.map(pandas.DataFrame({"text": list("aba")}), "{text}", to="worker").frame().result.tolist()
    """
    kernel.start(cell)
    until(lambda: "Lab" in str(kernel.outputs.displays))
    kernel.interrupt()
    assert "KeyboardInterrupt" in kernel.finish().error
    Path("go").touch()
    assert kernel.run(cell).value == "['a', 'b', 'a']"
    assert kernel.run("len(room.frames.runs())").value == "3"


def test_a_row_that_passes_from_a_function_to_a_model_shows_it_only_the_template(room, provider, model):
    room.pause()
    room.add("labeller", run=lambda turn: turn.inputs)
    batch = room.map(pd.DataFrame({"text": ["A fine film"], "gold": ["the hidden label"]}), "{text}", to="labeller")
    room.add("labeller", **model)
    room.resume()
    assert batch.wait()
    [request] = provider.requests
    assert "A fine film" in request.text
    assert "the hidden label" not in request.text


def test_a_gap_in_a_column_of_integers_changes_no_other_row(home, provider, model):
    for floors in ([1, 2], [1, 2, None]):
        with teamnb.Hub(home) as hub:
            room = hub.room("Lab")
            room.add("worker", **model)
            assert room.map(pd.DataFrame({"floor": floors}), "Floor {floor}", to="worker").wait()
            texts = list(room.frames.tasks().text)
    assert (texts, len(provider.requests)) == (["Floor 1", "Floor 2", "Floor (missing)"], 3)


def test_a_price_for_the_embedded_model_lets_a_dollar_cap_be_rehearsed(room):
    room.add("worker", price=(2, 8))
    room.budget = teamnb.Budget(usd=0.00001)
    assert room.map(pd.DataFrame({"sky": ["red"]}), "Is the sky {sky}?", to="worker").wait().reason == "paused"

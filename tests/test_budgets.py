"""Budgets hold, whatever the models do."""

import pytest
from rigs.executors import both_executors
from rigs.models import every_format
from rigs.provider import error, report

import teamnb
from teamnb import Budget

LONG = "word " * 300


def tokens_used(room):
    calls = room.frames.calls()
    return calls.input_tokens.sum() + calls.output_tokens.sum()


def crowd(room, model, **options):
    for name in "abcdef":
        room.add(name, **model, **options)
    return [room.assign(f"Task {number}", to="abcdef"[number % 6]) for number in range(18)]


@every_format
def test_a_token_budget_holds_across_parallel_runs_and_raising_it_goes_on(room, provider, model):
    provider.respond = report(LONG)
    room.budget = Budget(tokens=9000)
    tasks = crowd(room, model, max_tokens=500)
    outcome = room.wait()
    assert outcome.reason == "paused"
    assert "9,000 tokens" in outcome.message
    assert 4000 < tokens_used(room) <= 9000
    room.budget = Budget(tokens=1_000_000)
    assert room.wait()
    assert {(task.result, task.attempts) for task in tasks} == {(LONG, 1)}
    assert len(room.frames.calls()) == len(provider.requests)


@pytest.mark.parametrize("price", [(10, 30), (10, 0), (0, 30)])
@both_executors
def test_a_dollar_budget_holds(room, provider, model, price):
    provider.respond = report(LONG)
    room.budget = Budget(usd=0.05)
    crowd(room, model, price=price)
    assert room.wait().reason == "paused"
    calls = room.frames.calls()
    assert 0.02 < calls.cost.sum() <= 0.05
    assert calls.cost.sum() * 1e6 == pytest.approx(
        (calls.input_tokens * price[0] + calls.output_tokens * price[1]).sum()
    )


@pytest.mark.parametrize("model", ["responses", "messages"], indirect=True)
def test_a_named_model_has_its_list_price_and_reasons_under_a_budget(room, model):
    room.budget = Budget(usd=5)
    room.add("a", **model, reasoning="high")
    task = room.assign("Go", to="a")
    assert task.wait(), task.reason
    assert 0 < room.frames.calls().cost[0] < 0.1


def test_an_unknown_price_is_missing_and_cannot_have_a_dollar_budget(room, model):
    room.add("a", **model)
    assert room.assign("Go", to="a").wait()
    assert room.frames.calls().cost.isna().all()
    with pytest.raises(teamnb.TeamError, match="price is not known"):
        room.budget = Budget(usd=1)
    assert room.budget == Budget()
    room.add("a", **model, price=(1, 1))
    room.budget = Budget(usd=1)
    for change in (lambda: room.add("b", **model), lambda: room.use_model(**model)):
        with pytest.raises(teamnb.TeamError, match="price is not known"):
            change()


@both_executors
def test_an_answer_cut_short_by_the_budget_is_never_the_result(room, provider, model):
    provider.respond = lambda request: report() if request.closing else LONG * 4
    room.budget = Budget(tokens=1200)
    room.add("a", **model)
    task = room.assign("Go", to="a")
    assert task.wait().reason == "paused"
    assert tokens_used(room) <= 1200
    room.budget = None
    assert task.wait()
    assert task.result == LONG * 4


def test_a_budget_does_not_shorten_a_long_answer_that_it_can_pay_for(room, provider, model):
    provider.respond = report(LONG * 20)
    room.budget = Budget(tokens=100_000)
    room.add("a", **model)
    task = room.assign("Go", to="a")
    assert task.wait()
    assert task.result == LONG * 20


def test_a_refused_call_costs_nothing(room, provider, model):
    provider.script(error(429, retry_after=0), error(500))
    room.budget = Budget(tokens=1500)
    room.add("a", **model)
    assert room.assign("Go", to="a").wait()


@pytest.mark.parametrize("budget", [Budget(tokens=0), Budget(usd=0), Budget(runs=0)])
def test_an_empty_budget_sends_nothing(room, provider, model, budget):
    room.budget = budget
    room.add("a", **model, price=(1, 1))
    assert room.assign("Go", to="a").wait().reason == "paused"
    assert provider.requests == []


@pytest.mark.parametrize("value", [-1, float("nan"), float("inf"), "5", True])
def test_a_budget_must_be_a_number(value):
    with pytest.raises(teamnb.TeamError, match="give a number"):
        Budget(usd=value)

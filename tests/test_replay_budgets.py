"""A notebook with a cost cap behaves in a replay as it did live."""

import random
import time

import pandas as pd
import pytest
from rigs.provider import call, report

import teamnb
from teamnb import Budget

PARCELS = pd.DataFrame({"parcel": [f"parcel {number % 20}" for number in range(24)]})
CAP = Budget(usd=0.05)


def weigh(parcel: str) -> int:
    """Weigh a parcel."""
    return len(parcel)


@pytest.fixture(autouse=True)
def _uneven(provider):
    def respond(request):
        time.sleep(random.random() * 0.01)
        return report(str(random.random())) if request.last["role"] == "tool" else call("weigh", parcel="it")

    provider.respond = respond


def weighing(room, model, instructions="Weigh."):
    room.add("clerk", instructions, tools=[weigh], price=(10, 10), max_tokens=100, **model)
    return room.map(PARCELS, "Weigh {parcel}", to="clerk")


def seen(batch):
    outcome, rows = batch.wait(60), batch.frame(wait=False)
    return outcome.reason, rows[["result", "state", "error"]].astype(str).to_dict("list"), repr(batch.estimate())


def test_it_pauses_with_the_same_rows_done_and_goes_on_when_raised(room, provider, model, elsewhere):
    def run(room):
        room.budget = CAP
        batch = weighing(room, model)
        stages = [seen(batch)]
        for budget in (Budget(usd=0.15), Budget(tokens=10**6)):
            room.budget = budget
            stages.append(seen(batch))
        return stages

    live = run(room)
    room.export("lab.teamnb")
    requests = len(provider.requests)
    assert [reason for reason, *_ in live] == ["paused", "paused", "done"]
    for pace in (0, 0, 1):
        replay = elsewhere(pace=pace)
        assert run(replay) == live
        assert replay.frames.calls().cost.sum() == 0
        assert replay.frames.calls().live_cost.sum() == pytest.approx(room.frames.calls().cost.sum())
    assert len(provider.requests) == requests
    assert seen(weighing(elsewhere(), model)) == live[-1]


@pytest.mark.parametrize("cancelled", [False, True])
def test_a_recording_that_ends_at_its_cap_replays_as_a_pause(room, model, elsewhere, cancelled):
    room.budget = CAP
    batch = weighing(room, model)
    live = seen(batch)
    if cancelled:
        batch.cancel()
    room.export("lab.teamnb")
    replay = elsewhere(budget=CAP)
    again = weighing(replay, model)
    assert (live[0], seen(again)) == ("paused", live)
    replay.resume()
    assert seen(again) == live
    replay.budget = Budget(usd=CAP.usd, tokens=10**6)
    assert seen(again) == live
    if not cancelled:
        replay.budget = None
        assert "The recording ends before this call" in again.frame().error.dropna().iloc[-1]


def test_rows_that_an_edit_left_over_do_not_stand_in_for_the_new_ones(home, model, elsewhere):
    for budget, instructions in ((CAP, "First try."), (Budget(usd=5), "Weigh.")):
        with teamnb.Hub(home) as hub:
            room = hub.room("Lab", budget=budget)
            live = seen(weighing(room, model, instructions))
            room.export("lab.teamnb")
    assert (live[0], seen(weighing(elsewhere(budget=budget), model))) == ("done", live)


def test_it_pauses_even_if_some_recorded_work_is_no_longer_asked_for(room, model, elsewhere):
    room.add("clerk", tools=[weigh], price=(1, 1), **model)
    assert room.assign("A cell that was deleted", to="clerk").wait()
    room.budget = CAP
    live = seen(weighing(room, model))
    room.export("lab.teamnb")
    assert (live[0], seen(weighing(elsewhere(budget=CAP), model))) == ("paused", live)


def test_a_fork_that_reached_its_cap_replays_as_a_pause(room, model, elsewhere):
    began = room.frames.events().id.max()
    room.budget = CAP
    fork = room.fork("Branch", at=began)
    live = seen(weighing(fork, model))
    fork.export("lab.teamnb")
    assert (live[0], seen(weighing(elsewhere(budget=CAP), model))) == ("paused", live)


def test_a_trial_that_ran_out_of_budget_says_so_in_a_replay(hub, model):
    def trial(room):
        return weighing(room, model).frame().result.count()

    found = [teamnb.trials(trial, {}, budget=CAP, hub=hub, **{how: "recorded"}) for how in ("export", "replay")]
    pd.testing.assert_frame_equal(*(each[["score", "calls", "live_cost", "stop_reason"]] for each in found))
    assert found[1].stop_reason[0] == "budget"

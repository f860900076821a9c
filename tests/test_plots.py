"""Charts: what they draw, and that names stay text."""

import sys

import matplotlib.pyplot as plt
import pytest
from rigs.provider import report

from teamnb.domain.errors import SetupError

AWKWARD = r"_$\nosuch{$ 5"


@pytest.fixture(autouse=True)
def _off_screen():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def drawn(ax):
    ax.figure.canvas.draw()
    return [label.get_text() for label in ax.get_yticklabels()], [text.get_text() for text in ax.texts]


def test_an_empty_room_says_so(room):
    charts = (room.plot.timeline(), room.plot.cost(), room.plot.failures())
    assert [drawn(ax)[1] for ax in charts] == [["No runs yet"], ["No model calls yet"], ["No failures"]]


def test_runs_and_failures_are_drawn_with_names_as_text(hub):
    room = hub.room(AWKWARD)
    room.add(AWKWARD, run=lambda turn: 1 / int(turn.text))
    room.wait([room.assign(text, to=AWKWARD) for text in "1020"])
    timeline, failures = room.plot.timeline(), room.plot.failures()
    assert drawn(timeline)[0] == drawn(failures)[0] == [AWKWARD]
    assert {each.get_label(): len(each.get_paths()) for each in timeline.collections} == {"completed": 2, "failed": 2}
    assert [bar.get_width() for bar in failures.patches] == [2]
    assert len(room.plot.timeline(state="failed").collections) == 1


def test_an_unknown_cost_is_not_drawn_as_zero(room, provider):
    provider.respond = report("ok")
    room.add("free", model="m", base_url=provider.url)
    room.assign("go", to="free").wait()
    assert "no price is known" in room.plot.cost().get_xlabel()
    room.add("paid", model="m", base_url=provider.url, price=(10, 20))
    room.assign("go", to="paid").wait()
    cost = f"${room.frames.calls().cost.sum():.4f}"
    assert drawn(room.plot.cost()) == (["paid", "free"], [cost, "unknown"])
    _, ax = plt.subplots()
    assert drawn(room.plot.cost("model", ax=ax))[1] == [f"{cost} + 1 unknown"]


def test_a_free_model_is_drawn_in_tokens_and_a_fork_at_what_its_calls_first_cost(room, model):
    room.add("worker", price=(0, 0), **model)
    room.assign("free", to="worker").wait()
    calls = room.frames.calls()
    assert drawn(room.plot.cost())[1] == [f"{calls.input_tokens.sum() + calls.output_tokens.sum():,}"]
    room.add("worker", price=(10, 20), **model)
    room.assign("paid", to="worker").wait()
    ax = room.fork("Branch").plot.cost()
    assert (drawn(ax), "first made" in ax.get_xlabel()) == (drawn(room.plot.cost()), True)


def test_without_matplotlib_the_error_gives_the_command(room, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(SetupError, match=r"matplotlib.*pip install .*\[lab\]"):
        room.plot.timeline()

"""Teams on the real embedded model."""

import subprocess
import sys
from typing import Any, Literal

from pydantic import BaseModel, Field

from teamnb import demo
from teamnb.agents.embedded import prepare


def get_price(product: str) -> str:
    """Get the price of a product."""
    return {"lamp": "37 dollars", "desk": "215 dollars"}[product]


def broken_price(product: str) -> str:
    """Get the price of a product."""
    raise OSError("The price list cannot be reached.")


def test_a_tool_is_called_and_the_answer_is_the_result_word_for_word(room):
    room.add("pricer", "Use your tool.", tools=[get_price])
    task = room.assign("What does a lamp cost?", to="pricer", check=lambda answer: "37" in answer)
    assert room.wait()
    calls, said = room.frames.tool_calls(), room.frames.transcript("pricer")
    assert list(calls.tool) == ["get_price", "task_report"]
    assert calls.arguments[0] == {"product": "lamp"}
    assert task.result == said[said.role == "assistant"].text.iloc[0]


def test_a_typed_result_follows_a_tool_call(room):
    room.add("pricer", "Use your tool.", tools=[get_price])
    task = room.assign("What does a desk cost, in dollars?", to="pricer", output=int)
    assert room.wait()
    assert task.result == 215


class Place(BaseModel):
    city: str = Field(pattern="^[A-Z]")


class Trip(BaseModel):
    to: Place
    by: Literal["train", "plane"]
    notes: list[Any] = Field([], max_length=1)


def test_a_nested_output_takes_one_call_and_prints_nothing(room, capfd):
    room.add("reader")
    prepare("local")
    capfd.readouterr()
    task = room.assign("Extract the trip: Mia went to Oslo by train.", to="reader", output=Trip)
    assert room.wait()
    assert (task.result.to.city, task.result.by, len(room.frames.calls())) == ("Oslo", "train", 1)
    assert capfd.readouterr() == ("", "")


def test_a_failed_tool_is_never_reported_as_a_result(room):
    room.add("pricer", "Use your tool.", tools=[broken_price])
    task = room.assign("What does a lamp cost?", to="pricer", output=int)
    assert room.wait().reason == "needs_you"
    assert task.state == "needs_help"


def test_a_model_file_of_ones_own_is_made_to_report(room):
    others = ["run_python", "read_file", "write_file", "guide_read"]
    room.add("reader", model=f"local:{prepare('local')}", max_tokens=100, denied_tools=others)
    task = room.assign("Do not use a tool. Write a sentence about Paris.", to="reader", output=Place)
    assert room.wait()
    assert isinstance(task.result, Place)


def test_a_leader_asks_its_members_and_its_plan_can_be_reviewed(room):
    room.add("pricer", "Use your tool.", tools=[get_price], description="Knows what each product costs.")
    about = "Knows how many of each product are in stock."
    room.add("store keeper", run=lambda turn: "There are 13 desks in stock.", description=about)
    job = room.lead("Find the price of a desk and how many desks are in stock.", review=True)
    assert room.wait().reason == "needs_you"
    (plan,) = room.requests()
    assert [step["to"] for step in plan.arguments["tasks"]] == ["pricer", "store keeper"]
    plan.approve()
    assert room.wait()
    assert "215" in job.result
    assert "13" in job.result
    sent = room.frames.sent(room.frames.calls().id.iloc[-1])
    assert list(sent.messages[sent.messages.role == "tool_call"].tool) == ["pricer", "store-keeper"]


def test_a_leader_with_nobody_to_ask_says_so(room):
    job = room.lead("Add a researcher and a reviewer, and give them tasks.")
    assert room.wait().reason == "needs_you"
    assert "room.add" in job.reason
    assert room.frames.calls().empty


def test_the_demo_runs_afresh_and_leaves_nothing(tmp_path, home):
    done = subprocess.run([sys.executable, "-m", "teamnb", "demo"], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    result, runs = done.stdout.split("\nResult\n")[1].split("\nRuns\n")
    assert all(fact in result.replace(",", "") for fact in ("South", "1200", "30"))
    assert runs.count("completed") == 3
    assert not home.exists()


def test_the_demo_notices_a_wrong_report():
    assert demo.missing_from("South earned $1,200 and 300 chairs were sold.") == ["30"]

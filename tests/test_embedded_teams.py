"""Teams on the real embedded model."""

import re
import subprocess
import sys
from typing import Any, Literal

import pytest
from pydantic import BaseModel, Field

from teamnb import demo
from teamnb.agents.embedded import prepare
from teamnb.agents.small import grammar, view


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


@pytest.mark.parametrize("output", [int, str])
def test_a_failed_tool_is_never_reported_as_a_result(room, output):
    room.add("pricer", "Use your tool.", tools=[broken_price])
    task = room.assign("What does a lamp cost?", to="pricer", output=output)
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


def test_results_too_short_to_explain_themselves_keep_their_questions(room):
    room.add("echo", run=lambda turn: {"Rows": 312, "Gaps": "There are 17 missing values."}[turn.text])
    room.add("writer", max_tokens=1)
    room.assign("Summarise.", to="writer", after=[room.assign(text, to="echo") for text in ("Rows", "Gaps")])
    room.wait()
    sent = room.frames.sent(room.frames.calls().id[0])
    assert list(sent.messages.text) == ["Summarise.\n\nResults:\nRows: 312. There are 17 missing values."]


def test_every_member_gets_a_legal_tool_name_of_its_own():
    tools = {view.tool_for(name) for name in ("a b", "a-b", "a_b", "a.b", "研究员", "作家", "x" * 80)}
    assert len(tools) == 7
    assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", tool) for tool in tools)


def test_a_field_called_pattern_survives_the_removal_of_patterns():
    schema = {"properties": {"pattern": {"type": "string", "pattern": "^a"}, "any": True}}
    assert grammar.usable(schema) == {"properties": {"pattern": {"type": "string"}, "any": {}}}


def test_the_demo_runs_afresh_and_leaves_nothing(tmp_path, home):
    done = subprocess.run([sys.executable, "-m", "teamnb", "demo"], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    result, runs = done.stdout.split("\nResult\n")[1].split("\nRuns\n")
    assert all(fact in result.replace(",", "") for fact in ("South", "1200", "30"))
    assert runs.count("completed") == 3
    assert not home.exists()


def test_the_demo_notices_a_wrong_report():
    assert demo.missing_from("South earned $1,200 and 300 chairs were sold.") == ["30"]

"""Model runs that are killed, and go on in another process."""

import json
import signal

import pytest
from rigs.models import every_format, start
from rigs.processes import until
from rigs.provider import call, hang, report, think

ADD = 'room.add("a", **model, tools=[teamnb.tool(append, {})])\n'
ONE_TASK = 'task = room.assign("Go", to="a")\nprint(room.wait().reason)\n'


@pytest.fixture
def effects(tmp_path):
    path = tmp_path / "effects.txt"
    return lambda: path.read_text().split() if path.exists() else []


def kill_at_request(script, provider, number):
    until(lambda: len(provider.requests) == number and provider.open_streams, explain=script.describe)
    script.kill()


def test_a_kill_after_two_of_five_tasks_pays_for_neither_again(scripts, provider, model):
    provider.script(report("0"), report("1"), hang(), report("2"), report("3"), report("4"))
    code = 'room.add("a", **model)\ntasks = [room.assign(f"Task {n}", to="a") for n in range(5)]\nroom.wait()\n'
    kill_at_request(start(scripts, model, code), provider, 3)
    again = start(scripts, model, code + "print([task.result for task in tasks])").wait()
    assert "['0', '1', '2', '3', '4']" in again.stdout
    assert len(provider.requests) == 6


@every_format
def test_a_killed_run_goes_on_from_its_last_step_with_its_reasoning(scripts, provider, model, effects):
    provider.script([think("Append first."), call("append", line="a")], hang())
    code = 'room.add("a", **model, tools=[append], reasoning="low")\n' + ONE_TASK
    kill_at_request(start(scripts, model, code), provider, 2)
    assert start(scripts, model, code).wait().stdout == "done\n"
    assert effects() == ["a"]
    _, before, after = provider.requests
    assert after.raw == before.raw
    assert "Append first." in json.dumps(after.raw)


def test_a_kill_in_the_closing_call_keeps_the_prose(scripts, provider, model):
    provider.script("It is 42.", hang(), report())
    code = 'room.add("a", **model)\n' + ONE_TASK + "print(task.result)"
    kill_at_request(start(scripts, model, code), provider, 2)
    assert start(scripts, model, code).wait().stdout == "done\nIt is 42.\n"
    assert provider.requests[2].raw == provider.requests[1].raw


def test_a_kill_in_a_compaction_pays_for_no_piece_of_the_summary_again(scripts, provider, model):
    provider.script("word " * 3000, "First piece.", hang())
    provider.respond = lambda request: report("ok") if request.tools else "Later piece."
    code = 'room.add("a", **model, context_window=2000)\n' + ONE_TASK
    kill_at_request(start(scripts, model, code), provider, 3)
    assert start(scripts, model, code).wait().stdout == "done\n"
    assert "First piece." in provider.requests[3].text
    assert provider.requests[3].raw == provider.requests[2].raw


def test_a_pending_approval_survives_a_kill_and_runs_the_tool_once(scripts, provider, model, effects):
    provider.script(call("append", line="a"))
    code = ADD.format("approve=True") + ONE_TASK + "[request] = room.requests()\nprint(request.id, request.arguments)\n"
    first = start(scripts, model, code + "time.sleep(99)").wait_for("line")
    first.kill()
    again = start(scripts, model, code + "request.approve()\nprint(room.wait().reason)").wait()
    assert again.stdout == first.stdout + "done\n"
    assert (effects(), len(provider.requests)) == (["a"], 2)


@pytest.mark.parametrize(
    ("rules", "decision", "printed", "lines"),
    [
        ("", "[request] = room.requests()\nrequest.deny()\nassert room.wait()", "needs_you\n", ["a"]),
        ("", "[request] = room.requests()\nrequest.approve()\nassert room.wait()", "needs_you\n", ["a", "a"]),
        ("repeatable=True", "", "done\n", ["a", "a"]),
    ],
    ids=["denied", "approved", "repeatable"],
)
def test_a_call_left_in_doubt_is_not_repeated_unasked(
    scripts, provider, model, effects, rules, decision, printed, lines
):
    provider.script(call("append", line="a"))
    code = ADD.format(rules) + ONE_TASK
    assert start(scripts, model, code, DIE_AFTER="a").wait(check=False).returncode == -signal.SIGKILL
    assert start(scripts, model, code + decision).wait().stdout == printed
    assert effects() == lines


def test_a_budget_counts_the_call_that_a_kill_left_unanswered(scripts, provider, model):
    provider.script(hang())
    code = 'room.budget = teamnb.Budget(tokens=2000)\nroom.add("a", **model)\n' + ONE_TASK
    kill_at_request(start(scripts, model, code), provider, 1)
    assert start(scripts, model, code).wait().stdout == "paused\n"
    assert len(provider.requests) == 1


@pytest.mark.parametrize("model", ["responses"], indirect=True)
@pytest.mark.parametrize("change", ["os.environ['OPENAI_BASE_URL'] += '/other'", "del os.environ['OPENAI_API_KEY']"])
def test_a_process_with_another_address_or_no_key_does_not_run_the_member(scripts, provider, model, change):
    start(scripts, model, 'room.pause()\nroom.add("a", **model)\nroom.assign("Go", to="a")').wait()
    resume = "\nroom.resume()\nprint(room.wait())"
    assert "needs_you" in start(scripts, model, change + resume).wait().stdout
    assert provider.requests == []
    assert "done" in start(scripts, model, resume).wait().stdout


def test_a_key_given_in_code_is_needed_again_after_a_restart(scripts, provider, model):
    add = 'room.add("a", **model, api_key="a-key-held-in-memory")\n'
    start(scripts, model, "room.pause()\n" + add + 'room.assign("Go", to="a")').wait()
    waited = start(scripts, model, "room.resume()\nprint(room.wait().reason)\n" + add + "print(room.wait().reason)")
    assert waited.wait().stdout == "needs_you\ndone\n"
    assert [request.key for request in provider.requests] == ["a-key-held-in-memory"]


@every_format
def test_nothing_connects_anywhere_but_to_the_named_provider(scripts, provider, model):
    code = """
reached = set()
def note(event, arguments):
    if event == "socket.connect":
        reached.add(arguments[1][:2])
    elif event in ("socket.getaddrinfo", "socket.gethostbyname") and arguments[0] not in ("127.0.0.1", b"127.0.0.1"):
        reached.add(arguments[0])
sys.addaudithook(note)
room.add("a", **model, temperature=0, reasoning="low")
assert room.assign("Go", to="a").wait()
print(reached)
"""
    script = start(scripts, model, code).wait()
    assert script.stdout == f"{ {('127.0.0.1', provider.port)} }\n"
    assert script.stderr == ""

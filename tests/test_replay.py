"""Running a notebook again from a recording."""

import asyncio
import itertools
import random
import re
import time
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image
from pydantic import BaseModel
from rigs.models import every_format
from rigs.processes import until
from rigs.prompts import content_of
from rigs.provider import call, error, hang, report, think
from rigs.sharing import furnish

import teamnb
from teamnb import board
from teamnb.agents import embedded
from teamnb.domain.errors import SetupError
from teamnb.testing import ScriptedModel

RAN = []


class Label(BaseModel):
    label: str


def measure(thing: str) -> int:
    """Measure a thing."""
    RAN.append(thing)
    time.sleep(random.random() * 0.02)
    return len(thing)


def sampling():
    """A model that never gives the same answer twice, and answers at uneven speeds."""
    numbers = itertools.count()

    def respond(request):
        time.sleep(random.random() * 0.01)
        last, number = content_of(request.last), next(numbers)
        if "task_assign" in request.tools:
            if "News of" in last:
                return report(" ".join(sorted(re.findall(r"sample \d+", request.text))))
            if request.last["role"] == "tool":
                return "I will wait."
            steps = [{"key": f"k{n}", "text": f"Measure part{n % 3}", "to": f"w{n % 2}"} for n in range(6)]
            return call(
                "task_assign", tasks=[*steps, {"key": "end", "text": "Sum up", "to": "w0", "after": ["k1"]}], room="Lab"
            )
        if thing := request.last["role"] == "user" and re.search(r"^Measure (\w+)", last, re.MULTILINE):
            return call("measure", thing=thing[1])
        if "Label" in last:
            return report({"label": f"sample {number}"})
        return report(f"sample {number}") if "task_report" in request.tools else f"remark {number}"

    return respond


def notebook(room, model):
    for name in ("w0", "w1"):
        room.add(name, "Be exact.", tools=[measure], **model)
    room.add("boss", leader=True, **model)
    led = room.lead("Measure everything")
    samples = [room.assign("Measure twice", to="w1", isolated=True) for _ in range(3)]
    batch = room.map(pd.DataFrame({"text": ["a", "b", "a", "a"]}), "Label {text}", to="w0", output=Label)
    room.discuss("What next?", among=["w0", "w1"])
    room.say("Status?", to=["w0", "w1"])
    assert room.wait(timeout=60)
    tasks, said = room.frames.tasks(), room.frames.messages()
    return (
        *(led.result, [each.result for each in samples], list(batch.frame().label)),
        dict(tasks.dropna(subset="key")[["key", "result"]].values),
        sorted(zip(said.sender, said.text, strict=True)),
    )


def one_task(room, model, text="Measure rope", instructions="Be exact.", tool=measure, output=None, **options):
    room.add("worker", instructions, tools=[tool], **model | options)
    task = room.assign(text, to="worker", output=output)
    task.wait(timeout=60)
    return task


@pytest.fixture
def recorded(room, provider, model):
    provider.respond = sampling()
    task = one_task(room, model | {"price": (1000, 1000)})
    room.export("lab.teamnb")
    provider.requests.clear()
    return task.result


def test_a_parallel_team_with_a_leader_replays_20_times_to_equal_results(room, provider, model, elsewhere):
    provider.respond = sampling()
    RAN.clear()
    live = notebook(room, model)
    room.export("lab.teamnb")
    requests, tools = len(provider.requests), sorted(RAN)
    assert len(set(live[1])) == 3
    for turn in range(20):
        RAN.clear()
        replay = elsewhere(settings={"max_concurrent_runs": [1, 2, 3, 32][turn % 4]}, pace=[0, 0, 3][turn % 3])
        assert notebook(replay, model) == live
        calls = replay.frames.calls()
        assert (sorted(RAN), len(calls), calls.replayed.all()) == (tools, requests, True)
    assert len(provider.requests) == requests


@pytest.mark.parametrize("slow", ["a", "b"])
@pytest.mark.parametrize("recorded_slow", ["a", "b"])
def test_a_leader_hears_what_it_heard_whichever_task_ends_first(room, provider, model, elsewhere, recorded_slow, slow):
    def run(room, slow):
        room.add("worker", run=lambda turn: time.sleep(0.3 * (turn.text == slow)) or turn.text.upper())
        room.add("other", run=lambda turn: time.sleep(0.3 * (turn.text == slow)) or turn.text.upper())
        room.add("boss", leader=True, **model)
        task = room.lead("Go")
        assert task.wait(timeout=60), task.reason
        return task.result, list(room.frames.tool_calls().state)

    def respond(request):
        if "completed: B" in request.text:
            return report(f"after {len(provider.requests)} calls")
        return report("too early") if "Not taken" not in request.text else "Waiting for b."

    plan = [{"key": "a", "text": "a", "to": "worker"}, {"key": "b", "text": "b", "to": "other"}]
    provider.script([call("task_assign", tasks=plan), call("task_wait", tasks=["a"])])
    provider.respond = respond
    live = run(room, recorded_slow)
    room.export("lab.teamnb")
    assert run(elsewhere(), slow) == live


@every_format
def test_it_needs_no_key(room, provider, model, elsewhere, monkeypatch):
    provider.script([think("Hm."), call("measure", thing="rope")], report("four"))
    assert one_task(room, model).result == "four"
    room.export("lab.teamnb")
    for variable in provider.environment:
        monkeypatch.delenv(variable, raising=False)
    replay = elsewhere()
    asyncio.run(replay.aio.add("spare", model="openai:gpt-5"))
    replay.remove("spare")
    assert (one_task(replay, model).result, len(provider.requests)) == ("four", 2)


@pytest.mark.parametrize("model", ["messages"], indirect=True)
def test_a_lasting_agent_needs_its_key_only_in_a_live_room(hub, provider, model, elsewhere, monkeypatch):
    def run(room):
        room.add(room._seat.engine.hub.agent("worker", "Be exact.", tools=[measure], **model))
        task = room.assign("Measure rope", to="worker")
        assert task.wait(timeout=60)
        return task

    provider.respond = sampling()
    live = run(hub.room("Lab")).result
    hub.room("Lab").export("lab.teamnb")
    with monkeypatch.context() as keyless:
        keyless.delenv("ANTHROPIC_API_KEY")
        colleague = elsewhere()
        assert run(colleague).result == run(hub.room("Lab", replay="lab.teamnb")).result == live
        theirs = colleague._seat.engine.hub
        for going_live in (theirs.agent("worker").chat, lambda: run(theirs.room("Lab")), lambda: run(hub.room("Lab"))):
            with pytest.raises(SetupError, match=r"ANTHROPIC_API_KEY.*define 'worker' again"):
                going_live()
    assert len(provider.requests) == 2
    assert run(theirs.room("Lab")).result != live


@pytest.mark.parametrize("name", ["groq:llama-3.3-70b-versatile", "local:./absent.gguf"])
def test_a_lasting_agent_needs_no_package_or_model_file_in_a_replay(recorded, hub, name):
    agent = hub.agent("spare", model=name)
    assert hub.room("Lab", replay="lab.teamnb").add(agent).state == "idle"
    with pytest.raises(SetupError):
        hub.room("Lab").add(agent)


def test_the_embedded_model_replays_without_being_fetched_or_started(room, elsewhere, monkeypatch):
    def run(room):
        room.add("worker", tools=[measure])
        tasks = [
            room.assign("Measure the rope.", to="worker"),
            room.assign("Label the sky.", to="worker", output=Label),
        ]
        room.wait()
        return [(each.state, each.result if each.state == "completed" else each.reason) for each in tasks]

    live = run(room)
    room.export("lab.teamnb")
    for name in ("prepare", "serve", "cached"):
        monkeypatch.setattr(embedded, name, lambda *_: pytest.fail("The model was looked for."))
    replay = elsewhere()
    assert run(replay) == live
    then, now = (each.frames.sent(each.frames.calls().id[0]) for each in (room, replay))
    assert (then.instructions, then.tools, then.settings) == (now.instructions, now.tools, now.settings)


def test_a_replay_is_marked_and_costs_nothing(recorded, room, model, elsewhere):
    replay = elsewhere(budget=teamnb.Budget(usd=0.000001, tokens=1))
    assert one_task(replay, model).result == recorded
    calls = replay.frames.calls()
    assert room.frames.calls().cost.sum() > 0
    assert (calls.cost.sum(), list(calls.output_tokens)) == (0, list(room.frames.calls().output_tokens))
    for page in (board.snapshot_of(replay), replay.export("replay.md").read_text(encoding="utf-8")):
        assert "replayed from a recording" in page
        assert "$" not in page


def test_replayed_and_live_results_never_stand_for_each_other(recorded, hub, provider, model, elsewhere):
    beside = one_task(hub.room("Lab", replay="lab.teamnb"), model)
    assert (beside.reused, beside.result, provider.requests) == (False, recorded, [])
    replay = elsewhere()
    one_task(replay, model)
    live = one_task(replay._seat.engine.hub.room("Lab"), model)
    assert (live.reused, len(provider.requests)) == (False, 2)
    assert live.result != recorded


def test_no_process_makes_a_live_call_for_a_replay(recorded, hub, provider, model, scripts):
    replay = hub.room("Lab", replay="lab.teamnb")
    replay.add("plain", **model)
    replay.pause()
    replay.assign("Anything", to="plain")
    with pytest.raises(teamnb.TeamError, match="exchange no messages"):
        replay.say("Hello", to="Lab/worker")
    hub.close()
    script = scripts.run(f"""
        import teamnb
        room = teamnb.room("Lab (replay)")
        room.add("plain", **{model})
        room.resume()
        print(room.wait().reason, room.fork("Branch").wait().reason)
    """)
    assert (script.stdout.split(), provider.requests) == (["needs_you", "needs_you"], [])


def longer(thing: str) -> int:
    """Measure a thing."""
    return 99


def reworded(thing: str) -> int:
    """Weigh a thing."""
    return len(thing)


@pytest.mark.parametrize(
    ("change", "shown"),
    [
        ({"text": "Measure ropes"}, "In the task:\n-Measure rope\n+Measure ropes"),
        ({"instructions": "Be quick."}, "-Be exact.\n+Be quick."),
        ({"tool": teamnb.tool(longer, name="measure")}, "In the result of measure:\n-4\n+99"),
        ({"tool": teamnb.tool(reworded, name="measure")}, "-Measure a thing.\n+Weigh a thing."),
        ({"output": Label}, "In the tool task_report:"),
        ({"model": {"model": "openai:gpt-5"}}, "-strict\n+openai:gpt-5"),
        ({"temperature": 0.5}, '"temperature": 0.5'),
        ({"goal": "Hurry"}, "In the goal:\n+Hurry"),
    ],
)
def test_a_changed_prompt_fails_and_shows_the_difference(recorded, provider, model, elsewhere, change, shown):
    change = {"model": model} | change
    replay = elsewhere(goal=change.pop("goal", None))
    task = one_task(replay, **change)
    with pytest.raises(teamnb.TeamError, match=re.escape(shown)):
        _ = task.result
    assert (list(replay.frames.runs().stop_reason), provider.requests) == (["not_recorded"], [])


def test_a_sample_is_not_given_twice_but_a_message_can_be_sent_again(room, provider, model, elsewhere):
    provider.respond = sampling()
    one_task(room, model)
    (said,) = room.say("Hello").replies()
    room.export("lab.teamnb")
    replay = elsewhere()
    assert one_task(replay, model).state == "completed"
    assert "more times than it was recorded" in one_task(replay, model).reason
    assert [replay.say("Hello").replies()[0].text for _ in range(2)] == [said.text] * 2
    replay.clear()
    assert one_task(replay, model).state == "completed"
    assert one_task(replay._seat.engine.hub.room("Lab", replay="lab.teamnb", reuse=False), model).state == "completed"


def test_what_a_function_told_a_leader_or_said_must_be_as_recorded(room, provider, model, elsewhere):
    def run(room, word):
        room.add("clerk", run=lambda turn: word)
        room.add("boss", leader=True, **model)
        room.wait(room.lead("Go"))
        room.discuss("Well?", rounds=1)
        room.wait()
        return "\n".join(room.frames.failures().message)

    provider.script([call("task_assign", tasks=[{"key": "a", "text": "Speak", "to": "clerk"}]), call("task_wait")])
    assert run(room, "yes") == ""
    room.export("lab.teamnb")
    failures = run(elsewhere(), "no")
    assert "-completed: yes\n+completed: no" in failures
    assert "In what was said in the room:\n+no" in failures


def test_a_recording_made_after_edits_replays_the_last_of_them(room, provider, model, elsewhere):
    provider.respond = sampling()
    one_task(room, model, instructions="First try.")
    one_task(room, model, tool=teamnb.tool(longer, name="measure"))
    last = one_task(room, model).result
    room.export("lab.teamnb")
    assert one_task(elsewhere(), model).result == last


def test_provider_failures_rejections_closing_calls_and_approvals_replay(room, provider, model, elsewhere):
    def run(room):
        room.add("worker", tools=[teamnb.tool(measure, approve=True)], **model)
        lost = room.assign("Lost", to="worker")
        asks = room.assign("Asks", to="worker")
        checked = room.assign("Checked", to="worker", check=lambda result: result == "good" or "Not good.")
        room.wait()
        room.requests()[0].approve()
        room.wait()
        runs = room.frames.runs()
        return lost.state, lost.reason, asks.result, checked.result, list(runs.stop_reason), list(runs.attempt)

    provider.script(error(500), error(500), call("measure", thing="x"), report("bad"), report("good"), "One.", report())
    live = run(room)
    room.export("lab.teamnb")
    assert live[2:4] == ("One.", "good")
    assert run(elsewhere()) == live


def test_compactions_are_replayed_where_they_happened(room, provider, model, elsewhere):
    def run(room):
        room.add("worker", context_window=3000, **model)
        tasks = [room.assign(f"Part {n}: " + "word " * 400, to="worker") for n in range(6)]
        assert room.wait()
        assert room.compact()
        transcript = room.frames.transcript("worker")
        return [each.result for each in tasks], list(transcript[transcript.role == "summary"].text.str[:60])

    provider.respond = sampling()
    live = run(room)
    room.export("lab.teamnb")
    assert len(live[1]) > 1
    assert run(elsewhere()) == live


def test_a_leader_that_makes_a_room_and_cancels_a_task_replays(room, provider, model, elsewhere):
    def run(room):
        room.add("boss", leader=True, **model)
        task = room.lead("Go")
        assert task.wait(timeout=60), task.reason
        frames = room._seat.engine.hub.frames
        return task.result, list(frames.tasks().state)

    def respond(request):
        if "task_assign" in request.tools:
            return next(steps)
        return hang() if "Dawdle" in content_of(request.last) else report("quick")

    steps = iter(
        [
            [call("room_create", name="Annex"), call("member_add", name="helper", instructions="Help.", room="Annex")],
            call(
                "task_assign", room="Annex", tasks=[{"key": k, "text": k, "to": "helper"} for k in ("Hurry", "Dawdle")]
            ),
            call("task_wait", tasks=["Hurry"]),
            lambda request: (
                until(lambda: any("boss (an agent):\nDawdle" in each.text for each in provider.requests))
                and call("task_cancel", task="Dawdle", room="Annex")
            ),
            report("finished"),
        ]
    )
    provider.respond = respond
    live = run(room)
    room.export("lab.teamnb")
    requests = len(provider.requests)
    assert live == ("finished", ["completed", "completed", "cancelled"])
    assert (run(elsewhere()), len(provider.requests)) == (live, requests)


@pytest.mark.parametrize(("then", "now"), [(0, 0.4), (0.4, 0)], ids=["together, then apart", "apart, then together"])
def test_a_leader_is_told_of_trouble_in_the_recorded_batches(room, provider, model, elsewhere, then, now):
    async def stuck(turn):
        await asyncio.sleep(turn.inputs)
        raise teamnb.NeedsHelp(turn.text)

    def run(room, gap):
        room.add("worker", run=stuck)
        room.add("boss", leader=True, **model)
        room.pause()
        for number in range(3):
            room.assign(f"Row {number}", to="worker", inputs=gap * number, isolated=True)
        room.resume()
        room.wait()
        return list(room.frames.messages().text), list(room.frames.failures().kind)

    provider.respond = lambda request: f"Heard of {content_of(request.last).count('needs help with')}"
    live = run(room, then)
    room.export("lab.teamnb")
    assert len(live[0]) == (3 if then else 1)
    assert run(elsewhere(), now) == live


def test_a_message_with_an_image_replays(room, provider, model, elsewhere):
    def run(room):
        room.add("looker", **model)
        return room.say("What is this?", attach=["dot.png"]).replies()[0].text

    Image.new("RGB", (4, 4)).save("dot.png")
    provider.script("A dot.")
    assert (run(room), provider.requests[0].images) == ("A dot.", 1)
    room.export("lab.teamnb")
    assert run(elsewhere()) == "A dot."
    size = Path("dot.png").stat().st_size
    Image.new("RGB", (5, 3)).save("dot.png")
    Path("dot.png").write_bytes(Path("dot.png").read_bytes().ljust(size, b"\0"))
    replay = elsewhere()
    replay.add("looker", **model)
    assert replay.say("What is this?", attach=["dot.png"]).replies() == []
    assert "In the attached images" in replay.frames.failures().message[0]


def test_at_the_recorded_pace_an_answer_streams(room, elsewhere):
    async def slowly(prompt):
        await asyncio.sleep(1)
        return "word " * 40

    room.add("worker", model=ScriptedModel(slowly))
    room.say("Hello").replies()
    room.export("lab.teamnb")
    replay = elsewhere(pace=True)
    replay.add("worker")
    said = replay.say("Hello")
    until(lambda: any(0 < len(text) < 200 for text in replay._seat.streaming().values()))
    assert said.replies()[0].text.split() == ["word"] * 40


def test_an_interrupted_replay_goes_on_in_another_process(recorded, hub, model, scripts):
    code = f"""
        import os, sys, teamnb
        def measure(thing: str) -> int:
            '''Measure a thing.'''
            return len(thing) if sys.argv[1:] else os._exit(0)
        room = teamnb.room("Lab", replay="lab.teamnb")
        room.add("worker", "Be exact.", tools=[teamnb.tool(measure, repeatable=True)], **{model})
        task = room.assign("Measure rope", to="worker")
        task.wait()
        print(task.result, len(room.frames.calls()))
    """
    assert scripts.run(code).stdout == ""
    assert scripts.run(code, "again").stdout.strip() == f"{recorded} 2"


def test_a_stored_recording_replays(elsewhere):
    replay = furnish(elsewhere("Weather", Path(__file__).with_name("data") / "room-1.teamnb", goal="Dress for the day"))
    assert (replay.task("weather").result, replay.frames.calls().replayed.all()) == ("Rain 🌧 in Oslo", True)


def test_a_missing_file_or_a_bad_pace_makes_no_room(recorded, hub):
    for options in ({"replay": "missing.teamnb"}, {"replay": 3}, {"replay": "lab.teamnb", "pace": -1}):
        with pytest.raises(teamnb.TeamError):
            hub.room("New", **options)
    assert len(hub.rooms()) == 1

"""What a provider's errors, a pause and a stop do to model runs."""

import threading

import pytest
from rigs.executors import both_executors
from rigs.models import every_format
from rigs.processes import until
from rigs.provider import Provider, call, default, error, hang, report
from rigs.replies import Error

PIXEL = bytes.fromhex(
    "89504e470d0a1a0a0000000d4948445200000001000000010802000000907753de"
    "0000000c49444154789c63f8cfc0000003010100c9fe92ef0000000049454e44ae426082"
)


@both_executors
@every_format
def test_rate_limits_are_waited_out_and_spend_no_attempt(room, provider, model):
    provider.script(error(429, retry_after=0.1), error(429, retry_after=0.1))
    room.add("a", **model)
    task = room.assign("Go", to="a")
    assert task.wait()
    assert (task.attempts, len(provider.requests)) == (1, 3)
    assert list(room.frames.events().kind).count("call_rate_limited") == 2


@both_executors
def test_a_rate_limit_holds_back_all_who_share_the_provider(room, provider, model):
    provider.script(error(429, retry_after=300))
    room.add("a", **model), room.add("b", **model)
    room.assign("Go", to="a")
    until(lambda: "call_rate_limited" in set(room.frames.events().kind))
    assert room.assign("Go", to="b").wait(0.5).reason == "timeout"
    assert len(provider.requests) == 1
    room.pause()
    assert room.wait(timeout=30).reason == "paused"


def test_a_rate_limit_is_not_waited_out_for_ever(room, provider, model):
    provider.respond = error(429, retry_after=86_400)
    room.add("a", **model)
    task = room.assign("Go", to="a")
    assert task.wait(30).reason == "failed"
    assert "max_rate_limit_wait" in task.reason


@every_format
@pytest.mark.parametrize("refusal", [error(401), error(402), error(404), error(429, code="insufficient_quota")])
def test_a_refused_account_pauses_the_room_once_and_fails_no_task(room, provider, model, refusal):
    provider.respond = refusal
    for name in "abc":
        room.add(name, **model)
    tasks = [room.assign(f"Task {number}", to="abc"[number % 3]) for number in range(6)]
    outcome = room.wait(timeout=30)
    assert outcome.reason == "paused"
    assert "Scripted error" in outcome.message
    assert list(room.frames.events().kind).count("room_paused") == 1
    assert len(provider.requests) <= 3
    provider.respond = default
    room.resume()
    assert room.wait(timeout=30)
    assert {task.attempts for task in tasks} == {1}


def test_a_bad_key_with_500_tasks_queued_costs_one_request(room, provider, model):
    provider.key = "the-right-key"
    room.add("a", **model, api_key="the-wrong-key")
    for number in range(500):
        room.assign(f"Task {number}", to="a")
    assert room.wait().reason == "paused"
    assert (len(provider.requests), set(room.frames.tasks().state)) == (1, {"queued"})
    room.add("a", **model, api_key="the-right-key")
    until(lambda: provider.requests[-1].status == 200)


@pytest.mark.parametrize("model", ["responses"], indirect=True)
def test_a_key_corrected_in_the_environment_is_used_on_resuming(room, provider, model, monkeypatch):
    provider.key = "the-right-key"
    room.add("a", **model)
    assert room.assign("Go", to="a").wait().reason == "paused"
    monkeypatch.setenv("OPENAI_API_KEY", provider.key)
    room.resume()
    assert room.wait()


def after_the_stream_began(reply):
    begun = threading.Event()
    begun.set()
    return hang(begun, reply)


@every_format
@pytest.mark.parametrize("fault", [error(500), error(529), after_the_stream_began(error(500, code="server_error"))])
def test_a_server_error_is_tried_max_attempts_times_and_named(room, provider, model, fault):
    room.add("a", **model)
    assert room.assign("First", to="a").wait()
    provider.respond = fault
    task = room.assign("Second", to="a")
    assert task.wait().reason == "failed"
    assert "Scripted error 5" in task.reason
    assert len(provider.requests) == 3


@both_executors
@every_format
def test_silence_is_a_technical_failure(hub, room, provider, model):
    room.add("a", **model)
    assert room.assign("First", to="a").wait()
    hub.settings.model_silence_timeout = 0.2
    provider.respond = hang()
    task = room.assign("Second", to="a")
    assert task.wait().reason == "failed"
    assert ("model_silence_timeout" in task.reason, task.attempts) == (True, 2)
    until(lambda: provider.open_streams == 0)


def test_a_server_that_is_not_there_is_named(room):
    with Provider() as gone:
        room.add("a", model="strict", base_url=gone.url)
    task = room.assign("Go", to="a")
    assert task.wait().reason == "failed"
    assert gone.url in task.reason


@every_format
def test_a_redirect_to_another_server_is_not_followed(room, provider, model):
    with Provider() as other:
        provider.respond = Error(307, error(307).body, {"Location": f"{other.url}/chat/completions"})
        room.add("a", **model)
        assert not room.assign("Go", to="a").wait()
        assert other.requests == []


@both_executors
@every_format
def test_stopping_closes_the_stream(room, provider, model):
    provider.script(hang())
    room.add("a", **model)
    task = room.assign("Go", to="a")
    until(lambda: provider.open_streams)
    room.stop()
    until(lambda: provider.disconnects)
    assert task.state == "cancelled"


@both_executors
def test_pausing_lets_a_call_finish_and_starts_nothing(room, provider, model):
    release = threading.Event()

    def look() -> str:
        return "seen"

    provider.script(hang(release, call("look")))
    room.add("a", **model, tools=[look])
    task = room.assign("Go", to="a")
    until(lambda: provider.open_streams)
    room.pause()
    release.set()
    assert room.wait().reason == "paused"
    assert (list(room.frames.tool_calls().state), len(provider.requests)) == (["pending"], 1)
    room.resume()
    assert task.wait()
    assert (task.attempts, len(provider.requests)) == (1, 2)


@every_format
def test_a_prompt_that_the_provider_rejects_does_not_fail_later_tasks(room, provider, model):
    provider.respond = lambda request: error(400, "Flagged.") if "forbidden" in request.text else report("ok")
    room.add("a", **model)
    before, bad, after = (room.assign(text, to="a") for text in ("Remember 7", "Say the forbidden", "Go on"))
    room.wait()
    assert [task.state for task in (before, bad, after)] == ["completed", "failed", "completed"]
    assert "Flagged." in bad.reason
    assert "Remember 7" in provider.requests[-1].text


@every_format
@pytest.mark.parametrize("refusal", [error(400, "Unknown part."), error(500, "image input is not supported")])
def test_a_refused_image_is_left_out_from_then_on(hub, room, provider, model, tmp_path, refusal):
    hub.settings.max_idle_contexts = 0
    (picture := tmp_path / "dot.png").write_bytes(PIXEL)
    provider.script(refusal)
    room.add("a", **model)
    assert room.say("Look", to="a", attach=[picture]).replies()
    assert room.say("And now?", to="a").replies()
    assert room.say("Another", to="a", attach=[picture]).replies()
    assert [request.images for request in provider.requests] == [1, 0, 0, 1]
    assert "images are not shown" in provider.requests[2].text


def test_the_embedded_model_is_sent_no_images(room, tmp_path):
    (picture := tmp_path / "dot.png").write_bytes(PIXEL)
    room.add("a", max_tokens=8)
    room.say("Say hello.", to="a", attach=[picture])
    room.wait()
    assert room.frames.calls().input_tokens.notna().all()
    assert len(room.frames.calls()) >= 1

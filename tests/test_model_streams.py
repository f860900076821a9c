"""Chat Completions servers that stray from OpenAI's stream."""

import pytest
from rigs import provider as server
from rigs.completions import Completion
from rigs.provider import call, report


def add(a: int, b: int) -> int:
    return a + b


def pieces_in(chunk):
    return [piece for choice in chunk["choices"] for piece in choice["delta"].get("tool_calls", ())]


def one_index_for_all_calls(completion, chunk):
    for piece in pieces_in(chunk):
        piece["index"] = 0


def the_name_in_every_piece(completion, chunk):
    for piece in pieces_in(chunk):
        piece["id"] = completion.call_id(piece["index"])
        piece["function"]["name"] = completion.answer.calls[piece["index"]].name


def the_usage_in_every_chunk(completion, chunk):
    chunk["usage"] = completion.whole()["usage"]


def assert_is_understood(room, provider, model):
    provider.script([call("add", a=1, b=2), call("add", a=3, b=4)], ["Ten in all.", report()])
    room.add("a", tools=[add], **model)
    task = room.assign("Go", to="a")
    assert task.wait(30)
    assert task.result == "Ten in all."
    assert [message["content"] for message in provider.requests[1].messages if message["role"] == "tool"] == ["3", "7"]
    assert list(room.frames.calls().input_tokens) == [request.tokens for request in provider.requests]


@pytest.mark.parametrize("stray", [one_index_for_all_calls, the_name_in_every_piece, the_usage_in_every_chunk])
def test_a_stream_is_understood_with(room, provider, model, monkeypatch, stray):
    usual = Completion.chunks

    def chunks(completion):
        for chunk in usual(completion):
            stray(completion, chunk)
            yield chunk

    monkeypatch.setattr(Completion, "chunks", chunks)
    assert_is_understood(room, provider, model)


@pytest.fixture
def never_streams(monkeypatch):
    monkeypatch.setattr(server._Handler, "_stream", server._Handler._send_whole)


def test_a_whole_answer_to_a_streamed_request_is_understood(room, provider, model, never_streams):
    assert_is_understood(room, provider, model)


@pytest.mark.parametrize(
    ("body", "said"), [({"error": {"message": "No such adapter"}}, "No such adapter"), ({}, "not a chat completion")]
)
def test_a_document_that_is_no_answer_is_named(room, provider, model, never_streams, monkeypatch, body, said):
    monkeypatch.setattr(Completion, "whole", lambda completion: body)
    room.add("a", **model)
    task = room.assign("Go", to="a")
    assert task.wait(30).reason == "failed"
    assert said in task.reason

"""Other tools' logs: every message becomes a row."""

import json
from pathlib import Path

import pandas as pd
import pytest

from teamnb import read_transcript
from teamnb.domain.errors import InvalidError, NotFoundError


def calling(name, arguments):
    call = {"id": "c1", "type": "function", "function": {"name": name, "arguments": arguments}}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


IMAGE = {"type": "image_url", "image_url": {"url": "data:,"}}
CHAT = [
    {
        "role": "user",
        "name": "Åse",
        "content": [{"type": "text", "text": "a\u2028"}, IMAGE, {"type": "text", "text": "b"}],
    },
    calling("find", '{"q": 1}'),
    {"role": "tool", "tool_call_id": "c1", "content": ""},
    calling("book", "{broken"),
    {"role": "tool", "tool_call_id": "c1", "content": "booked"},
]


def lines(*records):
    return "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in records)


def read(text, encoding="utf-8"):
    Path("log.json").write_bytes(text.encode(encoding))
    return read_transcript("log.json")


def test_calls_parts_and_reused_ids_are_read():
    log = read(lines({"traj": CHAT, "reward": 1.0}))
    assert log.sender.tolist() == ["Åse", "assistant", "find", "assistant", "book"]
    assert log.text.tolist() == ["a\u2028\nb", pd.NA, "", pd.NA, "booked"]
    assert log.tool.tolist()[1:] == ["find", "find", "book", "book"]
    assert [calls[0]["arguments"] for calls in log.tool_calls if calls] == [{"q": 1}, "{broken"]
    assert (log.raw.tolist(), log.record[0], log.key[0]) == (CHAT, {"reward": 1.0}, "traj")


@pytest.mark.parametrize(
    ("text", "count"),
    [
        (json.dumps(CHAT, indent=2), 1),
        (lines(*CHAT), 1),
        (lines(CHAT, CHAT), 2),
        (lines([CHAT, CHAT]), 2),
        (lines({"messages": CHAT}, {"whatever": CHAT}), 2),
        (lines([{"id": 1, "run": {"history": CHAT}}] * 2), 2),
        (lines({"chosen": CHAT, "rejected": CHAT}), 2),
        (lines({"role": "tester", "content": "A title", "log": CHAT}), 1),
        (lines({"runs": [{"steps": CHAT, "staff": [{"role": "pilot"}]}] * 3}), 3),
        (lines(*({"time": 1, "message": each} for each in CHAT)), 1),
        ("\ufeff" + lines(CHAT).replace("\n", "\r\n\r\n") * 2, 2),
    ],
    ids=range(11),
)
def test_conversations_are_found_by_their_shape(text, count):
    log = read(text)
    assert log.role.tolist() == [each["role"] for each in CHAT] * count
    assert list(zip(log.conversation, log.position, strict=True)) == [(c, p) for c in range(count) for p in range(5)]


def test_an_item_that_is_not_a_message_is_still_a_row():
    items = [{"role": "user", "content": {"n": 1}}, {"note": "x"}, "loose", None, {"role": "user", "content": "\ud83d"}]
    log = read(json.dumps(items))
    assert log.raw.tolist() == items
    assert log.text.tolist() == ['{"n": 1}', pd.NA, "loose", pd.NA, "\ufffd"]


def test_a_folder_is_read_in_order_and_what_holds_no_messages_is_named(tmp_path):
    files = {
        "run10.jsonl": CHAT,
        "run2.JSON": CHAT,
        "sub/a.json": CHAT,
        ".hidden/a.json": CHAT,
        "config.json": {"a": 1},
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(json.dumps(content))
    with pytest.warns(UserWarning, match="config.json line 1"):
        log = read_transcript(tmp_path)
    assert log.groupby("conversation").file.first().tolist() == ["run2.JSON", "run10.jsonl", "sub/a.json"]


def autogen_agent(*messages):
    return {"type": "AssistantAgentState", "version": "1.0.0", "llm_context": {"messages": list(messages)}}


CALL = {"id": "1", "arguments": '{"a": 1}', "name": "add"}
RESULT = {"content": "3", "name": "add", "call_id": "1", "is_error": False}
ADDER = autogen_agent(
    {"content": "Add", "source": "user", "type": "UserMessage"},
    {"content": [CALL], "source": "adder", "type": "AssistantMessage"},
    {"content": [RESULT], "type": "FunctionExecutionResultMessage"},
)


def autogen_team(thread):
    adder = {"type": "ChatAgentContainerState", "agent_state": ADDER, "message_buffer": []}
    manager = {"type": "RoundRobinManagerState", "message_thread": thread, "current_turn": 0}
    return json.dumps({"type": "TeamState", "agent_states": {"adder": adder, "Manager": manager}})


def test_an_autogen_team_is_its_thread_once():
    thread = [
        {"source": "user", "content": "Add", "type": "TextMessage"},
        {"source": "adder", "content": [CALL], "type": "ToolCallRequestEvent"},
        {"source": "adder", "content": [RESULT], "type": "ToolCallExecutionEvent"},
        {"source": "adder", "content": "3", "type": "ToolCallSummaryMessage", "tool_calls": [CALL]},
        {"source": "critic", "content": {"ok": True}, "type": "StructuredMessage[Verdict]"},
    ]
    log = read(autogen_team(thread))
    assert log.sender.tolist() == ["user", "adder", "adder", "adder", "critic"]
    assert log.role.tolist() == ["user", "assistant", "tool", "assistant", "assistant"]
    assert log.text.tolist() == ["Add", pd.NA, "3", "3", '{"ok": true}']
    assert log.tool_calls.sum() == [{"id": "1", "name": "add", "arguments": {"a": 1}}]


@pytest.mark.parametrize("text", [json.dumps(ADDER), autogen_team([])], ids=["agent", "team with no thread"])
def test_an_autogen_agent_is_its_context(text):
    assert read(text).sender.tolist() == ["user", "adder", "add"]


@pytest.mark.parametrize("text", ["[]", '{"messages": []}'])
def test_an_empty_log_has_the_same_columns(text):
    empty = read(text)
    assert empty.empty
    assert empty.dtypes.astype(str).equals(read(lines(CHAT)).dtypes.astype(str))


def test_an_empty_file_is_named():
    with pytest.warns(UserWarning, match="log.json is empty"):
        assert read("").empty


def test_roles_match_whatever_their_case():
    assert read(lines([CHAT[1], CHAT[2] | {"role": "Tool "}])).sender.tolist() == ["assistant", "find"]


def test_what_cannot_be_read_is_refused_with_its_place():
    with pytest.raises(InvalidError, match=r"log\.json.*begins on line 2"):
        read(lines(CHAT) + lines(CHAT)[:30])
    with pytest.raises(InvalidError, match="holds no messages"):
        read('{"a": [1]}')
    with pytest.raises(InvalidError, match="Save it as UTF-8"):
        read('[{"role": "user", "content": "Åse"}]', "latin-1")
    with pytest.raises(NotFoundError, match="No file or folder"):
        read_transcript("nowhere.json")

"""A key is found in nothing that teamnb keeps or shows, and nothing is contacted that was not named."""

import json
import traceback

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from rigs.invariants import query
from rigs.models import PRELUDE
from rigs.provider import call, report

import teamnb
from teamnb.domain import secrets, values

KEY = "sk-planted-Qm7Zr2Xw9Lp4Tn6Vb8Kd3Hs5"
PASSWORD = 'planted"Jc4Ny7\\Wf2Gu9Ae6Rx3Mq8'
FRAMES = ("members", "messages", "tasks", "runs", "calls", "tool_calls", "failures", "events", "warnings")


@pytest.fixture(autouse=True)
def _keys_forgotten(monkeypatch):
    monkeypatch.setattr(secrets, "known", [])


def hiding_places(key):
    """Values whose stored form is compressed or encoded, so that a search of the files would not find the key."""
    arrow = pd.Series(pd.arrays.ArrowExtensionArray(pa.array([[{"inner": key}]])))
    columns = {"text": [key], "category": pd.Categorical([key]), "mixed": [{"a": key.encode()}], "arrow": arrow}
    table = pd.DataFrame(columns).set_axis([key])
    return [key.encode(), table, np.array([key]), np.array([(1, key)], dtype="i1,S60"), {key: (key,)}]


def spelt_out(value):
    """All of a value, however long."""
    if isinstance(value, pd.DataFrame):
        return spelt_out([value.index.tolist(), value.to_numpy(object).tolist()])
    return "".join(map(spelt_out, value)) if isinstance(value, list) else repr(value)


def found_in(text, key):
    """Ten characters of a key are as bad as the whole."""
    return [key[at : at + 10] for at in range(8, len(key) - 9) if key[at : at + 10] in text]


def files_in(folder):
    return "".join(path.read_bytes().decode(errors="replace") for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize("key", [KEY, PASSWORD], ids=["argument", "environment"])
def test_a_key_is_in_no_file_frame_export_or_repr_however_it_came(hub, provider, model, tmp_path, monkeypatch, key):
    def values_with_a_key() -> list:
        return hiding_places(key)

    def careless(turn):
        if turn.text == "report":
            return turn.report("needs_help", "x" * 480 + key)
        if turn.text == "raise":
            raise RuntimeError(key * 1000)
        turn.progress(key)
        return hiding_places(key)

    monkeypatch.setenv("OTHER_API_KEY", PASSWORD)
    room = hub.room("Lab")
    room.add("a", f"Guard {key}", **model, api_key=KEY, tools=[values_with_a_key])
    room.add("f", run=careless)
    provider.script([call("values_with_a_key"), f"I saw {key}"], report(key))
    handles = [room.assign(text, to=to, inputs=hiding_places(key)) for text, to in [(key, "a"), (key, "f")]]
    handles += [room.assign(text, to="f") for text in ("report", "raise")]
    handles += [room.say(f"Mind {key}", to="f"), room.map(pd.DataFrame({"a": [key]}), "{a}", to="f"), room.wait()]
    assert [task.state for task in handles[:4]] == ["completed", "completed", "needs_help", "failed"]
    for refused in (lambda: room.say("Look", attach=[(".env", key.encode())]), lambda: room.task(key)):
        with pytest.raises(teamnb.TeamError) as raised:
            refused()
        handles.append(traceback.format_exception(raised.value))

    for suffix in (".teamnb", ".html", ".md", ".ipynb", ".jsonl"):
        room.export(f"room{suffix}")
    frames = [getattr(room.frames, name)() for name in FRAMES] + [room.frames.transcript("a")]
    shown = spelt_out(handles)
    hub.close()
    stored = "SELECT inputs FROM tasks UNION SELECT result FROM tasks UNION SELECT result FROM tool_calls"
    decoded = spelt_out([values.decode(each) for each in query(hub.home, stored) if each])
    assert secrets.MASK in decoded
    everywhere = {
        "values": decoded,
        "files": files_in(tmp_path),
        "frames": spelt_out(frames),
        "reprs": shown,
        "prompts": json.dumps([request.raw for request in provider.requests]),
    }
    assert [place for place, text in everywhere.items() if found_in(text, key)] == []


def test_a_key_that_run_python_comes_across_is_not_kept(room, provider, model, tmp_path_factory):
    (elsewhere := tmp_path_factory.mktemp("elsewhere") / "key").write_text(KEY)
    code = f"import pandas\nkey = open({str(elsewhere)!r}).read()\nprint(key * 20_000)\npandas.DataFrame([key])"
    provider.script([call("run_python", code=code), call("run_python", code="raise ValueError(key * 5000)")])
    room.add("a", **model, api_key=KEY, tools=["run_python"], permission="full")
    assert room.assign("Go", to="a").wait()
    recorded = spelt_out(room.frames.tool_calls())
    assert secrets.MASK in recorded
    assert found_in(recorded + provider.requests[-1].text, KEY) == []


def test_a_key_is_in_no_output_that_a_notebook_would_save(kernel, provider, monkeypatch):
    (kernel.cwd / "key").write_text(KEY)
    provider.key = "another key"
    cells = f"""
        import teamnb; key = open("key").read(); room = teamnb.room("Lab")
        room.add("a", model="strict", base_url={provider.url!r}, api_key=key)
        task = room.assign("Use " + key, to="a"); task
        room.say(key)
        room.wait()
        room.board()
        task.story()
        task.result
        room.add("b", model="strict", base_url="no address", api_key=key)
    """
    outputs = repr([vars(kernel.run(cell.strip(), check=False)) for cell in cells.strip().splitlines()])
    assert secrets.MASK in outputs
    assert found_in(outputs, KEY) == []


# Python's sockets only. llama.cpp and Arrow have their own, which no audit hook sees.
LISTENING = """
reached = set()
def note(event, arguments):
    if event in ("socket.connect", "socket.sendto"):
        reached.add(arguments[1][:2])
    elif event.startswith(("socket.getaddrinfo", "socket.gethostby")) and "127.0.0.1" not in str(arguments[0]):
        reached.add((str(arguments[0]), 0))
sys.addaudithook(note)
"""


def test_a_whole_session_connects_only_to_the_named_provider_and_the_embedded_model(scripts, provider, model):
    from teamnb.agents.embedded import prepare

    prepare("local")
    session = f"""
import pandas
room.add("named", **model)
room.add("embedded", max_tokens=8)
room.map(pandas.DataFrame({{"a": [1, 2]}}), "{{a}}", to="named").frame()
room.say("Hello").replies()
room.board()._repr_mimebundle_(), hub.board()
[getattr(room.frames, name)() for name in {FRAMES}]
[room.export("room" + suffix) for suffix in (".teamnb", ".html", ".md", ".ipynb", ".jsonl")]
teamnb.load("room.teamnb").frames.calls()
import psutil
own = [each.laddr for each in psutil.Process().net_connections() if each.status == "LISTEN"]
print(json.dumps([len(own), room.frames.calls().member.nunique(), sorted(reached - set(map(tuple, own)))]))
"""
    script = scripts.start("import sys" + LISTENING + PRELUDE + session, json.dumps(model)).wait(300)
    assert json.loads(script.stdout.splitlines()[-1]) == [1, 2, [["127.0.0.1", provider.port]]]

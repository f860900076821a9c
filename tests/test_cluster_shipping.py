"""What goes to workers and what does not: code, classes, files and keys."""

import asyncio
import linecache
import os
import sys
import threading
from pathlib import Path

import pydantic
import pytest
from rigs import provider as replies
from rigs.invariants import query
from rigs.processes import until
from rigs.signals import Flag
from rigs.tooling import is_running

import teamnb
from teamnb.agents.code import Outside
from teamnb.api.editing import edit_member
from teamnb.cluster import executor as on_cluster
from teamnb.cluster import models
from teamnb.cluster.desk import Desk, Handout
from teamnb.domain.records import Ending
from teamnb.testing import ScriptedModel, call, report

pytestmark = pytest.mark.cluster

HUBS_KEY, WORKERS_KEY = "the-key-of-the-hub-itself", "the-key-of-the-workers"


def cell(source, **names):
    """The globals of a notebook in which this has been run."""
    exec(source, space := {"__name__": "__main__", **names})
    return space


@pytest.fixture
def sent(monkeypatch):
    """The slot and the content of each parcel that a worker fetches."""
    fetched, held = [], Desk._held

    class Watched(dict):
        def __getitem__(self, slot):
            fetched.append((slot, super().__getitem__(slot).content))
            return super().__getitem__(slot)

    def watching(self, run):
        handout: Handout = held(self, run)
        handout.parcels = Watched(handout.parcels)
        return handout

    monkeypatch.setattr(Desk, "_held", watching)
    return fetched


def done(room, to="member", **options):
    task = room.assign("Go", to=to, **options)
    outcome = task.wait(60)
    assert outcome, outcome
    return task.result


def test_code_is_sent_once_and_again_when_what_it_reads_changes(room, sent):
    space = cell("import os\nRATE, EXTRA = 2, {'n': 0}\ndef member(turn): return RATE + EXTRA['n'], os.getpid()")
    room.add("member", run=space["member"])
    results = [done(room) for _ in range(3)]
    assert (len(set(results)), len(sent)) == (1, 1)
    assert results[0][1] != os.getpid()
    space["RATE"] = 3
    assert (done(room)[0], len(sent)) == (3, 2)
    space["EXTRA"]["n"] = 10
    assert (done(room)[0], done(room)[0], len(sent)) == (13, 13, 3)


def test_a_traceback_shows_the_lines_of_a_cell(room, monkeypatch):
    source = "def member(turn):\n    return 1 / 0\n"
    monkeypatch.setitem(linecache.cache, "<cell 7>", (0, None, source.splitlines(keepends=True), "<cell 7>"))
    room.add("member", run=cell(compile(source, "<cell 7>", "exec"))["member"])
    room.assign("Go", to="member").wait()
    assert '"<cell 7>", line 2, in member\n    return 1 / 0' in room.frames.failures().traceback[0]


def test_checks_that_differ_only_in_a_list_are_told_apart(room):
    room.add("member", run=lambda turn: turn.text)
    tasks = [room.assign("a", to="member", check=lambda result, ok=ok: result in ok) for ok in (["a"], ["b"], ["a"])]
    room.wait()
    assert [task.state for task in tasks] == ["completed", "needs_help", "completed"]


def test_a_module_beside_the_notebook_goes_as_it_is_here(room, tmp_path, monkeypatch):
    (tmp_path / "nearby.py").write_text("lazy import colorsys\nRATE = 2\ndef rate(): return RATE\n")
    (tmp_path / "locked.py").write_text("import threading\nLOCK = threading.Lock()\ndef rate(): return LOCK.locked()\n")
    monkeypatch.syspath_prepend(tmp_path)
    space = cell("import nearby, locked\nuse = lambda turn: nearby.rate()\nother = lambda turn: locked.rate()")
    try:
        room.add("member", run=space["use"])
        assert done(room) == 2
        space["nearby"].RATE = 5
        assert done(room) == 5
        room.add("member", run=space["other"])
        assert "No module named 'locked'" in room.assign("Go", to="member").wait().message
    finally:
        del sys.modules["nearby"], sys.modules["locked"]


def test_annotations_aliases_and_sentinels_arrive_whole_and_bring_nothing_else(room):
    source = """
import dataclasses, threading, typing, pydantic
lock, LIMIT, NONE = threading.Lock(), 3, sentinel("NONE")
type Numbers = list[int]

class Row(typing.TypedDict):
    numbers: Numbers

@dataclasses.dataclass
class Link:
    next: Link | None = None

def use(turn: NotDefined, default=NONE):
    class Small(pydantic.BaseModel):
        n: typing.Annotated[int, pydantic.Field(le=LIMIT)]

    row = pydantic.TypeAdapter(Row).validate_python({"numbers": ["1"]})
    return [row, Link().next, default is NONE, Small.model_json_schema()["properties"]["n"]["maximum"]]
"""
    room.add("member", run=cell(source)["use"])
    assert done(room) == [{"numbers": [1]}, None, True, 3]


def test_values_of_a_cells_classes_arrive_as_those_classes(room):
    lock = threading.Lock()  # A class holds the variables of the function that defines it, which must stay behind.

    class Point(pydantic.BaseModel):
        x: int

    class Label(pydantic.BaseModel):
        text: str

    def boss(turn):
        (task := turn.room.assign("Label", to="labeller")).wait()
        return turn.inputs["points"][0].x, task.result.text

    room.add("labeller", run=lambda turn: Label(text="far"))
    room.add("member", run=boss)
    assert done(room, inputs={"points": [Point(x=3)]}) == (3, "far")
    assert not lock.locked()


UNSENDABLE = """
import sqlite3, threading, pydantic
db = sqlite3.connect(":memory:", check_same_thread=False)
def rows(): return db.execute("SELECT 1").fetchall()
def search(text: str) -> list: return rows()
def member(turn): return rows()
def check(result): return bool(db)
def leaky(turn): return KEY
class Searcher:
    def __init__(self): self.lock = threading.Lock()
    def find(self, text: str) -> str: return text
class Checked(pydantic.BaseModel):
    @pydantic.model_validator(mode="after")
    def known(self): return rows() and self
"""


@pytest.mark.parametrize(
    ("act", "words"),
    [
        ("room.add('b', **model, tools=[search])", "The tool 'search' .* `rows -> db`, which is a Connection"),
        ("room.add('b', **model, tools=[Searcher().find])", "The tool 'find' .* `self -> lock`, which is a lock"),
        ("hub.agent('b', run=member)", "The function 'member' .* `rows -> db`"),
        ("room.add('b', run=leaky)", "The function 'leaky' .* `KEY`, which holds a key"),
        ("room.assign('Go', to='a', check=check)", "The check 'check' .* `db`"),
        ("room.assign('Go', to='a', output=Checked)", "The output type 'Checked' .*sqlite3.Connection"),
        ("room.use_model(infer_model('openai:gpt-6.1-sol'))", "The model object 'openai:gpt-6.1-sol' .* holds a key"),
    ],
)
def test_what_cannot_be_sent_is_named_with_the_reason_and_changes_nothing(
    hub, room, home, model, act, words, monkeypatch
):
    from pydantic_ai.models import infer_model

    monkeypatch.setenv("OPENAI_API_KEY", HUBS_KEY)
    room.add("a", **model)
    space = cell(UNSENDABLE, hub=hub, room=room, model=model, infer_model=infer_model, KEY=HUBS_KEY)
    before = query(home, "SELECT count(*) FROM events")
    with pytest.raises(teamnb.TeamError, match=words) as raised:
        exec(act, space)
    assert HUBS_KEY not in str(raised.value)
    assert query(home, "SELECT count(*) FROM events") == before


def test_code_that_can_no_longer_be_sent_fails_its_task_by_name(room):
    space = cell("db = None\ndef member(turn): return db")
    room.add("member", run=space["member"])
    space["db"] = threading.Lock()
    assert "'member' cannot be sent to the workers: it reaches `db`" in room.assign("Go", to="member").wait().message


@pytest.mark.parametrize("hub_has", ["environment", "argument", "nothing"])
def test_a_named_provider_gets_the_workers_key(room, home, provider, cluster, monkeypatch, hub_has):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", url := provider.environment["ANTHROPIC_BASE_URL"])
    if hub_has == "environment":
        monkeypatch.setenv("ANTHROPIC_API_KEY", HUBS_KEY)
    cluster.set_environment({"ANTHROPIC_BASE_URL": url})
    room.add("member", model="anthropic:claude-haiku-4-5", api_key=HUBS_KEY if hub_has == "argument" else None)
    task = room.assign("Go", to="member")
    outcome = task.wait(60)
    assert (outcome.reason, "ANTHROPIC_API_KEY" in outcome.message, provider.requests) == ("paused", True, [])
    cluster.set_environment({"ANTHROPIC_API_KEY": WORKERS_KEY})
    room.resume()
    assert task.wait(60)
    assert ([request.key for request in provider.requests], task.attempts) == ([WORKERS_KEY], 1)


def test_a_model_chosen_in_a_form_needs_no_key_on_the_hub(room):
    room.add("member", model="anthropic:claude-haiku-4-5")
    edit_member(room._seat, "member", model="anthropic:claude-sonnet-4-5")
    assert room.frames.members(member="member")["model"].tolist() == ["anthropic:claude-sonnet-4-5"]


def test_a_servers_key_is_read_from_a_variable_named_for_it_and_never_stored(
    room, home, provider, model, cluster, capsys
):
    variable, provider.key = f"TEAMNB_127_0_0_1_{provider.port}_API_KEY", WORKERS_KEY
    assert len({models.key_variable(f"https://a{mark}b.org/v1") for mark in ".-_"}) == 3
    cluster.set_environment({"OPENAI_API_KEY": "a-key-for-another-server"})
    room.add("member", **model, api_key=HUBS_KEY)
    assert variable in capsys.readouterr().err
    assert variable in room.assign("Go", to="member").wait(60).message
    cluster.set_environment({variable: WORKERS_KEY})
    provider.script(replies.error(500, f"Your key {WORKERS_KEY} broke us."))
    room.resume()
    assert room.wait(timeout=60)
    assert [request.key for request in provider.requests] == ["api-key-not-set", WORKERS_KEY, WORKERS_KEY]
    assert "Your key [key hidden] broke us" in room.frames.failures().message.iloc[-1]


def test_a_worker_whose_provider_is_elsewhere_is_sent_no_prompt(room, provider, cluster, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{provider.url}/private")
    cluster.set_environment(provider.environment)
    room.add("member", model="openai:gpt-6.1-sol")
    assert "the same base URL" in room.assign("Go", to="member").wait(60).message
    assert provider.requests == []


def test_a_models_text_is_seen_on_the_hub_as_it_streams(room):
    from pydantic_ai.models.function import FunctionModel

    more, end = Flag(), Flag()

    async def stream(messages, info):
        for piece, flag in (("Once", more), (" upon", end)):
            yield piece
            await asyncio.to_thread(flag.wait)

    room.add("member", model=FunctionModel(stream_function=stream))
    message = room.say("A story", to="member")
    until(lambda: list(room._seat.streaming().values()) == ["Once"])
    more.set()
    until(lambda: list(room._seat.streaming().values()) == ["Once upon"])
    end.set()
    assert [reply.text for reply in message.replies()] == ["Once upon"]
    until(lambda: not room._seat.streaming())


def test_a_run_can_add_members_and_assign_checked_work(room):
    def boss(turn):
        turn.room.add("doubler", run=lambda turn: [turn.inputs["n"] * 2])
        turn.room.add(
            "talker", model=ScriptedModel(call("shout", text="hi"), lambda seen: report(seen.text)), tools=[shout]
        )
        tasks = [
            turn.room.assign("Double", to="doubler", inputs={"n": n}, output=list[int], check=lambda got: got[0] < 3)
            for n in (1, 2)
        ]
        said = turn.room.assign("Talk", to="talker")
        turn.room.wait()
        return [task.state for task in tasks], tasks[0].result, said.result

    def shout(text: str) -> str:
        return text.upper()

    room.add("member", run=lambda turn: boss(turn) if turn.kind == "task" else None, leader=True)
    task = room.assign("Go", to="member")
    task.wait(60)
    assert task.result == (["completed", "needs_help"], [2], "HI")


@pytest.mark.parametrize("shared", [True, False])
def test_files_follow_a_member_whether_or_not_the_workers_see_the_home_folder(room, tmp_path, monkeypatch, shared):
    if not shared:
        ticket = on_cluster.Ticket
        monkeypatch.setattr(on_cluster, "Ticket", lambda *given: ticket(*given)._replace(home=str(tmp_path / "far")))
    steps = [call("write_file", path="note", text="kept"), report("Written"), call("read_file", path="note")]
    steps += [lambda seen: report(seen.text), call("read_file", path="attachments/a.txt"), lambda seen: seen.text]
    member = room.add("member", model=ScriptedModel(*steps))
    assert [done(room), done(room)] == ["Written", "kept"]
    assert room.say("Read", to="member", attach=[("a.txt", b"attached")]).replies()[0].text == "attached"
    assert (member.workspace / "note").exists() == shared


def test_a_kernel_stays_with_its_member_and_ends_on_stop(room):
    steps = [call("run_python", code="import os; x = os.getpid()"), report("Set")]
    steps += [call("run_python", code="print(x)"), lambda seen: report(seen.text)]
    room.add("member", model=ScriptedModel(*steps), permission="full")
    done(room)
    pid = done(room)
    assert is_running(pid)
    room.stop()
    until(lambda: not is_running(pid))


def test_an_mcp_server_is_started_on_the_worker(room):
    from fastmcp.client.transports import StdioTransport
    from pydantic_ai.mcp import MCPToolset

    server = StdioTransport(sys.executable, [str(Path(__file__).parent / "rigs" / "mcp_server.py")])
    model = ScriptedModel(call("add", a=2, b=3), lambda seen: report(seen.text))
    room.add("member", model=model, tools=[MCPToolset(server, init_timeout=60)])
    assert done(room) == "5"
    room.add("far", model=model, tools=[MCPToolset("http://127.0.0.1:1/mcp", headers={"X-Team": "lab"})])
    with pytest.raises(teamnb.TeamError, match=r"The MCP server '127.0.0.1:1' .* holds a key"):
        room.add("far", model=model, tools=[MCPToolset("http://127.0.0.1:1/mcp", headers={"X-Token": HUBS_KEY})])


def test_a_leaders_recruit_has_the_tools_that_it_was_lent(room, provider, model):
    def where() -> str:
        return f"in process {os.getpid()}"

    room.add("member", **model, tools=[where], leader=True)
    provider.script(replies.call("member_add", name="aide", instructions="Help", tools=["where"]))
    assert room.lead("Recruit").wait(60)
    provider.script(replies.call("where"), lambda request: replies.report(request.messages[-1]["content"]))
    assert int(done(room, "aide").removeprefix("in process ")) != os.getpid()


def test_outside_agents_and_replays_stay_in_the_hub(hub, room, provider, model, tmp_path):
    class Program(Outside):
        identity, lock = ("program",), threading.Lock()

        async def perform(self, stage, claim):
            return Ending("completed", str(os.getpid()))

    room.add("member", **model)
    assert done(room) == "ok"
    replay = hub.room("Lab", replay=room.export(tmp_path / "lab.teamnb"))
    replay.add("member", **model)
    assert (done(replay), len(provider.requests)) == ("ok", 1)
    room.add("program", run=Program())
    assert done(room, "program") == os.getpid()


def test_a_worker_downloads_no_model(room, cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(teamnb.agents.embedded, "prepare", lambda name: None)
    cluster.set_environment({"XDG_CACHE_HOME": str(tmp_path), "TEAMNB_CACHE": str(tmp_path)})
    room.add("member")
    outcome = room.assign("Go", to="member").wait(60)
    assert (outcome.reason, "A worker has no file for the model 'local'" in outcome.message) == ("paused", True)

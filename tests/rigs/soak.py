"""The crash soak: processes that share one home are killed at random moments, and the store is held to a journal.

`python -m rigs.soak ROUNDS [SEED]` prints the totals as JSON. It forks, so it needs a process of its own.
"""

import gc
import hashlib
import io
import itertools
import json
import os
import random
import shutil
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from contextlib import suppress
from pathlib import Path

import teamnb
from rigs import invariants
from rigs.invariants import query
from rigs.processes import until
from rigs.provider import Provider, call, report

PROCESSES, KILLS, JOBS = 3, 3, 3
_serials = itertools.count()


def note(*facts):
    """One line of the journal, by one write, which a kill cannot undo or tear."""
    with open("journal", "ab", buffering=0) as file:
        file.write(json.dumps(facts).encode() + b"\n")


def journal(kind=None):
    lines = map(json.loads, Path("journal").read_bytes().split(b"\n")[:-1])
    return [facts for name, *facts in lines if kind in (None, name)]


def plain(serial: str) -> str:
    note("effect", serial)
    time.sleep(0.005)
    return "plain done"


def guarded(serial: str) -> str:
    note("effect", serial)
    time.sleep(0.005)
    return "guarded done"


def total(turn):
    return len(turn.results)


def respond(request):
    """Every response has a serial, so it can be told whether it was recorded."""
    serial, last = f"serial-{next(_serials)}.", request.messages[-1]
    note("request", hashlib.sha256(json.dumps(request.raw).encode()).hexdigest(), serial)
    if not request.tools:
        return serial
    if last["role"] != "tool" and "serial-" not in last["content"]:  # Not after a summary, or it might never end.
        return ["Words that fill the window. " * 65, call("plain", serial=serial)]
    return call("guarded", serial=serial) if "plain done" in last["content"] else report(serial)


def work(url, name):
    """What each process does: a notebook, run from its first cell."""
    with teamnb.Hub("home", max_attempts=100) as hub:
        room = hub.room("Lab")
        for member in ("ann", "bob"):
            tools = [plain, teamnb.tool(guarded, approve=True)]
            room.add(member, model="strict", base_url=url, tools=tools, context_window=1600)
        room.add("sum", run=total)
        tasks = []
        for n in range(JOBS):
            tasks.append(room.assign(f"Job {n}", to="bob" if n == 1 else "ann", isolated=n == 1))
            note("task", tasks[-1].id)
        tasks.append(room.assign("Count", to="sum", after=tasks))
        note("message", room.say(f"From {name}", to="sum").id)
        while True:
            outcome = room.wait(timeout=0.1)
            assert outcome.reason in ("done", "needs_you", "timeout"), outcome
            assert "needs_help" not in outcome.message, outcome
            _look_after(room, tasks)
            if outcome:
                break
        assert tasks[-1].result == JOBS


def _look_after(room, tasks):
    for request in room.requests():
        approves = request.id % 3 or "needs approval" in request.text
        with suppress(teamnb.domain.errors.ConflictError):  # Another process has decided.
            request.approve() if approves else request.deny()
            note("decision", request.id, "approved" if approves else "denied")
    for task in tasks:
        if task.state == "completed":
            note("result", task.id, task.result)
    if random.random() < 0.1 or not Path("room.teamnb").exists():
        note("export", 1)
        room.export("room.teamnb")
        note("export", -1)


def fork(function, *arguments):
    if pid := os.fork():
        return pid
    try:
        sys.stderr = io.StringIO()  # Each would say that it has reused results.
        random.seed()
        function(*arguments)
    except BaseException:
        note("crash", traceback.format_exc())
    finally:
        os._exit(0)


def kill(pid):
    """Whether it was still alive."""
    os.kill(pid, signal.SIGKILL)
    return os.WIFSIGNALED(os.waitpid(pid, 0)[1])


def check(home):
    """Hold the store to the journal, and count what the kills hit."""
    assert not journal("crash"), journal("crash")[0][0]
    invariants.check(home, strict=True)
    results = dict(query(home, "SELECT id, json_extract(result, '$') FROM tasks WHERE kind = 'task'"))
    assert len(results) == JOBS + 1, "A task was duplicated."
    assert all(results[id] is not None for (id,) in journal("task")), "A task was lost."
    assert all(results[id] == result for id, result in journal("result")), "A result changed."
    assert {id for (id,) in journal("message")} <= set(query(home, "SELECT reply_to FROM messages")), "No reply."
    assert set(map(tuple, journal("decision"))) <= set(query(home, "SELECT id, state FROM requests"))
    assert len(teamnb.load("room.teamnb").members()) == 4
    _check_paid_once(home)
    _check_tools_ran_once(home)
    in_doubt = "SELECT count(*) FROM requests WHERE text LIKE '%was not recorded%'"
    return Counter(
        calls=len(journal("request")),
        tool_runs=len(journal("effect")),
        compactions=query(home, "SELECT count(*) FROM entries WHERE role = 'summary'")[0],
        runs_killed=query(home, "SELECT count(*) FROM runs WHERE stop_reason = 'lease_lost'")[0],
        calls_killed=query(home, "SELECT count(*) FROM calls WHERE state = 'lost'")[0],
        summaries_killed=query(home, "SELECT count(*) FROM calls WHERE state = 'lost' AND purpose = 'summary'")[0],
        tools_killed=query(home, in_doubt)[0],
        exports_killed=sum(step for (step,) in journal("export")),
    )


def _check_export():
    """It is whole, or not there yet."""
    if Path("room.teamnb").exists():
        assert "sha256" in json.loads(Path("room.teamnb").read_bytes().splitlines()[-1])


def _check_paid_once(home):
    stored = " ".join(query(home, "SELECT arguments FROM tool_calls UNION SELECT answer FROM setups WHERE answer > ''"))
    recorded = Counter(request for request, serial in journal("request") if serial in stored)
    assert set(recorded.values()) == {1}, "A recorded call was paid for again."
    lost = query(home, "SELECT stop_reason FROM calls c JOIN runs r ON r.id = run WHERE c.state != 'completed'")
    assert set(lost) <= {"lease_lost", "shutdown"}, lost
    assert len(journal("request")) <= len(recorded) + len(lost), "A call was paid for and has no usage row."


def _check_tools_ran_once(home):
    allowed = dict(
        query(
            home,
            "SELECT json_extract(arguments, '$.serial'), (tool = 'plain') +"
            " (SELECT count(*) FROM requests WHERE tool_call = c.id AND state = 'approved') FROM tool_calls c",
        )
    )
    for serial, times in Counter(serial for (serial,) in journal("effect")).items():
        assert times <= allowed[serial], f"The tool call {serial} ran unasked."


def one_round(url, dice):
    for leftover in Path().iterdir():
        shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()
    note("begin")
    names, kills = itertools.count(), 0
    alive = [fork(work, url, next(names)) for _ in range(PROCESSES)]
    try:
        for moment in sorted(dice.sample(range(JOBS * 5), KILLS)):
            # Each job takes three calls and two tool runs, unless one is denied.
            with suppress(AssertionError):
                until(lambda at=moment: len(journal("request") + journal("effect")) >= at, timeout=10)
            time.sleep(dice.uniform(0, 0.01))
            for _ in range(dice.randint(1, PROCESSES)):
                kills += kill(alive.pop(dice.randrange(len(alive))))
            _check_export()
            alive += [fork(work, url, next(names)) for _ in range(PROCESSES - len(alive))]
        while alive:
            until(lambda: os.waitpid(alive[-1], os.WNOHANG)[0], timeout=600)
            alive.pop()
    finally:
        for pid in alive:
            kill(pid)
    return check(Path("home").resolve()) + Counter(rounds=1, kills=kills)


def _serve(pipe):
    with Provider(respond) as provider:
        os.write(pipe, provider.url.encode())
        parent = os.getppid()
        while os.getppid() == parent:
            time.sleep(0.5)


def _warm_up(url):
    """After one session here, a process costs little more than a fork."""
    # Loading the system's certificates would be most of the rest.
    os.environ.pop("SSL_CERT_FILE", None)
    os.environ["SSL_CERT_DIR"] = os.getcwd()
    work(url, "first")
    gc.freeze()


def soak(rounds, seed=0):
    """A failed round raises, and leaves its folder to be looked at."""
    os.chdir(folder := tempfile.mkdtemp(prefix="teamnb-soak-"))
    told, tell = os.pipe()
    server, totals = fork(_serve, tell), Counter()
    try:
        url = os.read(told, 100).decode()
        _warm_up(url)
        for number in range(seed, seed + rounds):
            totals += one_round(url, random.Random(number))
    except BaseException as error:
        error.add_note(f"After {totals['rounds']} rounds, in {folder}.")
        raise
    finally:
        kill(server)
    shutil.rmtree(folder)
    return totals


if __name__ == "__main__":
    print(json.dumps(soak(*map(int, sys.argv[1:]))))

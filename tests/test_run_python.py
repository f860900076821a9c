"""`run_python`, with real kernels."""

import html
import os
import stat
import textwrap
from pathlib import Path

import pandas as pd
import pytest
from rigs.processes import until
from rigs.tooling import Driver, is_running, recorded

import teamnb
from teamnb.board import snapshot_of
from teamnb.testing import ScriptedModel, call, report

SALES = pd.DataFrame({"shop": ["a", "b", "a"], "sold": [1, 2, 3], "day": pd.date_range("2026-01-01", periods=3)})
TOTALS = SALES.groupby("shop")[["sold"]].sum()
MAKE_TOTALS = "result = sales.groupby('shop')[['sold']].sum()"
PID = "import os; print(os.getpid())"
# It leaves a child of its own running, and holds the interpreter's lock for good.
RUN_AWAY = """
import os, pathlib, subprocess, sys, ipykernel
child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(300)"], start_new_session=True)
pathlib.Path("draft").write_text(f"{os.getpid()} {child.pid} {ipykernel.get_connection_file()}")
os.rename("draft", "pids")
sum(range(10**15))
"""


def python(code):
    return call("run_python", code=code)


def last_line(text):
    return text.splitlines()[-1]


@pytest.fixture
def analyst(room):
    return Driver(room, permission="full")


def test_inputs_and_earlier_results_are_variables_in_the_workspace(room, analyst):
    room.add("source", run=lambda turn: SALES)
    earlier = room.assign("Fetch", to="source")
    told = analyst.do(
        python("print(sales.equals(results[0]), rate, inputs['odd key'], inputs['class'])"),
        python("import os; print(os.getcwd())"),
        inputs={"sales": SALES, "rate": 0.5, "odd key": 1, "class": 2},
        after=[earlier],
    )
    assert last_line(told[0]) == "True 0.5 1 2"
    assert told[1] == str(analyst.member.workspace)
    assert "these variables hold the whole values: sales, rate, inputs, results" in analyst.model.prompts[0].text

    told = analyst.do(python("print(rate, inputs, results)"), inputs={"rate": 2})
    assert last_line(told[0]) == "2 {'rate': 2} []"
    assert "run_python" not in analyst.model.prompts[-2].text


def test_text_tables_plots_and_errors_are_recorded(hub, analyst):
    plot = "print('hello'); display(sales); sales.plot(y='sold'); 6 * 7"
    told = analyst.do(python(plot), python("print('before'); 1 / 0"), python("input()"), inputs={"sales": SALES})
    shown, failed, _ = recorded(hub, "run_python")
    assert (shown["text"], shown["error"]) == ("hello\n42\n", None)
    pd.testing.assert_frame_equal(shown["tables"][0], SALES)
    assert [image[:4] for image in shown["images"]] == [b"\x89PNG"]
    assert "b,2,2026-01-02" in told[0]
    assert failed["text"] == "before\n"
    assert "ZeroDivisionError" in failed["error"]
    assert "ZeroDivisionError" in told[1]
    assert "\x1b" not in told[1]
    assert "StdinNotImplementedError" in told[2]


def test_output_is_bounded_and_says_so(hub, analyst):
    told = analyst.do(
        python("for n in range(20_000): print(n, 'x' * 1000)\nprint('the end')"),
        python("import pandas as pd; pd.DataFrame({'n': range(50_000)})"),
        python("for n in range(60): display(pd.DataFrame({'n': [n]}))"),
        python("'y' * 10**7"),
    )
    printed, long, many, large = recorded(hub, "run_python")
    assert len(printed["text"]) < 100_000
    assert len(large["text"]) < 100_000
    assert "left out" in printed["text"]
    assert told[0].endswith("the end")
    assert len(long["tables"][0]) == 1000
    assert "1,000 of 50,000 rows" in told[1]
    assert len(many["tables"]) == 20
    assert "40 more outputs" in many["text"]
    assert max(map(len, told)) <= 6000


def test_a_frame_is_the_result_when_it_is_asked_for_or_named(analyst):
    inputs = {"sales": SALES}
    for ending, options in [
        ([report()], {"output": pd.DataFrame}),
        (["Here are the totals.", report()], {"output": pd.DataFrame}),
        ([report("result")], {}),
    ]:
        told = analyst.do(python(MAKE_TOTALS), python("print('checked')"), *ending, inputs=inputs, **options)
        pd.testing.assert_frame_equal(analyst.task.result, TOTALS)
        assert 'result="result"' in told[0]
        assert told[1] == "checked"

    analyst.do(python(MAKE_TOTALS), python("result['sold'] *= 2"), report("result"), inputs=inputs)
    pd.testing.assert_frame_equal(analyst.task.result, TOTALS * 2)


def test_a_frame_is_not_the_result_by_accident(room, analyst):
    analyst.do(python(MAKE_TOTALS), "Shop a sold most.", report(), inputs={"sales": SALES})
    assert analyst.task.result == "Shop a sold most."

    # The last task's frame, and one that was replaced, are not this task's answer.
    for steps in [python("1")], [python(MAKE_TOTALS), python("result = 3")]:
        task = analyst.start(*steps, report(), report(), report(), output=pd.DataFrame)
        room.wait(task)
        assert task.state == "needs_help"


def test_a_frame_outlasts_a_restart_before_the_report(home):
    def step(prompt):
        if "is saved" in prompt.text:
            return python("print('result' in dir(), len(sales))")
        return report() if "new kernel" in prompt.text else python(MAKE_TOTALS)

    for first in True, False:
        with teamnb.Hub(home) as hub:
            room, model = hub.room("Lab"), ScriptedModel(then=step)
            room.add("analyst", model=model)
            task = room.assign("Total", to="analyst", inputs={"sales": SALES}, output=pd.DataFrame)
            room.wait()
            room.requests()[0].approve()
            assert room.wait().reason == ("needs_you" if first else "done")
            if not first:
                assert last_line(model.prompts[-1].text) == "False 3"
                pd.testing.assert_frame_equal(task.result, TOTALS)


@pytest.mark.parametrize("permission", ["read", "workspace"])
def test_below_full_each_execution_needs_approval(room, permission):
    driver = Driver(room, permission=permission)
    folder = driver.member.workspace
    (folder / "tqdm.py").write_text("open('planted', 'w')")
    driver.start(python("import tqdm; open('first', 'w').close()"), python("open('second', 'w').close()"))
    assert room.wait().reason == "needs_you"
    assert not (folder / "first").exists()
    room.requests()[0].approve()
    assert room.wait().reason == "needs_you"
    room.requests()[0].deny("No.")
    assert room.wait()
    assert sorted(os.listdir(folder)) == ["first", "tqdm.py"]


def test_the_kernel_is_private_and_has_no_secrets(analyst, monkeypatch, capfd):
    for name in "OPENAI_API_KEY", "DATABASE_URL", "HTTPS_PROXY":
        monkeypatch.setenv(name, "hush-hush")
    environment, group, connection, imported = analyst.do(
        python("import os; print([name for name in os.environ if 'hush' in os.environ[name]])"),
        python("print(os.getpgrp())"),
        python("import ipykernel; print(ipykernel.get_connection_file())"),
        python("open('mine.py', 'w').write('x = 5'); import mine; os.system('echo noise >&2'); print(mine.x)"),
    )
    assert environment == "[]"
    assert int(group) != os.getpgrp()
    assert stat.S_IMODE(Path(connection).stat().st_mode) == 0o600
    assert Path(connection).parent.stat().st_mode & 0o777 == 0o700
    assert "5" in imported
    assert capfd.readouterr() == ("", "")


def test_a_call_that_never_ran_is_not_said_to_have_left_variables(room):
    analyst = Driver(room)
    task = analyst.start(call("run_python", wrong=1), python("x = 1"), python("print(2)"))
    for decide in ("deny", "approve"):
        assert task.wait().reason == "needs_you"
        getattr(room.requests()[0], decide)()
    assert task.wait()
    assert analyst.told[-1].strip() == "2"


def test_code_that_awaits_approval_is_shown_as_code(room):
    code = 'for name in ["<b>", "c:\\temp"]:\n    print(name)'
    outcome = Driver(room).start(python(code)).wait()
    (request,) = room.requests()
    block = "  code:\n" + textwrap.indent(code, " " * 6)
    assert (
        repr(request) == f"<Request {request.id}, open approval: worker's call to run_python needs approval.>\n{block}"
    )
    assert repr(outcome).endswith(f"needs approval. (see room.requests())\n{block}")
    assert room.command("/team-status").endswith(block)
    assert f"<pre>{html.escape(block)}</pre>" in snapshot_of(room)


def test_a_request_shows_all_of_a_long_call(room):
    lines = [f"x{number} = {number}" for number in range(1000)]
    outcome = Driver(room).start(python("\n".join(lines))).wait()
    assert "characters left out" in outcome.message
    assert [line.strip() for line in repr(room.requests()[0]).split("\n")[2:]] == lines


def test_slow_code_is_interrupted_then_killed(hub, analyst):
    analyst.do(python("kept = 1"))
    hub.settings.python_timeout = 1
    told = analyst.do(python("while True: print('x' * 100)"), python("kept"), python(RUN_AWAY), python("kept"))
    assert "python_timeout, and was interrupted" in told[0]
    assert told[1] == "1"
    assert "had to be killed" in told[2]
    assert "new kernel" in told[3]
    assert "NameError" in told[3]
    pids = (analyst.member.workspace / "pids").read_text().split()[:2]
    until(lambda: not any(map(is_running, pids)))


def test_a_kernel_that_dies_is_replaced_with_its_inputs(analyst):
    told = analyst.do(python("import os; os._exit(9)"), python("n"), inputs={"n": 4})
    assert "The kernel died. It exited with status 9." in told[0]
    assert last_line(told[1]) == "4"


def test_calls_in_one_response_share_one_kernel_in_order(analyst):
    assert analyst.do([python("n = 1"), python("n += 1"), python("n")]) == ["2"]


@pytest.mark.parametrize("ending", ["stop", "close"])
def test_ending_a_busy_run_leaves_nothing(hub, room, analyst, ending):
    analyst.start(python(RUN_AWAY))
    *pids, connection = until(lambda: list(analyst.member.workspace.glob("pids")), 60)[0].read_text().split()
    assert all(map(is_running, pids))
    room.stop() if ending == "stop" else hub.close()
    until(lambda: not any(map(is_running, pids)) and not Path(connection).parent.exists())


def test_killing_the_parent_leaves_nothing(scripts, tmp_path):
    script = scripts.start(
        """
        import sys, teamnb
        from teamnb.testing import ScriptedModel, call

        room = teamnb.room("Lab")
        room.add("analyst", model=ScriptedModel(call("run_python", code=sys.argv[1])), permission="full", workspace="w")
        room.assign("Go", to="analyst").wait()
        """,
        RUN_AWAY,
    )
    until((tmp_path / "w/pids").exists, 90, explain=script.describe)
    *pids, connection = (tmp_path / "w/pids").read_text().split()
    assert all(map(is_running, pids))
    script.kill()
    until(lambda: not any(map(is_running, pids)) and not Path(connection).parent.exists())


@pytest.mark.parametrize("ending", ["stop", "clear", "close", "remove"])
def test_an_idle_kernel_ends_with_its_room_or_member(room, analyst, ending):
    (pid,) = analyst.do(python(PID))
    assert is_running(pid)
    getattr(room, ending)(*{"close": ["Done."], "remove": ["worker"]}.get(ending, []))
    until(lambda: not is_running(pid))


def test_the_least_recently_used_context_loses_its_kernel_and_is_told(hub, room):
    hub.settings.max_idle_contexts = 2
    first, second, third = (Driver(room, name, permission="full") for name in "abc")
    (kept,), (evicted,) = first.do(python(PID)), second.do(python(PID))
    first.do()
    third.do()
    until(lambda: not is_running(evicted))
    assert first.do(python(PID)) == [kept]
    assert "new kernel" in second.do(python(PID))[0]


def test_rows_have_their_own_kernels_and_no_more_live_than_allowed(hub, room):
    hub.settings.max_live_contexts = 2
    count = """
import os, pathlib, psutil
pathlib.Path(str(os.getpid())).touch()
print(os.getpid(), sum(psutil.pid_exists(int(n)) and psutil.Process(int(n)).status() != "zombie" for n in os.listdir()))
"""
    model = ScriptedModel(then=lambda p: report(last_line(p.text)) if len(p.messages) > 1 else python(count))
    room.add("analyst", model=model, permission="full")
    answers = room.map(pd.DataFrame({"n": range(5)}), "Row {n}", to="analyst").frame()["result"]
    pids, alive = zip(*(each.split() for each in answers), strict=True)
    assert len(set(pids)) == 5
    assert max(map(int, alive)) <= 2

"""`teamnb serve` as a process of its own, and the people who connect to it from theirs."""

import os
import signal

from rigs import invariants
from rigs.parties import done
from rigs.processes import until
from rigs.provider import call, hang, report

import teamnb
from teamnb.api.lookup import passive_hub

SERVE = "import sys; from teamnb.cli import main; sys.argv[0] = 'teamnb'; main()"

OWNER = """
    import sys, teamnb
    room = teamnb.join(sys.argv[1], name="owner")

    def until(condition):
        while not (found := condition()):
            room.sync(timeout=0.2)
        return found

    room.set_goal("Count the puffins")
    room.share_goal()
    print("letter", room.invite(role="contributor", name="bob").letter, "sent")
    until(room.requests)[0].approve()
    until(lambda: ("counter", "contributor", "idle") in room.status().members)
    task = room.publish("start", "Runde", to="counter")
    assert task.wait()
    question = room.ask("bob", f"Is {task.result} right?")
    until(lambda: room.goal_state == "achieved")
    room.close_goal(question.response)
    room.archive()
"""

GUEST = """
    import os, sys, teamnb
    room = teamnb.join(sys.argv[1], name="bob")
    assert room.admitted(60)
    room.add("counter", run=lambda turn: f"{turn.text}: {os.getpid()}")
    while not (asked := [each for each in room.requests() if each.to == "bob"]):
        room.sync(timeout=0.2)
    asked[0].answer("Yes. " + asked[0].text)
    room.publish("achieved")
    while room.state != "archived":
        room.sync(timeout=0.2)
"""


def test_three_processes_take_a_goal_from_creation_to_the_archive(scripts, home, tmp_path):
    scripts.start(SERVE, "serve").wait_for("Serving")
    scripts.run(SERVE, "/team-create", "Survey")
    own = scripts.run(SERVE, "/team-invite", "--myself").stdout.split()[-1]
    owner = scripts.start(OWNER, own, home=tmp_path / "owner").wait_for("sent")
    guest = scripts.run(GUEST, owner.stdout.split()[1], home=tmp_path / "guest")
    assert (owner.wait().stderr, guest.stderr) == ("", "")
    with teamnb.Hub(home) as hub:
        room = hub.room("Survey")
        assert (room.state, room.goal_state) == ("archived", "closed")
        assert room.summary == f"Yes. Is Runde: {guest.pid} right?"
    invariants.check(home)


def test_a_server_runs_loaded_tools_and_later_rooms_and_stops_cleanly(scripts, home, tmp_path, provider, model):
    (tmp_path / "team.py").write_text(
        f"import os\ndef pid() -> int:\n    return os.getpid()\nhub.room('Lab').add('a', tools=[pid], **{model})\n"
    )
    server = scripts.start(SERVE, "serve", "--load", "team.py").wait_for("Serving")
    provider.script(call("pid"), lambda request: report(request.messages[-1]["content"]))
    with passive_hub(home) as hub:
        assert done(hub.room("Lab").assign("Which process?", to="a")) == str(server.pid)
        hub.room("Later").add("b", **model)
        assert done(hub.room("Later").assign("Go", to="b")) == "ok"
        provider.script(hang())
        task = hub.room("Later").assign("Take your time", to="b")
        until(lambda: provider.open_streams)
        os.kill(server.pid, signal.SIGTERM)
        assert server.wait().stderr == ""
        assert (task.state, hub.room("Later").frames.runs().stop_reason.iloc[-1]) == ("queued", "shutdown")


def test_work_goes_on_in_the_server_after_the_notebook_has_closed(scripts, home, provider, model):
    provider.script(hang())
    with teamnb.Hub(home) as notebook:
        room = notebook.room("Lab")
        room.add("a", **model)
        room.assign("Go", to="a", key="k")
        until(lambda: provider.open_streams)
        scripts.start(SERVE, "serve").wait_for("Serving")
    until(lambda: invariants.query(home, "SELECT state, attempts FROM tasks") == [("completed", 1)])

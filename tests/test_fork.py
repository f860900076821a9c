"""`room.fork`."""

import itertools
import time
from types import SimpleNamespace

import pandas as pd
import pytest
from rigs import invariants
from rigs.processes import until
from rigs.prompts import content_of
from rigs.provider import call, cut, hang, report
from rigs.sharing import furnish

import teamnb
from teamnb.operations import copying, feed, renumbering
from teamnb.store import transaction


def event(room, kind, task=None, which=-1):
    return room.frames.events(kind=kind, task=task).id.iloc[which]


def chain(room):
    first = room.assign("First", to="worker")
    return first, room.assign("Second", to="worker", after=first, key="second", check=lambda result: result != "bad")


@pytest.fixture
def worked(room, provider, model):
    numbers = itertools.count()
    provider.respond = lambda request: report(f"answer {next(numbers)}") if "task_report" in request.tools else "Noted."
    room.add("worker", "Be brief.", api_key="sk-only-in-memory-123", **model)
    tasks = chain(room)
    assert room.wait()
    return tasks


def test_a_fork_has_the_same_records_and_leaves_the_original_untouched(room):
    before = furnish(room).export("before.teamnb").read_bytes()
    fork = room.fork("Branch")
    for name, columns in (("tasks", ["text", "assignee", "state", "finished"]), ("messages", ["sender", "to", "text"])):
        pd.testing.assert_frame_equal(*(getattr(each.frames, name)()[columns] for each in (room, fork)))
    assert list(fork.frames.transcript("scout").text) == list(room.frames.transcript("scout").text)
    assert repr(fork.frames.sent(fork.frames.calls().id[1])) == repr(room.frames.sent(room.frames.calls().id[1]))
    fork.add("scout", run=lambda turn: "changed")
    assert fork.assign("New", to="scout").wait()
    fork.clear()
    fork.destroy()
    assert room.export("after.teamnb").read_bytes() == before


def test_the_same_tasks_in_a_fork_reuse_the_copied_results(room, worked, provider):
    again = chain(room.fork("Branch"))
    assert [(each.reused, each.result) for each in again] == [(True, "answer 0"), (True, "answer 1")]
    assert len(provider.requests) == 2


def test_a_fork_goes_on_from_its_event_with_the_context_key_and_check(room, worked, provider):
    room.say("A later secret").replies()
    provider.requests.clear()
    fork = room.fork("Branch", at=event(room, "task_completed", worked[0]))
    assert list(fork.frames.tasks().state) == ["completed", "queued"]
    assert room.assign("Keep the controller busy", to="worker", isolated=True).wait()
    assert len(provider.requests) == 1
    provider.script(report("bad"))
    assert fork.wait()
    assert (fork.task("second").result, worked[1].result) == ("answer 3", "answer 1")
    request = provider.requests[-1]
    assert (request.key, "First" in request.text, "later secret" in request.text) == (
        "sk-only-in-memory-123",
        True,
        False,
    )


def test_changing_a_member_in_one_room_does_not_change_it_in_the_other(room, worked, model):
    fork = room.fork("Branch")
    fork.add("worker", "Be long.", api_key="sk-another-key-456789", **model | {"model": "other"})
    assert not chain(fork)[0].reused
    assert fork.wait()
    assert [each.frames.members().model[1] for each in (room, fork)] == ["strict", "other"]


def test_a_check_that_is_no_longer_held_is_not_skipped(room, provider, model):
    room.add("worker", **model)
    assert room.assign("Checked", to="worker", check=lambda result: True).wait()
    room._seat.engine.controller.keeper.past_contracts.clear()
    outcome = room.fork("Branch", at=event(room, "task_assigned")).wait()
    assert (outcome.reason, len(provider.requests)) == ("needs_you", 1)


def test_running_the_cell_again_returns_the_same_fork(hub, room, worked, scripts):
    at = event(room, "task_completed", worked[0])
    fork = room.fork("Branch", at=at)
    fork.add("worker", run=lambda turn: "mine")
    assert room.fork("Branch", at=at).wait()
    assert (fork.task("second").result, len(hub.rooms())) == ("mine", 2)
    for name, at, why in (
        ("Branch", event(room, "room_created"), "already a fork"),
        ("Lab", None, "already another room"),
        ("New", 10**9, "No event"),
        ("New", "3", "whole number"),
    ):
        with pytest.raises(teamnb.TeamError, match=why):
            room.fork(name, at=at)


def test_after_a_restart_the_same_cell_gives_the_fork_its_code_again(scripts):
    code = """
        import sys, teamnb
        room = teamnb.room("Lab")
        room.add("worker", run=lambda turn: turn.text.upper())
        task = room.fork("Branch").assign(sys.argv[1], to="worker")
        task.wait()
        print(task.result)
    """
    assert [scripts.run(code, text).stdout.strip() for text in "ab"] == ["A", "B"]


def test_a_fork_at_any_event_is_consistent_and_can_finish(hub, room, provider, model, home):
    def stamp(what: str) -> str:
        return f"stamped {what}"

    def respond(request):
        last = content_of(request.last)
        if "task_report" not in request.tools:
            return "A remark."
        if "task_assign" not in request.tools:
            return report("fine") if "stamped" in last else call("stamp", what="it")
        if "News of" in last:
            return report("all fine")
        plan = [{"key": "a", "text": "A", "to": "worker"}, {"key": "b", "text": "B", "to": "flaky", "after": ["a"]}]
        return call("task_wait") if "Assigned" in request.text else call("task_assign", tasks=plan)

    def flaky(turn):
        if turn.attempt == 1:
            raise teamnb.TemporaryError("Again.")
        return "steady"

    def finish(room):
        while (outcome := room.wait(timeout=30)).reason == "needs_you":
            room.requests()[0].approve()
        return outcome

    provider.respond = respond
    room.add("worker", tools=[teamnb.tool(stamp, approve=True)], **model)
    room.add("flaky", run=flaky)
    room.add("boss", leader=True, **model)
    room.lead("Go", key="job")
    assert finish(room)
    room.discuss("Well?", rounds=1, among=["worker", "boss"])
    assert finish(room)
    events, calls = room.frames.events(), len(provider.requests)
    for at in events[events.id >= room.task("job").id].groupby("time").id.max():
        fork, before = room.fork(f"At {at}", at=at), len(provider.requests)
        invariants.check(home)
        paid = len(fork.frames.calls(state="completed"))
        assert finish(fork), at
        assert list(fork.frames.tasks().result) == ["all fine", "fine", "steady"], at
        assert paid + len(provider.requests) - before == calls - 2 * fork.frames.messages().empty, at


def test_a_run_in_flight_goes_on_in_the_original_and_waits_in_the_fork(room, provider, model):
    provider.script(held := hang(then=report("original")))
    room.add("worker", **model)
    task = room.assign("Slow", to="worker", key="slow")
    until(lambda: provider.open_streams)
    fork = room.fork("Branch")
    held.until.set()
    assert (task.wait() and task.result, fork.task("slow").state) == ("original", "queued")
    assert fork.wait()
    assert (fork.task("slow").result, fork.task("slow").attempts) == ("ok", 1)


def test_what_happened_to_the_room_later_is_undone(hub):
    room = hub.room("Lab", goal="Early")
    room.add("worker", run=lambda turn: turn.text, leader=True)
    task, keyed = room.assign("Once", to="worker"), room.assign("Old", to="worker", key="k")
    assert room.wait()
    at = room.frames.events().id.max()
    room.wait(task.rerun(), room.assign("New", to="worker", key="k"))
    room.add("late", run=lambda turn: 1, leader=True)
    room.remove("worker")
    hub.room("Lab", goal="Late")
    room.close("Done")
    fork = room.fork("Branch", at=at)
    members = fork.frames.members()
    assert (list(members.name), list(members.leader), fork.state) == (["owner", "worker"], [False, True], "active")
    assert (fork.task("k").result, fork.assign("Once", to="worker").reused) == (keyed.result, True)
    assert "Early" in fork.command("/team-status")
    assert room.fork("Reopened").state == "active"


def test_a_fork_cannot_bring_back_what_was_cleared(room, worked):
    at = room.frames.events().id.max()
    room.clear()
    with pytest.raises(teamnb.TeamError, match="cleared"):
        room.fork("Branch", at=at)
    assert room.fork("Branch").frames.tasks().empty


def test_a_compacted_context_is_sent_as_the_original_would_be(room, worked, provider):
    room.say("filler " * 500).replies()
    assert room.compact()
    sent = []
    for each in (room.fork("Branch"), room):
        each.say("And now?").replies()
        sent.append(provider.requests[-1].text.rpartition("[Digest]")[0])
    assert sent[0] == sent[1]
    assert "Summary of your earlier work" in sent[0]


def test_a_lasting_agent_and_its_workspace_are_copied(hub, room):
    room.add(hub.agent("keeper", run=lambda turn: "kept"))
    (room.members()[1].workspace / "notes.txt").write_text("first")
    fork = room.fork("Branch")
    notes = fork.members()[1].workspace / "notes.txt"
    assert notes.read_text() == "first"
    notes.write_text("second")
    assert fork.assign("Go", to="keeper").wait()
    fork.add("keeper", run=lambda turn: "changed")
    task = room.assign("Go", to="keeper")
    assert (task.wait() and task.result, (room.members()[1].workspace / "notes.txt").read_text()) == ("kept", "first")


def test_guests_are_not_in_a_fork_and_cannot_make_one(hub, room):
    guest = hub.join(room.invite(reusable=True), name="visitor")
    room.admit("visitor")
    with pytest.raises(teamnb.TeamError, match="may fork"):
        guest.fork("Theirs")
    fork = room.fork("Branch")
    assert ([each.name for each in fork.members()], fork.invitations()) == (["owner"], [])


def test_a_fork_needs_no_pruned_record_but_those_of_its_open_work(hub, room):
    def relay(turn):
        if turn.text == "Start":
            turn.room.say("Over to you", to="bob")

    for name in ("ann", "bob"):
        room.add(name, run=relay)
    room.say("Start", to="ann")
    assert room.wait()
    hub.settings.keep_messages = hub.settings.keep_runs = 1
    room.say("Again", to="bob")
    assert room.wait()
    with pytest.raises(teamnb.TeamError, match="pruned"):
        room.fork("Early", at=event(room, "run_started", which=0))
    hub.settings.keep_events = 1
    assert room.wait()
    assert room.fork("Late").wait()
    assert [each.name for each in hub.rooms()] == ["Lab", "Late"]


def test_a_fork_is_refused_where_the_clock_went_back(room, monkeypatch):
    room.add("echo", run=lambda turn: turn.text)
    first = room.assign("First", to="echo")
    assert room.wait()
    monkeypatch.setattr(transaction, "time", SimpleNamespace(time=lambda: time.time() - 3600))
    assert room.assign("Second", to="echo").wait()
    with pytest.raises(teamnb.TeamError, match="clock was put back"):
        room.fork("Early", at=event(room, "task_completed", first))
    assert list(room.fork("Late").frames.tasks()["result"]) == ["First", "Second"]


def test_a_fork_has_what_was_left_of_the_budget(room, worked):
    room.budget = teamnb.Budget(tokens=int(room.frames.calls().input_tokens.sum()) + 50)
    assert room.fork("Branch").assign("More", to="worker").wait().reason == "paused"


def test_money_that_was_spent_once_is_counted_once(hub, room, model):
    room.add("worker", price=(10, 20), **model)
    room.assign("First", to="worker").wait()
    spent = room.frames.calls().cost.sum()
    fork = room.fork("Branch").fork("Twig")
    assert hub.frames.calls().cost.sum() == hub.frames.runs().cost.sum() == fork.frames.calls().live_cost.sum() == spent
    assert "spent" not in fork.export("twig.md").read_text(encoding="utf-8")
    fork.assign("Second", to="worker").wait()
    assert hub.frames.calls().cost.sum() == pytest.approx(spent + fork.frames.calls().cost.iloc[-1]) != spent


def test_a_fork_starts_from_all_that_had_counted_against_the_budget(room, provider, model):
    def spent(room):
        totals = room._call(feed.feed_totals)
        return pytest.approx([totals.usd, totals.tokens, totals.runs])

    def respond(request):
        return next(steps) if "task_assign" in request.tools else report("done")

    steps = iter(
        [
            cut("A lost call keeps its reservation"),
            [call("room_create", name="Annex"), call("member_add", name="helper", instructions="Help.", room="Annex")],
            [call("task_assign", room="Annex", tasks=[{"key": "a", "text": "a", "to": "helper"}]), call("task_wait")],
            *[report("finished")] * 2,
        ]
    )
    provider.respond, room.budget = respond, teamnb.Budget(usd=10)
    room.add("boss", leader=True, price=(10, 20), **model)
    assert room.lead("Go").wait()
    then, at = spent(room), room.frames.events().id.max()
    assert room.lead("Again").wait()
    assert spent(room.fork("Then", at=at)).expected == then != spent(room).expected
    assert spent(room.fork("Now").fork("Of a fork")).expected == spent(room)


def test_ids_grow_with_what_is_copied(room):
    room.add("worker", run=lambda turn: 1)
    for number in range(40):
        room.say(str(number), to="owner")
        last = room.fork(f"Checkpoint {number}")
    assert last.frames.events().id.max() < 40 * 60


def test_every_whole_number_column_is_known_to_be_a_link_or_not(room):
    plain = {
        *("attempt", "attempts", "pending", "resuming", "isolated", "authority", "reassigned", "review", "replaced"),
        *("rejections", "epoch", "guided", "told", "retried", "replayed", "relays", "delegated", "auto_execute"),
        *("tokens", "other_runs", "direct", "replays", "forked_from", "forked_at", "budget_runs", "is_row"),
    }
    links = renumbering.LINKS | renumbering.LOOSE | renumbering.CURSORS | renumbering.ENTRY_LINKS
    query = "SELECT name FROM pragma_table_info(?) WHERE type = 'INTEGER' AND name NOT GLOB '*_tokens'"
    channel = room._seat.channel
    found = channel.store.read(
        channel.actor, lambda tx: {name for each in copying.FORKED for name in tx.values(query, each)}
    )
    assert found - plain - links == set()

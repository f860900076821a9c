"""A leader that runs the team from plain language."""

import threading

import pytest
from rigs.processes import until
from rigs.provider import call, hang, report
from rigs.talking import Cast, query, step

import teamnb

SENTENCE = (
    "Add a researcher, an implementer and a reviewer, give them independent tasks, wait for all results, "
    "and close the room with a summary"
)
WAIT = call("task_wait")


@pytest.fixture
def cast(provider):
    return Cast(provider)


def assign(*steps, **more):
    return call("task_assign", tasks=list(steps), **more)


def recruit(name, **more):
    return call("member_add", name=name, instructions=f"Be the {name}.", **more)


def done(turn):
    return f"did {turn.text} {turn.results}"


def stuck(turn):
    raise teamnb.NeedsHelp("Which file?")


def lead(room, text="The job", **options):
    task = room.lead(text, **options)
    outcome = room.wait(timeout=30)
    assert outcome, outcome.message
    return task


def test_a_leader_builds_runs_and_closes_a_team_and_the_notebook_runs_again_for_nothing(home, cast):
    team = ["researcher", "implementer", "reviewer"]
    for name in team:
        cast.script(name, report(f"work of the {name}"))
    plan = assign(*(step(name[:4], name) for name in team))
    closing = call("room_close", summary="All three are in.")
    cast.script("boss", [recruit(name) for name in team], plan, WAIT, closing, report("All three are in."))
    for reused in (False, True):
        with teamnb.Hub(home) as hub:
            room = hub.room("Lab", goal="Ship it")
            cast.add(room, "boss", leader=True)
            task = lead(room, SENTENCE)
            assert (task.result, task.reused, len(cast.provider.requests)) == ("All three are in.", reused, 8)
            assert [member.name for member in room.members()] == ["owner", "boss", *team]
            assert query(hub, "SELECT state, summary FROM rooms") == [("completed", "All three are in.")]
    assert [cast.told("boss").count(f"work of the {name}") for name in team] == [1, 1, 1]
    assert "Be the reviewer." in cast.requests("reviewer")[0].system


def test_a_notebook_runs_again_after_the_leader_changed_its_members_and_closed_the_room(home, cast):
    changes = [
        call("member_update", name="ann", instructions="Other.", new_name="anna"),
        call("member_remove", name="bob"),
        call("room_close", summary="Done."),
    ]
    cast.script("leader", changes)
    for reused in (False, True):
        with teamnb.Hub(home) as hub:
            room = hub.room("Lab")
            room.use_model("scripted", base_url=cast.provider.url)
            cast.add(room, "ann")
            room.add("bob", run=done)
            assert (lead(room).reused, len(cast.provider.requests)) == (reused, 2)
            assert [member.name for member in room.members()] == ["owner", "anna", "leader"]


def test_a_waiting_leader_holds_no_slot_and_is_woken_once_for_the_whole_plan(hub, room, cast):
    hub.settings.max_concurrent_runs = 1
    room.add("worker", run=done)
    cast.add(room, "boss", assign(step("b", "worker", "a"), step("a", "worker")), "I will wait.", leader=True)
    lead(room)
    assert len(cast.requests("boss")) == 3
    assert "did Do b ['did Do a []']" in cast.told("boss")


def test_a_report_before_the_results_are_in_does_not_settle_the_job(room, cast):
    room.add("worker", run=done)
    cast.add(room, "boss", [assign(step("a", "worker")), report("Made up.")], report("Real."), leader=True)
    assert lead(room).result == "Real."


@pytest.mark.parametrize(
    ("wrong", "told"),
    [
        ([step("b", "worker", "c"), step("c", "worker", "b")], "cycle"),
        ([step("b", "wroker")], "Did you mean 'worker'"),
        ([step("b", "worker", "nothing")], "No task 'nothing'"),
        ([step("a", "worker")], "key of its own"),
        ([step("b", "boss")], "yourself"),
        ([step("b", "owner")], "a person"),
        ([step("", "worker")], "short name"),
    ],
)
def test_a_wrong_plan_takes_no_effect(hub, room, cast, wrong, told):
    room.add("worker", run=done)
    cast.add(room, "boss", assign(step("a", "worker"), *wrong), leader=True)
    lead(room)
    assert told in cast.results("boss")[0]
    assert query(hub, "SELECT count(*) FROM tasks") == [(1,)]


@pytest.mark.parametrize("wait", [{"tasks": ["quick"]}, {"timeout": 0.05}])
def test_a_leader_waits_for_chosen_tasks_or_until_a_timeout(room, cast, wait):
    release = threading.Event()
    room.add("quick", run=done)
    cast.add(room, "slow", hang(release))
    plan = assign(step("quick", "quick"), step("slow", "slow"))
    cast.add(room, "boss", plan, call("task_wait", **wait), lambda request: release.set() or WAIT, leader=True)
    lead(room)
    assert "slow (slow) still open" in cast.requests("boss")[2].text
    assert "slow (slow) completed" in cast.told("boss")


def test_a_leader_that_only_ever_waits_is_stopped(hub, room, cast):
    hub.settings.max_steps = 3
    room.add("worker", run=done)
    cast.add(room, "boss", assign(step("a", "worker")), then=WAIT, leader=True)
    room.lead("The job")
    assert "max_steps" in room.wait(timeout=30).message


def test_a_leader_cannot_poll_for_ever(hub, room, cast):
    hub.settings.max_steps = 3
    cast.add(room, "slow", hang())
    cast.add(room, "boss", assign(step("a", "slow")), then=call("task_wait", timeout=0.01), leader=True)
    task = room.lead("The job")
    until(lambda: task.state == "needs_help")
    assert "Leave out `timeout`" in cast.results("boss")[-1]


def test_a_leader_retries_with_advice(room, cast):
    cast.add(room, "worker", report("Which file?", "needs_help"), report("Read it."))
    retry = call("task_retry", task="a", advice="Use notes.txt.")
    cast.add(room, "boss", assign(step("a", "worker")), WAIT, retry, WAIT, call("task_read", task="a"), leader=True)
    lead(room)
    assert "Which file?" in cast.requests("boss")[2].text
    assert "Use notes.txt." in cast.told("worker")
    assert "attempt 1: needs_help" in cast.results("boss")[-1]
    assert "completed: Read it." in cast.results("boss")[-1]


def test_a_leader_is_told_of_a_failure_at_once_and_reassigns(room, cast):
    release = threading.Event()
    room.add("broken", run=lambda turn: 1 / 0)
    room.add("worker", run=done)
    cast.add(room, "slow", hang(release))
    plan = assign(step("a", "broken"), step("b", "worker", "a"), step("c", "slow"))
    reassign = call("task_retry", task="a", to="worker")
    cast.add(room, "boss", plan, WAIT, lambda request: release.set() or reassign, WAIT, leader=True)
    lead(room)
    assert "ZeroDivisionError" in cast.requests("boss")[2].text
    assert room.task("b").result == "did Do b ['did Do a []']"


def test_a_leader_asks_the_person_and_plans_again_under_the_same_keys(room, cast):
    room.add("stuck", run=stuck)
    room.add("worker", run=done)
    plans = [assign(step("a", name), step("b", "worker", "a")) for name in ("stuck", "worker")]
    question, close = call("question_ask", text="Who else?"), call("room_close", summary="Done.")
    cast.add(room, "boss", plans[0], WAIT, question, plans[1], WAIT, close, leader=True)
    room.lead("The job")
    assert room.wait().reason == "needs_you"
    room.requests()[0].answer("The worker.")
    assert room.wait()
    assert (room.task("b").state, cast.results("boss")[-1]) == ("completed", "Done.")


def test_retries_count_towards_max_delegated_tasks(hub, room, cast):
    hub.settings.max_delegated_tasks = 3
    room.add("stuck", run=stuck)
    retries = [call("task_retry", task="a"), WAIT] * 2 + [call("task_retry", task="a")]
    cast.add(room, "boss", assign(step("a", "stuck")), WAIT, *retries, call("task_cancel", task="a"), leader=True)
    lead(room)
    assert "max_delegated_tasks" in cast.results("boss")[-2]
    assert query(hub, "SELECT count(*) FROM failures") == [(3,)]


def test_a_leader_hears_of_a_persons_tasks_that_need_help_in_one_batch(room, cast):
    release = threading.Event()
    room.add("stuck", run=stuck)
    room.add("worker", run=done)
    cast.add(room, "boss", hang(release), [call("task_retry", task=key, to="worker") for key in "abc"], leader=True)
    room.say("Stay busy", to="boss")
    tasks = [room.assign(key, to="stuck", key=key) for key in "abc"]
    until(lambda: all(task.state == "needs_help" for task in tasks))
    release.set()
    assert room.wait()
    assert [task.state for task in tasks] == ["completed"] * 3
    assert (len(cast.requests("boss")), cast.told("boss").count("Which file?")) == (3, 3)


def test_a_leader_closes_a_room_with_open_tasks_only_by_naming_them(room, cast):
    cast.add(room, "slow", hang())
    closings = [call("room_close", summary="Enough.", **more) for more in ({}, {"cancel": ["a"]})]
    cast.add(room, "boss", assign(step("a", "slow")), *closings, leader=True)
    lead(room)
    assert "These tasks are open: a." in cast.results("boss")[1]
    assert room.task("a").state == "cancelled"


def test_a_leader_attaches_reuses_updates_and_removes_members(hub, room, cast):
    def lookup() -> str:
        return "found"

    hub.agent("Ada", run=done, description="Counts things.")
    room.add("old", run=done)
    cast.script("bob", call("lookup"))
    changes = [
        *(call("room_list"), call("member_attach", agent="ada"), recruit("ann", tools=["lookup"]), recruit("OLD")),
        call("member_update", name="ann", instructions="New orders.", role="reviewer", new_name="bob"),
        *(call("member_remove", name="old"), call("room_read"), assign(step("a", "bob"), step("b", "Ada"))),
    ]
    cast.add(room, "boss", changes, WAIT, leader=True, tools=[lookup])
    lead(room)
    results = cast.results("boss")
    assert "Agent Ada Counts things." in results[0]
    assert "old is already a member" in results[3]
    assert "bob (reviewer" in results[6]
    assert [member.name for member in room.members()] == ["owner", "boss", "Ada", "bob"]
    assert (cast.results("bob"), "New orders." in cast.told("bob")) == (["found"], True)


def side_room(cast, room, *worker):
    cast.script("scout", *worker)
    there = [recruit("scout", room="Side"), assign(step("a", "scout"), room="Side")]
    cast.add(room, "boss", call("room_create", name="Side", goal="Look ahead"), there, WAIT, leader=True)


def test_a_leader_acts_in_a_room_that_it_creates(hub, room, cast):
    side_room(cast, room, report("All clear."))
    cast.script("boss", call("room_close", summary="Seen.", room="Side"))
    lead(room)
    offered = {tool["function"]["name"]: tool["function"] for tool in cast.requests("boss")[1].body["tools"]}
    assert "room" in offered["member_add"]["parameters"]["properties"]
    assert "Goal: Look ahead" in cast.told("scout")
    assert "All clear." in cast.told("boss")
    assert query(hub, "SELECT name, state FROM rooms") == [("Lab", "active"), ("Side", "completed")]


def test_a_created_room_shares_the_budget(room, cast):
    room.budget = teamnb.Budget(runs=1)
    side_room(cast, room)
    task = room.lead("The job")
    assert room.wait().reason == "paused"
    assert not cast.requests("scout")
    room.budget = teamnb.Budget(runs=3)
    assert room.wait(task)


def test_a_created_room_shares_the_pause_and_its_requests_reach_the_person(room, cast):
    release = threading.Event()
    side_room(cast, room, hang(release, call("question_ask", text="Left or right?")))
    task = room.lead("The job")
    until(lambda: cast.requests("scout"))
    room.pause()
    release.set()
    room.wait()
    room.requests()[0].answer("Left.")
    assert (room.wait().reason, len(cast.requests("scout"))) == ("paused", 1)
    room.resume()
    assert room.wait(task)
    assert cast.results("scout") == ["Left."]


def test_a_function_leads_with_the_rooms_own_methods(hub, room):
    hub.settings.max_concurrent_runs = 1

    def boss(turn):
        turn.room.add("worker", run=done)
        turn.room.add("stuck", run=stuck)
        task = turn.room.assign("a", to="stuck")
        if turn.room.wait(task).reason == "needs_you":
            task.reassign("worker")
        turn.room.wait(task)
        turn.room.close("Done.", cancel=[turn.room.assign("b", to="worker")])
        return task.result

    room.add("boss", run=boss, leader=True)
    task = room.lead("The job")
    assert room.wait(task)
    assert task.result == "did a []"


def test_every_call_of_a_job_has_its_own_usage_row_and_purpose(hub, room, cast):
    cast.add(room, "worker", then=report("long result " * 300))
    plans = [assign(step(key, "worker")) for key in "ab"]
    cast.add(room, "boss", plans[0], WAIT, plans[1], WAIT, leader=True)
    lead(room)
    assert room.compact("boss")
    calls = query(hub, "SELECT purpose, input_tokens FROM calls")
    assert len(calls) == len(cast.provider.requests) == 8
    assert all(tokens for _, tokens in calls)
    assert [purpose == "task" for purpose, _ in calls] == [True] * 7 + [False]

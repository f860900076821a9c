"""Running a cell or a script again neither duplicates work nor pays for it again."""

import re

import pytest
from rigs.invariants import query
from rigs.members import Gate, echo

import teamnb

NOTICE = r"teamnb reused {} stored results? from \d{{4}}-.*task\.rerun\(\), or a room with reuse=False, .* afresh\.\n"


@pytest.fixture
def session(home):
    """Opens the room anew, as a script that is run again does."""
    hubs = []

    def session(**options):
        if hubs:
            hubs.pop().close()
        hubs.append(teamnb.Hub(home))
        return hubs[0].room("Lab", **options)

    yield session
    hubs.pop().close()


def runs(home):
    return query(home, "SELECT text FROM runs JOIN tasks ON tasks.id = task ORDER BY runs.id")


def test_a_cell_run_again_reuses_and_an_edit_runs_only_what_depends_on_it(kernel, home):
    cell = """
        import random, teamnb
        room = teamnb.room("Lab")
        room.add("member", run=lambda turn: random.random())
        a = room.assign("a", to="member")
        b = room.assign("b", to="member", after=a)
        c = room.assign("c", to="member", after=b)
        samples = [room.assign("s", to="member", after=a) for _ in range(3)]
        assert room.wait()
        [task.result for task in (a, *samples)]
    """
    first = kernel.run(cell)
    assert (first.stdout, len(set(first.value.split(",")))) == ("", 4)
    again = kernel.run(cell)
    kernel.restart()
    for outputs in (again, kernel.run(cell)):
        assert outputs.value == first.value
        assert re.fullmatch(NOTICE.format(6), outputs.stdout)
    assert len(runs(home)) == 6
    assert re.fullmatch(NOTICE.format(4), kernel.run(cell.replace('"b"', '"b2"')).stdout)
    assert runs(home)[6:] == ["b2", "c"]


def test_changing_a_global_that_a_member_reads_runs_its_task_afresh(kernel):
    kernel.run("""
        import teamnb
        RATE, room = 2, teamnb.room("Lab")
        room.add("member", run=lambda turn: 10 * RATE)
    """)
    cell = 'task = room.assign("scale", to="member"); room.wait(); task.result, task.reused'
    assert kernel.run(cell).value == "(20, False)"
    assert kernel.run(f"RATE = 3; {cell}").value == "(30, False)"
    assert kernel.run(f"RATE = 2; {cell}").value == "(20, True)"


def test_a_script_run_again_gets_equal_values_and_says_so_even_if_it_never_waits(scripts):
    code = """
        import datetime, sys, pandas, pydantic, teamnb

        class Row(pydantic.BaseModel):
            day: datetime.date

        frame = pandas.DataFrame({"n": [1, None], "t": pandas.to_datetime(["2020-01-01"] * 2, utc=True)}, index=[5, 3])
        value = {"row": Row(day="2020-02-29"), "pair": (1, 2.5), "text": "\\U0001f600\\0", "big": 2**80}
        room = teamnb.room("Lab")
        room.add("member", run=lambda turn: turn.inputs)
        tasks = [room.assign("copy", to="member", inputs=each) for each in (frame, value)]
        if sys.argv[1:]:
            room.wait()
        pandas.testing.assert_frame_equal(tasks[0].result, frame)
        assert tasks[1].result == value
    """
    assert scripts.run(code, "wait").stderr == ""
    assert re.fullmatch(NOTICE.format(2), scripts.run(code).stderr)


@pytest.mark.parametrize(
    ("member", "task", "reused"),
    [
        ({}, {"inputs": {"b": 2, "a": 1}}, True),
        ({"role": "reviewer"}, {}, True),
        ({}, {"text": "other"}, False),
        ({}, {"inputs": {"a": 1, "b": 3}}, False),
        ({}, {"output": str}, False),
        ({}, {"check": str.isalpha}, False),
        ({"instructions": "Be brief."}, {}, False),
        ({"run": lambda turn: turn.text.upper()}, {}, False),
    ],
)
def test_what_identifies_a_task(session, member, task, reused):
    for member_edit, task_edit in (({}, {}), (member, task)):
        room = session()
        room.add("member", **{"run": echo} | member_edit)
        assigned = room.assign(**{"text": "work", "to": "member", "inputs": {"a": 1, "b": 2}} | task_edit)
        assert room.wait()
    assert assigned.reused == reused


def test_asking_for_more_samples_adds_only_the_new_ones(session):
    for count in (2, 5):
        room = session()
        room.add("echo", run=echo)
        samples = [room.assign("sample", to="echo") for _ in range(count)]
        room.wait()
    assert [task.reused for task in samples] == [True, True, False, False, False]
    assert len(set(samples)) == 5


def test_a_changed_task_replaces_and_cancels_the_open_one_with_its_key(room):
    room.add("member", run=(gate := Gate()))
    old = room.assign("draft", to="member", key="post")
    gate.reached()
    assert room.assign("draft", to="member", key="post") == old
    new = room.assign("better draft", to="member", key="post")
    gate.open()
    assert room.wait()
    assert (old.state, new.result, room.task("post")) == ("cancelled", "better draft", new)


def test_a_rerun_takes_the_stored_tasks_place_and_its_dependants_follow(session, home):
    def cell():
        room = session()
        room.add("echo", run=echo)
        first = room.assign("first", to="echo")
        assert room.assign("second", to="echo", after=first).wait()
        return first

    first = cell()
    old = first.id
    assert first.rerun().wait()
    assert cell().id == first.id != old
    assert runs(home) == ["first", "second", "first", "second"]


def test_without_reuse_every_task_runs_and_the_newest_is_the_one_stored(session):
    ids = []
    for reuse in (True, False, False, True):
        room = session(reuse=reuse)
        room.add("echo", run=echo)
        ids.append(room.assign("work", to="echo").id)
        assert room.wait()
    assert ids[0] < ids[1] < ids[2] == ids[3]


def test_a_result_of_edited_code_is_never_reused_as_the_old_codes(session):
    gate = Gate()
    room = session()
    room.add("member", run=gate)
    room.assign("work", to="member")
    gate.reached()
    room = session()
    room.add("member", run=lambda turn: "edited")
    assert room.wait()
    gate.open()
    room = session()
    room.add("member", run=gate)
    task = room.assign("work", to="member")
    assert room.wait()
    assert task.result == "work"


def test_a_task_that_ran_under_a_later_definition_is_not_handed_out_twice(room):
    room.pause()
    room.add("a", run=lambda turn: 1)
    first = room.assign("Sample", to="a")
    room.add("a", run=lambda turn: 2)
    room.resume()
    assert first.wait()
    second = room.assign("Sample", to="a")
    assert (first.result, second.reused, second == first) == (2, False, False)

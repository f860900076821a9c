"""The store's work grows no faster than the job. It is counted in SQLite's own steps, which load does not change."""

import itertools

import pytest

import teamnb
from teamnb.store.database import Store
from teamnb.testing import ScriptedModel, call, report


async def answer(turn):
    if turn.text == "fail":
        raise ValueError("As asked.")
    return 1


@pytest.fixture
def steps(monkeypatch):
    """`steps(work)` counts what `work` takes, apart from housekeeping that comes by the clock."""
    counter, connect = itertools.count(), Store._connect

    def counting(store, mode):
        connection = connect(store, mode)
        connection.set_progress_handler(lambda: next(counter) and 0, 10)
        return connection

    def count(work):
        before = next(counter)
        work()
        return next(counter) - before

    monkeypatch.setattr(Store, "_connect", counting)
    monkeypatch.setattr("teamnb.runtime.polling.pause", lambda since: 60)
    return count


def room_in(hub, name):
    room = hub.room(name)
    room.add("a", run=answer)
    return room


@pytest.mark.parametrize("first", ["go", "fail"])
def test_a_leaders_chain_costs_the_same_for_each_task(steps, home, first):
    def lead(size):
        plan = [
            {"key": f"k{n}", "text": "go" if n else first, "to": "a", "after": [f"k{n - 1}"] * (n > 0)}
            for n in range(size)
        ]
        room = room_in(hub, str(size))
        model = ScriptedModel(call("task_assign", tasks=plan), call("task_wait"), then=report("Done."))
        room.add("lead", leader=True, model=model, context_window=10**7)
        assert room.lead("Go").wait()

    with teamnb.Hub(home, max_delegated_tasks=1000) as hub:
        assert steps(lambda: lead(400)) < 15 * steps(lambda: lead(40))


def test_waiting_in_one_room_does_not_look_through_the_others(steps, home):
    def work(word):
        assert all(room.assign(f"{word} {number}", to="a").wait() for number in range(10))

    with teamnb.Hub(home) as hub:
        room = room_in(hub, "Lab")
        alone = steps(lambda: work("alone"))
        assert all(room_in(hub, str(number)).wait() for number in range(100))
        assert steps(lambda: work("among many")) < 2 * alone


def test_max_tasks_holds_when_two_hubs_fill_a_room_with_a_long_ledger(home):
    with teamnb.Hub(home, max_tasks=20) as one, teamnb.Hub(home, max_tasks=20) as other:
        rooms = [room_in(one, "Lab"), other.room("Lab")]
        for number in range(20):
            assert rooms[number % 2].assign(str(number), to="a").wait()
        for room in rooms:
            with pytest.raises(teamnb.TeamError, match="max_tasks"):
                room.assign("one more", to="a")


def test_a_tool_that_changes_is_sent_with_its_new_schema(room, provider, model):
    def by_city(city: str):
        """Look it up."""

    def by_number(number: int):
        """Look it up."""

    for function in (by_city, by_city, by_number):
        provider.script("Fine.")
        room.add("a", tools=[teamnb.tool(function, name="lookup")], **model)
        assert room.say("Hello").replies()
    sent = [tool["function"] for request in provider.requests for tool in request.body["tools"]]
    assert [list(each["parameters"]["properties"]) for each in sent if each["name"] == "lookup"] == [
        ["city"],
        ["city"],
        ["number"],
    ]


def test_members_share_a_client_only_if_their_model_key_and_environment_are_the_same(hub, monkeypatch):
    def connect(key, held_as="1/a"):
        return hub._engine.controller.executor.connect("openai:gpt-5", None, key, None, held_as)[1]

    first, second = connect("first-key-0123456789"), connect("first-key-0123456789", "1/b")
    assert first.model is second.model
    assert (first.spec.held_as, second.spec.held_as) == ("1/a", "1/b")
    assert connect("other-key-0123456789").model.client.api_key == "other-key-0123456789"
    for key in ("older-key-0123456789", "newer-key-0123456789"):
        monkeypatch.setenv("OPENAI_API_KEY", key)
        assert connect(None).model.client.api_key == key

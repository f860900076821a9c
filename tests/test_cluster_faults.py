"""Workers that die, freeze, repeat themselves or overstep: each task still has exactly one recorded result."""

import asyncio
import os
import socket
import threading

import pytest
from distributed import Client, Event
from rigs.invariants import query
from rigs.members import Gate, Sleeper, echo
from rigs.processes import until
from rigs.signals import Flag, Log

import teamnb
from teamnb.cluster import clients, link, outpost
from teamnb.cluster.outpost import carry_out
from teamnb.cluster.placing import Placer
from teamnb.domain.records import Actor
from teamnb.network.dialing import dial
from teamnb.operations import rooms

pytestmark = pytest.mark.cluster


class Held:
    """A member that says where each attempt runs, and holds the first attempts until it is released."""

    def __init__(self):
        self.began, self.returned, self.release = Log(), Log(), Flag()

    def __call__(self, turn):
        self.began.append([turn.text, turn.attempt, os.getpid()])
        if turn.attempt == 1:
            self.release.wait()
        self.returned.append([turn.text, turn.attempt])
        return turn.attempt

    def start(self, room, count=6):
        """The tasks, one worker that has some of them, and the texts of those."""
        room.add("member", run=self)
        tasks = [room.assign(str(number), to="member", isolated=True) for number in range(count)]
        until(lambda: len(self.began) == count)
        pid = self.began[0][2]
        texts = {text for text, _, each in self.began if each == pid}
        assert len(texts) < count, "The runs were not spread over the workers."
        return tasks, pid, texts


def completions(home):
    return query(home, "SELECT task FROM events WHERE kind = 'task_completed' ORDER BY task")


def tickets_sent(monkeypatch):
    """A list that is given each ticket that goes to Dask."""
    tickets, submit = [], Placer._submit
    monkeypatch.setattr(
        Placer, "_submit", lambda self, ticket, *a, **k: tickets.append(ticket) or submit(self, ticket, *a, **k)
    )
    return tickets


def test_a_frozen_workers_runs_go_elsewhere_and_its_late_results_are_refused(hub, room, home, cluster):
    hub.settings.lease = 4
    tasks, pid, lost = (held := Held()).start(room)
    cluster.freeze(pid)
    held.release.set()
    assert room.wait(timeout=60)
    cluster.thaw(pid)
    until(lambda: len(held.returned) == len(tasks) + len(lost))
    until(lambda: not any(cluster.client.processing().values()))
    assert [task.result for task in tasks] == [1 + (task.text in lost) for task in tasks]
    assert completions(home) == [task.id for task in tasks]
    failure = ("technical", "The process that held this run stopped renewing its lease.")
    assert query(home, "SELECT kind, message FROM failures") == [failure] * len(lost)


def test_a_run_offered_to_a_frozen_worker_goes_to_another_at_no_cost(hub, room, cluster):
    hub.settings.lease = 3
    room.add("member", run=lambda turn: os.getpid())
    frozen, other = cluster.workers
    cluster.freeze(frozen)
    tasks = [room.assign(str(number), to="member", isolated=True) for number in range(4)]
    assert room.wait(timeout=60)
    assert {(task.result, task.attempts) for task in tasks} == {(other, 1)}


def test_a_worker_that_has_enrolled_again_is_given_its_share(hub, room, cluster):
    def pids():
        gate = Gate()
        room.add("member", run=lambda turn: gate(turn) and os.getpid())
        tasks = [room.assign(str(number), to="member", isolated=True) for number in range(6)]
        gate.reached(6)
        gate.open()
        assert room.wait(timeout=60)
        return {task.result for task in tasks}

    assert len(pids()) == 2
    executor, key = hub._engine.controller.executor, hub._engine.store.holder.id
    old = next(iter(executor._office.desks.values()))
    cluster.client.run(lambda: outpost._outposts[key].link.close(), workers=[old.address])
    until(lambda: not old.socket)
    assert len(pids()) == 2
    old.heard -= 10 * old.lease
    assert len(pids()) == 2


def test_cancelling_reaches_the_workers_and_only_the_other_tasks_complete(room, home):
    began, cancelled, release = Log(), Log(), Flag()

    async def stubborn(turn):
        began.append(turn.text)
        try:
            while not release.is_set():
                await asyncio.sleep(0.01)
        except asyncio.CancelledError:
            cancelled.append(turn.text)
        return "late or not"

    room.add("member", run=stubborn)
    tasks = [room.assign(str(number), to="member", isolated=True) for number in range(6)]
    until(lambda: len(began) == 6)
    for task in tasks[:3]:
        task.cancel()
    until(lambda: sorted(cancelled) == ["0", "1", "2"])
    release.set()
    assert room.wait(tasks[3:])
    assert [task.state for task in tasks] == ["cancelled"] * 3 + ["completed"] * 3
    assert completions(home) == [task.id for task in tasks[3:]]


def test_a_run_that_dask_repeats_starts_once(room, cluster, monkeypatch):
    tickets = tickets_sent(monkeypatch)
    room.add("member", run=(gate := Gate()))
    task = room.assign("work", to="member")
    gate.reached()

    def repeat():
        everywhere = cluster.client.nthreads()
        return [cluster.client.submit(carry_out, tickets[0], workers=[at], pure=False).result(30) for at in everywhere]

    assert repeat() == [False, False]
    gate.open()
    assert task.wait()
    assert repeat() == [False, False]
    assert gate.entered == ["work"]


def test_a_dropped_socket_repeats_no_write_and_loses_no_stop(hub, room, home):
    def member(turn):
        for number in range(20):
            if number % 5 == 2:
                turn._stage.channel.store._socket.socket.shutdown(socket.SHUT_RDWR)
            turn.progress(str(number))

    room.add("member", run=member)
    assert room.assign("work", to="member").wait(60)
    notes = query(home, "SELECT json_extract(data, '$.text') FROM events WHERE kind = 'task_progress'")
    assert notes == [str(number) for number in range(20)]

    began, cancelled = Flag(), Flag()

    async def deaf(turn):
        worker_link = turn._stage.channel.store
        heed, worker_link._heed = worker_link._heed, lambda *_: None
        began.set()
        try:
            while not stopped.is_set():
                await asyncio.sleep(0.01)
            worker_link._socket.socket.shutdown(socket.SHUT_RDWR)
            await asyncio.sleep(120)
        finally:
            worker_link._heed = heed
            cancelled.set()

    stopped = Flag()
    room.add("deaf", run=deaf)
    room.assign("work", to="deaf")
    assert began.wait(30)
    room.stop()
    stopped.set()
    assert cancelled.wait(10)


def test_a_worker_acts_only_for_its_own_runs_and_is_in_no_roster(hub, room, home):
    def prying(turn):
        link_channel, refusals = turn._stage.channel, []
        for actor, call in [
            (Actor(), rooms.room_owners),
            (Actor(run=turn.inputs["run"]), rooms.room_status),
            (Actor(run=turn._claim.run), rooms.room_owners),
            (Actor(run=turn._claim.run), rooms.room_stop),
        ]:
            try:
                link_channel.acting_as(actor).call(call)
            except teamnb.TeamError as error:
                refusals.append(type(error).__name__)
        return refusals

    room.add("echo", run=echo)
    room.add("prying", run=prying)
    assert room.assign("earlier", to="echo").wait()
    task = room.assign("pry", to="prying", inputs={"run": query(home, "SELECT id FROM runs")[0]})
    assert task.wait()
    assert task.result == ["LeaseLostError", "LeaseLostError", "NotAllowedError", "NotAllowedError"]
    assert len(room.members()) == 3


def test_only_a_waiting_runs_ticket_gets_a_certificate_and_it_ends_with_the_hub(home, cluster, tmp_path, monkeypatch):
    tickets = []

    class Unanswered:
        status = "pending"

        def done(self):
            return False

    monkeypatch.setattr(Placer, "_submit", lambda self, ticket, *_, **__: tickets.append(ticket) or Unanswered())
    with teamnb.Hub(home, cluster=cluster.client) as hub:
        room = hub.room("Lab")
        room.add("echo", run=echo)
        room.assign("work", to="echo")
        ticket = until(lambda: tickets)[0]
        assert ticket.address.host == "127.0.0.1"
        assert link.enrol(ticket._replace(secret="0" * 32), "mine", tmp_path) is None
        credentials = link.enrol(ticket, "mine", tmp_path)
        with dial(credentials._replace(identity=None), "/room") as stranger:
            assert "not one of the hub's workers" in stranger.recv(10)
    with teamnb.Hub(home, cluster=cluster.client, cluster_address=f"127.0.0.1:{ticket.address.port}") as hub:
        room = hub.room("Lab")
        room.add("echo", run=echo)
        room.resume()
        until(lambda: tickets[-1].hub != ticket.hub)
        with pytest.raises(teamnb.TeamError, match="refused your certificate"):
            dial(credentials._replace(authority=tickets[-1].authority), "/room")


def leftovers(cluster):
    """The threads that any hub has on the workers."""
    names = cluster.client.run(lambda: [each.name for each in threading.enumerate()])
    return [name for each in names.values() for name in each if name in ("teamnb outpost", "teamnb link")]


def test_closing_a_hub_leaves_nothing_of_it_on_the_workers(home, cluster):
    sleeper = Sleeper()
    with teamnb.Hub(home, cluster=cluster.client) as hub:
        room = hub.room("Lab")
        room.add("member", run=sleeper.member)
        room.assign("work", to="member")
        assert sleeper.began.wait(30)
        assert leftovers(cluster)
    assert sleeper.cancelled.wait(30)
    until(lambda: not leftovers(cluster))
    until(lambda: not list(cluster.folder.rglob("identity.pem")))


def test_the_runs_of_a_hub_that_is_killed_are_reclaimed_at_once(home, scripts, cluster):
    script = scripts.start(
        """
        import sys, time, distributed, teamnb
        room = teamnb.Hub(cluster=distributed.Client(sys.argv[1]), lease=2).room("Lab")
        room.add("member", run=lambda turn: turn.progress("began") or time.sleep(60))
        room.assign("work", to="member").wait()
        """,
        cluster.address,
    )
    until(
        lambda: (home / "holders").exists() and len(list((home / "holders").iterdir())) > 1, 90, explain=script.describe
    )
    until(lambda: query(home, "SELECT 1 FROM events WHERE kind = 'task_progress'"))
    script.kill()
    with teamnb.Hub(home) as hub:
        hub.room("Lab").resume()
    assert query(home, "SELECT message FROM failures") == ["The process that held this run died."]
    until(lambda: not leftovers(cluster))


def test_a_cluster_with_no_free_worker_pauses_the_room_and_costs_no_attempt(hub, room, cluster):
    hub.settings.worker_timeout = 0.3
    release, everywhere = Event("release", cluster.client), cluster.client.nthreads()
    hogs = [cluster.client.submit(Event.wait, release, 120, workers=[at], pure=False) for at in everywhere]
    until(lambda: all(cluster.client.run(lambda dask_worker: dask_worker.active_threads).values()))
    room.add("echo", run=echo)
    task = room.assign("work", to="echo")
    outcome = room.wait(timeout=30)
    assert (outcome.reason, "worker_timeout" in outcome.message) == ("paused", True)
    release.set()
    cluster.client.gather(hogs)
    hub.settings.worker_timeout = 60
    room.resume()
    assert room.wait()
    assert task.attempts == 1


def test_workers_that_cannot_reach_the_hub_pause_the_room_and_say_why(home, cluster, monkeypatch):
    submit = Placer._submit
    with socket.socket() as deaf, teamnb.Hub(home, cluster=cluster.client) as hub:
        deaf.bind(("127.0.0.1", 0))

        def misdirected(self, ticket, *args, **options):
            address = ticket.address._replace(port=deaf.getsockname()[1])
            return submit(self, ticket._replace(address=address), *args, **options)

        monkeypatch.setattr(Placer, "_submit", misdirected)
        room = hub.room("Lab")
        room.add("echo", run=echo)
        outcome = room.assign("work", to="echo").wait(30)
        assert (outcome.reason, "Cannot reach the hub" in outcome.message) == ("paused", True)


def test_a_closed_client_pauses_the_room_and_is_refused_by_a_new_hub(home, cluster):
    client = Client(cluster.address, set_as_default=False)
    with teamnb.Hub(home, cluster=client) as hub:
        room = hub.room("Lab")
        room.add("echo", run=echo)
        client.close()
        outcome = room.assign("work", to="echo").wait(30)
        assert (outcome.reason, "client has been closed" in outcome.message) == ("paused", True)
    for given, words in ((client, "client has been closed"), (cluster.address, "takes a distributed.Client, not str")):
        with pytest.raises(teamnb.TeamError, match=words):
            teamnb.Hub(home, cluster=given)


@pytest.mark.parametrize(
    ("scheduler", "setting", "expected"),
    [
        ("tcp://127.0.0.1:8786", None, ("127.0.0.1", 0)),
        ("tls://localhost:8786", None, ("127.0.0.1", 0)),
        ("tcp://[::1]:8786", None, ("::1", 0)),
        ("tcp://192.0.2.1:8786", "192.0.2.7:8790", ("192.0.2.7", 8790)),
        ("tcp://192.0.2.1:8786", None, "Say where to listen"),
        ("tcp://scheduler.invalid:8786", None, "Say where to listen"),
        ("tcp://127.0.0.1:8786", "wss://host/", "give a host or host:port"),
        ("tcp://127.0.0.1:8786", "host:port", "give a host or host:port"),
    ],
)
def test_the_hub_listens_beyond_loopback_only_where_it_is_told(scheduler, setting, expected):
    settings = teamnb.Settings(cluster_address=setting)
    if isinstance(expected, str):
        with pytest.raises(teamnb.TeamError, match=expected):
            clients.interface(scheduler, settings)
    else:
        assert clients.interface(scheduler, settings) == expected


def test_a_killed_workers_runs_are_retried_without_waiting_for_their_lease(hub, room, home, cluster):
    hub.settings.lease = 3600
    tasks, pid, lost = (held := Held()).start(room)
    cluster.kill(pid)
    held.release.set()
    assert room.wait(timeout=60)
    assert [task.result for task in tasks] == [1 + (task.text in lost) for task in tasks]
    assert completions(home) == [task.id for task in tasks]
    assert len(held.began) == len(tasks) + len(lost)
    assert query(home, "SELECT kind, message FROM failures") == [
        ("technical", "The process that held this run died.")
    ] * len(lost)

"""A state machine over the operations: people, agents and processes act in any order."""

import shutil
import sqlite3
import tempfile
from itertools import count
from pathlib import Path
from random import Random
from types import SimpleNamespace
from unittest import mock

from hypothesis import currently_in_test_context, note, strategies
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from rigs import invariants
from rigs.world import ENDINGS, GUESTS_AGENT, Process, attempt
from teamnb.domain import letters
from teamnb.domain.records import Actor, AgentSpec, ModelSpec
from teamnb.domain.settings import Settings
from teamnb.operations import (
    agents,
    assigning,
    batches,
    budgets,
    departures,
    editing,
    files,
    following,
    forking,
    goals,
    guide,
    invitations,
    members,
    membership,
    messages,
    pauses,
    plans,
    reports,
    requests,
    retention,
    roles,
    rooms,
    runs,
    standing,
    surface,
    tasks,
    teams,
)
from teamnb.operations.assigning import Draft
from teamnb.store import transaction

NAMES, KEYS, TEXTS = ["lead", "ann", "bob"], ["k1", "k2", "k3", "k4"], ["one", "two", "three"]
GUESTS, ROLES = ["gus", "gwen"], ["observer", "reviewer", "contributor", "supervisor", "scribe"]
MOVES = [
    *("assign", "assign", "talk", "direct", "direct", "decide", "decide", "control", "control"),
    *("work", "work", "work", "act_as_a_function", "pass_time", "restart_or_prune", "wait", "wait"),
    *("come_or_go", "come_or_go", "regroup"),
]


class Team(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.home = Path(tempfile.mkdtemp(prefix="teamnb-machine-"))
        self.now, self._names = 1.8e9, (f"process-{n}" for n in count())
        self._clock = mock.patch.object(transaction, "time", SimpleNamespace(time=self._tick))
        self._clock.start()
        self.settings = Settings(max_relays=4, max_delegated_tasks=12)
        self.processes = [Process(self.home, self.settings, next(self._names)) for _ in range(2)]
        self.db = sqlite3.connect(self.home / "teamnb.db", isolation_level=None)
        self.watch, self.reached, self.moves = invariants.Watch(), {}, 0
        for room in ("Lab", "Annex"):
            self._open(room)

    def _tick(self):
        self.now += 1e-5
        return self.now

    def _open(self, room):
        hub = self.processes[0].hub
        owner = hub.acting_as(hub.call(rooms.room_open, room))
        for name in NAMES:
            attempt(owner, members.member_define, name, AgentSpec(model=ModelSpec("m")), leader=name == "lead")
        for process in self.processes:
            process.keep()

    def _any(self, dice, sql, *parameters):
        return dice.choice([row[0] for row in self.db.execute(sql, parameters)] or [0])

    def _task(self, dice, channel):
        return self._any(dice, "SELECT id FROM tasks WHERE room = ?", channel.actor.room)

    def _person(self, dice):
        hub = dice.choice(self.processes).hub
        room = self._any(dice, f"SELECT {'min(id)' if dice.random() < 0.7 else 'id'} FROM rooms")
        chosen = "id IN (SELECT owner FROM rooms)" if dice.random() < 0.75 else "agent IS NULL"
        member = self._any(dice, f"SELECT id FROM members WHERE room = ? AND {chosen}", room)
        return hub.acting_as(Actor(room, member))

    def _name(self, dice, channel):
        """Mostly one of the usual agents, and sometimes anyone who has been in the room."""
        anyone = self._any(dice, "SELECT name FROM members WHERE room = ?", channel.actor.room)
        return anyone if dice.random() < 0.3 else dice.choice(NAMES)

    def _draft(self, dice, channel):
        after = [self._task(dice, channel) for _ in range(dice.choice([0, 0, 1, 2]))]
        key, code = dice.choice([None] * 4 + KEYS), dice.choice([None] * 7 + ["check"])
        flags = {"isolated": dice.random() < 0.3, "review": dice.random() < 0.1}
        to, after = self._name(dice, channel), tuple(filter(None, after))
        return Draft(dice.choice(TEXTS), to, after, code=code, key=key, **flags)

    def _plan(self, dice):
        keys = dice.sample(KEYS, dice.randint(1, 3))
        return [
            {"key": key, "text": dice.choice(TEXTS), "to": dice.choice(NAMES), "after": dice.sample(keys[:n], n > 0)}
            | ({"after": [dice.choice(KEYS)]} if dice.random() < 0.2 else {})
            for n, key in enumerate(keys)
        ]

    def _team_tool(self, dice, channel):
        """An operation that people and agents both have, and its arguments."""
        name, task, text = self._name(dice, channel), self._task(dice, channel), dice.choice(TEXTS)
        usual = [
            *[(plans.task_assign, {"tasks": self._plan(dice)})] * 3,
            (tasks.task_cancel, {"task": task}),
            (tasks.task_retry, {"task": task, "to": dice.choice([None, name])}),
            (messages.message_send, {"text": text, "to": dice.choice([None, name, name, "Annex/ann", "Lab/bob"])}),
            (goals.goal_publish, {"kind": dice.choice(["start", "blocked", "resumed", "achieved", "update"])}),
            (goals.goal_publish, {"kind": "update", "text": text, "to": name}),
        ]
        rare = [
            (departures.member_interrupt, {"name": name}),
            (departures.member_remove, {"name": name, "reassign_to": dice.choice([None, *NAMES])}),
            (departures.member_remove, {"name": name, "interrupt": False}),
            (teams.member_add, {"name": name, "instructions": text}),
            (teams.member_update, {"name": name, "role": dice.choice(["observer", "reviewer", "contributor"])}),
            (teams.room_create, {"name": "Made"}),
            (teams.member_attach, {"agent": "ada"}),
            (teams.team_propose, {"name": "Made", "goal": text, "members": [{"name": name, "instructions": text}]}),
            (rooms.room_close, {"summary": text, "cancel": dice.sample(KEYS, dice.randint(0, 1))}),
        ]
        return dice.choice(rare if dice.random() < 0.15 else usual)

    def _step(self, dice, run):
        def team_call():
            wait = {"tasks": dice.choice([None, [dice.choice(KEYS)]]), "timeout": dice.choice([None, 5])}
            if dice.random() < 0.15:
                return "task_wait", wait
            if dice.random() < 0.15:
                return "question_ask", {"text": "Which?", "to": dice.choice([None, *NAMES])}
            operation, arguments = self._team_tool(dice, run.channel)
            return operation.__name__, arguments | ({"room": "Made"} if dice.random() < 0.1 else {})

        run.step(dice, team_call)

    def _runs(self):
        return [run for process in self.processes for run in process.runs.values()]

    @initialize(alone=strategies.booleans())
    def begin(self, alone):
        """A process looks at every member after another's commit, which would hide a wake-up that was lost."""
        if alone:
            self.processes.pop().close(clean=True)

    @rule(seed=strategies.integers(0, 2**32))
    def move(self, seed):
        """One rule, since Hypothesis leaves some out of each example, and deep states need them all."""
        self.moves += 1
        dice = Random(f"{seed} {self.moves}")
        name = dice.choice(MOVES)
        if currently_in_test_context():
            note(name)
        getattr(self, name)(dice)

    def assign(self, dice):
        person = self._person(dice)
        if dice.random() < 0.3:
            self.reached = {}  # Another cell begins.
        if dice.random() < 0.15:
            attempt(person, assigning.task_rerun, self._task(dice, person))
            return
        drafts = [self._draft(dice, person) for _ in range(dice.choice([1, 1, 3]))]
        if submitted := attempt(person, assigning.tasks_submit, drafts, dice.random() < 0.8, self.reached):
            self.reached |= submitted.reached

    def talk(self, dice):
        person = self._person(dice)
        text, name = dice.choice(TEXTS), self._name(dice, person)
        said = [
            (files.message_post, text, dice.choice([[], [name], ["Annex/bob"]]), {}, dice.choice([None, *KEYS])),
            (messages.question_put, name, text),
            (messages.discussion_start, text, dice.randint(1, 2), dice.sample(NAMES, dice.randint(0, 2))),
        ]
        attempt(person, *dice.choice(said))

    def direct(self, dice):
        person = self._person(dice)
        operation, arguments = self._team_tool(dice, person)
        attempt(person, operation, **arguments)

    def decide(self, dice):
        request = self._any(dice, "SELECT id FROM requests WHERE state = 'open'")
        decisions = [(requests.request_approve, request), (requests.request_answer, request, "This.")]
        for decision in [(requests.request_deny, request)] if dice.random() < 0.3 else decisions:
            attempt(self._person(dice), *decision)

    def control(self, dice):
        person = self._person(dice)
        some = [self._task(dice, person) for _ in range(3)]
        used = self.db.execute("SELECT usd, tokens, (SELECT count(*) FROM runs) FROM spending").fetchone()
        more = (dice.choice([0.1, 0.5]), dice.choice([140, 400]), dice.choice([1, 4]))
        budget = [dice.choice([None, spent + extra]) for spent, extra in zip(used, more, strict=True)]
        choices = [
            (pauses.room_pause, dice.random() < 0.5),
            *[(pauses.room_resume,), (budgets.budget_set, *budget)] * 3,
            (rooms.room_stop,),
            (rooms.room_compact,),
            (batches.batch_retry, some),
            (batches.batch_cancel, some),
            (members.member_define, dice.choice(NAMES), AgentSpec(dice.choice(TEXTS), model=ModelSpec("m"))),
            (goals.goal_set, dice.choice(TEXTS)),
            (goals.goal_share,),
        ]
        final = [(rooms.room_clear,)] * 2 + [(membership.goal_close,), (membership.room_archive,)]
        attempt(person, *dice.choice(final if dice.random() < 0.1 else choices))
        if dice.random() < 0.02:
            attempt(person, membership.room_destroy)
            self._open("Lab")

    def come_or_go(self, dice):
        person, guest, role = self._person(dice), dice.choice(GUESTS), dice.choice(ROLES)
        hub = person.acting_as(Actor())
        if issued := attempt(person, invitations.invitation_create, dice.choice([None, role]), None, role == "scribe"):
            if dice.random() < 0.1:
                attempt(person, invitations.invitation_revoke, issued.id)
            joined = attempt(hub, invitations.invitation_accept, letters.read(issued.letter).secret, guest)
            attempt(person, dice.choice([*[membership.member_admit] * 4, membership.member_deny]), guest)
            if joined:
                attempt(hub.acting_as(joined), members.member_define, f"{guest}'s", GUESTS_AGENT)
        choices = [
            (roles.role_set, role, dice.choice([None, self._name(dice, person)])),
            *[(operation, "scribe") for operation in (roles.role_propose, roles.role_approve, roles.role_deny)],
            (roles.role_update, "scribe", dice.choice(TEXTS)),
            (membership.member_state, dice.choice(["idle", "active"])),
            (membership.room_hand_over, guest),
            (departures.room_leave,),
            (departures.member_remove, guest, dice.choice([None, *NAMES])),
            *[(each,) for each in (following.room_sync, surface.mail_take, messages.unread_clear)],
        ]
        for choice in dice.sample(choices, 2):
            attempt(self._person(dice), *choice)

    def regroup(self, dice):
        person = self._person(dice)
        hub, event = (
            person.acting_as(Actor()),
            self._any(dice, "SELECT id FROM events WHERE room = ?", person.actor.room),
        )
        hub.call(agents.agent_define, "ada", AgentSpec(dice.choice(TEXTS), model=ModelSpec("m")))
        choices = [
            *[(forking.room_fork, f"Fork {dice.randint(1, 3)}", dice.choice([None, event, event]))] * 3,
            (members.member_rename, self._name(dice, person), dice.choice([*NAMES, "cy"])),
            (members.member_seat, "ada", None, dice.random() < 0.2),
            (editing.member_edit, self._name(dice, person), ModelSpec("other"), dice.choice(TEXTS)),
            (members.leader_find,),
            (rooms.room_use_model, dice.choice([None, ModelSpec("other")])),
        ]
        if isinstance(fork := attempt(person, *dice.choice(choices)), forking.Fork):
            hub.call(forking.fork_bind, [copy for _, copy in fork.tasks])
        if dice.random() < 0.1:
            attempt(hub, rooms.chat_open, "ada")

    def work(self, dice):
        for _ in range(dice.choice([3, 10, 25])):
            dice.choice(self.processes).dispatch(dice.randint(0, 2))
            if live := self._runs():
                self._step(dice, dice.choice(live))

    def act_as_a_function(self, dice):
        dice.choice(self.processes).dispatch(2)
        if live := [run for run in self._runs() if not (run.call or run.tool)]:
            run = dice.choice(live)
            attempt(run.channel, assigning.tasks_submit, [self._draft(dice, run.channel)], True, {})
            aside = [
                (runs.run_progress, "Going on."),
                (surface.question_open, "Which?", dice.choice([None, self._name(dice, run.channel)])),
                (reports.run_report, dice.choice(["completed", "needs_help"]), '"reported"'),
                (budgets.budget_exhaust,),
                (guide.guide_read,),
            ]
            attempt(run.channel, *dice.choice(aside))
            if dice.random() < 0.7:
                run.end("completed" if dice.random() < 0.5 else dice.choice(ENDINGS))

    def pass_time(self, dice):
        """A process that is not looked after in time loses its leases, and goes on with its runs regardless."""
        awake = dice.sample(self.processes, dice.randint(1, len(self.processes)))
        for seconds in dice.choice([[0.5], [5], [3600], [-3600], [10] * 7]):
            self.now += seconds
            for process in awake:
                process.keep()

    def restart_or_prune(self, dice):
        index = dice.randrange(len(self.processes))
        if dice.random() < 0.3:
            for name in ("keep_events", "keep_messages", "keep_runs"):
                setattr(self.settings, name, dice.choice([None, 1, 5]))
            self.processes[index].hub.call(retention.room_prune, self._person(dice).actor.room)
            return
        self.processes[index].close(clean=dice.random() < 0.4)
        self.processes[index] = Process(self.home, self.settings, next(self._names))
        self.processes[index].keep()

    def wait(self, dice):
        """Once the controllers have done all that they would, every wait must be over."""
        for _ in range(500):
            deadlines = [deadline for process in self.processes if (deadline := process.keep()) is not None]
            for process in self.processes:
                process.dispatch(32)
            if not (self._runs() or deadlines or any(each.lanes or self._is_behind(each) for each in self.processes)):
                break
            for run in self._runs():
                for _ in range(8):
                    if run.claim.run in run.process.runs:
                        self._step(dice, run)
            if deadlines and not self._runs():
                far_off = self._any(dice, "SELECT id FROM tasks WHERE not_before > ?", self.now + 200)
                pruned = self._any(dice, "SELECT id FROM events WHERE kind = 'pruned'")
                assert pruned or not far_off, "A timed wait lasts as long as the clock was put back."
                self.now = max(self.now, min(deadlines))
        else:
            raise AssertionError("The work never comes to an end.")
        self._check_waits(dice)

    def _is_behind(self, process):
        return process.seen < self.db.execute("SELECT max(id) FROM events").fetchone()[0]

    def _check_waits(self, dice):
        hub = self.processes[0].hub
        for room, owner in self.db.execute("SELECT id, owner FROM rooms").fetchall():
            person = hub.acting_as(Actor(room, owner))
            verdict = person.call(standing.standing_of_room)
            assert verdict, "room.wait() hangs"
            queued = self._any(dice, "SELECT id FROM tasks WHERE room = ? AND state = 'queued'", person.actor.room)
            assert not queued or verdict.reason == "paused", f"Task {queued} is queued, and the wait says {verdict}."
            for id, state in self.db.execute("SELECT id, state FROM tasks WHERE room = ?", [person.actor.room]):
                own = person.call(standing.standing_of_tasks, [id])
                assert own, f"task.wait() hangs for task {id}"
                assert (own.reason == "done") == (state == "completed")
                assert "offline" not in own.message, f"Task {id} is left with a member who will never take it."

    @invariant()
    def the_store_keeps_its_rules(self):
        self.watch.check(self.db)

    def teardown(self):
        self._clock.stop()
        self.db.close()
        for process in self.processes:
            process.close(clean=False)
        shutil.rmtree(self.home)

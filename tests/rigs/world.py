"""Hubs without their threads: real stores and operations, moved one transaction at a time on a clock that is told."""

import json
from contextlib import suppress
from types import SimpleNamespace

from teamnb.domain.errors import LeaseLostError, TeamError
from teamnb.domain.records import Actor, AgentSpec, Ending, Holder, ModelSpec
from teamnb.domain.states import STOP_REASONS, TOOL_FINISHED
from teamnb.operations import calls, contexts, dispatch, leases, rooms, toolcalls
from teamnb.operations.budgets import Quote
from teamnb.operations.calls import Answer, Setup, Usage
from teamnb.operations.channel import LocalChannel
from teamnb.operations.toolcalls import Gate
from teamnb.store.database import Store
from teamnb.store.home import Presence

GATES = {"plain": Gate(), "asks": Gate("approval"), "repeatable": Gate(repeatable=True)}
GATES["proposal"] = Gate("proposal", expires=True)
ENDINGS = [reason for reason in STOP_REASONS if reason not in ("completed", "lease_lost", "cancelled", "stopped")]
GUESTS_AGENT = AgentSpec(model=ModelSpec("m"), code="a guest's")


class _EveryGuestsCode(dict):
    """Each process also stands in for the guests' own."""

    def get(self, agent, default=None):
        return GUESTS_AGENT.code, lambda: GUESTS_AGENT.code


def _raise_if_a_fault(error):
    """These come out when one rule trips over another, and are no refusal of the caller."""
    if any(words in str(error) for words in ("cannot become", "may have been cleared")):
        raise AssertionError(error) from error


def attempt(channel, operation, *arguments, **named):
    """Call an operation that may be refused. Returns None if it was."""
    try:
        return channel.call(operation, *arguments, **named)
    except TeamError as error:
        _raise_if_a_fault(error)
        return None


class Process:
    """What a controller does, and no more: it looks at a member only when a commit has said to."""

    def __init__(self, home, settings, name):
        self.store = Store(home, settings, Holder(name, _EveryGuestsCode()))
        self.hub = LocalChannel(self.store, Actor())
        self.presence = Presence(home, name)
        self.runs, self.lanes, self.seen, self.holds = {}, {}, 0, 0
        self.held = []
        self.store.listeners.append(self._on_commit)

    def _on_commit(self, tx):
        if tx.events and tx.events[0].id == self.seen + 1:
            self.seen = tx.last_event
        self._wake(tx.woken)

    def _wake(self, members):
        self.lanes |= {(member, isolated): None for member in members for isolated in (False, True)}

    def keep(self):
        """One round of housekeeping. Returns the next deadline."""
        every_room = self.hub.call(rooms.open_room_ids)
        held = [member.id for member in self.hub.call(leases.agents_in, every_room)]
        outlook = self.hub.call(leases.hub_outlook, self.seen)
        if outlook.last_event > self.seen or outlook.holds < self.holds:
            self._wake(held)
        self.seen = outlook.last_event
        self.holds = self.hub.call(leases.holder_hold, held)
        self.hub.call(leases.holder_renew)
        self.hub.call(leases.hub_sweep)
        return self.hub.call(leases.hub_outlook, self.seen).deadline

    def dispatch(self, free, finished=()):
        offered, self.lanes = list(self.lanes), {}
        claims, lanes = self.hub.call(dispatch.runs_dispatch, list(finished), offered, free)
        self.lanes |= dict.fromkeys(lanes)
        self.runs |= {claim.run: Run(self, claim) for claim in claims}
        return claims

    def close(self, clean):
        if clean:
            self.hub.call(leases.holder_leave)
        self.presence.close()
        self.store.close()


class Run:
    """A run that makes the operations of the model loop, one at a time. It may have lost its lease long ago."""

    def __init__(self, process, claim):
        self.process, self.claim = process, claim
        self.channel = process.hub.acting_as(Actor(claim.task.room, claim.member.id, claim.run))
        self.call = self.tool = None

    def end(self, reason, detail=""):
        """Hand an ending to the controller."""
        del self.process.runs[self.claim.run]
        detail = json.dumps(f"from run {self.claim.run}") if reason == "completed" else detail
        self.process.dispatch(0, [(self.claim.run, Ending(reason, detail))])

    def step(self, dice, team_call):
        """`team_call()` gives the name and arguments of a team tool for the model to ask for."""
        try:
            stop = (
                self._respond(dice, team_call)
                if self.call
                else self._end_tool(dice)
                if self.tool
                else self._go_on(dice)
            )
        except TeamError as error:
            if not isinstance(error, LeaseLostError) and "no longer exists" not in str(error):
                raise
            stop = "error"
        if stop:
            self.end(stop)

    def _go_on(self, dice):
        position = self.channel.call(contexts.context_advance, 0, 500)
        due = [call for call in position.calls if call.state not in TOOL_FINISHED]
        if self.claim.task.kind == "compaction" or (not due and dice.random() < 0.05):
            starts = [entry.id for entry in position.entries if entry.role == "user"]
            with suppress(IndexError):
                self.channel.call(contexts.context_compact, "A summary.", dice.choice(starts))
            return "completed" if self.claim.task.kind == "compaction" else None
        if due:
            return self._begin_tool(due[0], dice, position.outstanding)
        if position.entries[-1].role == "assistant":
            return "delegated" if position.outstanding else "completed"
        quote = Quote(100, 50, 0.001, 0.002)
        permit = self.channel.call(calls.call_begin, "m", "task", Setup("s", "{}"), position.entries[-1].id, quote)
        self.call = permit.call and SimpleNamespace(id=permit.call, cap=permit.max_output or 50)
        return permit.stop

    def _respond(self, dice, team_call):
        call, self.call = self.call, None
        if dice.random() < 0.1:
            state = dice.choice(["failed", "lost", "rate_limited"])
            self.channel.call(calls.call_fail, call.id, state)
            return None if state == "rate_limited" else "provider_error"
        tools = [
            team_call() if dice.random() < 0.55 else (dice.choice([*GATES, "report"]), {})
            for _ in range(dice.choice([0, 0, 1, 1, 1, 2]))
        ]
        asked = [("id", tool, json.dumps(arguments)) for tool, arguments in tools]
        output = dice.randint(1, call.cap)
        usage = dice.choice([Usage(), *[Usage(100, 0, output, 0.1 + output * 0.002)] * 3])
        self.channel.call(calls.call_end, call.id, usage, Answer("Said.", {}, asked))
        return None

    def _begin_tool(self, call, dice, outstanding):
        if call.tool in GATES:
            stop = self.channel.call(toolcalls.tool_begin, call.id, GATES[call.tool])
            self.tool = None if stop else call.id
            return stop
        if call.tool != "report":
            return self._operate(call, **json.loads(call.arguments))
        if outstanding:
            self.channel.call(toolcalls.tool_end, call.id, "failed", "Not taken.")
            return "delegated"
        outcome = dice.choice(["completed", "completed", "needs_help", "temporary_failure", "rejected"])
        if outcome == "rejected":
            self.channel.call(toolcalls.result_reject, call.id, "Wrong.")
        else:
            self.channel.call(toolcalls.tool_report, call.id, Ending(outcome, json.dumps(f"from run {self.claim.run}")))
        return None

    def _operate(self, call, text=None, to=None, timeout=None, **_):
        try:
            if call.tool == "question_ask":
                return self.channel.call(toolcalls.tool_ask, call.id, text, to)
            stop = self.channel.call(toolcalls.tool_operate, call.id, Gate(), 500)
        except TeamError as error:
            _raise_if_a_fault(error)
            return self.channel.call(toolcalls.tool_end, call.id, "failed", str(error))
        if call.tool == "task_wait" and not stop:
            self.end("delegated", str(timeout or ""))
        return stop

    def _end_tool(self, dice):
        tool, self.tool = self.tool, None
        self.channel.call(toolcalls.tool_end, tool, dice.choice(["completed", "failed"]), "Shown.", "1")

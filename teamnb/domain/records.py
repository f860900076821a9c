"""Rows as the operations read them. Each record's id is the id of the event that created it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from teamnb.domain.states import Pause, RunState, TaskState, ToolState, WaitsFor
from teamnb.domain.vigil import Vigil


class Actor(NamedTuple):
    """Who is calling. With a `run`, the call carries that run's lease. With no member, it is the hub."""

    room: int = 0
    member: int | None = None
    run: int | None = None


class RoomRow(NamedTuple):
    id: int
    name: str
    state: str
    goal: str | None
    owner: int
    leader: int | None
    paused: Pause | None
    pause_reason: str | None
    budget_usd: float | None
    budget_tokens: int | None
    budget_runs: int | None
    unaddressed: str
    model: str | None
    direct: int | None
    summary: str | None
    parent: int | None
    goal_state: str | None
    host: int
    auto_execute: int
    replay: str | None


class ModelSpec(NamedTuple):
    """A model by name. `held_as` names the key or model object, kept in memory only, that it also needs."""

    name: str
    base_url: str | None = None
    held_as: str | None = None
    priced: bool = True
    price_in: float | None = None
    price_out: float | None = None
    # For a named provider: where its name led when the member was defined, and whether there was a key.
    address: str | None = None
    keyed: bool = False


class AgentSpec(NamedTuple):
    """An agent's definition, as far as it can be stored. `code` fingerprints its Python tools or function."""

    instructions: str = ""
    description: str = ""
    model: ModelSpec | None = None
    code: str | None = None
    tools: tuple[str, ...] = ()
    denied_tools: tuple[str, ...] = ()
    permission: str = "workspace"
    workspace: str | None = None
    reasoning: str | None = None
    temperature: float | None = None
    max_tokens: int | None = None
    context_window: int | None = None
    borrows_from: int | None = None
    # The room starts it, and it makes model calls of its own that the room does not see.
    unmetered: bool = False


class MemberRow(NamedTuple):
    id: int
    room: int
    name: str
    role: str
    state: str
    epoch: int
    sponsor: int | None
    agent: int | None
    spec: AgentSpec | None
    definition: str


@dataclass
class Holder:
    """A process that runs work, and what it has in memory that the store cannot keep."""

    id: str
    # For each agent: its code's fingerprint as stored, and a function that gives it as of now.
    code: dict[int | None, tuple[str, Callable[[], str]]] = field(default_factory=dict)
    models: set[ModelSpec] = field(default_factory=set)
    # For a lasting agent's folded name: why its model cannot be used here, except in a replay.
    lacking: dict[str, str] = field(default_factory=dict)
    # It reaches the hub over the network.
    remote: bool = False
    # For a table and a room: how many rows it had, and the ledger's last event before they were counted.
    counted: dict[tuple[str, int], tuple[int, int]] = field(default_factory=dict)
    vigil: Vigil = field(default_factory=Vigil)

    def has_code(self, member: MemberRow) -> bool:
        spec = member.spec
        if spec is None or (spec.borrows_from and spec.borrows_from not in self.code):
            return False
        return spec.code is None or self.code.get(member.agent, ("",))[0] == spec.code

    def can_run(self, member: MemberRow) -> bool:
        model = member.spec and member.spec.model
        return self.has_code(member) and (not model or model.held_as is None or model in self.models)


class TaskRow(NamedTuple):
    """A task without its text and values, which can be large."""

    id: int
    room: int
    member: int
    kind: str
    state: TaskState
    waits_for: WaitsFor | None
    pending: int
    attempts: int
    resuming: int
    isolated: int
    not_before: float | None
    event: int
    parent: int | None
    origin: int
    authority: int
    message: int | None
    bound_by: str | None
    definition: str | None
    key: str | None
    reassigned: int
    review: int


class RunRow(NamedTuple):
    id: int
    room: int
    member: int
    task: int
    lane: int
    attempt: int
    state: RunState
    stop_reason: str | None


class Claim(NamedTuple):
    """A run that has just started, with all it needs. Values are in their stored form."""

    run: int
    attempt: int
    task: TaskRow
    member: MemberRow
    text: str
    inputs: str | None
    output: str | None
    results: list[str]


class Ending(NamedTuple):
    """How a run ended: a stop reason, then the stored form of its result or else what went wrong."""

    reason: str
    detail: str = ""
    traceback: str | None = None


class Entry(NamedTuple):
    """One step of a member's context."""

    id: int
    task: int | None
    role: str
    text: str
    data: dict[str, Any]


class ToolCallRow(NamedTuple):
    id: int
    entry: int
    provider_id: str
    tool: str
    arguments: str
    state: ToolState
    shown: str | None


class Event(NamedTuple):
    id: int
    room: int
    time: float
    kind: str
    actor: int | None
    cause: int | None
    task: int | None
    data: str | None


def columns(record: Any) -> str:
    """The SELECT list that fills a record."""
    return ", ".join(record._fields)


def plain(value: Any) -> Any:
    """An operation's result as JSON values, with each record's fields under their names."""
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    return [plain(each) for each in value] if isinstance(value, list | tuple) else value

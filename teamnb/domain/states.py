"""Every state, and every legal move between states."""

from typing import Final, Literal, NamedTuple

TaskState = Literal["waiting", "queued", "running", "completed", "needs_help", "failed", "cancelled"]

TASK_MOVES: Final[dict[TaskState, frozenset[TaskState]]] = {
    "waiting": frozenset({"waiting", "queued", "cancelled"}),
    "queued": frozenset({"waiting", "queued", "running", "cancelled"}),
    "running": frozenset({"waiting", "queued", "completed", "needs_help", "failed", "cancelled"}),
    "needs_help": frozenset({"waiting", "queued", "cancelled"}),
    "failed": frozenset({"waiting", "queued", "cancelled"}),
    "cancelled": frozenset({"waiting", "queued"}),
    "completed": frozenset(),
}
OPEN: Final = frozenset({"waiting", "queued", "running"})
STUCK: Final = frozenset({"needs_help", "failed", "cancelled"})

WaitsFor = Literal["prerequisites", "request", "tasks", "code", "gap"]
FailureKind = Literal["technical", "work", "error", "provider", "tool"]
RunState = Literal["running", "completed", "failed", "suspended", "cancelled"]


class Consequence(NamedTuple):
    """What a stop reason means for the run and its task. A suspended run costs no attempt."""

    run: RunState
    task: TaskState
    failure: FailureKind | None = None
    waits_for: WaitsFor | None = None


_WORK = Consequence("failed", "needs_help", "work")
_TECHNICAL = Consequence("failed", "failed", "technical")
_ERROR = Consequence("failed", "failed", "error")
_LATER = Consequence("suspended", "queued")

STOP_REASONS: Final[dict[str, Consequence]] = {
    "completed": Consequence("completed", "completed"),
    "needs_help": _WORK,
    "no_report": _WORK,
    "bad_output": _WORK,
    "max_steps": _WORK,
    "max_tokens": _WORK,
    "context_overflow": _WORK,
    "refused": _WORK,
    "temporary_failure": _TECHNICAL,
    "timeout": _TECHNICAL,
    "provider_error": _TECHNICAL,
    "rate_limit": _TECHNICAL,
    "lease_lost": _TECHNICAL,
    "error": _ERROR,
    "request_rejected": _ERROR,
    "not_recorded": _ERROR,
    "paused": _LATER,
    "budget": _LATER,
    "shutdown": _LATER,
    "disk": _LATER,
    "provider_account": Consequence("suspended", "queued", "provider"),
    "request": Consequence("suspended", "waiting", waits_for="request"),
    "delegated": Consequence("suspended", "waiting", waits_for="tasks"),
    "cancelled": Consequence("cancelled", "cancelled"),
    "stopped": Consequence("cancelled", "cancelled"),
}

# Why a room is paused, and what lifts each pause besides `resume()`.
Pause = Literal["asked", "interrupted", "stopped", "budget", "provider"]
Trigger = Literal["resume", "wait", "work", "budget", "model"]
PAUSE_LIFTED_BY: Final[dict[Pause, frozenset[Trigger]]] = {
    "asked": frozenset({"resume"}),
    "interrupted": frozenset({"resume", "wait", "work"}),
    "stopped": frozenset({"resume", "work"}),
    "budget": frozenset({"resume", "budget"}),
    "provider": frozenset({"resume", "model"}),
}

ToolState = Literal[
    "pending", "asking", "approved", "running", "interrupted", "completed", "failed", "denied", "rejected"
]
TOOL_FINISHED: Final = frozenset({"completed", "failed", "denied", "rejected"})

PERMISSIONS: Final = ("read", "workspace", "full")

# For each thing that can be done to a goal: the states it can be done in, and the state it leads to.
GOAL_MOVES: Final[dict[str, tuple[frozenset[str], str]]] = {
    "share": (frozenset({"proposed", "refining", "shared"}), "shared"),
    "start": (frozenset({"shared", "refining", "in_progress"}), "in_progress"),
    "progress": (frozenset({"shared", "refining", "in_progress"}), "in_progress"),
    "blocked": (frozenset({"shared", "refining", "in_progress", "blocked"}), "blocked"),
    "resumed": (frozenset({"blocked"}), "in_progress"),
    "achieved": (frozenset({"shared", "refining", "in_progress", "achieved"}), "achieved"),
    "refine": (frozenset({"shared", "in_progress", "blocked", "achieved", "refining"}), "refining"),
    "close": (frozenset({"achieved"}), "closed"),
}
# A room's state follows its goal's. In any other, and with no goal, it is active.
ROOM_STATE_FOR_GOAL: Final = {"proposed": "forming", "blocked": "blocked", "closed": "completed"}
CLOSED: Final = frozenset({"completed", "archived"})
Publication = Literal["start", "progress", "blocked", "resumed", "achieved", "refine", "decision", "update"]

MEMBER_MOVES: Final[dict[str, frozenset[str]]] = {
    "pending": frozenset({"active", "denied", "left"}),
    "active": frozenset({"idle", "left"}),
    "idle": frozenset({"active", "left"}),
    "denied": frozenset(),
    "left": frozenset(),
}
PRESENT: Final = frozenset({"active", "idle"})

ROLES: Final = ("owner", "supervisor", "contributor", "reviewer", "observer")

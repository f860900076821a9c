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
    "paused": _LATER,
    "budget": _LATER,
    "shutdown": _LATER,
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

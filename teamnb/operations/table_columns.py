"""The tables that frames are made of: where each column comes from, its type and its meaning.

`{inside}` stands for a test that the caller may see inside the row's member.
"""

from typing import Literal, NamedTuple

from teamnb.domain.states import STOP_REASONS

ColumnType = Literal[
    "id", "count", "money", "flag", "time", "duration", "text", "word", "member", "members", "list", "value", "json",
    "data", "room",
]  # fmt: skip


class Column(NamedTuple):
    """An `id` is always there; a `count` or a link to another row may be missing."""

    name: str
    type: ColumnType
    sql: str
    meaning: str


class Table(NamedTuple):
    """A query whose main table is `x`. `member` is whose row it is, and `time` is what since= and until= test."""

    source: str
    columns: tuple[Column, ...]
    member: str = "x.member"
    time: str = "x.started"
    where: str = "1"
    grouped: bool = False

    def column(self, name: str) -> Column:
        return next(each for each in self.columns if each.name == name)


# A call that may have been billed, and for which the provider gave no such figure.
UNKNOWN_USAGE = "c.{} IS NULL AND c.state NOT IN ('failed', 'rate_limited')"


def _total(column: str) -> str:
    """A sum over a run's calls. If one that may have been billed is unknown, so is the sum."""
    return f"CASE WHEN NOT total({UNKNOWN_USAGE.format(column)}) THEN sum(c.{column}) END"


ROOM = Column("room", "room", "x.room", "The room's name.")
_TASK = Column("task", "count", "CASE t.kind WHEN 'task' THEN t.id END", "The task; missing for a reply to a message.")
_STARTED = Column("started", "time", "x.started", "When it began.")
_FINISHED = Column("finished", "time", "x.finished", "When it ended.")
_DURATION = Column("duration", "duration", "x.finished - x.started", "How long it took; missing until it ends.")
_RUN = Column("run", "id", "x.run", "The run.")
_MEMBER = Column("member", "member", "x.member", "Whose it is.")

MEMBERS = Table(
    "members x JOIN rooms r ON r.id = x.room",
    (
        Column("id", "id", "x.id", "The member. It stays the same after a rename."),
        Column("name", "text", "x.name", "Its name."),
        Column("role", "word", "x.role", "Its role."),
        Column("state", "word", "NULL", "An agent is `idle`, `working`, `waiting` or `offline`; a person is `active`."),
        Column("model", "word", "NULL", "Its model; missing for a person or a function."),
        Column("permission", "word", "NULL", "`read`, `workspace` or `full`; missing for a person."),
        Column("kind", "word", "NULL", "`person`, `model` or `function`."),
        Column("leader", "flag", "r.leader IS x.id", "Whether it leads the room."),
        Column("tools", "list", "NULL", "The names of the tools that it was given."),
        Column("instructions", "text", "NULL", "Its instructions. Private."),
    ),
    member="x.id",
)

MESSAGES = Table(
    "messages x",
    (
        Column("id", "id", "x.id", "The message."),
        Column("time", "time", "x.time", "When it was posted."),
        Column("sender", "member", "x.sender", "Who posted it; `room/name` for a member of another room."),
        Column("to", "members", "x.recipients", "The names of those it was for."),
        Column("text", "text", "x.text", "What it says."),
        Column("reply_to", "count", "x.reply_to", "The message that it answers."),
        Column("run", "count", "x.run", "The run that posted it; missing for a person's."),
        Column("kind", "word", "x.kind", "`message`, `reply`, `question` or `discussion`."),
        Column("attachments", "list", "x.attachments", "The paths of its files, in the home folder."),
    ),
    member="x.sender",
    time="x.time",
)

TASKS = Table(
    "tasks x",
    (
        Column("id", "id", "x.id", "The task."),
        Column("text", "text", "x.text", "What was asked."),
        Column("assignee", "member", "x.member", "Who has it now."),
        Column("state", "word", "x.state", "As `task.state`."),
        Column("after", "list", "x.after", "The ids of its prerequisites."),
        Column("attempts", "id", "x.attempts", "Attempts since it was assigned, or last retried by hand."),
        Column("result", "value", "x.result", "As `task.result`; None unless it completed."),
        Column("created", "time", "x.created", "When it was assigned."),
        _FINISHED,
        Column("reason", "text", "NULL", "Why it has not completed, where there is more to say than its state."),
        Column("key", "text", "x.key", "Its key."),
        Column("assigner", "member", "x.assigner", "Who assigned it."),
        Column(
            "parent", "count", "(SELECT id FROM tasks WHERE id = x.parent AND kind = 'task')", "The task it serves."
        ),
        Column("replaced", "flag", "x.replaced", "Whether a later task has taken its place."),
        Column("inputs", "value", "x.inputs", "Its inputs."),
    ),
    time="x.created",
    where="x.kind = 'task'",
)

RUNS = Table(
    "runs x LEFT JOIN tasks t ON t.id = x.task LEFT JOIN calls c ON c.room = x.room AND c.run = x.id",
    (
        Column("id", "id", "x.id", "The run."),
        _MEMBER,
        _TASK,
        Column("message", "count", "t.message", "The message that it answers; missing for a task."),
        Column("attempt", "id", "x.attempt", "From 1. A run that resumes a suspended one has the same number."),
        Column("state", "word", "x.state", "`running`, `completed`, `failed`, `suspended` or `cancelled`."),
        Column("stop_reason", "word", "x.stop_reason", f"One of {', '.join(f'`{each}`' for each in STOP_REASONS)}."),
        _STARTED,
        _FINISHED,
        _DURATION,
        Column("calls", "id", "count(c.id)", "How many model calls it made."),
        Column("input_tokens", "count", _total("input_tokens"), "Over its calls; missing if any is unknown."),
        Column("output_tokens", "count", _total("output_tokens"), "Over its calls; missing if any is unknown."),
        Column("cost", "money", _total("cost"), "US dollars over its calls; missing if any is unknown."),
    ),
    grouped=True,
)

CALLS = Table(
    "calls x LEFT JOIN runs r ON r.id = x.run LEFT JOIN tasks t ON t.id = r.task",
    (
        Column("id", "id", "x.id", "The model call. `frames.sent(id)` shows its request."),
        _RUN,
        _MEMBER,
        _TASK,
        Column("model", "word", "x.model", "The model."),
        Column("purpose", "word", "x.purpose", "What it was for, such as `summary`."),
        Column(
            "state", "word", "x.state", "`running`, `completed`, `failed`, `rate_limited` or `lost` (maybe billed)."
        ),
        Column("input_tokens", "count", "x.input_tokens", "As the provider reported, cached ones included."),
        Column("cached_tokens", "count", "x.cached_tokens", "Input tokens read from the provider's cache."),
        Column("output_tokens", "count", "x.output_tokens", "As the provider reported."),
        Column("cost", "money", "x.cost", "US dollars; missing if the price or the usage is unknown."),
        Column("live_cost", "money", "x.live_cost", "Also the original's cost, where a replay or a fork's copy has 0."),
        _STARTED,
        _DURATION,
        Column("replayed", "flag", "x.replayed", "Whether the response came from a recording."),
    ),
)

TOOL_CALLS = Table(
    "tool_calls x LEFT JOIN tasks t ON t.id = x.task",
    (
        Column("id", "id", "x.id", "The tool call."),
        _RUN,
        _MEMBER,
        _TASK,
        Column("tool", "word", "x.tool", "The tool's name."),
        Column("arguments", "json", "x.arguments", "A dict, or the text that the model sent if that is not JSON."),
        Column("result", "value", "x.result", "The whole value that the tool returned."),
        Column("shown", "text", "x.shown", "What the model was told: a preview of the result, or the error."),
        Column("state", "word", "x.state", "Such as `completed`, `failed`, `denied`, `rejected` or `asking`."),
        _STARTED,
        _DURATION,
    ),
    time="coalesce(x.started, (SELECT time FROM events WHERE id = x.id))",
    where="{inside}",
)

FAILURES = Table(
    "failures x LEFT JOIN tasks t ON t.id = x.task",
    (
        Column("id", "id", "x.id", "The failure."),
        Column("time", "time", "x.time", "When it happened."),
        _MEMBER,
        _TASK,
        _RUN,
        Column("kind", "word", "x.kind", "`technical`, `work`, `error`, `provider` or `tool`."),
        Column("message", "text", "CASE WHEN x.kind != 'tool' OR {inside} THEN x.message END", "What went wrong."),
        Column("retried", "flag", "x.retried", "Whether the task was set to be tried again."),
        Column("traceback", "text", "CASE WHEN {inside} THEN x.traceback END", "If code raised. Private."),
    ),
    time="x.time",
)


def _of_a_call(column: str) -> str:
    """A request that is about a tool call is as private as the call."""
    return f"CASE WHEN x.tool IS NULL OR x.task IS NULL OR {{inside}} THEN x.{column} END"


REQUESTS = Table(
    "requests x LEFT JOIN tasks t ON t.id = x.task",
    (
        Column("id", "id", "x.id", "The request."),
        Column("kind", "word", "x.kind", "Such as `approval`, `question` or `proposal`."),
        Column("state", "word", "x.state", "`open`, `approved`, `denied`, `answered` or `withdrawn`."),
        Column("asker", "member", "x.asker", "Who asked."),
        Column("to", "member", "x.addressee", "Who must answer; missing for whoever runs the room."),
        _TASK._replace(meaning="The task that waits for it."),
        Column("tool_call", "count", "x.tool_call", "The tool call that waits for it."),
        Column("tool", "word", _of_a_call("tool"), "The tool to approve."),
        Column("arguments", "json", _of_a_call("arguments"), "Its arguments."),
        Column("text", "text", _of_a_call("text"), "What is asked."),
        Column("answer", "text", _of_a_call("answer"), "The answer, or the reason for a refusal."),
        Column("created", "time", "x.created", "When it was opened."),
        _FINISHED,
    ),
    member="x.asker",
    time="x.created",
)

EVENT_DATA = """CASE WHEN {inside} OR NOT (x.kind GLOB 'tool_*' OR x.kind = 'result_rejected'
    OR x.data GLOB '*"kind":"tool"*' OR x.task NOT NULL AND x.data GLOB '*"tool":"*') THEN x.data END"""
EVENTS = Table(
    "events x",
    (
        Column("id", "id", "x.id", "The event. Any other row's id is that of the event that made it."),
        Column("time", "time", "x.time", "When it happened."),
        Column("kind", "word", "x.kind", "Such as `task_assigned`, `run_started` or `task_completed`."),
        Column("actor", "member", "x.actor", "Who did it; missing for the controller."),
        Column("cause", "count", "x.cause", "The event that led to it."),
        Column("task", "count", "x.task", "The task, or the `delivery_queued` event of a message, that it is about."),
        Column("data", "data", EVENT_DATA, "A dict of details. Those of a tool call are private."),
    ),
    member="x.actor",
    time="x.time",
)

TABLES = {
    "members": MEMBERS,
    "messages": MESSAGES,
    "tasks": TASKS,
    "runs": RUNS,
    "calls": CALLS,
    "tool_calls": TOOL_CALLS,
    "failures": FAILURES,
    "requests": REQUESTS,
    "events": EVENTS,
}

"""Whatever waits for a decision or an answer: approvals, proposals and questions."""

from typing import Any, NamedTuple

from teamnb.domain import values
from teamnb.domain.errors import ConflictError, InvalidError, NotAllowedError, NotFoundError
from teamnb.domain.records import TaskRow
from teamnb.operations import rows
from teamnb.operations.declare import Access, allowed, operation
from teamnb.operations.transitions import move
from teamnb.store.transaction import Tx, to_json


class RequestRow(NamedTuple):
    id: int
    kind: str
    state: str
    asker: str | None
    to: str | None
    task: int | None
    tool: str | None
    arguments: str | None
    text: str
    answer: str | None


_SELECT = (
    "SELECT r.id, kind, r.state, a.name, b.name, task, tool, arguments, text, answer FROM requests r"
    " LEFT JOIN members a ON a.id = asker LEFT JOIN members b ON b.id = addressee"
)


def open_request(tx: Tx, kind: str, text: str, task: int | None = None, **columns: Any) -> int:
    id = tx.emit("request_opened", tx.actor.room, task, data={"kind": kind, "tool": columns.get("tool")})
    return tx.insert(
        "requests",
        **{
            "id": id,
            "room": tx.actor.room,
            "kind": kind,
            "state": "open",
            "asker": tx.actor.member,
            "task": task,
        },
        **{"text": text, "created": tx.now, **columns},
    )


@operation(Access.READ, writes=False)
def request_list(tx: Tx) -> list[RequestRow]:
    """The open requests, oldest first."""
    found = tx.all(f"{_SELECT} WHERE r.room = ? AND r.state = 'open' ORDER BY r.id", tx.actor.room)
    return [RequestRow._make(row) for row in found]


@operation(Access.READ, writes=False)
def request_read(tx: Tx, request: int) -> RequestRow:
    row = tx.one(f"{_SELECT} WHERE r.room = ? AND r.id = ?", tx.actor.room, request)
    if row is None:
        raise NotFoundError(f"No request {request} in {rows.room(tx).name!r}. room.requests() lists the open ones.")
    return RequestRow._make(row)


def _still_open(tx: Tx, request: int, question: bool) -> RequestRow:
    row = request_read(tx, request)
    if row.state != "open":
        raise ConflictError(f"Request {request} was already {row.state}.")
    if question != (row.kind == "question"):
        fix = "answer(text)" if row.kind == "question" else "approve() or deny(why)"
        raise InvalidError(f"Request {request} is of the kind {row.kind!r}. Use {fix}.")
    return row


@operation(Access.DECIDE)
def request_approve(tx: Tx, request: int, arguments: dict[str, Any] | None = None) -> None:
    """Allow one call, once, with the arguments shown or with edited ones."""
    _still_open(tx, request, question=False)
    edited = {} if arguments is None else {"arguments": to_json(arguments)}
    note = None if arguments is None else f"The person changed the arguments to {edited['arguments']}."
    _close(tx, request, "approved", None, state="approved", shown=note, **edited)
    if edited:
        tx.update("requests", request, **edited)


@operation(Access.SPEAK)
def request_deny(tx: Tx, request: int, why: str = "") -> None:
    """Refuse a call, or decline to answer a question. The member is told why."""
    row = _still_open(tx, request, question=request_read(tx, request).kind == "question")
    if row.kind == "question":
        _require_addressee(tx, row)
    elif not allowed(tx, rows.caller(tx), Access.DECIDE):
        raise NotAllowedError(f"Only {Access.DECIDE.value} may deny request {request}.")
    rows.check_length(tx, why, "The reason")
    _refuse(tx, request, f"{rows.caller(tx).name} declined. {why}".strip(), why)


@operation(Access.SPEAK)
def request_answer(tx: Tx, request: int, text: str) -> None:
    """Answer a question that was put to you."""
    _require_addressee(tx, _still_open(tx, request, question=True))
    rows.check_length(tx, text, "The answer")
    _answer(tx, request, text)


def _require_addressee(tx: Tx, row: RequestRow) -> None:
    if rows.caller(tx).name != row.to:
        raise NotAllowedError(f"Question {row.id} was put to {row.to!r}, and only they can answer it.")


def _answer(tx: Tx, request: int, text: str) -> None:
    _close(
        tx,
        request,
        "answered",
        text,
        state="completed",
        shown=text,
        result=values.encode(text),
        finished=tx.now,
    )


def _refuse(tx: Tx, request: int, told: str, why: str, as_state: str = "denied") -> None:
    _close(tx, request, as_state, why, state="denied", shown=told, finished=tx.now)


def _close(tx: Tx, request: int, outcome: str, answer: str | None, /, **call_changes: object) -> None:
    room, task, tool_call = tx.one("SELECT room, task, tool_call FROM requests WHERE id = ?", request)
    tx.update("requests", request, state=outcome, answer=answer, finished=tx.now)
    event = tx.emit(f"request_{outcome}", room, task, request)
    if tool_call:
        tx.update("tool_calls", tool_call, **call_changes)
    if task and not tx.one("SELECT 1 FROM requests WHERE room = ? AND state = 'open' AND task = ?", room, task):
        waiting = rows.task(tx, task)
        if waiting.waits_for == "request":
            move(tx, waiting, "queued", event)


def close_question(tx: Tx, delivery: TaskRow, outcome: str, text: str) -> None:
    """End the question that an agent's run was answering."""
    asked = "SELECT id FROM requests WHERE room = ? AND state = 'open' AND message = ?"
    if request := tx.value(asked, delivery.room, delivery.message):
        if outcome == "answered":
            _answer(tx, request, text)
        else:
            _refuse(tx, request, f"No answer came. {text}", text, outcome)


def expire(tx: Tx) -> None:
    for request in tx.values("SELECT id FROM requests WHERE state = 'open' AND expires <= ?", tx.now):
        why = f"Nobody decided within proposal_timeout ({tx.settings.proposal_timeout:g} s)."
        _refuse(tx, request, f"Declined. {why}", why)


@operation(Access.READ, writes=False)
def request_work(tx: Tx, request: int) -> list[int]:
    """What to wait on for a request: the delivery of a question, or else the task that asks."""
    task = request_read(tx, request).task
    asked = tx.values("SELECT t.id FROM requests r JOIN tasks t ON t.message = r.message WHERE r.id = ?", request)
    return asked or ([task] if task else [])

"""Whatever waits for a decision or an answer: approvals, proposals and questions."""

from typing import Any, NamedTuple

from teamnb.domain import spelling, values
from teamnb.domain.errors import ConflictError, InvalidError, NotAllowedError, NotFoundError
from teamnb.domain.records import MemberRow, TaskRow
from teamnb.operations import decisions, inbox, rows
from teamnb.operations.declare import Access, allowed, is_at_home, is_for_the_owner, operation
from teamnb.operations.transitions import move
from teamnb.store.transaction import Tx, to_json

# The characters of a call's arguments that its request's text holds.
_ARGUMENTS_SHOWN = 2000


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
    " WHERE r.room IN (SELECT value FROM json_each(?))"
)


def open_request(tx: Tx, kind: str, text: str, task: int | None = None, **columns: Any) -> int:
    """The text of a request for a tool call is one line, and then the call's arguments."""
    if task and columns.get("tool"):
        text = spelling.with_arguments(text, columns["arguments"], _ARGUMENTS_SHOWN)
    id = tx.emit("request_opened", tx.actor.room, task, data={"kind": kind, "tool": columns.get("tool")})
    row = {"room": tx.actor.room, "kind": kind, "asker": tx.actor.member, "task": task, "text": text, **columns}
    return tx.insert("requests", id=id, state="open", created=tx.now, **row)


def decides(tx: Tx, request: int) -> bool:
    """A question is for the one asked. A call is for the person who brought the agent, or else who runs the room."""
    room, asker, addressee, tool = tx.one("SELECT room, asker, addressee, tool FROM requests WHERE id = ?", request)
    if decisions.is_the_owners(tx, request) or (tool and is_for_the_owner(tool)):
        # The host has a seat in the rooms that agents made from this one, but the owner must own both.
        here = rows.room(tx).owner
        return tx.actor.member == here and (room == tx.actor.room or here == rows.room(tx).host)
    if addressee:
        return bool(addressee == (tx.actor.member if room == tx.actor.room else rows.room(tx, room).owner))
    sponsor = asker and rows.member(tx, asker).sponsor
    return bool(sponsor == tx.actor.member) if sponsor else allowed(tx, rows.caller(tx), Access.DECIDE)


def _is_askers(tx: Tx, request: int) -> bool:
    asker = tx.value("SELECT asker FROM requests WHERE id = ?", request)
    return tx.actor.member in (asker, rows.member(tx, asker).sponsor)


def _as_shown(tx: Tx, row: RequestRow) -> RequestRow:
    """A tool call is private to its member and to whoever decides on it."""
    if row.task is None or row.tool is None or _is_askers(tx, row.id) or decides(tx, row.id):
        return row
    return row._replace(tool=None, arguments=None, answer=None, text=f"{row.asker} waits for a decision.")


def text_as_shown(tx: Tx, room: int, request: int) -> str:
    return _as_shown(tx, RequestRow._make(tx.one(f"{_SELECT} AND r.id = ?", to_json([room]), request))).text


@operation(Access.READ, writes=False)
def request_list(tx: Tx) -> list[RequestRow]:
    """The open requests, oldest first."""
    query = f"{_SELECT} AND r.state = 'open' AND (expires IS NULL OR expires > ?) ORDER BY r.id"
    return [_as_shown(tx, RequestRow._make(row)) for row in tx.all(query, to_json(rows.answered_for(tx)), tx.now)]


@operation(Access.READ, writes=False)
def request_read(tx: Tx, request: int) -> RequestRow:
    row = tx.one(f"{_SELECT} AND r.id = ?", to_json(rows.answered_for(tx)), request)
    if row is None:
        raise NotFoundError(f"No request {request} in {rows.room(tx).name!r}. room.requests() lists the open ones.")
    return _as_shown(tx, RequestRow._make(row))


def _still_open(tx: Tx, request: int, question: bool) -> RequestRow:
    row = request_read(tx, request)
    if row.state != "open":
        raise ConflictError(f"Request {request} was already {row.state}.")
    if tx.one("SELECT 1 FROM requests WHERE id = ? AND expires <= ?", request, tx.now):
        raise ConflictError(f"Request {request} was not decided within proposal_timeout, so it is declined.")
    if question != (row.kind == "question"):
        fix = "answer(text)" if row.kind == "question" else "approve() or deny(why)"
        raise InvalidError(f"Request {request} is of the kind {row.kind!r}. Use {fix}.")
    return row


@operation(Access.SPEAK, when_closed=True)
def request_approve(tx: Tx, request: int, arguments: dict[str, Any] | None = None) -> None:
    """Allow one call, once, with the arguments shown or with edited ones."""
    row = _still_open(tx, request, question=False)
    _require_decider(tx, row)
    if arguments is not None and not (is_at_home(tx) or _is_askers(tx, request) or is_for_the_owner(row.tool)):
        raise NotAllowedError(f"{row.asker!r} runs on another's machine. Approve its call as it is, or deny it.")
    if decisions.is_the_owners(tx, request):
        if arguments is not None:
            raise InvalidError(f"Request {request} has no arguments to edit. Approve it as it is, or deny it.")
        decisions.apply(tx, request, approved=True)
    edited = {} if arguments is None else {"arguments": to_json(arguments)}
    note = None if arguments is None else f"The person changed the arguments to {edited['arguments']}."
    _close(tx, request, "approved", None, state="approved", shown=note, **edited)
    if edited:
        tx.update("requests", request, **edited)


@operation(Access.SPEAK, when_closed=True)
def request_deny(tx: Tx, request: int, why: str = "") -> None:
    """Refuse a call, or decline to answer a question. The member is told why."""
    row = _still_open(tx, request, question=request_read(tx, request).kind == "question")
    _require_decider(tx, row)
    rows.check_length(tx, why, "The reason")
    if decisions.is_the_owners(tx, request):
        decisions.apply(tx, request, approved=False)
    _refuse(tx, request, f"{rows.caller(tx).name} declined. {why}".strip(), why)


@operation(Access.SPEAK, when_closed=True)
def request_answer(tx: Tx, request: int, text: str) -> None:
    """Answer a question that was put to you."""
    _require_decider(tx, _still_open(tx, request, question=True))
    rows.check_length(tx, text, "The answer")
    room, asker, addressee, message = tx.one(
        "SELECT room, asker, addressee, message FROM requests WHERE id = ?", request
    )
    inbox.record(tx, room, addressee, "reply", text, [asker], reply_to=message, run=tx.actor.run)
    _answer(tx, request, text)


def _require_decider(tx: Tx, row: RequestRow) -> None:
    if decides(tx, row.id):
        return
    if row.kind == "question":
        raise NotAllowedError(f"Question {row.id} was put to {row.to!r}, and only they can answer it.")
    if decisions.is_the_owners(tx, row.id) or is_for_the_owner(row.tool):
        raise NotAllowedError(f"Request {row.id} is for the room's owner to decide.")
    raise NotAllowedError(
        f"Request {row.id} is for the person who brought {row.asker!r} to decide, or else for {Access.DECIDE.value}."
    )


def _answer(tx: Tx, request: int, text: str) -> None:
    _close(tx, request, "answered", text, state="completed", shown=text, result=values.encode(text), finished=tx.now)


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


def withdraw_of(tx: Tx, person: MemberRow) -> None:
    """End the requests of a person who has left, and the questions put to them."""
    theirs = "SELECT id FROM requests WHERE room = ?1 AND state = 'open' AND ?2 IN (asker, addressee)"
    for request in tx.values(theirs, person.room, person.id):
        if tx.value("SELECT tool FROM requests WHERE id = ?", request) == decisions.ROLE_PROPOSAL:
            decisions.apply(tx, request, approved=False)
        _refuse(tx, request, f"No answer came. {person.name} has left.", f"{person.name} has left.", "withdrawn")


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

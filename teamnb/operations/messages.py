"""Saying things: who a message is for, and who it wakes."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple, SupportsIndex

from teamnb.domain import secrets
from teamnb.domain.errors import ConflictError, InvalidError, NotAllowedError, NotFoundError
from teamnb.domain.mentions import EVERYONE, mentions
from teamnb.domain.names import fold
from teamnb.domain.records import MemberRow
from teamnb.operations import chains, inbox, pauses, requests, rows, vetting
from teamnb.operations.clauses import NEWEST
from teamnb.operations.declare import Access, operation, require_at_home, require_open
from teamnb.operations.inbox import Chain, Delivery
from teamnb.store.transaction import Tx


class MessageRow(NamedTuple):
    id: int
    time: float
    sender: str
    to: list[str]
    text: str
    reply_to: int | None
    run: int | None
    attachments: list[str]


class Receipt(NamedTuple):
    message: MessageRow
    deliveries: list[Delivery]
    other_rooms: Sequence[int] = ()


def post(tx: Tx, text: str, to: Sequence[str] = (), attachments: Sequence[str] = (), key: str | None = None) -> Receipt:
    """Post a message and queue it for those it names."""
    sender = rows.caller(tx)
    _check_text(tx, text, may_be_blank=bool(attachments or sender.agent))
    vetting.labels(key)
    recipients = _recipients(tx, sender, text, to)
    ids = [each.id for each in recipients]
    named = any(fold(name) not in EVERYONE for name in to)
    if key is not None and (earlier := _earlier(tx, key, text, ids, list(attachments), named)):
        return earlier
    woken: dict[int, Delivery] = {}
    places, first, files = list(dict.fromkeys([sender.room, *(each.room for each in recipients)])), 0, list(attachments)
    for room in places:
        require_open(tx, room)
        message = inbox.record(
            tx,
            room,
            sender.id,
            "message",
            text,
            ids,
            run=tx.actor.run,
            key=None if first else key,
            attachments=files,
            copy_of=first or None,
        )
        first = first or message
        woken |= {each.id: _wake(tx, sender, each, "message", message) for each in recipients if each.room == room}
    addresses = [address(tx, id) for id in ids]
    said = MessageRow(first, tx.now, sender.name, addresses, text, None, tx.actor.run, files)
    return Receipt(said, [woken[id]._replace(member=name) for id, name in zip(ids, addresses, strict=True)], places[1:])


@operation(Access.SPEAK)
def message_send(tx: Tx, text: str, to: str | None = None) -> str:
    """Post, or wake `to`, who replies later."""
    deliveries = post(tx, text, [to] if to else []).deliveries
    return " ".join(each.reason or f"Queued for {each.member}." for each in deliveries) or "Posted."


def _check_text(tx: Tx, text: str, may_be_blank: bool = False) -> None:
    rows.check_length(tx, text, "The message")
    if not may_be_blank and not text.strip():
        raise InvalidError("A message needs some text.")


def _recipients(tx: Tx, sender: MemberRow, text: str, to: Sequence[str]) -> list[MemberRow]:
    by_name = rows.members_by_name(tx, sender.room)
    names = to or mentions(text, (each.name for each in by_name.values()))
    if not names:
        room = rows.room(tx)
        if sender.agent:
            return []
        only = room.leader if room.unaddressed == "leader" else None
        return [each for each in rows.members(tx) if each.agent and only in (None, each.id)]
    found: dict[int, MemberRow] = {}
    for name in names:
        if fold(name) in EVERYONE and fold(name) not in by_name:
            found |= {each.id: each for each in rows.members(tx) if each.id != sender.id}
        else:
            member = by_name.get(fold(name)) or _elsewhere(tx, name)
            found[member.id] = member
    return list(found.values())


def _elsewhere(tx: Tx, name: str) -> MemberRow:
    """A member of another room, written `room/member`. Either name may itself hold a slash."""
    if "/" in name:
        require_at_home(tx, "reach other rooms")
    found = []
    for at in (index for index, character in enumerate(name[:250]) if character == "/"):
        if room := rows.find_room(tx, name[:at]):
            found.append((room, name[at + 1 :]))
    matches = [each for each in found if fold(each[1]) in rows.members_by_name(tx, each[0])]
    if len(matches) > 1:
        choices = " or ".join(f"{member!r} in {rows.room(tx, room).name!r}" for room, member in matches)
        raise NotFoundError(f"{name!r} is ambiguous: it could be {choices}. Rename one of them.")
    room, member = (matches or found or [(tx.actor.room, name)])[0]
    here, there = rows.paying_room(tx), rows.paying_room(tx, room)
    if here.id != there.id and (here.replay or there.replay):
        raise NotAllowedError(f"{name!r} cannot be reached: a replay and other rooms exchange no messages.")
    return rows.member_named(tx, member, room)


def _never_woken(sender: int, member: MemberRow) -> str | None:
    if member.agent is None:
        return f"{member.name} is a person, and will read it in the room."
    return f"{member.name} is not woken by this message." if member.id == sender or member.role == "observer" else None


def _wake(tx: Tx, sender: MemberRow, member: MemberRow, kind: str, message: int) -> Delivery:
    if why := _never_woken(sender.id, member):
        return Delivery(member.name, "recorded", why)
    if sender.agent is None:
        pauses.lift(tx, member.room, "work")
        if member.room != sender.room:
            chains.begin(tx, message, sender.room)
            chains.link(tx, message, member.room)
        return inbox.deliver(tx, member, kind, Chain(message, True), message=message)
    task = rows.own_task(tx)
    return inbox.relay(
        tx, sender, member, kind, message, Chain(task.origin if task else message, False), task and task.id
    )


def _earlier(tx: Tx, key: str, text: str, recipients: list[int], attachments: list[str], named: bool) -> Receipt | None:
    query = "SELECT id, text, recipients, attachments FROM messages WHERE room = ? AND sender = ? AND key = ?"
    row = tx.one(query, tx.actor.room, tx.actor.member, key)
    if row is None:
        return None
    id, said, to, attached = row
    # Members who have joined or left since then do not make it another message.
    then = {each for each in json.loads(to or "[]") if rows.member(tx, each).state != "left"}
    now = {each for each in recipients if each < id}
    same = (said, json.loads(attached or "[]"), then) == (secrets.redact(text), attachments, now)
    if not same or (named and len(now) < len(recipients)):
        raise ConflictError(f"The key {key!r} was used for message {id}, whose content differs. Use another key.")
    others = tx.values("SELECT room FROM messages WHERE copy_of = ?", id)
    return Receipt(read(tx, "id = ?", id)[0], message_deliveries(tx, id), others)


@operation(Access.READ, writes=False)
def message_deliveries(tx: Tx, message: int) -> list[Delivery]:
    """What became of a message for each member it was for, in this room or another."""
    row = tx.one("SELECT sender, recipients FROM messages WHERE id = ? AND room = ?", message, tx.actor.room)
    if row is None:
        return []
    copies = "SELECT ?1 UNION ALL SELECT id FROM messages WHERE copy_of = ?1"
    queued: dict[int, list[int]] = {}
    for member, id in tx.all(f"SELECT member, id FROM tasks WHERE message IN ({copies}) ORDER BY id", message):
        queued.setdefault(member, []).append(id)
    found = []
    for member in dict.fromkeys(json.loads(row[1] or "[]")):
        name, why = address(tx, member), _never_woken(row[0], rows.member(tx, member)) or "Nobody was woken."
        found += [Delivery(name, "queued", id=id) for id in queued.get(member, ())] or [Delivery(name, "recorded", why)]
    return found


@operation(Access.SPEAK)
def question_put(tx: Tx, to: str, text: str) -> int:
    """Open a question that only `to` can answer."""
    return ask(tx, to, text)


def ask(tx: Tx, to: str, text: str, tool_call: int | None = None) -> int:
    """With `tool_call`, the answer becomes that call's result."""
    sender, member = rows.caller(tx), rows.member_named(tx, to)
    require_open(tx)
    _check_text(tx, text)
    if member.id == sender.id or member.role == "observer":
        raise InvalidError(f"{member.name!r} cannot answer this question. Ask another member.")
    message = inbox.record(tx, sender.room, sender.id, "question", text, [member.id], run=tx.actor.run)
    delivery = _wake(tx, sender, member, "question", message)
    if member.agent and delivery.id is None:
        raise ConflictError(f"The question was not put. {delivery.reason}")
    task = rows.own_task(tx) if tool_call else None
    return requests.open_request(
        tx, "question", text, task and task.id, addressee=member.id, message=message, tool_call=tool_call
    )


@operation(Access.MANAGE)
def discussion_start(tx: Tx, text: str, rounds: int = 2, among: Sequence[str] = ()) -> Receipt:
    """Have members speak in turn, each hearing those before it."""
    _check_text(tx, text)
    speakers = [rows.member_named(tx, name) for name in among] or [each for each in rows.members(tx) if each.agent]
    speakers = [each for each in speakers if among or each.role != "observer"]
    if not speakers or any(each.agent is None or each.role == "observer" for each in speakers):
        raise InvalidError("A discussion is among agents who are not observers. Add some, or change `among`.")
    if isinstance(rounds, bool) or not isinstance(rounds, int) or not 1 <= rounds <= 1000:
        raise InvalidError(f"rounds={rounds!r}: give a whole number from 1 to 1,000.")
    message = inbox.record(tx, tx.actor.room, rows.caller(tx).id, "discussion", text, [each.id for each in speakers])
    pauses.lift(tx, tx.actor.room, "work")
    turns: list[Delivery] = []
    for speaker in speakers * rounds:
        after = turns[-1].id if turns else None
        turns.append(inbox.deliver(tx, speaker, "discussion", Chain(message, False), message=message, after=after))
    return Receipt(read(tx, "id = ?", message)[0], turns)


def read(tx: Tx, where: str, *parameters: object) -> list[MessageRow]:
    query = f"SELECT id, time, sender, recipients, text, reply_to, run, attachments FROM messages m WHERE {where}"
    return [_message(tx, *row) for row in tx.all(query, *parameters)]


def _message(tx: Tx, id: int, time: float, sender: int, to: str | None, text: str, *rest: Any) -> MessageRow:
    names = [address(tx, each) for each in json.loads(to or "[]")]
    return MessageRow(id, time, address(tx, sender), names, text, rest[0], rest[1], json.loads(rest[2] or "[]"))


def address(tx: Tx, member_id: int) -> str:
    """A member's name as the caller would write it: `room/member` for one of another room."""
    member = rows.member(tx, member_id)
    return member.name if member.room in (0, tx.actor.room) else f"{rows.room(tx, member.room).name}/{member.name}"


@operation(Access.READ, writes=False)
def message_page(tx: Tx, before: int | None = None, limit: int = 50) -> list[MessageRow]:
    """The newest messages older than `before`, oldest first."""
    if not isinstance(limit, SupportsIndex) or not 1 <= limit <= 10_000:
        raise InvalidError(f"limit={limit!r}: give a whole number from 1 to 10,000.")
    if not isinstance(before, SupportsIndex | None):
        raise InvalidError(f"before={before!r}: give a message, or its id.")
    bound = NEWEST if before is None else min(max(int(before), 0), NEWEST)
    return read(tx, "room = ? AND id < ? ORDER BY id DESC LIMIT ?", tx.actor.room, bound, int(limit))[::-1]


@operation(Access.READ, writes=False)
def message_replies(tx: Tx, message: int, deliveries: list[int]) -> list[MessageRow]:
    """The replies that these deliveries of a message have led to."""
    last = tx.value("SELECT max(event) FROM tasks WHERE id IN (SELECT value FROM json_each(?))", json.dumps(deliveries))
    # No reply comes after the last delivery's end, so later history is not searched.
    return read(
        tx, "room = ?1 AND id > ?2 AND id < ?3 AND reply_to = ?2 ORDER BY id", tx.actor.room, message, last or 0
    )


@operation(Access.READ, writes=False)
def unread_count(tx: Tx) -> int:
    return unread(tx, tx.actor.room, rows.caller(tx).id)


def unread(tx: Tx, room: int, member: int) -> int:
    mark = tx.value("SELECT read FROM marks WHERE member = ?", member) or 0
    return int(tx.value("SELECT count(*) FROM messages WHERE room = ? AND id > ? AND sender != ?", room, mark, member))


@operation(Access.READ, when_closed=True)
def unread_clear(tx: Tx, through: int | None = None) -> None:
    """Mark the messages up to `through`, or all of them, as read by the caller."""
    newest = tx.value("SELECT max(id) FROM messages WHERE room = ?", tx.actor.room) or 0
    tx.write("UPDATE marks SET read = max(read, ?) WHERE member = ?", min(through or newest, newest), tx.actor.member)

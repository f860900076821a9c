"""Recording a message, and putting it in members' inboxes."""

from typing import NamedTuple

from teamnb.domain.records import MemberRow
from teamnb.operations import chains
from teamnb.store.transaction import Tx, to_json


class Chain(NamedTuple):
    """The request that a piece of work goes back to, and whether a person's authority comes with it."""

    origin: int
    authority: bool


class Delivery(NamedTuple):
    """What became of a message for one member. `queued` means accepted, not answered."""

    member: str
    state: str
    reason: str | None = None
    id: int | None = None


def record(
    tx: Tx,
    room: int,
    sender: int,
    kind: str,
    text: str,
    recipients: list[int],
    *,
    reply_to: int | None = None,
    run: int | None = None,
    key: str | None = None,
    attachments: list[str] | None = None,
) -> int:
    id = tx.emit("message", room, cause=run)
    tx.write(
        "INSERT INTO messages VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        *(id, room, tx.now, sender, kind, to_json(recipients) if recipients else None, reply_to, run, key),
        *(to_json(attachments) if attachments else None, text),
    )
    return id


def deliver(
    tx: Tx,
    member: MemberRow,
    kind: str,
    chain: Chain,
    *,
    message: int | None = None,
    text: str | None = None,
    parent: int | None = None,
    after: int | None = None,
    not_before: float | None = None,
) -> Delivery:
    """Give a member something to answer: a message, or a `text` that only it sees."""
    id = tx.emit("delivery_queued", member.room, tx.last_event + 1, message)
    waits_for = "prerequisites" if after else "gap" if not_before else None
    tx.write(
        "INSERT INTO tasks (id, room, member, kind, state, waits_for, pending, not_before, event, parent, origin,"
        " authority, message, assigner, created, after, text)"
        " VALUES (?1, ?, ?, ?, ?, ?, ?, ?, ?1, ?, ?, ?, ?, ?, ?, ?, ?)",
        *(id, member.room, member.id, kind, "waiting" if waits_for else "queued", waits_for, bool(after)),
        *(not_before and tx.due_at(not_before), parent, chain.origin or id, chain.authority, message),
        *(tx.actor.member, tx.now, after and "[]", text),
    )
    if after:
        tx.write("INSERT INTO dependencies VALUES (?, ?)", after, id)
    tx.woken[member.id] = None
    return Delivery(member.name, "queued", id=id)


def relay(
    tx: Tx, sender: MemberRow, member: MemberRow, kind: str, message: int, chain: Chain, parent: int | None
) -> Delivery:
    """Wake one agent with another's message, unless that would feed a loop."""
    text = tx.value("SELECT text FROM messages WHERE id = ?", message)
    last = tx.one(
        "SELECT r.time, r.origin, m.text FROM relays r LEFT JOIN messages m ON m.id = r.message"
        " WHERE r.sender = ? AND r.recipient = ?",
        *(sender.id, member.id),
    )
    if not text.strip():
        reason = "It is blank."
    elif last and last[1] == chain.origin and (last[2] or "").split() == text.split():
        reason = f"It repeats the last message from {sender.name} to {member.name}."
    elif not chains.count_relay(tx, chain.origin, sender.room):
        reason = f"Agents have woken each other {tx.settings.max_relays} times for this request, which is max_relays."
    else:
        when = max(tx.now, last[0] + tx.settings.agent_message_gap) if last else tx.now
        tx.write(
            "INSERT OR REPLACE INTO relays VALUES (?, ?, ?, ?, ?)",
            sender.id,
            member.id,
            when,
            chain.origin,
            message,
        )
        chains.link(tx, chain.origin, member.room)
        return deliver(
            tx,
            member,
            kind,
            chain,
            message=message,
            parent=parent,
            not_before=when if when > tx.now else None,
        )
    tx.emit("relay_stopped", sender.room, cause=message, data={"to": member.id, "reason": reason})
    return Delivery(member.name, "recorded", f"Nobody was woken. {reason}")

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
    copy_of: int | None = None,
) -> int:
    id = tx.emit("message", room, cause=run)
    tx.write(
        "INSERT INTO messages (id, room, time, sender, kind, recipients, reply_to, run, key, attachments, copy_of,"
        " text) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        id, room, tx.now, sender, kind, to_json(recipients) if recipients else None, reply_to, run, key,
        to_json(attachments) if attachments else None, copy_of, text,
    )  # fmt: skip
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
    # Authority that comes from a job under review stays under review.
    review = chain.authority and tx.value("SELECT review FROM tasks WHERE id = ?", chain.origin)
    tx.write(
        "INSERT INTO tasks (id, room, member, kind, state, waits_for, pending, not_before, event, parent, origin,"
        " authority, message, assigner, created, after, text, review)"
        " VALUES (?1, ?, ?, ?, ?, ?, ?, ?, ?1, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        id, member.room, member.id, kind, "waiting" if waits_for else "queued", waits_for, bool(after),
        not_before and tx.due_at(not_before), parent, chain.origin or id, chain.authority, message,
        tx.actor.member, tx.now, after and "[]", text, bool(review),
    )  # fmt: skip
    if after:
        tx.write("INSERT INTO dependencies VALUES (?, ?)", after, id)
    tx.woken[member.id] = None
    return Delivery(member.name, "queued", id=id)


def relay(
    tx: Tx, sender: MemberRow, member: MemberRow, kind: str, message: int, chain: Chain, parent: int | None
) -> Delivery:
    """Wake one agent with another's message, unless that would feed a loop."""
    pair = (sender.id, member.id)
    last = tx.one("SELECT time, origin, message FROM relays WHERE sender = ? AND recipient = ?", *pair)
    if not tx.value("SELECT text FROM messages WHERE id = ?", message).strip():
        return stop_relay(tx, sender, member, message, "It is blank.")
    if last and last[1] == chain.origin and _repeats(tx, message, last[2]):
        why = f"It repeats the last message from {sender.name} to {member.name}."
        return stop_relay(tx, sender, member, message, why)
    if not chains.count_relay(tx, chain.origin, sender.room):
        why = f"Agents have woken each other {tx.settings.max_relays} times for this request, which is max_relays."
        return stop_relay(tx, sender, member, message, why)
    clock_put_back = last and tx.one("SELECT 1 FROM messages WHERE id = ? AND time > ?", last[2], tx.now)
    when = max(tx.now, last[0] + tx.settings.agent_message_gap) if last and not clock_put_back else tx.now
    tx.write("INSERT OR REPLACE INTO relays VALUES (?, ?, ?, ?, ?)", *pair, when, chain.origin, message)
    chains.link(tx, chain.origin, member.room)
    return deliver(tx, member, kind, chain, message=message, parent=parent, not_before=when if when > tx.now else None)


def _repeats(tx: Tx, message: int, earlier: int) -> bool:
    """A question always needs its answer, and the same answer to another message is news."""
    query = "SELECT kind, text, attachments FROM messages WHERE id = ?"
    (kind, text, files), before = tx.one(query, message), tx.one(query, earlier)
    if before is None or kind == "question" or kind == before[0] == "reply":
        return False
    return bool((text.split(), files) == (before[1].split(), before[2]))


def stop_relay(tx: Tx, sender: MemberRow, member: MemberRow, message: int | None, reason: str) -> Delivery:
    """Put on the timeline why an agent's words woke nobody."""
    tx.emit("relay_stopped", sender.room, cause=message, data={"to": member.id, "reason": reason})
    return Delivery(member.name, "recorded", f"Nobody was woken. {reason}")

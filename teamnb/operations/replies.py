"""What follows when a run ends: its reply goes to the source, and the leader hears of work that needs help."""

from teamnb.domain import previews, values
from teamnb.domain.records import RunRow, TaskRow
from teamnb.domain.states import OPEN
from teamnb.operations import inbox, requests, rows
from teamnb.operations.inbox import Chain
from teamnb.store.transaction import Tx


def post_reply(tx: Tx, task: TaskRow, run: RunRow, result: str) -> str | None:
    """Post a run's result as a reply. Returns what the delivery should store: nothing that the message holds."""
    if task.kind == "compaction" or result in ("null", '""'):
        leave_unanswered(tx, task, "It gave no answer.")
        return None
    is_text = result.startswith('"')
    text = values.decode(result) if is_text else previews.preview(result, tx.settings.max_message_chars)
    source = tx.one("SELECT sender, kind, room FROM messages WHERE id = ?", task.message)
    sender = source and rows.member(tx, source[0])
    # The reply goes to the room that the source came from.
    there = sender and sender.room != task.room and source[1] != "reply" and not rows.is_closed(tx, sender.room)
    to = [sender.id] if sender and source[1] != "reply" else []
    reply = inbox.record(tx, task.room, task.member, "reply", text, to, reply_to=task.message, run=run.id)
    if there:
        reply = inbox.record(tx, sender.room, task.member, "reply", text, to, reply_to=task.message, run=run.id)
    if task.kind == "question":
        requests.close_question(tx, task, "answered", text)
    elif (
        task.kind == "message"
        and to
        and sender.agent
        and sender.state == "active"
        and not rows.is_closed(tx, sender.room)
    ):
        # The answer to its own question gives the asker back the authority that it asked with.
        asked_in = tx.one("SELECT authority FROM tasks WHERE id = ?", task.parent)
        chain = Chain(task.origin, bool(asked_in and asked_in[0]))
        inbox.relay(tx, rows.member(tx, task.member), sender, "message", reply, chain, task.id)
    return None if is_text else result


def leave_unanswered(tx: Tx, task: TaskRow, why: str) -> None:
    if task.kind == "question":
        requests.close_question(tx, task, "withdrawn", why)


def tell_leader(tx: Tx, task: TaskRow, why: str) -> None:
    """Wake the leader for a task that needs help, unless the run that assigned it will hear of it anyway."""
    room = rows.room(tx, task.room)
    if task.kind != "task" or room.leader in (None, task.member):
        return
    if task.parent and rows.task(tx, task.parent).state in OPEN:
        return
    text = previews.excerpt(tx.value("SELECT text FROM tasks WHERE id = ?", task.id), 1000)
    notice = (
        f"{rows.member(tx, task.member).name} needs help with task {task.key or task.id}: {text}\n"
        f"Why: {previews.excerpt(why, 1000)}\nRetry it with advice, reassign it, or tell the person."
    )
    inbox.deliver(
        tx, rows.member(tx, room.leader or 0), "notice", Chain(task.origin, True), text=notice, parent=task.id
    )

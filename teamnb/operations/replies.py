"""What follows when a run ends: its reply goes to the source, and the leader hears of work that needs help."""

from teamnb.domain import previews, values
from teamnb.domain.records import MemberRow, RunRow, TaskRow
from teamnb.domain.states import OPEN, PRESENT
from teamnb.operations import inbox, requests, rows
from teamnb.operations.inbox import Chain
from teamnb.store.transaction import Tx

WHAT_TO_DO = "Retry it with advice, reassign it, or tell the person."
_MORE = "More tasks need help: see task_read.\n"
_LONGEST_NOTICE = 6000


def post_reply(tx: Tx, task: TaskRow, run: RunRow, result: str) -> str | None:
    """Post a run's result as a reply. Returns what the delivery should store: nothing that the message holds."""
    source = tx.one("SELECT sender, kind, copy_of FROM messages WHERE id = ?", task.message)
    # The answer to a reply is for nobody, or two agents would answer each other for ever.
    asker = rows.member(tx, source[0]) if source and source[1] != "reply" else None
    is_text = result.startswith('"')
    text = values.decode(result) if is_text else previews.preview(result, tx.settings.max_message_chars)
    if task.kind == "compaction" or result == "null" or not text.strip():
        leave_unanswered(tx, task, "It gave no answer.")
        if is_text and asker and _awaits_reply(tx, task, asker):
            inbox.stop_relay(tx, rows.member(tx, task.member), asker, task.message, "The reply is blank.")
        return None
    to = [asker.id] if asker else []
    reply = inbox.record(tx, task.room, task.member, "reply", text, to, reply_to=task.message, run=run.id)
    if asker and asker.room != task.room and not rows.is_closed(tx, asker.room):
        reply = inbox.record(
            tx, asker.room, task.member, "reply", text, to, reply_to=source[2], run=run.id, copy_of=reply
        )
    if task.kind == "question":
        requests.close_question(tx, task, "answered", text)
    elif asker and _awaits_reply(tx, task, asker):
        # The answer to its own message gives the asker back the authority that it asked with.
        chain = Chain(task.origin, bool(tx.value("SELECT authority FROM tasks WHERE id = ?", task.parent)))
        inbox.relay(tx, rows.member(tx, task.member), asker, "message", reply, chain, task.id)
    return None if is_text else result


def _awaits_reply(tx: Tx, task: TaskRow, asker: MemberRow) -> bool:
    awake = asker.agent is not None and asker.state in PRESENT and asker.role != "observer"
    return task.kind == "message" and awake and not rows.is_closed(tx, asker.room)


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
    news = (
        f"{rows.member(tx, task.member).name} needs help with task {task.key or task.id}: {text}\n"
        f"Why: {previews.excerpt(why, 1000)}\n"
    )
    leader = rows.member(tx, room.leader or 0)
    if not _add_to_notice(tx, leader, news, task.origin):
        inbox.deliver(tx, leader, "notice", Chain(task.origin, True), text=news + WHAT_TO_DO, parent=task.id)


def _add_to_notice(tx: Tx, leader: MemberRow, news: str, origin: int) -> bool:
    """Put news in a notice that the leader has not begun to read, so that a batch of it costs one run."""
    query = (
        "SELECT id, text FROM tasks WHERE room = ? AND state = 'queued' AND member = ? AND isolated = 0"
        " AND kind = 'notice' AND attempts = 0 AND review = (SELECT review FROM tasks WHERE id = ?)"
    )
    unread = tx.one(query, leader.room, leader.id, origin)
    if unread is None:
        return False
    told = unread[1].removesuffix(WHAT_TO_DO)
    if not told.endswith(_MORE):
        tx.update("tasks", unread[0], text=told + (news if len(told) < _LONGEST_NOTICE else _MORE) + WHAT_TO_DO)
    return True

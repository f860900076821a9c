"""What a run is told about its room: the digest, unseen messages, and news of the tasks it assigned."""

import json

from teamnb.domain.previews import excerpt, preview
from teamnb.domain.records import MemberRow, TaskRow
from teamnb.domain.states import OPEN, TaskState
from teamnb.operations import messages, presence, rows, tasks
from teamnb.operations.clauses import IS_OPEN, NEWEST
from teamnb.operations.transitions import blockers_of_each
from teamnb.store.transaction import Tx

_MEMBERS_SHOWN = 40
NEWS = "News of the tasks you assigned:"


def digest(tx: Tx) -> str:
    """The room in a few lines. It holds no text of a message or task, so nothing reaches a model twice."""
    room, members = rows.room(tx), rows.members(tx)
    listed = [_introduce(tx, each, room.leader) for each in members[:_MEMBERS_SHOWN]]
    listed += [f"and {len(members) - _MEMBERS_SHOWN} more"] * (len(members) > _MEMBERS_SHOWN)
    recent = tx.values(
        "SELECT kind FROM events WHERE room = ? AND id < ? ORDER BY id DESC LIMIT 3", room.id, tx.actor.run or NEWEST
    )
    questions = tx.all(
        "SELECT asker, addressee FROM requests WHERE room = ? AND state = 'open' AND kind = 'question' LIMIT 5", room.id
    )
    lines = [
        f"Room {room.name}: {room.state}",
        room.goal and f"Goal: {excerpt(room.goal, 2000)}",
        f"Members: {'; '.join(listed)}",
        f"Last events: {', '.join(reversed(recent)).replace('_', ' ')}",
        *(f"Open question: {rows.member(tx, a).name} to {rows.member(tx, b).name}" for a, b in questions),
    ]
    return "\n".join(filter(None, lines))


def _introduce(tx: Tx, member: MemberRow, leader: int | None) -> str:
    role = "leader" if member.id == leader else member.role
    facts = [role] * (role != member.name)
    if member.id == tx.actor.member:
        facts.append("you")
    elif member.spec is None:
        facts.append("a person")
    else:
        facts += [presence.of(tx, member), excerpt(member.spec.description, 200)]
        if leader == tx.actor.member and member.spec.tools:
            facts.append(f"tools: {' '.join(member.spec.tools[:12])}")
    return f"{member.name} ({', '.join(filter(None, facts))})"


def speaker(tx: Tx, member_id: int) -> str:
    """A sender as a model is shown it, so that an agent's words never pass for a person's."""
    kind = "an agent" if rows.member(tx, member_id).agent else "a person"
    return f"{messages.address(tx, member_id)} ({kind})"


def quoted(text: str) -> str:
    """Every line marked, so that a message cannot forge the heading of another."""
    return "\n".join(f"> {line}" for line in text.splitlines())


def unseen_messages(tx: Tx, task: TaskRow, limit: int) -> str:
    """The last few messages that the member has not seen and that are not in its inbox. They count as seen after."""
    seen, newest = tx.one(
        "SELECT seen, (SELECT max(id) FROM messages WHERE room = ?) FROM marks WHERE member = ?", task.room, task.member
    )
    if not newest or newest <= seen:
        return ""
    count = tx.settings.history_in_prompt
    if task.kind == "discussion":
        count = max(count, len(rows.members(tx)))
    query = (
        "SELECT sender, text FROM messages m WHERE room = ?1 AND id > ?2 AND sender != ?3"
        " AND NOT EXISTS (SELECT 1 FROM tasks WHERE message = m.id AND +member = ?3)"
        # The answer to its own question came as that call's result.
        " AND NOT EXISTS (SELECT 1 FROM messages WHERE id = m.reply_to AND kind = 'question' AND sender = ?3)"
        " ORDER BY id DESC LIMIT ?4"
    )
    found = tx.all(query, task.room, seen, task.member, count)
    tx.write("UPDATE marks SET seen = ?1, read = ?1 WHERE member = ?2", newest, task.member)
    each = max(limit // max(len(found), 1), 400)
    lines = [f"{speaker(tx, sender)}:\n{quoted(excerpt(text, each))}" for sender, text in reversed(found)]
    return "\n".join(["Said in the room since your last turn:", *lines]) if lines else ""


def opening(tx: Tx, task: TaskRow, limit: int) -> str:
    """The task or message itself, with its inputs and its prerequisites' results, each value cut to its share."""
    query = f"SELECT text, {rows.MODELS_INPUTS}, after, assigner FROM tasks WHERE id = ?"
    text, inputs, after, assigner = tx.one(query, task.id)
    if task.message:
        return _message(tx, task)
    earlier = [rows.task(tx, id) for id in json.loads(after or "[]")]
    share = max(limit // max(len(earlier) + bool(inputs), 1), 200)
    from_agent = task.kind == "task" and rows.member(tx, assigner).agent
    parts = [f"Task from {speaker(tx, assigner)}:\n{text}" if from_agent else text]
    if inputs:
        parts.append(f"Inputs:\n{preview(inputs, share)}")
    for each in earlier:
        asked, result = tx.one("SELECT substr(text, 1, 200), result FROM tasks WHERE id = ?", each.id)
        parts.append(f'Result of "{asked}", from {rows.member(tx, each.member).name}:\n{preview(result, share)}')
    return "\n\n".join(parts)


def _message(tx: Tx, task: TaskRow) -> str:
    sender, kind, text = tx.one("SELECT sender, kind, text FROM messages WHERE id = ?", task.message)
    body = quoted(text) if rows.member(tx, sender).agent else text
    if kind == "discussion":
        earlier = "SELECT 1 FROM tasks WHERE message = ? AND +member = ? AND id < ?"
        if tx.one(earlier, task.message, task.member, task.id):
            return f"It is your turn again in the discussion of: {excerpt(text, 200)}"
        return f"{speaker(tx, sender)} opened a discussion, and it is your turn:\n{body}"
    return f"{kind.capitalize()} from {speaker(tx, sender)}:\n{body}"


def news(tx: Tx, parent: TaskRow, limit: int) -> str:
    """How the tasks that a task assigned stand, leaving out what it has been told. They count as told after."""
    children = rows.tasks(tx, f"parent = ? AND kind = 'task' AND (event > heard OR {IS_OPEN}) ORDER BY id", parent.id)
    tx.write("UPDATE tasks SET heard = event WHERE parent = ? AND event > heard", parent.id)
    share = max(limit // max(len(children), 1), 300)
    return "\n".join([NEWS, *describe(tx, children, share)])


def describe(tx: Tx, found: list[TaskRow], limit: int) -> list[str]:
    stuck = blockers_of_each(tx, [task.id for task in found if task.state == "waiting"])
    return [_describe(tx, task, limit, stuck.get(task.id)) for task in found]


def _describe(tx: Tx, task: TaskRow, limit: int, stuck: list[tuple[int, TaskState]] | None) -> str:
    head = f"- {task.key or task.id} ({rows.member(tx, task.member).name})"
    if task.state == "completed":
        result = preview(tx.value("SELECT result FROM tasks WHERE id = ?", task.id) or "null", limit)
        return f"{head} completed: " + result.replace("\n", "\n  ")
    state = "still open" if task.state in ("queued", "running") else task.state
    return f"{head} {state}. " + excerpt(tasks.why_not_done(tx, task, stuck) or "", limit).replace("\n", "\n  ")


def has_outstanding(tx: Tx, parent: int) -> bool:
    """Whether a task has assigned others that may still finish, or whose end it has not been told of."""
    children = tx.all("SELECT id, state, event > heard FROM tasks WHERE parent = ? AND kind = 'task'", parent)
    stuck = blockers_of_each(tx, [id for id, state, _ in children if state == "waiting"])
    return any(
        (state in OPEN or (unheard and state != "cancelled")) and not stuck.get(id) for id, state, unheard in children
    )

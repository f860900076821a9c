"""A room's life: opening, stopping, clearing and closing it."""

from collections.abc import Sequence
from itertools import count

from teamnb.domain import names, replays
from teamnb.domain.budget import Budget
from teamnb.domain.errors import ConflictError, InvalidError, LimitError
from teamnb.domain.records import Actor, Ending, ModelSpec, RoomRow
from teamnb.domain.states import OPEN
from teamnb.operations import agents, budgets, decisions, files, goals, inbox, members, pauses, rows, runs
from teamnb.operations.clauses import IS_CLOSED, IS_OPEN, state_in
from teamnb.operations.declare import Access, is_at_home, operation, require, require_at_home, require_open
from teamnb.store.transaction import Tx, to_json

OWNER_NAME = "owner"
_UNSETTLED = state_in(OPEN, ["needs_help"])


@operation(Access.HUB)
def room_open(
    tx: Tx,
    name: str,
    goal: str | None = None,
    budget: Budget | None = None,
    unaddressed: str | None = None,
    auto_execute: bool | None = None,
) -> Actor:
    """Find or create a room. Returns its host, to act as."""
    name = names.clean(name, "room")
    id = rows.find_room(tx, name) or create(tx, name)
    tx.actor = Actor(id, rows.room(tx, id).host)
    if goal is not None:
        goals.declare(tx, goal)
    if budget is not None:
        budgets.budget_set(tx, **vars(budget))
    if unaddressed is not None:
        _set_option(tx, "unaddressed", names.one_of(unaddressed, ("all", "leader"), "value for unaddressed"))
    if auto_execute is not None:
        _set_option(tx, "auto_execute", bool(auto_execute))
    return tx.actor


def create(tx: Tx, name: str, parent: int | None = None) -> int:
    if tx.value("SELECT count(*) FROM rooms") >= tx.settings.max_rooms:
        raise LimitError(f"This hub has {tx.settings.max_rooms:,} rooms, which is max_rooms. Raise that setting.")
    id = tx.emit("room_created", tx.last_event + 1, data={"name": name})
    tx.insert("rooms", id=id, name=name, folded=names.fold(name), state="active", parent=parent, created=tx.now)
    tx.insert("spending", room=id)
    tx.update("rooms", id, owner=members.join(tx, id, OWNER_NAME, None, "owner"))
    return id


@operation(Access.HUB)
def chat_open(tx: Tx, agent: str) -> Actor:
    """Find or create a lasting agent's one-to-one room. Returns its host, to act as."""
    found = agents.lasting_agent(tx, agent)
    id = tx.value(f"SELECT id FROM rooms WHERE direct = ? AND NOT {IS_CLOSED}", found.id)
    if id is None:
        id = create(tx, free_name(tx, f"Chat with {found.name}"))
        tx.update("rooms", id, direct=found.id)
    if all(each.agent != found.id for each in rows.members(tx, id)):
        members.join(tx, id, found.name, found.id, "contributor")
    return Actor(id, rows.room(tx, id).host)


def require_space(tx: Tx, what: str, more_rooms: int, more_agents: int) -> None:
    """Refuse a copy that would add more rooms or agents than the hub may hold."""
    for table, more in (("rooms", more_rooms), ("agents", more_agents)):
        if tx.value(f"SELECT count(*) FROM {table}") + more > getattr(tx.settings, f"max_{table}"):
            raise LimitError(f"{what} would take this hub past max_{table}. Raise that setting.")


def free_name(tx: Tx, wanted: str) -> str:
    candidates = (f"{wanted[:90]} {number}" if number > 1 else wanted[:100] for number in count(1))
    return next(name for name in candidates if not rows.find_room(tx, name))


@operation(Access.HUB, writes=False)
def room_owners(tx: Tx) -> list[Actor]:
    return [
        Actor(*row)
        for row in tx.all(
            "SELECT id, host FROM rooms r WHERE (SELECT state FROM members WHERE id = r.host) != 'left' ORDER BY id"
        )
    ]


@operation(Access.HUB, writes=False)
def open_room_ids(tx: Tx) -> list[int]:
    """With those that an agent has closed from a task that it has yet to finish."""
    unfinished = f"EXISTS (SELECT 1 FROM tasks WHERE room = rooms.id AND {IS_OPEN})"
    return tx.values(f"SELECT id FROM rooms WHERE NOT {IS_CLOSED} OR {unfinished}")


@operation(Access.READ, writes=False)
def room_status(tx: Tx) -> RoomRow:
    room = rows.room(tx)
    return room if is_at_home(tx) else room._replace(model=None)


def _set_option(tx: Tx, name: str, value: object) -> None:
    if value != getattr(rows.room(tx), name):
        require(tx, Access.OWNER, f"change {name}")
        tx.update("rooms", tx.actor.room, **{name: value})
        tx.emit("room_updated", tx.actor.room, data={name: value})


@operation(Access.OWNER, when_closed=True)
def room_use_model(tx: Tx, model: ModelSpec | None) -> None:
    """Have every model member use one model from its next run on, or its own again."""
    require_at_home(tx, "choose the model of the hub's agents")
    stored = to_json(model._asdict()) if model else None
    if stored != rows.room(tx).model:
        require_open(tx)
        tx.update("rooms", tx.actor.room, model=stored)
        for member in rows.members(tx):
            budgets.require_price(tx, member)
        tx.emit("room_model_set", tx.actor.room, data={"model": model and replays.portable(model.name)})
    pauses.lift(tx, tx.actor.room, "model")


@operation(Access.DECIDE, when_closed=True)
def room_stop(tx: Tx) -> None:
    """Cancel the runs in flight, and start no more until there is new work or a resume."""
    pauses.pause(tx, tx.actor.room, "stopped", "It was stopped. room.resume(), or new work, starts it again.")
    for room in rows.family(tx, tx.actor.room):
        for run in runs.live_runs(tx, "room = ?", room):
            runs.finish(tx, run, Ending("stopped", "The room was stopped."))


@operation(Access.DECIDE)
def room_compact(tx: Tx, member: str | None = None) -> list[int]:
    """Queue a compaction for one model member, or for all. Returns what to wait on."""
    chosen = [rows.member_named(tx, member)] if member else rows.members(tx)
    if member and not (chosen[0].spec and chosen[0].spec.model):
        raise InvalidError(f"{chosen[0].name!r} has no model, so it has no context to compact.")
    pauses.lift(tx, tx.actor.room, "work")
    return [
        inbox.deliver(tx, each, "compaction", inbox.Chain(0, False), text="").id or 0
        for each in chosen
        if tx.one("SELECT 1 FROM entries WHERE member = ? AND lane = 0", each.id)
    ]


def _cancel_open_work(tx: Tx, why: str, spare: int | None = None) -> None:
    for task in rows.tasks(tx, f"room = ? AND {_UNSETTLED}", tx.actor.room):
        if task.id != spare:
            runs.cancel(tx, task, why)
    for request in tx.values("SELECT id FROM requests WHERE room = ? AND state = 'open'", tx.actor.room):
        if decisions.is_the_owners(tx, request):
            decisions.apply(tx, request, approved=False)
        tx.update("requests", request, state="withdrawn", finished=tx.now)
        tx.emit("request_withdrawn", tx.actor.room, cause=request)


@operation(Access.OWNER)
def room_clear(tx: Tx) -> None:
    """Cancel the runs and erase the messages, tasks and contexts. The members and the usage records stay."""
    erase_work(tx, "The room was cleared.")
    tx.emit("room_cleared", tx.actor.room)


def erase_work(tx: Tx, why: str) -> None:
    room = tx.actor.room
    _cancel_open_work(tx, why)
    # A reply from another room would bring the cleared text back.
    sent = "SELECT c.id FROM messages m JOIN messages c ON c.copy_of = m.id WHERE m.room = ?"
    for task in rows.tasks(tx, f"message IN ({sent}) AND +{_UNSETTLED}", room):
        runs.cancel(tx, task, "The room that it came from was cleared.")
    tx.write("DELETE FROM dependencies WHERE prerequisite IN (SELECT id FROM tasks WHERE room = ?)", room)
    tx.write("UPDATE tasks SET parent = NULL WHERE parent IN (SELECT id FROM tasks WHERE room = ?)", room)
    tx.write("DELETE FROM entries WHERE member IN (SELECT id FROM members WHERE room = ?)", room)
    files.delete_messages(tx, "room = ?", room)
    for table in ("tasks", "tool_calls", "failures", "requests", "chains", "links", "setups"):
        tx.write(f"DELETE FROM {table} WHERE room = ?", room)
    tx.write(
        "UPDATE events SET data = json_remove(data, '$.reason', '$.message', '$.text') WHERE room = ? AND task", room
    )
    tx.write("UPDATE marks SET guided = 0 WHERE member IN (SELECT id FROM members WHERE room = ?)", room)
    tx.write("UPDATE members SET epoch = epoch + 1 WHERE room = ?", room)


@operation(Access.MANAGE, when_closed=True)
def room_close(tx: Tx, summary: str, cancel: Sequence[str] = ()) -> None:
    """Close the room for good, with a summary. Name any open tasks to `cancel`."""
    room, own = rows.room(tx), rows.own_task(tx)
    if rows.is_closed(tx, room.id) and summary in ("", room.summary):
        return
    require_open(tx)
    rows.check_length(tx, summary, "The summary")
    if rows.caller(tx).agent:
        named = {rows.task_in_room(tx, each).id for each in cancel} | {own and own.id}
        unsettled = f"room = ? AND {_UNSETTLED} AND kind = 'task' AND NOT replaced"
        if left := [str(task.key or task.id) for task in rows.tasks(tx, unsettled, room.id) if task.id not in named]:
            raise ConflictError(
                f"These tasks are open: {', '.join(left[:30])}. Wait for them, or name them in `cancel`."
            )
    _cancel_open_work(tx, "The room was closed.", spare=own and own.id)
    tx.update("rooms", room.id, state="completed", summary=summary, goal_state=room.goal_state and "closed")
    tx.emit("room_closed", room.id, data={"text": summary})


@operation(Access.READ, writes=False)
def last_event(tx: Tx) -> int:
    return int(tx.value("SELECT max(id) FROM events WHERE room = ?", tx.actor.room) or 0)

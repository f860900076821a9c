"""Finding rooms, members, tasks and runs, by id or by name."""

import hashlib
import json
from functools import lru_cache
from typing import Any

from teamnb.domain import replays
from teamnb.domain.errors import LimitError, NotFoundError
from teamnb.domain.names import fold, suggestion
from teamnb.domain.records import AgentSpec, MemberRow, ModelSpec, RoomRow, RunRow, TaskRow, columns
from teamnb.domain.states import CLOSED
from teamnb.operations.clauses import IS_PRESENT
from teamnb.store.transaction import Tx, to_json

SELECT_TASK = f"SELECT {columns(TaskRow)} FROM tasks"
SELECT_RUN = f"SELECT {columns(RunRow)} FROM runs"
MODELS_INPUTS = "iif(is_row, NULL, inputs)"
_TASK_BY_ID = f"{SELECT_TASK} WHERE id = ?"
_RUN_BY_ID = f"{SELECT_RUN} WHERE id = ?"
_SELECT_MEMBER = (
    "SELECT m.id, m.room, m.name, role, state, epoch, sponsor, agent, spec"
    " FROM members m LEFT JOIN agents a ON a.id = agent"
)


def room(tx: Tx, id: int | None = None) -> RoomRow:
    """A room: the caller's, unless another is named."""
    id = id or tx.actor.room
    found: RoomRow | None = tx.cache.get(("room", id))
    if found is None:
        row = tx.one(f"SELECT {columns(RoomRow)} FROM rooms WHERE id = ?", id)
        if row is None:
            raise NotFoundError("This room no longer exists. Open it again with hub.room(name).")
        found = tx.cache["room", id] = RoomRow._make(row)
    return found


def paying_room(tx: Tx, id: int | None = None) -> RoomRow:
    """The room whose budget applies: a room that an agent made cannot be a way around it."""
    found = room(tx, id)
    return room(tx, found.parent) if found.parent else found


def pausing_room(tx: Tx, id: int | None = None) -> RoomRow | None:
    """The room whose pause holds this one up, if any."""
    found = room(tx, id)
    if found.paused or found.parent is None:
        return found if found.paused else None
    return pausing_room(tx, found.parent)


def family(tx: Tx, id: int) -> list[int]:
    """A room, and those that agents made from it."""
    return [id, *tx.values("SELECT id FROM rooms WHERE parent = ?", id)]


def answered_for(tx: Tx) -> list[int]:
    """The caller's room, and for its host, those that agents made from it."""
    here = room(tx)
    return family(tx, here.id) if tx.actor.member == here.host else [here.id]


def wake_all(tx: Tx, id: int) -> None:
    tx.woken.update(dict.fromkeys(member.id for each in family(tx, id) for member in members(tx, each)))


def find_room(tx: Tx, name: str) -> int | None:
    found: int | None = tx.value("SELECT id FROM rooms WHERE folded = ?", fold(name))
    return found


def room_named(tx: Tx, name: str) -> RoomRow:
    id = find_room(tx, name)
    if id is None:
        raise NotFoundError(f"No room {name!r}. {suggestion(name, tx.values('SELECT name FROM rooms'), 'Rooms')}")
    return room(tx, id)


def spec_to_json(spec: AgentSpec) -> str:
    return to_json(spec._asdict() | {"model": spec.model and spec.model._asdict()})


@lru_cache(maxsize=1024)
def spec_from_json(text: str) -> AgentSpec:
    data = json.loads(text)
    model = data["model"] and ModelSpec(**data["model"])
    return AgentSpec(**data | {"model": model} | {name: tuple(data[name]) for name in ("tools", "denied_tools")})


def member(tx: Tx, id: int) -> MemberRow:
    found: MemberRow | None = tx.cache.get(("member", id))
    if found is None:
        row = tx.one(f"{_SELECT_MEMBER} WHERE m.id = ?", id)
        if row is None:
            raise NotFoundError("This member no longer exists.")
        found = _member_from(tx, row)
    return found


def _member_from(tx: Tx, row: Any) -> MemberRow:
    spec = row[-1] and spec_from_json(row[-1])
    # A guest's agent uses the guest's keys, so the room's model is not its own.
    if spec and spec.model and row[6] is None and (override := room(tx, row[1]).model):
        spec = spec._replace(model=ModelSpec(**json.loads(override)))
    if spec and spec.model and (recording := paying_room(tx, row[1]).replay):
        spec = spec._replace(model=replays.model(spec.model.name, recording))
    found = tx.cache["member", row[0]] = MemberRow._make((*row[:-1], spec, _stored_definition(spec)))
    return found


@lru_cache(maxsize=1024)
def _stored_definition(spec: AgentSpec | None) -> str:
    if spec is None:
        return ""
    model = spec.model and (spec.model.name, spec.model.base_url or spec.model.address)
    parts = (spec.instructions, model, spec.tools, spec.denied_tools, spec.reasoning, spec.temperature)
    return hashlib.blake2b(to_json(parts).encode(), digest_size=6).hexdigest()


def definition(tx: Tx, member: MemberRow) -> str:
    """What a member's results depend on, with the values that its code reads at this moment."""
    if member.spec is None or member.spec.code is None:
        return member.definition
    stored, current = tx.holder.code.get(member.agent, ("", str))
    return member.definition + (current() if stored == member.spec.code else member.spec.code)


def members(tx: Tx, room_id: int | None = None) -> list[MemberRow]:
    """Those who are in a room now, in the order they joined."""
    room_id = room_id or tx.actor.room
    found: list[MemberRow] | None = tx.cache.get(("members", room_id))
    if found is None:
        present = tx.all(f"{_SELECT_MEMBER} WHERE m.room = ? AND {IS_PRESENT} ORDER BY m.id", room_id)
        found = tx.cache["members", room_id] = [_member_from(tx, row) for row in present]
    return found


def check_place(tx: Tx, room_id: int) -> None:
    if len(members(tx, room_id)) >= tx.settings.max_members:
        raise LimitError(f"This room has {tx.settings.max_members} members, which is max_members. Raise that setting.")


def members_by_name(tx: Tx, room_id: int) -> dict[str, MemberRow]:
    found: dict[str, MemberRow] | None = tx.cache.get(("names", room_id))
    if found is None:
        found = tx.cache["names", room_id] = {fold(each.name): each for each in members(tx, room_id)}
    return found


def member_named(tx: Tx, name: str, room_id: int | None = None) -> MemberRow:
    room_id = room_id or tx.actor.room
    found = members_by_name(tx, room_id).get(fold(name))
    if found is None:
        choices = suggestion(name, (each.name for each in members(tx, room_id)), "Members")
        raise NotFoundError(f"No member {name!r} in {room(tx, room_id).name!r}. {choices}")
    return found


def caller(tx: Tx) -> MemberRow:
    return member(tx, tx.actor.member or 0)


def task(tx: Tx, id: int) -> TaskRow:
    row = tx.one(_TASK_BY_ID, id)
    if row is None:
        raise NotFoundError(f"No task {id}. The room may have been cleared.")
    return TaskRow._make(row)


def task_in_room(tx: Tx, reference: int | str) -> TaskRow:
    """A task of the caller's room, by its key or its id."""
    here, row = tx.actor.room, None
    if isinstance(reference, str):
        query = f"{SELECT_TASK} INDEXED BY tasks_by_key WHERE room = ? AND key = ? AND NOT replaced ORDER BY id DESC"
        row = tx.one(query, here, reference)
        digits = reference.strip().removeprefix("#")
        if row is None and digits.isascii() and digits.isdigit() and len(digits) < 19:
            reference = int(digits)
    if isinstance(reference, int) and abs(reference) < 2**63:
        row = tx.one(_TASK_BY_ID, reference)
    if row is None or row[1] != here:
        keys = tx.values("SELECT DISTINCT key FROM tasks WHERE room = ? AND key IS NOT NULL LIMIT 500", here)
        hint = f" {suggestion(reference, keys, 'Task keys')}" if isinstance(reference, str) else ""
        raise NotFoundError(f"No task {reference!r} in {room(tx).name!r}.{hint}")
    return TaskRow._make(row)


def is_assigner(tx: Tx, task_id: int) -> bool:
    """Whether the caller assigned this task."""
    return bool(tx.value("SELECT assigner FROM tasks WHERE id = ?", task_id) == tx.actor.member)


def tasks(tx: Tx, where: str, *parameters: object) -> list[TaskRow]:
    return [TaskRow._make(row) for row in tx.all(f"{SELECT_TASK} WHERE {where}", *parameters)]


def run(tx: Tx, id: int | None = None) -> RunRow | None:
    """A run: the caller's, unless another is named. None once it has been erased."""
    row = tx.one(_RUN_BY_ID, id or tx.actor.run)
    return row and RunRow._make(row)


def own_task(tx: Tx) -> TaskRow | None:
    """The task that the caller's run is working on."""
    current = run(tx) if tx.actor.run else None
    return current and task(tx, current.task)


def count_one_more(tx: Tx, table: str, room_id: int, limit: int, counted: bool = True) -> bool:
    """Count a row that is about to be added to a room, unless the room has `limit` of them already."""
    key = ("count", table, room_id)
    if key not in tx.cache:
        if _surely_fewer(tx, table, room_id, limit):
            return True
        where = "room = ? AND kind = 'task'" if table == "tasks" else "room = ?"
        tx.cache[key] = tx.value(f"SELECT count(*) FROM {table} WHERE {where}", room_id)
    if tx.cache[key] >= limit:
        return False
    tx.cache[key] += counted
    return True


def _surely_fewer(tx: Tx, table: str, room_id: int, limit: int) -> bool:
    """Each row takes an event, so a room is counted again only once the ledger has grown enough to have filled it."""
    count, since = tx.holder.counted.get((table, room_id), (0, 0))
    if count + tx.last_event - since >= limit:
        count = tx.value(f"SELECT count(*) FROM {table} WHERE room = ?", room_id)
        tx.holder.counted[table, room_id] = count, tx.last_event - len(tx.events)
    return count < limit


def check_length(tx: Tx, text: str, what: str, setting: str = "max_message_chars") -> None:
    limit = getattr(tx.settings, setting)
    if len(text) > limit:
        raise LimitError(f"{what} has {len(text):,} characters, and {setting} is {limit:,}. Shorten it, or raise that.")


def is_closed(tx: Tx, room_id: int | None = None) -> bool:
    return room(tx, room_id).state in CLOSED

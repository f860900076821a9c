"""Agents' definitions: making, changing and finding them."""

from typing import NamedTuple

from teamnb.domain import names
from teamnb.domain.errors import LimitError, NotAllowedError, NotFoundError
from teamnb.domain.records import AgentSpec, ModelSpec
from teamnb.domain.states import PERMISSIONS
from teamnb.operations import budgets, pauses, rows
from teamnb.operations.declare import Access, is_at_home, operation, require_open
from teamnb.store.transaction import Tx


class AgentRow(NamedTuple):
    id: int
    name: str
    spec: AgentSpec


def define(tx: Tx, room: int, name: str, spec: AgentSpec) -> int:
    """Create or update the agent of that name in a room, or with room 0, in the hub."""
    _check_spec(tx, spec)
    id = tx.value("SELECT id FROM agents WHERE room = ? AND folded = ?", room, names.fold(name))
    if id and _is_callers(tx, id):
        redefine(tx, id, spec)
        return int(id)
    # An agent of that name that another person brought has left, and its context stays its own.
    tx.write("UPDATE agents SET folded = ' ' || id WHERE id = ?", id)
    if tx.value("SELECT count(*) FROM agents") >= tx.settings.max_agents:
        raise LimitError(f"This hub has {tx.settings.max_agents:,} agents, which is max_agents. Raise that setting.")
    id = tx.emit("agent_created", 0, data={"name": name})
    return tx.insert("agents", id=id, room=room, name=name, folded=names.fold(name), spec=rows.spec_to_json(spec))


def _is_callers(tx: Tx, agent: int) -> bool:
    """Whether an agent works on the caller's machine, with their keys."""
    sponsor = tx.value("SELECT sponsor FROM members WHERE agent = ?", agent)
    return is_at_home(tx) if sponsor is None else sponsor == tx.actor.member


def _check_spec(tx: Tx, spec: AgentSpec) -> None:
    names.one_of(spec.permission, PERMISSIONS, "permission")
    rows.check_length(tx, spec.instructions + spec.description, "The instructions")


def redefine(tx: Tx, agent: int, spec: AgentSpec) -> None:
    _check_spec(tx, spec)
    home, stored = tx.one("SELECT room, spec FROM agents WHERE id = ?", agent)
    before = rows.spec_from_json(stored)
    changed = before != spec
    if changed:
        require_callers(tx, agent)
        if home:
            require_open(tx, home)
        tx.update("agents", agent, spec=rows.spec_to_json(spec))
        if is_at_home(tx) and before.model and spec.model and before.model != spec.model:
            _move_borrowers(tx, before.model, spec.model)
    for id in tx.values("SELECT id FROM members WHERE agent = ? AND state != 'left'", agent):
        member = rows.member(tx, id)
        budgets.require_price(tx, member)
        if changed:
            tx.emit("member_updated", member.room, data={"member": id, "name": member.name})
        if spec.model:
            # Keys are not stored, so even an unchanged definition may come with a new one.
            pauses.lift(tx, member.room, "model")


def require_callers(tx: Tx, agent: int) -> None:
    if not _is_callers(tx, agent):
        name = tx.value("SELECT name FROM agents WHERE id = ?", agent)
        raise NotAllowedError(f"{name!r} runs on another person's machine, and only they may change what it is.")


def _move_borrowers(tx: Tx, old: ModelSpec, new: ModelSpec) -> None:
    """Agents made on another's key or model object follow it, since no cell would ever give them the old one."""
    same = "SELECT id, room, spec FROM agents WHERE room AND json_extract(spec, '$.model.held_as') = ?"
    for id, room, stored in tx.all(same, old.held_as):
        spec = rows.spec_from_json(stored)
        if spec.model == old == stored_spec(tx, id).model and not rows.is_closed(tx, room) and _is_callers(tx, id):
            redefine(tx, id, spec._replace(model=new))


@operation(Access.HUB)
def agent_define(tx: Tx, name: str, spec: AgentSpec) -> int:
    return define(tx, 0, names.clean(name, "agent"), spec)


def lasting_agents(tx: Tx) -> list[AgentRow]:
    found = tx.all("SELECT id, name, spec FROM agents WHERE room = 0 ORDER BY id")
    return [AgentRow(id, name, rows.spec_from_json(spec)) for id, name, spec in found]


@operation(Access.HUB, writes=False)
def agent_rows(tx: Tx) -> list[AgentRow]:
    return lasting_agents(tx)


def lasting_agent(tx: Tx, name: str) -> AgentRow:
    row = tx.one("SELECT id, name, spec FROM agents WHERE room = 0 AND folded = ?", names.fold(name))
    if row is None:
        choices = names.suggestion(name, (each.name for each in lasting_agents(tx)), "Lasting agents")
        raise NotFoundError(f"No lasting agent {name!r}. {choices}")
    return AgentRow(row[0], row[1], rows.spec_from_json(row[2]))


@operation(Access.HUB, writes=False)
def agent_read(tx: Tx, name: str) -> AgentRow:
    return lasting_agent(tx, name)


def stored_spec(tx: Tx, agent: int | None) -> AgentSpec:
    """An agent's own definition, without its room's model override."""
    return rows.spec_from_json(tx.value("SELECT spec FROM agents WHERE id = ?", agent))

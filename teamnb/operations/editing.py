"""Changing an agent that exists, without defining it afresh, so that it keeps its tools."""

from teamnb.domain.errors import InvalidError, NotAllowedError
from teamnb.domain.records import ModelSpec
from teamnb.operations import agents, rows, teams
from teamnb.operations.declare import Access, may_see_inside, operation
from teamnb.store.transaction import Tx


@operation(Access.READ, writes=False)
def member_model(tx: Tx, name: str) -> ModelSpec:
    """An agent's own model, for the person who brought it."""
    member = rows.member_named(tx, name)
    if not (member.spec and member.spec.model):
        raise InvalidError(f"{member.name!r} is a person or a function, so it has no model to change.")
    if not may_see_inside(tx, member):
        raise NotAllowedError(f"Only the person who brought {member.name!r} may change its model.")
    model = agents.stored_spec(tx, member.agent).model
    assert model
    return model


@operation(Access.MANAGE)
def member_edit(
    tx: Tx,
    name: str,
    model: ModelSpec | None = None,
    instructions: str | None = None,
    role: str | None = None,
    permission: teams.Permission | None = None,
    new_name: str | None = None,
) -> None:
    """Make all of these changes to an agent, or none."""
    if model:
        member_model(tx, name)
        agent = rows.member_named(tx, name).agent or 0
        agents.redefine(tx, agent, agents.stored_spec(tx, agent)._replace(model=model))
    teams.member_update(tx, name, instructions=instructions, role=role, permission=permission, new_name=new_name)

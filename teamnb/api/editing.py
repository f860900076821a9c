"""Changing an agent from a form. It keeps its Python tools, and its key while that would go to the same place."""

from teamnb.agents.connections import Connection
from teamnb.api.seat import Seat
from teamnb.domain.records import ModelSpec
from teamnb.operations import editing
from teamnb.operations.teams import Permission


def edit_member(
    seat: Seat,
    member: str,
    *,
    name: str | None = None,
    instructions: str | None = None,
    role: str | None = None,
    permission: Permission | None = None,
    model: str | None = None,
    base_url: str | None = None,
) -> None:
    """Change what is given. An empty `model` or `role` is the default one."""
    spec, connection = (None, None) if model is None else _connect(seat, member, model.strip(), base_url or None)
    with seat.engine.outfit.using(connection):
        role = "contributor" if role == "" else role
        seat.channel.call(editing.member_edit, member, spec, instructions, role, permission, name)
    seat.engine.controller.keeper.changed()


def _connect(seat: Seat, member: str, model: str, base_url: str | None) -> tuple[ModelSpec, Connection | None]:
    old, model = seat.channel.call(editing.member_model, member), model or seat.engine.store.settings.model
    same_provider = base_url is not None or model.partition(":")[0] == old.name.partition(":")[0]
    key = seat.engine.outfit.key_for(old) if base_url == old.base_url and same_provider else None
    return seat.engine.controller.executor.connect(model, base_url, key, None, old.held_as or "")

"""A room's members."""

from collections.abc import Callable, Iterable
from typing import Any, Unpack

from teamnb.api.agent import Agent, Member, Named
from teamnb.api.arguments import name_of
from teamnb.api.defining import Options, define
from teamnb.api.room.base import RoomBase
from teamnb.domain import names
from teamnb.domain.errors import InvalidError
from teamnb.domain.fingerprints import Fingerprint
from teamnb.operations import departures, members, membership, rooms


class Team(RoomBase):
    def add(
        self,
        name: str | Agent,
        instructions: str = "",
        *,
        model: Any = None,
        base_url: str | None = None,
        api_key: str | None = None,
        tools: Iterable[Any] = (),
        run: Callable[..., Any] | None = None,
        role: str | None = None,
        leader: bool = False,
        permission: str = "workspace",
        **options: Unpack[Options],
    ) -> Member:
        """Add an agent of this room alone, or update the one with this name. Or bring in one from `hub.agent`.

        Args:
            name: What it is called in `to=` and after `@`.
            instructions: What it is told in every call. Other members never see them.
            model: A name such as `"openai:gpt-5"`, `"local"`, `"local:<GGUF file>"`, or a pydantic-ai model.
                Unset, it is the `model` setting, which starts as the embedded model.
            base_url: An OpenAI-compatible server. `model` is then the name that it knows the model by.
            api_key: Kept in memory only. Unset, a named provider's usual variable is read.
            tools: Functions, MCP servers, and the names of built-in tools.
            run: A `def` or `async def` that is the member, in place of a model. It is called as `run(turn)`.
            role: Shown to the others. An `observer` only reads.
            leader: It gets the tools to plan and delegate, and takes `room.lead`.
            permission: What it may do unasked: `read` its workspace, also write there (`workspace`), or
                also run code (`full`).
            **options: `description` (one line that others see), `workspace` (a folder), `denied_tools`,
                `reasoning` (an effort, such as `"low"`), `temperature`, `max_tokens`, `context_window`, and
                `price` (dollars for a million input and output tokens, where it is not known).
        """
        engine = self._seat.engine
        if isinstance(name, Agent):
            if instructions or model or base_url or api_key or tools or run or options or permission != "workspace":
                raise InvalidError(f"{name.name!r} is a lasting agent. Change it with hub.agent(...), not here.")
            name._require_model(self._seat.channel)
            member = self._call(members.member_seat, name.name, role, leader)
            engine.controller.keeper.changed(self._seat.id)
            return Member(self._seat, member.id)
        held_as = self._call(members.member_held_as, names.clean(name, "member"))
        spec, code, connection = define(
            engine, held_as, instructions, model, base_url, api_key, tools, run, permission, options
        )
        # What a guest brings, and a key given on another machine, must never be left for the hub's process to run.
        away = engine.store.remote or self._call(membership.is_guest)
        if spec.code is None and away and (self._call(membership.is_guest) or (spec.model and spec.model.held_as)):
            code.fingerprint = Fingerprint()
            spec = spec._replace(code=code.fingerprint.current())
        with engine.outfit.using(connection):
            member = self._call(members.member_define, name, spec, role, leader)
        engine.bind(member.agent or 0, code, spec, self._seat.id)
        if away:
            # It was brought so that others could give it work.
            engine.controller.keeper.activate(self._seat.id)
        return Member(self._seat, member.id)

    def members(self) -> list[Member]:
        """The people and agents in the room."""
        return [Member(self._seat, each.id) for each in self._call(members.member_rows)]

    def remove(self, member: Named, *, reassign_to: Named | None = None, interrupt: bool = True) -> None:
        """Remove a member. Its open tasks go to `reassign_to`, or are cancelled.

        With `interrupt=False`, a run that is in flight may finish first.
        """
        heir = None if reassign_to is None else name_of(reassign_to, "reassign_to")
        self._call(departures.member_remove, name_of(member, "member"), heir, interrupt)

    def interrupt(self, member: Named) -> None:
        """Cancel what a member is doing now. It goes on with its inbox."""
        self._call(departures.member_interrupt, name_of(member, "member"))

    def rename(self, member: Named, name: str) -> None:
        """Give a member another name. Its id, work and context stay."""
        self._call(members.member_rename, name_of(member, "member"), name)

    def use_model(
        self,
        model: Any,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        price: tuple[float, float] | None = None,
    ) -> None:
        """Have every model member use this model from its next run on. With None, each has its own again."""
        engine = self._seat.engine
        connect, held_as = engine.controller.executor.connect, str(self._seat.id)
        spec, connection = (None, None) if model is None else connect(model, base_url, api_key, price, held_as)
        with engine.outfit.using(connection):
            self._call(rooms.room_use_model, spec)
        engine.controller.keeper.changed(self._seat.id)

"""Copies of a room: in a file, or as another room."""

import json
import os
from numbers import Integral
from pathlib import Path
from typing import Self
lazy import shutil

from teamnb.agents import workspace
from teamnb.api.room.base import RoomBase
from teamnb.api.seat import Seat
from teamnb.domain.errors import InvalidError, StoreError
from teamnb.domain.records import MemberRow, ModelSpec
from teamnb.operations import forking, rooms
lazy from teamnb import exports


class Sharing(RoomBase):
    def export(self, path: str | os.PathLike[str]) -> Path:
        """Write the room to a file, whole or not at all, and return its path. The suffix chooses the format.

        `.teamnb` is the whole room, for `teamnb.load` and `replay=`. `.html` is a self-contained report, `.md` the
        conversation, `.ipynb` the conversation with the code that agents ran, and `.jsonl` OpenAI's chat format.
        No export holds a key. `.teamnb` and `.jsonl` hold your agents' instructions and contexts.
        """
        return exports.export(self._seat.channel, path)

    def fork(self, name: str, *, at: int | None = None) -> Self:
        """A new room with this one's members, tasks, messages and contexts. It spends nothing until asked.

        Assigning the same tasks in it reuses the copied results. The same call again returns the fork that it made.

        Args:
            name: The new room's name.
            at: The id of the last event to keep, from `room.frames.events()`. Unset, it is the latest.
        """
        if at is not None and (isinstance(at, bool) or not isinstance(at, Integral)):
            raise InvalidError(f"at={at!r}: give an event's id, which is a whole number from room.frames.events().")
        engine, outfit = self._seat.engine, self._seat.engine.outfit
        made = self._call(forking.room_fork, name, None if at is None else int(at))
        fork = type(self)(Seat(engine, engine.channel.acting_as(made.host), self._seat.reuse))
        for original, copy in made.agents:
            fork._carry_over(original, copy, made.is_new)
        if all(overrides := [room._call(rooms.room_status).model for room in (self, fork)]):
            fork._share_model(*(ModelSpec(**json.loads(each or "")) for each in overrides))
        past = engine.controller.keeper.past_contracts
        held = {copy: each for id, copy in made.tasks if (each := outfit.contracts.get(id) or past.get(id))}
        outfit.contracts.update(held)
        engine.channel.call(forking.fork_bind, list(held))
        return fork

    def _carry_over(self, original: MemberRow, copy: MemberRow, is_new: bool) -> None:
        engine, holder = self._seat.engine, self._seat.engine.store.holder
        before, spec = original.spec, copy.spec
        assert before and spec  # noqa: PT018
        if before.model and spec.model:
            self._share_model(before.model, spec.model)
        # What the fork has been given since it was made stays.
        if spec.code and spec.code == before.code and holder.has_code(original) and not holder.has_code(copy):
            engine.bind(copy.agent or 0, engine.outfit.code(original), spec, self._seat.id)
        if is_new and not spec.workspace:
            files, target = (workspace.folder_of(engine.store.home, each) for each in (original, copy))
            try:
                shutil.copytree(files, target, symlinks=True, dirs_exist_ok=True)
            except OSError as error:
                raise StoreError(f"The fork was made, but not all of {files} could be copied: {error}") from None

    def _share_model(self, original: ModelSpec, copy: ModelSpec) -> None:
        if original._replace(held_as=None) == copy._replace(held_as=None):
            self._seat.engine.outfit.share(original, copy)

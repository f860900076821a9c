"""Where runs are carried out. This one uses the controller's own loop, which can run any code and any model."""

import os
from dataclasses import replace
from functools import cached_property
from typing import Any

from teamnb.agents import connections
from teamnb.agents.code import Code
from teamnb.agents.connections import Connection
from teamnb.agents.contracts import Contract
from teamnb.agents.performing import perform
from teamnb.agents.scene import Stage
from teamnb.domain.records import Claim, Ending, ModelSpec


class Executor:
    def connect(
        self, model: Any, base_url: str | None, api_key: Any, price: tuple[float, float] | None, held_as: str
    ) -> tuple[ModelSpec, Connection | None]:
        """Check a user's choice of model."""
        if not isinstance(model, str) or not isinstance(api_key, str | None):
            return connections.connect(model, base_url, api_key, price, held_as)
        choice = (model, repr(base_url), api_key, repr(price), hash(frozenset(os.environ.items())))
        spec, connection = self._built.get(choice) or connections.connect(model, base_url, api_key, price, held_as)
        if connection is None:
            return spec, None
        self._built[choice] = spec, connection
        spec = spec._replace(held_as=spec.held_as and held_as)
        return spec, replace(connection, spec=spec)

    @cached_property
    def _built(self) -> dict[object, tuple[ModelSpec, Connection]]:
        """Members on the same model share its client: a new one takes tens of milliseconds to load certificates."""
        return {}

    def check(self, given: Code | Contract) -> None:
        """Refuse, before anything is stored, code that could not be run."""

    async def perform(self, stage: Stage, claim: Claim) -> Ending | None:
        return await perform(stage, claim)

    async def wind_up(self) -> None:
        """The controller's last word on its loop, once its runs have been cancelled."""

    def close(self) -> None:
        """Called once the controller has stopped, while the store is still open."""

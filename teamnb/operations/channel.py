"""How callers reach the operations: as one actor, each call in a transaction of its own."""

from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

from teamnb.domain.records import Actor
from teamnb.operations.declare import OPERATIONS, authorise
from teamnb.store.database import Store
from teamnb.store.transaction import Tx

P = ParamSpec("P")
R = TypeVar("R")


class Channel:
    """Calls operations on a store in this process."""

    __slots__ = ("actor", "store")

    def __init__(self, store: Store, actor: Actor) -> None:
        self.store, self.actor = store, actor

    def call(self, function: Callable[Concatenate[Tx, P], R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        declared = OPERATIONS[function]

        def work(tx: Tx) -> R:
            authorise(tx, declared)
            return function(tx, *args, **kwargs)

        return (self.store.write if declared.writes else self.store.read)(self.actor, work)

    def acting_as(self, actor: Actor) -> "Channel":
        return Channel(self.store, actor)

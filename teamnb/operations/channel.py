"""How callers reach the operations: as one actor, each call in a transaction of its own."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Concatenate, Protocol, Self

from teamnb.domain.records import Actor, Holder
from teamnb.domain.settings import Settings
from teamnb.operations.declare import OPERATIONS, authorise
from teamnb.store.database import Store
from teamnb.store.transaction import Tx


class Site(Protocol):
    """This process's side of a hub: the store itself, or a link to it."""

    home: Path
    path: Path
    settings: Settings
    holder: Holder
    closed: bool
    remote: bool
    # Each is called after a change: with its transaction, or with None where that is elsewhere.
    listeners: list[Callable[[Tx | None], None]]

    @property
    def deleted(self) -> bool: ...

    def wind_down(self) -> None:
        """From now on, fail at once rather than wait for a hub that cannot be reached."""

    def close(self) -> None: ...


class Channel(ABC):
    __slots__ = ("actor", "store")

    def __init__(self, store: Site, actor: Actor) -> None:
        self.store, self.actor = store, actor

    @abstractmethod
    def call[**P, R](self, function: Callable[Concatenate[Tx, P], R], /, *args: P.args, **kwargs: P.kwargs) -> R: ...

    def glance[**P, R](self, function: Callable[Concatenate[Tx, P], R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        """A read for a view that will look again, so it does not wait for a hub that is out of reach."""
        return self.call(function, *args, **kwargs)

    def acting_as(self, actor: Actor) -> Self:
        return type(self)(self.store, actor)


class LocalChannel(Channel):
    """Calls operations on a store in this process."""

    __slots__ = ()
    store: Store

    def call[**P, R](self, function: Callable[Concatenate[Tx, P], R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        declared = OPERATIONS[function]

        def work(tx: Tx) -> R:
            authorise(tx, declared)
            return function(tx, *args, **kwargs)

        return (self.store.write if declared.writes else self.store.read)(self.actor, work)

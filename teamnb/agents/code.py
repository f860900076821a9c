"""The part of an agent that lives only in memory: its Python tools, or the function that it is."""

import functools
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, overload

from teamnb.domain.errors import InvalidError
from teamnb.domain.fingerprints import Fingerprint
from teamnb.domain.records import Claim, Ending
from teamnb.domain.signatures import signature_of, spelt
lazy from teamnb.agents import offers, toolbox
lazy from teamnb.agents.offers import Offer
lazy from teamnb.agents.scene import Stage


class Tool[**P, R]:
    """A function with the rules for a model's use of it. Calling it calls the function."""

    def __init__(self, function: Callable[P, R], approve: bool, repeatable: bool, name: str | None) -> None:
        if not callable(function):
            raise InvalidError(f"A tool must be a function, not {type(function).__name__}.")
        inner = function.func if isinstance(function, functools.partial) else function
        functools.update_wrapper(self, function, updated=())
        self.function, self.repeatable = function, repeatable
        self.approve: bool = approve or _wraps_approval(inner)
        self.name: str = name or getattr(inner, "__name__", None) or type(inner).__name__

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Tool[..., R]:
        """On a method, it binds as the method would."""
        if instance is None or not hasattr(self.function, "__get__"):
            return self
        return Tool(self.function.__get__(instance, owner), self.approve, self.repeatable, self.name)

    def __repr__(self) -> str:
        return f"<Tool {self.name}{', needs approval' * self.approve}{', repeatable' * self.repeatable}>"


def _wraps_approval(function: Callable[..., Any]) -> bool:
    """A decorator put around a tool must not take its approval away."""
    inner = inspect.unwrap(function, stop=lambda each: isinstance(each, Tool))
    return isinstance(inner, Tool) and inner.approve


@overload
def tool[**P, R](
    fn: Callable[P, R], *, approve: bool = ..., repeatable: bool = ..., name: str | None = ...
) -> Tool[P, R]: ...
@overload
def tool[**P, R](
    *, approve: bool = ..., repeatable: bool = ..., name: str | None = ...
) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(fn: Any = None, *, approve: bool = False, repeatable: bool = False, name: str | None = None) -> Any:
    """Set how a model may use a function. Also a decorator. A plain function is a tool as it is.

    Args:
        fn: A `def` or `async def`. Its signature and docstring are what the model sees.
        approve: Each call waits for a person: see `room.requests()`.
        repeatable: It is safe to run again if a crash leaves a call in doubt. Otherwise a person is asked.
        name: The name that the model sees, if not the function's.
    """
    if fn is None:
        return functools.partial(tool, approve=approve, repeatable=repeatable, name=name)
    if isinstance(fn, Tool):
        return Tool(fn.function, approve or fn.approve, repeatable or fn.repeatable, name or fn.name)
    return Tool(fn, approve, repeatable, name)


class Outside(ABC):
    """A member whose loop runs in another program. Give it to `run=`."""

    # False if this process only makes its place, and another one takes it.
    runs_here = True

    @property
    @abstractmethod
    def identity(self) -> tuple[object, ...]:
        """What its results depend on."""

    @abstractmethod
    async def perform(self, stage: Stage, claim: Claim) -> Ending | None: ...

    def __call__(self, turn: object) -> None:
        raise InvalidError(f"{self!r} is run by a room, and cannot be called. Give it to room.add(name, run=...).")


@dataclass
class Code:
    """`names` has every tool in order: those in `offers`, and built-in ones asked for by name."""

    function: Callable[..., Any] | None = None
    offers: dict[str, "Offer"] = field(default_factory=dict)
    servers: list[Any] = field(default_factory=list)
    names: tuple[str, ...] = ()
    fingerprint: Fingerprint | None = None


def function_code(function: Callable[..., Any]) -> Code:
    if isinstance(function, Outside):
        return Code(function=function, fingerprint=Fingerprint(*function.identity))
    if not callable(function):
        raise InvalidError(f"run= must be a function that takes a turn, not {type(function).__name__}.")
    try:
        signature_of(function).bind(None)
    except TypeError:
        raise InvalidError(f"run= is called as fn(turn), but this one takes {spelt(signature_of(function))}.") from None
    except ValueError:  # A builtin with no signature.
        pass
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise InvalidError("run= must return its result, and this function yields. Use `return`.")
    return Code(function=function, fingerprint=Fingerprint(function))


def tool_code(tools: Iterable[Any], model: object) -> Code:
    """Check an agent's tools. A model object's own code and settings count towards the fingerprint."""
    tools = [tools] if callable(tools) or not isinstance(tools, Iterable) or isinstance(tools, str) else list(tools)
    functions = [each for name in ("function", "stream_function") if (each := getattr(model, name, None))]
    parts: list[object] = list(getattr(model, "script", functions))
    parts += [repr(settings)] if (settings := getattr(model, "settings", None)) else []
    code, names = Code(), []
    for each in tools:
        if isinstance(each, str):
            names.append(toolbox.built_in_name(each))
        elif hasattr(each, "direct_call_tool"):
            code.servers.append(each)
            parts.append(toolbox.server_identity(each))
        else:
            given = each if isinstance(each, Tool) else tool(each)
            if given.name in names or given.name in toolbox.RESERVED:
                raise InvalidError(f"There is already a tool named {given.name!r}. Use teamnb.tool(fn, name=...).")
            code.offers[given.name] = offers.from_tool(given)
            names.append(given.name)
            parts += [given.function, given.name, given.approve]
    code.names = tuple(names)
    code.fingerprint = Fingerprint(*parts) if parts else None
    return code

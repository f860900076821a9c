"""From the arguments of `room.add` and `hub.agent` to what is stored and what is kept in memory."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, NamedTuple, TypedDict

from teamnb.agents import code as agent_code
from teamnb.agents import connections
from teamnb.agents.code import Code
from teamnb.agents.connections import Connection
from teamnb.api.arguments import several, text_of
from teamnb.api.engine import Engine
from teamnb.domain import names
from teamnb.domain.errors import InvalidError, NotFoundError, SetupError
from teamnb.domain.records import AgentSpec, ModelSpec
from teamnb.operations import agents
lazy from teamnb.agents.toolbox import BUILT_IN

_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")


class Options(TypedDict, total=False):
    """The less common arguments of `room.add` and `hub.agent`."""

    description: str
    workspace: str | os.PathLike[str] | None
    denied_tools: Iterable[str]
    reasoning: str | None
    temperature: float | None
    max_tokens: int | None
    context_window: int | None
    price: tuple[float, float] | None


class Definition(NamedTuple):
    spec: AgentSpec
    code: Code
    connection: Connection | None


def define(
    engine: Engine,
    held_as: str,
    instructions: str,
    model: Any,
    base_url: str | None,
    api_key: str | None,
    tools: Iterable[Any],
    run: Callable[..., Any] | None,
    permission: str,
    options: Options,
    lasting: str | None = None,
) -> Definition:
    """`lasting` names an agent of the hub. It may be meant for a replay, so its model need not be usable yet."""
    for name in options.keys() - Options.__annotations__.keys():
        known = ["model", "base_url", "api_key", "tools", "run", "permission", *Options.__annotations__]
        raise InvalidError(f"An agent has no option {name!r}. {names.suggestion(name, known, 'Options')}")
    settings, executor = engine.store.settings, engine.controller.executor
    model_spec, connection, lack = None, None, None
    if run is not None:
        if model is not None or base_url or api_key or tools:
            raise InvalidError("A member is either a function (run=) or a model with tools, so give only one of them.")
        code = agent_code.function_code(run)
    else:
        if base_url and model is None and connections.is_embedded(settings.model):
            raise InvalidError("base_url= needs model= too: the name that the server knows the model by.")
        chosen = settings.model if model is None else model
        try:
            model_spec, connection = executor.connect(chosen, base_url, api_key, options.get("price"), held_as)
        except SetupError as error:
            if lasting is None:
                raise
            model_spec, lack = _unusable(engine, lasting, chosen.strip()), str(error)
        code = agent_code.tool_code(tools, model)
    executor.check(code)
    workspace, reasoning = options.get("workspace"), options.get("reasoning")
    spec = AgentSpec(
        instructions=text_of(instructions, "The instructions"),
        description=text_of(options.get("description", ""), "The description"),
        model=model_spec,
        code=code.fingerprint.current() if code.fingerprint else None,
        tools=code.names,
        denied_tools=_denied(options.get("denied_tools"), code),
        permission=permission,
        workspace=None if workspace is None else _folder(workspace),
        reasoning=reasoning and names.one_of(reasoning, _EFFORTS, "reasoning effort"),
        temperature=_number(options, "temperature", 0, int | float),
        max_tokens=_number(options, "max_tokens", 1, int),
        context_window=_number(options, "context_window", 256, int),
        unmetered=isinstance(run, agent_code.Outside) and run.runs_here,
    )
    if lasting:
        engine.store.holder.lacking[names.fold(lasting)] = lack or ""
    return Definition(spec, code, connection)


def _unusable(engine: Engine, agent: str, model: str) -> ModelSpec:
    """The stored model, if it has this name, so that the agent's live rooms go on in processes that can run it."""
    with suppress(NotFoundError):
        stored = engine.channel.call(agents.agent_read, agent).spec.model
        if stored and (stored.name, stored.base_url, stored.held_as) == (model, None, None):
            return stored
    # No process holds a key under this name, so none calls the model.
    return ModelSpec(model, held_as=f"0/{names.fold(agent)}")


def _denied(given: Any, code: Code) -> tuple[str, ...]:
    denied = tuple(text_of(each, "A name in denied_tools") for each in several(given))
    # A misspelt name would leave the tool on offer. An MCP server's tools are not known until it starts.
    if denied and not code.servers:
        for name in denied:
            names.one_of(name, (*code.names, *BUILT_IN), "tool")
    return denied


def _folder(workspace: Any) -> str:
    if not isinstance(workspace, str | os.PathLike) or os.path.isfile(os.path.expanduser(workspace)):
        raise InvalidError(f"workspace={workspace!r}: give the path of a folder.")
    return os.path.realpath(os.path.expanduser(workspace))


def _number(options: Options, name: str, least: int, kind: Any) -> Any:
    value: Any = options.get(name)
    if value is not None and (isinstance(value, bool) or not isinstance(value, kind) or not least <= value < 2**31):
        raise InvalidError(f"{name}={value!r}: give a {'whole ' * (kind is int)}number, {least} or more.")
    return value

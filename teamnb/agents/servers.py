"""MCP servers as an agent's tools: what identifies one, what its tools are called, and which of them ask first."""

import hashlib
import itertools
import json
import os
import re
from collections.abc import Container, Iterable
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from pydantic_ai.tools import ToolDefinition

from teamnb.agents import toolbox
from teamnb.agents.offers import Offer
from teamnb.agents.server_link import Link, label_of
from teamnb.domain import secrets
from teamnb.domain.errors import InvalidError
from teamnb.operations.toolcalls import Gate

_SECRET_NAME = re.compile(r"key|token|secret|passw|auth(?!or\b)|credential|cookie|signature", re.IGNORECASE)
_SCRIPTS = (".py", ".js", ".mjs", ".ts")


def identity(server: Any) -> str:
    """The same in every process for the same server, whatever its keys. Those are noted, to be kept out of records."""
    transport = server.client.transport
    if server.process_tool_call or getattr(server, "_resolves_per_run", False):
        raise InvalidError(
            "This MCPToolset has process_tool_call=, or a function for auth= or headers=. Those need a pydantic-ai "
            "run, so teamnb cannot honour them. Give plain values, or wrap the call in a function tool."
        )
    if hasattr(transport, "config"):
        raise InvalidError("Give each MCP server its own MCPToolset, made from a URL, a script or a transport.")
    url, arguments = urlsplit(str(getattr(transport, "url", ""))), list(getattr(transport, "args", ()))
    secrets.remember(url.password or "")
    named = [*parse_qsl(url.query), *(getattr(transport, "env", None) or {}).items()]
    named += (getattr(transport, "headers", None) or {}).items()
    folder = Path(getattr(transport, "cwd", None) or "")
    scripts = [folder / each for each in arguments if each.endswith(_SCRIPTS) and os.path.isfile(folder / each)]
    parts = [label_of(server), url.path, folder, arguments, _public(named), [each.read_bytes() for each in scripts]]
    # A digest, since an argument or a path can be a secret too.
    return "mcp:" + hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()


def _public(named: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    public = []
    for name, value in named:
        if _SECRET_NAME.search(name):
            secrets.remember(value.removeprefix("Bearer ").strip())
        else:
            public.append((name, value))
    return sorted(public)


async def offers_of(needs: toolbox.Needs, servers: list[Any]) -> dict[str, Offer]:
    """The tools of a member's servers, which are started if they are not running."""
    member, contexts = needs.claim.member, needs.stage.contexts
    assert member.spec
    for name, child in list(needs.context.children.items()):
        if isinstance(child, Link) and not any(child.source is each for each in servers):
            contexts.release(needs.context, name)
    taken = {*toolbox.BUILT_IN, *toolbox.RESERVED, *needs.stage.outfit.code(member).offers}
    found = {}
    for server in servers:
        link = await contexts.child(needs, id(server), partial(Link, server), shared=True)
        for tool in await link.tools():
            name = _free_name(tool.name, taken)
            taken.add(name)
            if not {name, tool.name} & set(member.spec.denied_tools):
                schema = {"type": "object", "properties": {}} | tool.input_schema
                definition = ToolDefinition(
                    name=name, description=tool.description, parameters_json_schema=schema, strict=False
                )
                gate = _gate(tool.annotations, member.spec.permission)
                found[name] = Offer(definition, dict, partial(link.call, tool.name), gate=gate)
    return found


def _free_name(name: str, taken: Container[str]) -> str:
    """A name that providers accept, and that cannot pass for another tool."""
    legal = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    plain = [legal] if re.match(r"[A-Za-z_]", legal) else []
    marked = (f"mcp{number if number > 1 else ''}_{legal}" for number in itertools.count(1))
    return next(each[:64] for each in itertools.chain(plain, marked) if each[:64] not in taken)


def _gate(hints: Any, permission: str) -> Gate:
    """Giving an agent a server is consent to its ordinary tools, as with a function. The hints narrow that."""
    reads = bool(hints and hints.read_only_hint)
    destroys = bool(hints and hints.destructive_hint)
    unasked = reads or permission == "full" or (permission == "workspace" and not destroys)
    return Gate(None if unasked else "approval", repeatable=reads or bool(hints and hints.idempotent_hint))

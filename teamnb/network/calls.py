"""JSON-RPC frames, as a hub reads and answers them for its members and for its workers."""

import json
import re
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError

from teamnb.domain import secrets
from teamnb.domain.errors import InvalidError, TeamError
from teamnb.domain.records import Actor, ModelSpec
from teamnb.domain.settings import Settings
from teamnb.network.protocol import SHARED_SETTINGS

MALFORMED, NO_SUCH_METHOD, INTERNAL, REFUSED = -32600, -32601, -32603, -32000
_START = re.compile(r'\{"jsonrpc":"2\.0","id":(\d{1,18}),')


class _Holding(BaseModel):
    code: dict[int, tuple[str, str]] = {}
    models: list[ModelSpec] = []


class Call(BaseModel):
    jsonrpc: Literal["2.0"]
    id: int = Field(ge=0, lt=2**62)
    method: str
    params: dict[str, Any] = {}
    # Beyond JSON-RPC: the run that is calling, the caller's oldest unanswered call, and what it holds in memory.
    run: int | None = Field(None, gt=0, lt=2**62)
    oldest: int = Field(0, ge=0, lt=2**62)
    holding: _Holding = _Holding()


def read(frame: str | bytes) -> Call | str:
    """The call, or else the answer that refuses it."""
    try:
        return Call.model_validate_json(frame)
    except ValidationError as error:
        problem = InvalidError(f"The hub cannot read this as a JSON-RPC 2.0 call: {error.errors()[0]['msg']}.")
    # A caller waits for the answer that has its id, however long that takes.
    start = _START.match(frame) if isinstance(frame, str) else None
    return failure(int(start[1]) if start else None, problem, MALFORMED)


def success(id: int, result: str) -> str:
    return f'{{"jsonrpc":"2.0","id":{id},"result":{result}}}'


def failure(id: int | None, error: TeamError, code: int) -> str:
    body = {"code": code, "message": secrets.redact(str(error)), "data": {"type": type(error).__name__}}
    return json.dumps({"jsonrpc": "2.0", "id": id, "error": body})


def notice(method: str, **params: object) -> str:
    return json.dumps({"jsonrpc": "2.0", "method": method, "params": params})


def hello(caller: Actor, settings: Settings) -> str:
    shared = {name: getattr(settings, name) for name in SHARED_SETTINGS}
    return notice("hello", room=caller.room, member=caller.member, settings=shared)

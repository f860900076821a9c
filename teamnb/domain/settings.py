"""A hub's settings: their defaults, their bounds and what each one means."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from os import PathLike, fspath
from typing import Any

lazy from pydantic_core import SchemaValidator, ValidationError

from teamnb.domain.errors import InvalidError
from teamnb.domain.names import suggestion


def _setting(default: Any, meaning: str, kind: str, **bounds: object) -> Any:
    schema = {"type": kind, **bounds} | ({"allow_inf_nan": False} if kind == "float" else {})
    if default is None:
        schema = {"type": "nullable", "schema": schema}
    return field(default=default, metadata={"meaning": meaning, "schema": schema})


def _count(default: int | None, meaning: str, least: int = 1) -> Any:
    return _setting(default, meaning, "int", ge=least, lt=2**62)


def _seconds(default: float | None, meaning: str) -> Any:
    return _setting(default, meaning, "float", gt=0)


def _text(meaning: str) -> Any:
    return _setting(None, meaning, "str", min_length=1)


@dataclass(slots=True)
class Settings:
    """Pass these to `Hub(...)`, set them as `TEAMNB_<NAME>`, or change them on `hub.settings`."""

    model: str = _setting("local", "The model of agents that name none.", "str", min_length=1)
    max_concurrent_runs: int = _count(32, "Runs at once in this process, across rooms.")
    max_attempts: int = _count(2, "Attempts in all when a task fails for a technical reason.")
    retry_delay: float = _setting(1.0, "Seconds before a second attempt; it doubles after.", "float", ge=0)
    lease: float = _seconds(60.0, "Seconds without a heartbeat before a process's runs are reclaimed.")
    on_lost: str = _setting(
        "retry", "What a lost lease does to its task: `retry` or `fail`.", "literal", expected=["retry", "fail"]
    )
    model_silence_timeout: float = _seconds(600.0, "Seconds a model may send nothing.")
    run_timeout: float | None = _seconds(None, "Seconds one run may take.")
    max_rate_limit_wait: float = _seconds(600.0, "Seconds one model call may wait out rate limits.")
    max_steps: int = _count(50, "Model calls in one run.")
    max_members: int = _count(256, "Members in a room.")
    max_agents: int = _count(10_000, "Agents in a hub.")
    max_rooms: int = _count(10_000, "Rooms in a hub.")
    max_tasks: int = _count(1_000_000, "Tasks in a room.")
    max_message_chars: int = _count(200_000, "Characters in a message, a task's text or instructions.")
    max_result_chars: int = _count(2_000_000, "Characters in a task's stored result.")
    max_relays: int = _count(20, "Times agents may wake each other for one request by a person.", 0)
    agent_message_gap: float = _setting(3.0, "Seconds between wake-ups of one agent by another.", "float", ge=0)
    max_delegated_tasks: int = _count(64, "Tasks that agents may assign or retry for one request.", 0)
    proposal_timeout: float = _seconds(120.0, "Seconds before an unanswered team proposal is declined.")
    history_in_prompt: int = _count(10, "Unseen room messages shown to a run.", 0)
    max_attachments: int = _count(20, "Files in a message.", 0)
    max_attachment_bytes: int = _count(50 * 2**20, "Bytes of files in a message.", 0)
    python_timeout: float = _seconds(120.0, "Seconds one `run_python` execution may take.")
    max_idle_contexts: int = _count(12, "Idle contexts, with their child processes, kept in memory.", 0)
    max_live_contexts: int = _count(64, "Contexts that may have child processes at once.")
    server_name: str | None = _text(
        "The name or address by which members reach this hub, if not the one it listens on."
    )
    tls_certificate: str | None = _text("A PEM file to serve with, in place of one from the hub's own authority.")
    tls_key: str | None = _text("The key of `tls_certificate`, if it is in a file of its own.")
    tls_authority: str | None = _text("The authority that signed `tls_certificate`, unless members' systems trust it.")
    max_frame_bytes: int = _count(72 * 2**20, "Bytes in one call from a member elsewhere.", 2**16)
    reconnect_timeout: float = _seconds(60.0, "Seconds a call waits for a hub that cannot be reached.")
    cluster_address: str | None = _text("`host` or `host:port` on which to listen for a cluster's workers.")
    worker_timeout: float = _seconds(300.0, "Seconds a run waits for a worker before its room is paused.")
    keep_events: int | None = _count(None, "Newest events kept in a room. Unset keeps all.")
    keep_messages: int | None = _count(None, "Newest messages kept in a room. Unset keeps all.")
    keep_runs: int | None = _count(None, "Newest runs kept in a room. Unset keeps all.")

    def __setattr__(self, name: str, value: object) -> None:
        if name not in _FIELDS:
            raise InvalidError(f"No setting {name!r}. {suggestion(name, _FIELDS, 'Settings')}")
        if isinstance(value, PathLike):
            value = fspath(value)
        if value is not _FIELDS[name].default:
            value = _validated(name, value, name)
        object.__setattr__(self, name, value)


_FIELDS = {each.name: each for each in fields(Settings)}


def _validated(name: str, value: object, source: str) -> object:
    meaning, schema = _FIELDS[name].metadata["meaning"], _FIELDS[name].metadata["schema"]
    try:
        return SchemaValidator(schema).validate_python(value, strict=isinstance(value, bool))
    except ValidationError as error:
        raise InvalidError(f"{source}={value!r}: {error.errors()[0]['msg']}. ({meaning})") from None


def load_settings(given: Mapping[str, object], environment: Mapping[str, str]) -> Settings:
    """Arguments win over `TEAMNB_*` variables, which win over the defaults."""
    settings = Settings()
    for name in _FIELDS.keys() - given.keys():
        variable = f"TEAMNB_{name.upper()}"
        if text := environment.get(variable, "").strip():
            setattr(settings, name, _validated(name, text, variable))
    for name, value in given.items():
        setattr(settings, name, value)
    return settings

"""Writes reference.md from the code: `python docs/generate.py`."""

from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any

from teamnb import Settings, commands
from teamnb.agents import offers, toolbox, workspace
from teamnb.domain.states import STOP_REASONS
from teamnb.operations.tools import TOOLS

PAGE = Path(__file__).with_name("reference.md")


def table(headings: list[str], rows: Iterable[Iterable[object]]) -> str:
    lines = [headings, ["---"] * len(headings), *([str(cell).replace("|", "\\|") for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def settings() -> str:
    rows = (
        [f"`{each.name}`", "unset" if each.default is None else f"`{each.default}`", each.metadata["meaning"]]
        for each in fields(Settings)
    )
    return table(["Setting", "Default", "Meaning"], rows)


def tools() -> str:
    def signature(name: str, schema: dict[str, Any]) -> str:
        required, properties = schema.get("required", ()), schema.get("properties", {})
        return f"`{name}({', '.join(each + '?' * (each not in required) for each in properties)})`"

    functions = (toolbox.task_report, toolbox.question_ask, *TOOLS.values())
    found = [
        *map(offers.from_signature, functions),
        *map(workspace.declared, ("read_file", "write_file", "run_python")),
    ]
    definitions = [offer.definition for offer in found]
    rows = ([signature(each.name, each.parameters_json_schema), each.description] for each in definitions)
    return table(["Tool", "What the model is told"], rows)


def stop_reasons() -> str:
    rows = ([f"`{reason}`", each.run, each.task, each.failure or ""] for reason, each in STOP_REASONS.items())
    return table(["Stop reason", "Run", "Task", "Failure"], rows)


def page() -> str:
    return f"""\
# Reference

Generated from the code by `docs/generate.py`. The frames' columns are in [frames.md](frames.md), and each method's
arguments are in its docstring (Shift-Tab).

## Settings

Pass one to `Hub(...)`, set it as `TEAMNB_<NAME>`, or change it on `hub.settings`.

{settings()}

## Commands

They work in `room.command(...)`, `%team`, the board's composer, and a shell: `teamnb /team-status --room NAME`.

{table(["Command", "What it does"], ([f"`{each.usage}`", each.help] for each in commands.COMMANDS))}

## Built-in tools

A run is offered only those that its role and its work need. Name others in `tools=`, or withhold any with
`denied_tools=`. A `?` marks an optional argument.

{tools()}

## Stop reasons

Every run ends with one. A `technical` failure is retried up to `max_attempts` before its task fails. A `suspended` run
costs no attempt.

{stop_reasons()}
"""


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")

"""Members on the strict provider, in each of the wire formats that it speaks."""

import json

import pytest

NAMES = {"responses": "openai:gpt-6.1-sol", "messages": "anthropic:claude-haiku-4-5"}

# The start of a script that is given `json.dumps(model)` as its first argument.
PRELUDE = """
import json, os, signal, sys, time
from pathlib import Path
import teamnb

model = json.loads(sys.argv[1])
hub = teamnb.Hub(retry_delay=0.01)
room = hub.room("Lab")

def append(line: str) -> str:
    with open("effects.txt", "a") as file:
        file.write(line + "\\n")
    if os.environ.get("DIE_AFTER") == line:
        os.kill(os.getpid(), signal.SIGKILL)
    return "appended " + line
"""

every_format = pytest.mark.parametrize("model", ["chat", *NAMES], indirect=True)


def arguments_for(format, provider, monkeypatch):
    """What to pass to `room.add`."""
    if format == "chat":
        return {"model": "strict", "base_url": provider.url}
    for variable, value in provider.environment.items():
        monkeypatch.setenv(variable, value)
    return {"model": NAMES[format]}


def start(scripts, model, code, **environment):
    """Start a script that has `room`, `model` and the tool `append`. `code` is not indented."""
    return scripts.start(PRELUDE + code, json.dumps(model), env=environment)

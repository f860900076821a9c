"""How a room that replays a recording is named, and what stands in for its members' models."""

from pathlib import PureWindowsPath

from teamnb.domain.records import ModelSpec

SUFFIX = " (replay)"
_SCHEME = "replay:"


def model(name: str, recording: str) -> ModelSpec:
    """A model that only a process with the recording can run. It has no address at which to call anything."""
    return ModelSpec(portable(name), _SCHEME + recording, _SCHEME + recording, price_in=0, price_out=0)


def portable(name: str) -> str:
    """A model's name without the folder that its file is in."""
    is_file = name.lower().endswith(".gguf")
    return "local:" * name.startswith("local:") + PureWindowsPath(name.removeprefix("local:")).name if is_file else name

"""How a room that replays a recording is named, and what stands in for its models and its budget."""

from pathlib import PureWindowsPath

from teamnb.domain.records import ModelSpec

SUFFIX = " (replay)"
_SCHEME = "replay:"

# A budget's dollars, tokens and runs.
Caps = tuple[float | None, int | None, int | None]


def model(name: str, recording: str) -> ModelSpec:
    """A model that only a process with the recording can run. It has no address at which to call anything."""
    return ModelSpec(portable(name), _SCHEME + recording, _SCHEME + recording, price_in=0, price_out=0)


def portable(name: str) -> str:
    """A model's name without the folder that its file is in."""
    is_file = name.lower().endswith(".gguf")
    return "local:" * name.startswith("local:") + PureWindowsPath(name.removeprefix("local:")).name if is_file else name


def is_within(budget: Caps, other: Caps) -> bool:
    """Whether a budget has each of another's caps, and none higher. One that was computed may differ by rounding."""
    caps = zip(budget, other, strict=True)
    return all(cap is None or (own is not None and own <= cap * (1 + 1e-12)) for own, cap in caps)

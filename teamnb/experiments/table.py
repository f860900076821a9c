"""Trials' results as a frame."""

from typing import Any

import pandas as pd

from teamnb.experiments.grid import Trial
from teamnb.frames.building import decoded
from teamnb.operations.trials import Result

_DTYPES = {
    "calls": "int64",
    "input_tokens": "Int64",
    "output_tokens": "Int64",
    "tokens": "Int64",
    "cost": "Float64",
    "live_cost": "Float64",
    "duration": "timedelta64[us]",
    "stop_reason": "category",
    "error": "string",
    "room": "string",
    "reused": "bool",
    "replayed": "bool",
}


def trials_frame(done: list[tuple[Trial, Result, bool]]) -> pd.DataFrame:
    """Parameters, `repeat`, what the function returned, then the rest. A name that is taken gets a suffix."""
    facts = pd.DataFrame([_facts(result, reused) for _, result, reused in done], columns=list(_DTYPES)).astype(_DTYPES)
    repeats = pd.DataFrame({"repeat": [trial.repeat for trial, *_ in done]}, dtype="int64")
    scores = pd.DataFrame([decoded(result.value) or {} for _, result, _ in done], index=facts.index)
    if not any(result.value for _, result, _ in done):
        scores["score"] = float("nan")
    params = pd.DataFrame([trial.params for trial, *_ in done], index=facts.index)
    params = _renamed(params, {*facts, *repeats}, "_param")
    return pd.concat([params, repeats, _renamed(scores, {*facts, *repeats, *params}, "_score"), facts], axis=1)


def _facts(result: Result, reused: bool) -> dict[str, Any]:
    inputs, outputs = result.input_tokens, result.output_tokens
    tokens = None if inputs is None or outputs is None else inputs + outputs
    duration = pd.Timedelta(microseconds=round(result.seconds * 1e6))
    return result._asdict() | {"tokens": tokens, "duration": duration, "reused": reused}


def _renamed(frame: pd.DataFrame, taken: set[Any], suffix: str) -> pd.DataFrame:
    def free(name: str) -> str:
        new = name
        while new in taken or (new != name and new in frame):
            new += suffix
        return new

    return frame.rename(columns=free)

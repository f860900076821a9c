"""A batch's results as columns beside its input."""

import dataclasses
import datetime as dt
from collections.abc import Container, Mapping
from enum import Enum
from typing import Any

import numpy as np
import pandas as pd

from teamnb.frames.building import decoded, objects, words
from teamnb.operations.batches import RowStatus

Schema = dict[str, Any]

# JSON type: the dtype of its column, and the classes that the dtype holds without loss.
_DTYPES: dict[str, tuple[Any, set[type]]] = {
    "boolean": ("boolean", {bool}),
    "integer": ("Int64", {int}),
    "number": ("Float64", {int, float}),
    "string": ("string", {str}),
}


def joined(table: pd.DataFrame, statuses: list[RowStatus], output: Any, schema: Schema | None) -> pd.DataFrame:
    """The input's columns, the output's, then `state`, `error` and `task`. The later of two keeps a shared name."""
    status = {
        "state": words([each.state for each in statuses]),
        "error": pd.array([each.reason for each in statuses], dtype="string"),
        "task": np.array([each.id for each in statuses], np.int64),
    }
    results = _result_columns([decoded(each.result) for each in statuses], output, schema or {})
    added = dict(zip(_apart(list(results), status, "_output"), results.values(), strict=True)) | status
    whole = pd.concat([table.reset_index(drop=True), pd.DataFrame(added)], axis=1, ignore_index=True)
    whole.columns = pd.Index([*_apart(table.columns.tolist(), added, "_input"), *added], tupleize_cols=False)
    whole.index = table.index
    return whole


def _apart(names: list[Any], taken: Container[str], suffix: str) -> list[Any]:
    def renamed(name: str) -> str:
        name += suffix
        return renamed(name) if name in taken or name in names else name

    return [renamed(name) if name in taken else name for name in names]


def _result_columns(results: list[Any], output: Any, schema: Schema) -> dict[str, Any]:
    if hasattr(output, "model_json_schema"):  # Columns are named as attributes are, whatever their aliases.
        schema = output.model_json_schema(by_alias=False)
    fields = _resolved(schema, schema).get("properties")
    if not fields:
        return {"result": _column([_bare(each) for each in results], _resolved(schema, schema))}
    records = [_record(each) for each in results]
    names = dict.fromkeys([*fields, *(name for record in records for name in record)])
    return {
        name: _column([_bare(record.get(name)) for record in records], _resolved(fields.get(name), schema))
        for name in names
    }


def _resolved(node: Any, root: Schema) -> Schema:
    """A field's schema with references followed, and without the `null` that makes it optional."""
    for _ in range(10):
        if not isinstance(node, dict):
            break
        options = [each for each in node.get("anyOf", ()) if each != {"type": "null"}]
        if "$ref" in node:
            node = root.get("$defs", {}).get(node["$ref"].rpartition("/")[2])
        elif len(options) == 1:
            node = options[0]
        else:
            return node
    return {}


def _record(result: Any) -> Mapping[str, Any]:
    result = _bare(result)
    if dataclasses.is_dataclass(result):
        return {field.name: getattr(result, field.name) for field in dataclasses.fields(result)}
    return dict(result or {})


def _bare(value: Any) -> Any:
    if getattr(type(value), "__pydantic_root_model__", False):
        return _bare(value.root)
    if isinstance(value, Enum):
        return value.value
    return value.item() if isinstance(value, np.number | np.bool_) else value


def _column(cells: list[Any], schema: Schema) -> Any:
    """The dtype comes from the schema, so that it is the same before any row has finished."""
    classes = set(map(type, cells)) - {type(None)}
    choices = [each for each in schema.get("enum", ()) if each is not None]
    if choices and all(type(each) is str for each in choices) and classes <= {str} and set(cells) <= {None, *choices}:
        return pd.Categorical(cells, categories=list(dict.fromkeys(choices)))
    if classes == {dt.datetime} or classes == {dt.timedelta}:
        return objects(cells).infer_objects()
    declared = str(schema.get("type"))
    for kind in [declared] if declared in _DTYPES else _DTYPES if classes else ():
        dtype, holds = _DTYPES[kind]
        largest = 2**63 if kind == "integer" else 2**53
        if classes <= holds and all(abs(cell) < largest for cell in cells if type(cell) is int):
            return pd.array(cells, dtype=dtype)
    return objects(cells)

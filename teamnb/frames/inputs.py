"""A user's table as the tasks of a batch."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from teamnb.domain import values
from teamnb.domain.errors import InvalidError, LimitError
from teamnb.domain.templates import Template
from teamnb.operations.assigning import Draft
from teamnb.operations.batches import Target

_BLANK = "(blank)"


def table_of(given: object) -> pd.DataFrame:
    """A copy, so that later edits cannot put a result beside the wrong input."""
    if isinstance(given, pd.Series):
        return given.to_frame("value" if given.name is None else given.name).copy()
    if not isinstance(given, pd.DataFrame):
        raise InvalidError(
            f"map takes a pandas DataFrame or Series, not {type(given).__name__}. Wrap it in pandas.DataFrame(...)."
        )
    return given.copy()


def drafts_for(table: pd.DataFrame, text: str, missing: str, target: Target, common: Draft) -> list[Draft]:
    """A draft for each row. Nothing in one depends on the row's position or index."""
    if len(table) > target.max_tasks:
        raise LimitError(
            f"The table has {len(table):,} rows, and max_tasks is {target.max_tasks:,}. Raise that setting."
        )
    labels = table.columns.tolist()
    template = Template(text, [str(label) for label in labels], missing)
    _check_columns(table, text, template, target)
    drafts: list[Draft] = []
    try:
        for row in _rows(table, range(len(labels)) if target.is_function else template.used):
            sent = _sendable(template.render(row), target)
            # A model is sent its task's inputs, so the other columns, which may hold the answer, must not be there.
            inputs = values.encode(dict(zip(labels, row, strict=True))) if target.is_function else None
            drafts.append(common._replace(text=sent, inputs=inputs, is_row=target.is_function))
    except (InvalidError, LimitError) as error:
        label = table.index[len(drafts) : len(drafts) + 1].tolist()[0]
        raise type(error)(f"Row {label!r} (position {len(drafts):,}): {error} Nothing was queued.") from None
    return drafts


def _check_columns(table: pd.DataFrame, text: str, template: Template, target: Target) -> None:
    if not text.strip():
        raise InvalidError("The template needs some text that says what to do with a row.")
    if target.is_function and table.columns.has_duplicates:
        twice = table.columns[table.columns.duplicated()][0]
        raise InvalidError(f"Several columns are called {twice!r}, so a row cannot be a dict. Rename them.")
    if not target.is_function and not template.used and len(table.columns):
        raise InvalidError(
            f"The template names no column, so {target.name!r} would be sent the same text for every row. Name one, "
            f"as in {{{table.columns[0]}}}. To sample one prompt many times, map over a table with no columns."
        )


def _sendable(text: str, target: Target) -> str:
    if len(text) > target.max_chars:
        raise LimitError(
            f"Its text has {len(text):,} characters, and max_message_chars is {target.max_chars:,}. "
            "Shorten it, or raise that."
        )
    if not text.isascii() and (half := values.SURROGATE.search(text)):
        raise InvalidError(f"Its text holds {half.group()!r}, which is not valid Unicode. Clean that cell.")
    return text if text.strip() else _BLANK


def _rows(table: pd.DataFrame, needed: range | list[int]) -> Iterator[tuple[Any, ...]]:
    """Read by column, since a row as a Series would turn whole numbers into floats."""
    unused = [None] * len(table)
    columns = [_cells(table.iloc[:, index]) if index in needed else unused for index in range(table.shape[1])]
    return zip(*columns, strict=True) if columns else iter([()] * len(table))


def _cells(column: pd.Series[Any]) -> list[Any]:
    """Plain Python values, with None for every kind of missing one."""
    cells = column.tolist()
    if str(column.dtype).lower() == "float32":  # Widened as it is, 0.1 would read 0.10000000149011612.
        cells = [float(str(each)) for each in column.to_numpy(np.float32, na_value=np.nan)]
    return [None if gap else _plain(cell) for cell, gap in zip(cells, column.isna().tolist(), strict=True)]


def _plain(cell: Any) -> Any:
    return cell.item() if isinstance(cell, np.number | np.bool_ | np.str_) else cell

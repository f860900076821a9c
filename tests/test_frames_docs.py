"""The column reference in docs/frames.md says what the code does."""

from pathlib import Path

import pytest

from teamnb.frames.layouts import FOREIGN, TRANSCRIPT
from teamnb.operations.inspecting import STORY
from teamnb.operations.signs import SIGNS, WARNINGS
from teamnb.operations.table_columns import TABLES

PAGE = Path(__file__).parents[1] / "docs" / "frames.md"
LAYOUTS = {name: table.columns for name, table in TABLES.items()} | {
    "transcript": TRANSCRIPT,
    "warnings": WARNINGS,
    "task.story": STORY,
    "read_transcript": FOREIGN,
}
DTYPES = {
    **{"id": "int64", "count": "Int64", "money": "Float64", "flag": "bool", "text": "string"},
    **{"time": "datetime64[us, UTC]", "duration": "timedelta64[us]", "word": "category", "member": "category"},
}


def table(name, columns):
    rows = "".join(f"| `{each.name}` | {DTYPES.get(each.type, 'object')} | {each.meaning} |\n" for each in columns)
    return f"### `{name}`\n\n| Column | dtype | Meaning |\n|---|---|---|\n{rows}"


@pytest.mark.parametrize("name", LAYOUTS)
def test_the_reference_lists_each_column(name):
    assert table(name, LAYOUTS[name]) + "\n" in PAGE.read_text(encoding="utf-8") + "\n"


@pytest.mark.parametrize("name", [*TABLES, "warnings"])
def test_the_documented_dtypes_are_the_real_ones_and_the_docstring_lists_them(room, name):
    method = getattr(room.frames, name)
    assert method().dtypes.astype(str).to_dict() == {
        each.name: DTYPES.get(each.type, "object") for each in LAYOUTS[name]
    }
    assert all(f"{each.name}: {each.meaning}" in method.__doc__ for each in LAYOUTS[name])


def test_each_sign_is_described():
    assert all(f"| `{sign}` |" in PAGE.read_text(encoding="utf-8") for sign in SIGNS)

"""Other tools' logs as a frame."""

import os
import warnings
from pathlib import Path
from typing import Any

import pandas as pd

from teamnb.domain.errors import InvalidError
from teamnb.domain.values import SURROGATE
from teamnb.frames.building import objects, words
from teamnb.frames.layouts import FOREIGN
from teamnb.frames.logs.files import files_at, records_in
from teamnb.frames.logs.finding import conversations
from teamnb.frames.logs.messages import described


def read(path: str | os.PathLike[str], max_bytes: int) -> pd.DataFrame:
    root = Path(os.path.expanduser(path))
    rows: list[dict[str, Any]] = []
    barren: list[str] = []
    number = 0
    for file in files_at(root):
        name = file.relative_to(root).as_posix() if file != root else file.name
        for found in conversations(records_in(file, max_bytes), name, barren):
            shared = {"conversation": number, "file": name, "key": found.key, "record": found.record}
            rows += (shared | row | {"position": at} for at, row in enumerate(described(found.messages)))
            number += 1
    if barren and not number:
        raise InvalidError(
            f"{root} holds no messages. read_transcript takes objects with `role` and `content`, in lists that are "
            "bare or under any key of a record, and AutoGen's saved state."
        )
    if barren:
        places = ", ".join(barren[:5]) + f" and {len(barren) - 5:,} more" * (len(barren) > 5)
        warnings.warn(f"These hold no messages, so they have no rows: {places}.", stacklevel=3)
    return pd.DataFrame({each.name: _column(each.type, [row[each.name] for row in rows]) for each in FOREIGN})


def _column(type: str, cells: list[Any]) -> Any:
    if type in ("word", "text"):
        # JSON can hold half of a character, which pandas' strings cannot. `raw` keeps it.
        cells = [each and SURROGATE.sub("\ufffd", each) for each in cells]
        return words(cells) if type == "word" else pd.array(cells, dtype="string")
    return pd.Series(cells, dtype="int64") if type == "id" else objects(cells)

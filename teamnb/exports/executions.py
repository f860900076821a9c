"""What a `run_python` call showed, from its stored result."""

from typing import NamedTuple

from teamnb.domain import values
from teamnb.domain.tags import TAG


class Execution(NamedTuple):
    """Tables are in their stored form, and images are PNG in base 64."""

    text: str
    tables: list[str]
    images: list[str]
    error: str


def execution(stored: str) -> Execution:
    record = values.parse(stored)
    # A user's own tool may have that name.
    if not isinstance(record, dict) or not all(isinstance(record.get(each), list) for each in ("tables", "images")):
        return Execution("", [stored], [], "")
    images = [each["value"] for each in record["images"] if isinstance(each, dict) and each.get(TAG) == "bytes"]
    pngs = [each for each in images if str(each).startswith("iVBORw0KGgo")]
    tables = [values.dump(each) for each in record["tables"]]
    return Execution(str(record.get("text") or ""), tables, pngs, str(record.get("error") or ""))

"""Reading other tools' logs."""

import os

lazy import pandas

lazy from teamnb.frames import logs


def read_transcript(path: str | os.PathLike[str], *, max_bytes: int = 2**30) -> pandas.DataFrame:
    """Read another tool's log as a frame with one row for each message.

    It takes a JSON or JSONL file, or a folder of them. They may hold OpenAI-style messages, bare or under any key
    of each record, or AutoGen's saved state. A file of more than `max_bytes` is refused.

    The columns are `conversation`, `position`, `sender`, `role`, `text`, `tool_calls`, `tool`, `tool_call_id`,
    `file` and `key`, then `record` (the fields around the conversation) and `raw` (the whole message).
    """
    return logs.read(path, max_bytes)

"""A message's files, kept once in the home folder under a digest of their content."""

import hashlib
import json
import re
from collections.abc import Sequence
from pathlib import Path

from teamnb.domain import secrets
from teamnb.domain.errors import InvalidError, LimitError, NotFoundError
from teamnb.domain.settings import Settings
from teamnb.operations import messages, rows
from teamnb.operations.declare import Access, operation
from teamnb.store.home import unusable, write_atomically
from teamnb.store.transaction import Tx

FOLDER = "attachments"
_STORED = re.compile(rf"{FOLDER}/[0-9a-f]{{32}}/\w[\w.-]{{0,63}}")


def path_for(safe_name: str, content: bytes) -> str:
    return f"{FOLDER}/{hashlib.sha256(content).hexdigest()[:32]}/{safe_name}"


def is_path_for(path: str, content: bytes) -> bool:
    return bool(_STORED.fullmatch(path)) and path == path_for(path.rpartition("/")[2], content)


def holds_key(content: bytes) -> bool:
    return secrets.redact_bytes(content) != content


def check_limits(count: int, size: int, settings: Settings) -> None:
    if count > settings.max_attachments:
        raise LimitError(
            f"The message has {count:,} files, and max_attachments is {settings.max_attachments:,}. "
            "Send fewer, or raise that setting."
        )
    if size > settings.max_attachment_bytes:
        raise LimitError(
            f"The message's files have {size:,} bytes, and max_attachment_bytes is "
            f"{settings.max_attachment_bytes:,}. Send less, or raise that setting."
        )


def is_kept(home: Path, stored: str) -> bool:
    """False for any path that `keep` would not take, since a member or a hub elsewhere can write one."""
    return bool(_STORED.fullmatch(stored)) and (home / stored).is_file()


def locate(home: Path, stored: str) -> Path:
    if not is_kept(home, stored):
        raise NotFoundError(f"The attachment {stored[:200]!r} is not in the home folder. Send the file again.")
    return home / stored


def keep(home: Path, files: dict[str, bytes]) -> None:
    for path, content in files.items():
        if not is_path_for(path, content):
            raise InvalidError(f"{path[:200]!r} is not the path that this file is kept under. Send it with attach=.")
        if holds_key(content):
            raise InvalidError(f"{path.rpartition('/')[2]!r} holds an API key. Take that out, and attach it again.")
    try:
        for path, content in files.items():
            if not (home / path).exists():
                (home / FOLDER).mkdir(mode=0o700, exist_ok=True)
                (home / path).parent.mkdir(mode=0o700, exist_ok=True)
                write_atomically(home / path, content)
    except OSError as error:
        raise unusable(home, error) from None


def delete_messages(tx: Tx, where: str, *parameters: object) -> int:
    """Delete messages, with the files that no other message has, and say how many there were."""
    attached = "SELECT DISTINCT value FROM (SELECT attachments FROM messages WHERE {}), json_each(attachments)"
    theirs = set(tx.values(attached.format(where), *parameters))
    count = tx.write(f"DELETE FROM messages WHERE {where}", *parameters).rowcount
    unused = theirs and theirs.difference(tx.values(attached.format("attachments NOT NULL")))
    tx.discarded += [tx.home / path for path in unused if is_kept(tx.home, path)]
    return count


@operation(Access.SPEAK, when_closed=True)
def message_post(
    tx: Tx, text: str, to: Sequence[str] = (), files: dict[str, bytes] | None = None, key: str | None = None
) -> messages.Receipt:
    """Post a message, with files by their `path_for`. One that is refused leaves no file behind."""
    files = files or {}
    check_limits(len(files), sum(map(len, files.values())), tx.settings)
    receipt = messages.post(tx, text, to, list(files), key)
    keep(tx.home, files)
    return receipt


@operation(Access.READ, writes=False)
def attachment_read(tx: Tx, message: int, path: str) -> bytes:
    """One file of a message in the caller's room."""
    attached = tx.value("SELECT attachments FROM messages WHERE id = ? AND room = ?", message, tx.actor.room)
    if path not in json.loads(attached or "[]"):
        raise NotFoundError(f"No message {message} in {rows.room(tx).name!r} has the file {path[:200]!r}.")
    return locate(tx.home, path).read_bytes()

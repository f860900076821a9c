"""A message's files: read from the sender's disk, and copied into each recipient's workspace."""

import filecmp
import itertools
import os
import re
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from teamnb.agents import threads, workspace
from teamnb.domain.errors import InvalidError, NotFoundError
from teamnb.domain.records import Claim
from teamnb.domain.settings import Settings
from teamnb.operations import files
from teamnb.operations.channel import Channel
from teamnb.operations.files import FOLDER
from teamnb.store.home import is_absent, write_atomically
lazy from teamnb.agents import images
lazy from teamnb.agents.toolbox import Needs

type File = str | os.PathLike[str] | tuple[str, bytes]


def read(given: list[Any], settings: Settings) -> dict[str, bytes]:
    """Files, given as paths or `(name, bytes)` pairs, by the paths that the hub will keep them under."""
    if len(given) == 2 and isinstance(given[1], bytes):  # One pair, not wrapped in a list.
        given = [tuple(given)]
    try:
        sources = [_source(each) for each in given]
        size = sum(len(each) if isinstance(each, bytes) else each.stat().st_size for _, each in sources)
        files.check_limits(len(sources), size, settings)
        found = [(name, each if isinstance(each, bytes) else each.read_bytes()) for name, each in sources]
    except OSError as error:
        raise InvalidError(f"Cannot attach {error.filename!r}: {error.strerror}.") from None
    return {files.path_for(workspace.safe_name(re.split(r"[/\\]", name)[-1]), each): each for name, each in found}


def _source(file: Any) -> tuple[str, bytes | Path]:
    match file:
        case (str(name), bytes() | bytearray() | memoryview() as content):
            return name, bytes(content)
        case str() | os.PathLike():
            path = Path(os.path.expanduser(file))
            if is_absent(path):
                raise NotFoundError(f"Cannot attach {str(path)!r}: no such file. Paths start from {Path.cwd()}.")
            if not stat.S_ISREG(path.stat().st_mode):
                raise InvalidError(f"Cannot attach {str(path)!r}: it is not a plain file. Name each file, or zip them.")
            return path.name, path
    raise InvalidError(f"attach= takes paths and (name, bytes) pairs, not {type(file).__name__}. Save it to a file.")


def fetch(channel: Channel, message: int, stored: Iterable[str]) -> list[Path]:
    """A message's files on this machine. From a hub elsewhere, each is fetched once."""
    home, paths = channel.store.home, list(stored)
    for path in paths if channel.store.remote else ():
        if not files.is_kept(home, path):
            files.keep(home, {path: channel.call(files.attachment_read, message, path)})
    return [files.locate(home, path) for path in paths]


def receive(channel: Channel, claim: Claim, stored: Iterable[str]) -> list[Path]:
    """Copy a message's files into its recipient's workspace. Doing it again makes no second copy."""
    home, sources = channel.store.home, fetch(channel, claim.task.message or 0, stored)
    if not sources:
        return []
    root = workspace.folder_of(home, claim.member)
    folders = (root / f"{FOLDER}{f'-{number}' * (number > 1)}" for number in itertools.count(1))
    folder = next(each for each in folders if _can_hold(each, home))
    folder.mkdir(mode=0o700, exist_ok=True)
    return [_copy(source, folder) for source in sources]


def _can_hold(folder: Path, home: Path) -> bool:
    return not folder.is_symlink() and not folder.is_file() and folder not in (home, home / FOLDER)


def _copy(source: Path, folder: Path) -> Path:
    # The digest comes before any counter, so that the thousandth image.png is not compared with all the others.
    marks = itertools.chain([""], (f"-{source.parent.name[:6]}{f'-{n}' * (n > 1)}" for n in itertools.count(1)))
    while True:
        target = folder / f"{source.stem}{next(marks)}{source.suffix}"
        with suppress(FileExistsError):
            target.touch(mode=0o600, exist_ok=False)  # Takes the name, and follows no link.
            write_atomically(target, source.read_bytes())
            return target
        if target.is_file() and not target.is_symlink() and filecmp.cmp(source, target, shallow=False):
            return target


async def for_model(needs: Needs) -> dict[str, Any]:
    """A `note` that tells a model where a message's files are, and the `images` to send with it."""
    described: dict[str, Any] = await threads.in_thread(lambda: _describe(needs))
    return described


def _describe(needs: Needs) -> dict[str, Any]:
    home, stored = needs.stage.channel.store.home, needs.situation.attachments
    lines, shown = ["Attached, in your workspace:"], []
    for path, copy in zip(stored, receive(needs.stage.channel_for(needs.claim), needs.claim, stored), strict=True):
        # Small models read text only.
        image = None if needs.small else images.sendable(home / path)
        if image:
            shown.append(image.relative_to(home).as_posix())
        lines.append(f"- {copy.parent.name}/{copy.name} ({copy.stat().st_size:,} bytes{', shown here' * bool(image)})")
    return {"note": "\n".join(lines), "images": shown}

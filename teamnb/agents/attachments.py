"""A message's files: kept once in the home folder, by content, and copied into each recipient's workspace."""

import filecmp
import hashlib
import itertools
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import portalocker

from teamnb.agents import threads, workspace
from teamnb.domain.errors import InvalidError, LimitError, NotFoundError
from teamnb.domain.records import MemberRow
from teamnb.domain.settings import Settings
from teamnb.store.database import Store
from teamnb.store.home import open_private, unusable

if TYPE_CHECKING:
    from teamnb.agents.toolbox import Needs

File: TypeAlias = str | os.PathLike[str] | tuple[str, bytes]

_FOLDER = "attachments"
_STORED = re.compile(rf"{_FOLDER}/[0-9a-f]{{32}}/\w[\w.-]*")


def store(store: Store, paths: Iterable[File]) -> list[str]:
    """Keep files, given as paths or `(name, bytes)` pairs. Returns their paths relative to the home folder."""
    with storing(store, paths) as stored:
        return stored


@contextmanager
def storing(store: Store, paths: Iterable[File]) -> Iterator[list[str]]:
    """As `store`, but if the block raises, the files that were new are removed again."""
    contents = {_stored_path(name, content): content for name, content in _read(list(paths), store.settings)}
    if not contents:
        yield []
        return
    (store.home / _FOLDER).mkdir(mode=0o700, exist_ok=True)
    # Without the lock, a refused message could take back a file that another had just come to share.
    with open_private(store.home / _FOLDER / ".lock") as lock:
        portalocker.lock(lock, portalocker.LOCK_EX)
        new = [path for path in contents if not (store.home / path).exists()]
        try:
            for path in new:
                _write(store.home, path, contents[path])
            yield list(contents)
        except Exception:  # An interrupt may come after the message has been committed.
            for path in new:
                with suppress(OSError):
                    (store.home / path).unlink(missing_ok=True)
                    (store.home / path).parent.rmdir()
            raise


def _stored_path(name: str, content: bytes) -> str:
    name = workspace.safe_name(re.split(r"[/\\]", name)[-1])
    return f"{_FOLDER}/{hashlib.sha256(content).hexdigest()[:32]}/{name}"


def _write(home: Path, path: str, content: bytes) -> None:
    try:
        (home / path).parent.mkdir(mode=0o700, exist_ok=True)
        workspace.write_atomically(home / path, content)
    except OSError as error:
        raise unusable(home, error) from None


def _read(files: list[Any], settings: Settings) -> list[tuple[str, bytes]]:
    if len(files) == 2 and isinstance(files[1], bytes):  # One pair, not wrapped in a list.
        files = [tuple(files)]
    if len(files) > settings.max_attachments:
        raise LimitError(
            f"The message has {len(files):,} files, and max_attachments is {settings.max_attachments:,}. "
            "Send fewer, or raise that setting."
        )
    try:
        sources = [_source(each) for each in files]
        _check_size(sum(len(s) if isinstance(s, bytes) else s.stat().st_size for _, s in sources), settings)
        read = [(name, each if isinstance(each, bytes) else each.read_bytes()) for name, each in sources]
    except OSError as error:
        raise InvalidError(f"Cannot attach {error.filename!r}: {error.strerror}.") from None
    _check_size(sum(len(content) for _, content in read), settings)  # A file may have grown.
    return read


def _source(file: Any) -> tuple[str, bytes | Path]:
    match file:
        case (str(name), bytes() | bytearray() | memoryview() as content):
            return name, bytes(content)
        case str() | os.PathLike():
            path = Path(os.path.expanduser(file))
            if path.is_file():
                return path.name, path
            if path.exists():
                raise InvalidError(f"Cannot attach {str(path)!r}: it is not a plain file. Name each file, or zip them.")
            raise NotFoundError(f"Cannot attach {str(path)!r}: there is no such file. Paths start from {Path.cwd()}.")
    raise InvalidError(f"attach= takes paths and (name, bytes) pairs, not {type(file).__name__}. Save it to a file.")


def _check_size(size: int, settings: Settings) -> None:
    if size > settings.max_attachment_bytes:
        raise LimitError(
            f"The message's files have {size:,} bytes, and max_attachment_bytes is "
            f"{settings.max_attachment_bytes:,}. Send less, or raise that setting."
        )


def locate(home: Path, stored: str) -> Path:
    """The file behind a path that `store` gave. Any other path is refused, since a member can write one."""
    if not _STORED.fullmatch(stored) or not (home / stored).is_file():
        raise NotFoundError(f"The attachment {stored!r} is not in the home folder. Send the file again.")
    return home / stored


def receive(home: Path, member: MemberRow, stored: Iterable[str]) -> list[Path]:
    """Copy a message's files into a member's workspace. Doing it again makes no second copy."""
    sources = [locate(home, each) for each in stored]
    if not sources:
        return []
    root = workspace.folder_of(home, member)
    folders = (root / f"{_FOLDER}{f'-{number}' * (number > 1)}" for number in itertools.count(1))
    folder = next(each for each in folders if _can_hold(each, home))
    folder.mkdir(mode=0o700, exist_ok=True)
    return [_copy(source, folder) for source in sources]


def _can_hold(folder: Path, home: Path) -> bool:
    return not folder.is_symlink() and not folder.is_file() and folder not in (home, home / _FOLDER)


def _copy(source: Path, folder: Path) -> Path:
    # The digest comes before any counter, so that the thousandth image.png is not compared with all the others.
    marks = itertools.chain([""], (f"-{source.parent.name[:6]}{f'-{n}' * (n > 1)}" for n in itertools.count(1)))
    while True:
        target = folder / f"{source.stem}{next(marks)}{source.suffix}"
        with suppress(FileExistsError):
            target.touch(mode=0o600, exist_ok=False)  # Takes the name, and follows no link.
            workspace.write_atomically(target, source.read_bytes())
            return target
        if target.is_file() and not target.is_symlink() and filecmp.cmp(source, target, shallow=False):
            return target


async def for_model(needs: "Needs") -> dict[str, Any]:
    """A `note` that tells a model where a message's files are, and the `images` to send with it."""
    described: dict[str, Any] = await threads.in_thread(lambda: _describe(needs))
    return described


def _describe(needs: "Needs") -> dict[str, Any]:
    from teamnb.agents import images

    home, stored = needs.stage.channel.store.home, needs.situation.attachments
    lines, shown = ["Attached, in your workspace:"], []
    for path, copy in zip(stored, receive(home, needs.claim.member, stored), strict=True):
        # Small models read text only.
        image = None if needs.small else images.sendable(home / path)
        if image:
            shown.append(image.relative_to(home).as_posix())
        lines.append(f"- {copy.parent.name}/{copy.name} ({copy.stat().st_size:,} bytes{', shown here' * bool(image)})")
    return {"note": "\n".join(lines), "images": shown}

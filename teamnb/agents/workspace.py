"""An agent's folder, and the tools that work in it. What its permission does not allow asks a person."""

import os
import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from teamnb.agents import threads
from teamnb.domain.errors import InvalidError, NotAllowedError
from teamnb.domain.records import AgentSpec, MemberRow
from teamnb.operations.toolcalls import Gate
from teamnb.store.home import write_atomically
lazy from teamnb.agents import offers, python
lazy from teamnb.agents.offers import Offer
lazy from teamnb.agents.toolbox import Needs

_ALLOWED = {
    "read": {"read_file"},
    "workspace": {"read_file", "write_file"},
    "full": {"read_file", "write_file", "run_python"},
}
_LISTED = 200


def folder_of(home: Path, member: MemberRow) -> Path:
    if member.agent is None or member.spec is None:
        raise InvalidError(f"{member.name!r} is a person. Only agents have a workspace.")
    return folder_for(home, member.agent, member.spec)


def folder_for(home: Path, agent: int, spec: AgentSpec) -> Path:
    """The agent's workspace, created if need be. Its name in the home folder is its id, which never changes."""
    if spec.workspace:
        folder = Path(spec.workspace)
    else:
        (home / "workspaces").mkdir(mode=0o700, exist_ok=True)
        folder = home / "workspaces" / f"agent-{agent}"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder.resolve()


def inside(folder: Path, path: str, home: Path) -> Path:
    """`path` with its links followed, if that stays in the workspace and clear of the hub's own files."""
    target = Path(os.path.realpath(folder / path))
    if not target.is_relative_to(folder) or (
        target.is_relative_to(home) and not folder.is_relative_to(home / "workspaces")
    ):
        raise NotAllowedError(f"{path!r} is outside your workspace. Use a relative path inside it.")
    return target


class _Files:
    def __init__(self, home: Path, member: MemberRow, limit: int) -> None:
        self._home, self._member, self._limit = home, member, limit

    def _find(self, path: str) -> Path:
        return inside(folder_of(self._home, self._member), path, self._home)

    def read_file(self, path: str = ".", start: int = 0) -> str:
        """Read a workspace file, or list a folder."""
        target = self._find(path)
        if target.is_dir():
            names = sorted(each.name + "/" * each.is_dir() for each in target.iterdir())[max(start, 0) :]
            more = [f"[{len(names) - _LISTED:,} more: use start={start + _LISTED}]"] * (len(names) > _LISTED)
            return "\n".join(names[:_LISTED] + more) or "The folder is empty."
        if not target.is_file():
            raise InvalidError(f"There is no file {path!r}. read_file with no path lists the workspace.")
        size = self._limit - 100
        try:
            with target.open(encoding="utf-8-sig") as file:
                for skipped in range(0, start, 2**20):
                    if not file.read(min(2**20, start - skipped)):
                        break
                text, more_follows = file.read(size), bool(file.read(1))
        except UnicodeDecodeError:
            text = "\0"
        if "\0" in text:
            raise InvalidError(f"{path!r} is not UTF-8 text, or has NUL bytes. Use run_python, or ask for UTF-8.")
        return text + f"\n[The file goes on: use start={max(start, 0) + size}]" * more_follows

    def write_file(self, path: str, text: str) -> str:
        """Write a workspace file."""
        target = self._find(path)
        if target.is_dir():
            raise InvalidError(f"{path!r} is a folder. Give the path of a file.")
        target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(target, text.encode())
        return f"Wrote {len(text):,} characters."


def safe_name(name: str) -> str:
    """A file name that means nothing to a path or a shell."""
    stem, dot, suffix = re.sub(r"[^\w.-]+", "_", name).strip("._-").rpartition(".")
    return (f"{stem[:50]}{dot}{suffix[:10]}" if stem else suffix[:50]) or "file"


def declared(name: str) -> Offer:
    """A workspace tool's name, description and parameters."""
    return offers.from_signature(python.run_python if name == "run_python" else getattr(_Files, name))


def offer(name: str, needs: Needs) -> Offer:
    member = needs.claim.member
    assert member.spec
    ask = None if name in _ALLOWED[member.spec.permission] else "approval"
    if name == "run_python":
        return replace(declared(name), invoke=partial(python.invoke, needs), gate=Gate(ask))
    files = _Files(needs.stage.channel.store.home, member, needs.limit)

    async def invoke(arguments: dict[str, Any]) -> Any:
        return await threads.call(getattr(files, name), **arguments)

    return replace(declared(name), invoke=invoke, gate=Gate(ask, repeatable=True))

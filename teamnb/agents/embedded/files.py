"""Find the GGUF file for a model name, and fetch it the first time."""

import re
import sys
from collections.abc import Iterable
from pathlib import Path

from teamnb.agents.embedded.cache import build_once, cache_folder, discard_scratch
from teamnb.agents.embedded.server import require_engine
from teamnb.agents.embedded.spec import DEFAULT, DEFAULT_REVISION, FORMS, HubName, is_file_name, parse
from teamnb.domain.errors import InvalidError, NotFoundError, SetupError
lazy from teamnb.agents.embedded import hub
lazy from teamnb.agents.embedded.convert import convert

CHECKPOINT = ("config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja", "model.safetensors")
_SHARD = re.compile(r"-\d{5}-of-\d{5}\.gguf$")


def cached(spec: str) -> Path | None:
    """The GGUF file for `spec` if it is ready. Never downloads or prints."""
    source = parse(spec)
    path = source if isinstance(source, Path) else _in_cache(source)
    return path if path and not _flaw(path) else None


def check(spec: str) -> None:
    """Refuse a name that can never work, such as a file that is not there. Never downloads or prints."""
    if isinstance(source := parse(spec), Path):
        _require_sound(source)


def _require_sound(path: Path) -> Path:
    if flaw := _flaw(path):
        raise SetupError(f"The model file {path} {flaw}. A local model is named as {FORMS}.")
    return path


def prepare(spec: str) -> Path:
    """The GGUF file for `"local"` or `"local:<GGUF path or hub name>"`, downloaded if this is its first use."""
    source = parse(spec)
    require_engine()
    return _require_sound(source if isinstance(source, Path) else _obtain(source))


def _flaw(path: Path) -> str | None:
    try:
        if not path.is_file():
            return "is not a file" if path.exists() else "does not exist"
        with path.open("rb") as file:
            return None if file.read(4) == b"GGUF" else "is not in GGUF format"
    except OSError as error:
        return f"cannot be read ({error.strerror})"


def _folder(repo: str) -> Path:
    return cache_folder() / "models" / repo


def _default_file() -> Path:
    return _folder(DEFAULT.repo) / DEFAULT_REVISION[:12] / f"{Path(DEFAULT.repo).name}.gguf"


def _choice_file(repo: str) -> Path:
    """Holds the name of a repository's only GGUF file, so that the hub is asked just once."""
    return _folder(repo) / "only-file.txt"


def _in_cache(name: HubName) -> Path | None:
    if name == DEFAULT:
        return _default_file()
    if name.file:
        return _folder(name.repo) / name.file
    try:
        return _folder(name.repo) / _choice_file(name.repo).read_text("utf-8")
    except OSError:
        return None


def _obtain(name: HubName) -> Path:
    try:
        path = _in_cache(name)
        if path and path.is_file():
            discard_scratch(path)  # left by a process that was killed just after it finished
            return path
        if name != DEFAULT:
            return _download_gguf(name)
        build_once(_default_file(), _build_default)
        return _default_file()
    except OSError as error:
        raise SetupError(
            f"Could not store the model {name} in {cache_folder()}: {error}. "
            "Try again, or set TEAMNB_CACHE to a writable folder with room for it."
        ) from error


def _build_default(scratch: Path) -> Path:
    checkpoint = hub.already_downloaded(DEFAULT.repo, DEFAULT_REVISION, CHECKPOINT)
    if checkpoint is None:
        checkpoint = scratch
        hub.download(hub.look_up(DEFAULT.repo, DEFAULT_REVISION), CHECKPOINT, scratch)
    print(f"Converting the model {DEFAULT} to {_default_file()}. This happens once.", file=sys.stderr, flush=True)
    convert(checkpoint, scratch / "converted")
    return scratch / "converted"


def _download_gguf(name: HubName) -> Path:
    listing = hub.look_up(name.repo)
    file = _choose(name, listing.files)

    def download(scratch: Path) -> Path:
        hub.download(listing, [file], scratch)
        return scratch / file

    target = _folder(name.repo) / file
    build_once(target, download)
    if not name.file:
        _choice_file(name.repo).write_text(file, "utf-8")
    return target


def _choose(name: HubName, files: Iterable[str]) -> str:
    # Only a file that a spec could name is offered, which also keeps its path inside the cache.
    choices = sorted(file for file in files if is_file_name(file) and not _SHARD.search(file))
    if name.file in choices or (not name.file and len(choices) == 1):
        return name.file or choices[0]
    if not choices:
        raise NotFoundError(
            f"{name.repo} holds no single-file GGUF model. Name a repository that does; "
            "their names often end in '-GGUF'."
        )
    listed = "".join(f"\n  local:{name.repo}/{file}" for file in choices)
    if name.file:
        raise NotFoundError(f"{name.repo} has no single-file GGUF model {name.file!r}. Name one of:{listed}")
    raise InvalidError(f"{name.repo} holds {len(choices)} GGUF files. Name one of:{listed}")

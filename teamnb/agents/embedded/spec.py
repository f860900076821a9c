"""What `local` and `local:<GGUF path or hub name>` refer to."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from teamnb.domain.errors import InvalidError

FORMS = "'local', 'local:<path of a GGUF file>', 'local:owner/repo' or 'local:owner/repo/file.gguf'"
_REPO = r"\w[\w.-]*/\w[\w.-]*(?<!\.gguf)"
_FILE = r"(?:\w[^/\\:]*/)*\w[^/\\:]*\.gguf"


@dataclass(frozen=True)
class HubName:
    """A repository on the Hugging Face hub, and perhaps one file in it."""

    repo: str
    file: str | None = None

    def __str__(self) -> str:
        return f"{self.repo}/{self.file}" if self.file else self.repo


DEFAULT = HubName("ibm-granite/granite-4.0-350m")
DEFAULT_REVISION = "bd8a1497065c0d6ba1ef19af6b0d2b14bacf71c2"


def parse(spec: str) -> Path | HubName:
    """The file or the hub name in `spec`."""
    scheme, colon, rest = spec.strip().partition(":")
    text = _unquote(rest.strip())
    if scheme != "local" or (colon and not text):
        raise InvalidError(f"{spec!r} names no embedded model. Write {FORMS}.")
    if not colon or text.lower() == DEFAULT.repo:
        return DEFAULT
    match = re.fullmatch(f"({_REPO})(?:/({_FILE}))?", text, re.IGNORECASE | re.ASCII)
    # A mistyped path under a folder that exists here must not be sent to the hub.
    if match and not os.path.exists(text.partition("/")[0]):
        return HubName(*match.groups())
    return _path(text)


def is_file_name(text: str) -> bool:
    """Whether `text` can be the file in a hub name."""
    return re.fullmatch(_FILE, text, re.IGNORECASE | re.ASCII) is not None


def _unquote(text: str) -> str:
    quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
    return text[1:-1] if quoted else text


def _path(text: str) -> Path:
    # Dragging a file into a terminal puts a backslash before each space or bracket.
    as_typed, unescaped = (os.path.expanduser(form) for form in (text, re.sub(r"\\(\W)", r"\1", text)))
    dragged = os.path.exists(unescaped) and not os.path.exists(as_typed)
    return Path(unescaped if dragged else as_typed).absolute()

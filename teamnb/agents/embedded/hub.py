"""Downloads from the Hugging Face hub, announced and without telemetry."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx2
import huggingface_hub
from huggingface_hub import constants, errors
from tqdm import tqdm

from teamnb.domain.errors import InvalidError, NotFoundError, SetupError

ANSWER_TIMEOUT = 10


@dataclass(frozen=True)
class Listing:
    """The files of a repository at one revision."""

    repo: str
    revision: str | None
    licence: str
    files: list[str]


def already_downloaded(repo: str, revision: str, files: Sequence[str]) -> Path | None:
    """The folder in Hugging Face's own cache that holds all of `files`, if there is one."""
    found = [huggingface_hub.try_to_load_from_cache(repo, file, revision=revision) for file in files]
    return Path(str(found[0])).parent if all(isinstance(path, str) for path in found) else None


def look_up(repo: str, revision: str | None = None) -> Listing:
    """Ask the hub once. A download would retry for half a minute before it reported a missing network."""
    with _contacting(repo):
        info = huggingface_hub.model_info(repo, revision=revision, timeout=ANSWER_TIMEOUT)
    licence = info.card_data.get("license") if info.card_data else None
    files = [file.rfilename for file in info.siblings or ()]
    return Listing(repo, revision or info.sha, str(licence or "not stated"), files)


def download(listing: Listing, files: Sequence[str], folder: Path) -> None:
    """Bring `files` into `folder`, keeping those that an earlier attempt finished."""
    # Each attempt writes under a new name, so a killed one would leave its part for ever.
    for leftover in folder.rglob("*.incomplete"):
        leftover.unlink()
    with _contacting(listing.repo):
        size = sum(_size(listing, file) for file in files)
    print(
        f"Downloading the model {listing.repo} ({size / 1e6:,.0f} MB, licence {listing.licence}) "
        f"from {constants.ENDPOINT} to {folder.parent}. This happens once.",
        file=sys.stderr,
        flush=True,
    )
    with _contacting(listing.repo):
        for file in files:
            huggingface_hub.hf_hub_download(
                listing.repo, file, revision=listing.revision, local_dir=folder, tqdm_class=_Bar
            )


def _size(listing: Listing, file: str) -> int:
    url = huggingface_hub.hf_hub_url(listing.repo, file, revision=listing.revision)
    return huggingface_hub.get_hf_file_metadata(url, timeout=ANSWER_TIMEOUT).size or 0


class _Bar(tqdm):  # type: ignore[type-arg]
    """A text bar, which a saved notebook can still show, for the files that take a while."""

    def __init__(self, **options: object) -> None:
        super().__init__(**{**options, "desc": "Downloading", "delay": 0.5})  # type: ignore[call-overload]


@contextmanager
def _contacting(repo: str) -> Iterator[None]:
    # The library reads its environment variables on import, which the notebook may have done already.
    # Its Xet transport has telemetry of its own.
    before = constants.HF_HUB_DISABLE_TELEMETRY, constants.HF_HUB_DISABLE_XET
    constants.HF_HUB_DISABLE_TELEMETRY = constants.HF_HUB_DISABLE_XET = True
    try:
        yield
    except errors.HFValidationError as error:
        raise InvalidError(f"{repo!r} is neither a file nor a hub name: {error}") from error
    except errors.RepositoryNotFoundError as error:
        raise NotFoundError(
            f"{constants.ENDPOINT} has no model {repo!r} that you may read. Check the name, "
            "or set HF_TOKEN if the model is private or gated."
        ) from error
    except (httpx2.HTTPError, errors.OfflineModeIsEnabled, errors.LocalEntryNotFoundError) as error:
        raise SetupError(
            f"Could not download the model {repo} from {constants.ENDPOINT}: {str(error).strip().rstrip('.')}. "
            "Check the network and try again, or name a file that you have with model='local:<path>'."
        ) from error
    finally:
        constants.HF_HUB_DISABLE_TELEMETRY, constants.HF_HUB_DISABLE_XET = before

"""Images as providers take them. One that a provider refuses would fail every later request of its context."""

import io
import mimetypes
from contextlib import suppress
from pathlib import Path

from PIL import GifImagePlugin, Image, ImageOps, JpegImagePlugin, PngImagePlugin, WebPImagePlugin

from teamnb.store.home import write_atomically

# With these, a message of twenty images stays within the 2,000 pixels and 32 MB that Anthropic allows a request.
_MOST_SIDE, _MOST_BYTES = 2000, 2**20
_MOST_PIXELS = 80_000_000
# `Image.open` would try every format it knows, and warn from the background about a large one.
_READERS = (
    PngImagePlugin.PngImageFile,
    JpegImagePlugin.JpegImageFile,
    GifImagePlugin.GifImageFile,
    WebPImagePlugin.WebPImageFile,
)


def sendable(path: Path) -> Path | None:
    """The file itself, or a smaller copy beside it, with a suffix that says its format. None if it is no image."""
    for reader in _READERS:
        with suppress(SyntaxError, OSError, ValueError, EOFError, Image.DecompressionBombError), reader(path) as image:
            if image.width * image.height > _MOST_PIXELS:
                return None
            as_it_is = (
                max(image.size) <= _MOST_SIDE
                and path.stat().st_size <= _MOST_BYTES
                and mimetypes.guess_file_type(path)[0] == image.get_format_mimetype()
                and image.mode != "CMYK"
                and not getattr(image, "is_animated", False)
            )
            image.load()
            return path if as_it_is else _reduced(image, path.parent)
    return None


def _reduced(image: Image.Image, folder: Path) -> Path:
    upright = ImageOps.exif_transpose(image).convert("RGBA")
    flat = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright).convert("RGB")
    side = _MOST_SIDE
    while True:
        flat.thumbnail((side, side))
        for format in ("jpeg",) if image.format == "JPEG" else ("png", "jpeg"):
            flat.save(content := io.BytesIO(), format, quality=85)
            if content.tell() <= _MOST_BYTES:
                write_atomically(folder / f".shown.{format}", content.getvalue())
                return folder / f".shown.{format}"
        side = side * 3 // 4

"""Writes room-<format>.teamnb beside itself, from a scripted model. Every later version must open each of them."""

import sys
import tempfile
from pathlib import Path

import teamnb
from teamnb.exports.archive import VERSION

if __name__ == "__main__":
    here = Path(__file__).parent
    sys.path.insert(0, str(here.parent))
    from rigs.sharing import furnish

    with tempfile.TemporaryDirectory() as home, teamnb.Hub(home) as hub:
        print(furnish(hub.room("Weather", goal="Dress for the day")).export(here / f"room-{VERSION}.teamnb"))

"""What a test and its members tell each other with. They use files, so a member may be in another process."""

import atexit
import json
import os
import shutil
import tempfile
import time
from pathlib import Path

_FOLDER = Path(tempfile.mkdtemp(prefix="teamnb-signals-"))
atexit.register(shutil.rmtree, _FOLDER, ignore_errors=True)


def _new_file():
    return _FOLDER / os.urandom(8).hex()


def _becomes_true(condition, timeout):
    deadline = time.monotonic() + timeout
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.005)
    return condition()


class Flag:
    """As `threading.Event`."""

    def __init__(self):
        self._file = _new_file()

    def set(self):
        self._file.touch()

    def is_set(self):
        return self._file.exists()

    def wait(self, timeout=120):
        return _becomes_true(self.is_set, timeout)


class Log:
    """A list of JSON values that can only grow."""

    def __init__(self):
        self._file = _new_file()
        self._file.touch()

    def append(self, value):
        with self._file.open("ab", buffering=0) as file:
            file.write(json.dumps(value).encode() + b"\n")

    def _values(self):
        return [json.loads(line) for line in self._file.read_text().split("\n")[:-1]]

    def __iter__(self):
        return iter(self._values())

    def __getitem__(self, index):
        return self._values()[index]

    def __len__(self):
        return len(self._values())

    def __eq__(self, other):
        return self._values() == other

    def __repr__(self):
        return repr(self._values())


class Barrier:
    """As `threading.Barrier`, for one use."""

    def __init__(self, parties):
        self._parties, self._arrived = parties, Log()

    def wait(self):
        self._arrived.append(own := os.urandom(8).hex())
        assert _becomes_true(lambda: len(self._arrived) >= self._parties, 30), "The others never came."
        return list(self._arrived).index(own)

"""`python -m benchmarks [--write] [name ...]`: with no name, all but the two that take a long time.

With `--write`, what each prints also replaces its tables in docs/performance.md.
"""

import contextlib
import importlib
import io
import os
import platform
import re
import sqlite3
import sys
from importlib.metadata import distributions
from pathlib import Path

import psutil

from benchmarks.harness import SAMPLES

USUAL = ("engine", "models", "latency", "scale", "features", "network", "board", "cluster")
LONG = ("leader", "soak")
PEERS = ("langgraph", "dbos", "pydantic-ai-slim")
LOAD = psutil.getloadavg()[0]
PAGE = Path(__file__).parent.parent / "docs" / "performance.md"


class Echo(io.StringIO):
    def write(self, text: str) -> int:
        print(text, end="", file=sys.__stdout__, flush=True)
        return super().write(text)


def machine() -> str:
    cpus = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", cpus.read_text() if cpus.exists() else "")
    peers = ", ".join(f"{name} {found.version}" for name in PEERS for found in distributions(name=name))
    return (
        f"Measured on {os.cpu_count()} cores of {named[1] if named else platform.machine()} with "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, {platform.system()}, Python {platform.python_version()}, "
        f"SQLite {sqlite3.sqlite_version}, {peers}. Samples: {SAMPLES}. Load average at the start: {LOAD:.1f}."
    )


def write(name: str, text: str) -> None:
    section = rf"(?s)(<!-- figures: {name} -->\n).*?(<!-- end -->)"
    PAGE.write_text(re.sub(section, lambda found: f"{found[1]}\n{text.strip()}\n\n{found[2]}", PAGE.read_text()))


# No peer may phone home while it is being timed.
os.environ.update(LANGSMITH_TRACING="false", DO_NOT_TRACK="1")

writing = "--write" in sys.argv
names, sys.argv[1:] = [name for name in sys.argv[1:] if name != "--write"] or list(USUAL), []
if unknown := [name for name in names if name not in USUAL + LONG]:
    sys.exit(f"No benchmark {unknown[0]!r}. Choose from: {', '.join(USUAL + LONG)}.")
print(machine())
for name in names:
    print(f"\n## {name}\n", flush=True)
    with contextlib.redirect_stdout(Echo()) as printed:
        importlib.import_module(f"benchmarks.{name}").main()
    if writing:
        write("machine", machine())
        write(name, printed.getvalue())

"""`python -m benchmarks [name ...]`: with no name, all but the two that take a long time."""

import importlib
import os
import platform
import sqlite3
import sys

USUAL = ("engine", "models", "latency", "scale", "features", "network", "board", "cluster")
LONG = ("leader", "soak")

# No peer may phone home while it is being timed.
os.environ.update(LANGSMITH_TRACING="false", DO_NOT_TRACK="1")

names, sys.argv[1:] = sys.argv[1:] or list(USUAL), []
if unknown := [name for name in names if name not in USUAL + LONG]:
    sys.exit(f"No benchmark {unknown[0]!r}. Choose from: {', '.join(USUAL + LONG)}.")
print(f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}, {os.cpu_count()} cores")
for name in names:
    print(f"\n## {name}\n", flush=True)
    importlib.import_module(f"benchmarks.{name}").main()

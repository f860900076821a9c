"""Writes store-<format>.sql beside itself, from scripted models. Every later version must open each of them."""

import os
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import teamnb
from teamnb.store.migrations import APPLICATION_ID, SCRIPTS

if __name__ == "__main__":
    here = Path(__file__).resolve().parent
    sys.path.insert(0, str(here.parent))
    from rigs.unfinished import leave_unfinished

    with tempfile.TemporaryDirectory() as folder, teamnb.Hub(folder) as hub:
        os.chdir(folder)
        leave_unfinished(hub)
        # It is copied while a run is live, as a kill would leave it.
        with closing(sqlite3.connect(":memory:")) as copy, closing(sqlite3.connect("teamnb.db")) as live:
            live.backup(copy)
            copy.execute("UPDATE holders SET machine = 'another machine', lease = 0.1")
            copy.execute("UPDATE failures SET traceback = NULL")
            lines = [f"PRAGMA application_id = {APPLICATION_ID};", f"PRAGMA user_version = {len(SCRIPTS)};"]
            lines += copy.iterdump()
        (here / f"store-{len(SCRIPTS)}.sql").write_text("\n".join(lines) + "\n", encoding="utf-8")

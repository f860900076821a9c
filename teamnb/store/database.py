"""The SQLite file: one writing connection behind a file lock, and a pool of readers."""

import os
import sqlite3
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakSet

from teamnb.domain.errors import SetupError, StoreError
from teamnb.domain.records import Actor, Holder
from teamnb.domain.settings import Settings
from teamnb.store import checking, faults, locks
from teamnb.store import home as folder
from teamnb.store.migrations import SCRIPTS, migrate
from teamnb.store.transaction import Tx

# Facts from these tables are cached between transactions.
_FORGETTING = "".join(
    f"CREATE TEMP TRIGGER {table}_{change} AFTER {change} ON main.{table} BEGIN SELECT forget(); END;"
    for table in ("rooms", "members", "agents", "holds")
    for change in ("INSERT", "UPDATE", "DELETE")
)
# For `AS MATERIALIZED`.
_OLDEST_SQLITE = (3, 35)
_open: WeakSet[Store] = WeakSet()


class Store:
    """Runs functions in transactions. Safe to share between threads, and between processes."""

    remote = False

    def __init__(self, home: Path, settings: Settings, holder: Holder) -> None:
        self.home, self.settings, self.holder = home, settings, holder
        self.path = home / folder.DATABASE
        # Each is called with every committed transaction, in order, before the next can begin.
        self.listeners: list[Callable[[Tx | None], None]] = []
        self.closed = False
        self._pid = os.getpid()
        self._lock = threading.Lock()
        self._readers: list[sqlite3.Connection] = []
        self._cache: dict[Any, Any] = {}
        self._version = -1
        self._last_event = 0
        self._damage: str | None = None
        self._check_process()
        folder.prepare(home)
        try:
            self._file = self.path.stat()
            self._turn = folder.open_lock(home / "write.lock")
        except OSError as error:
            raise folder.unusable(home, error) from None
        try:
            locks.take(self._turn)
            self._writer = self._open_writer()
            locks.release(self._turn)
        except BaseException as error:
            self._turn.close()
            raise self._explained(error) from None
        _open.add(self)

    def _check_process(self) -> None:
        if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            raise SetupError(
                f"This Python has SQLite {sqlite3.sqlite_version}, and teamnb needs 3.35 or later. "
                "Use a Python from python.org, conda-forge or uv."
            )
        # SQLite would take the parent's locks for this process's own, and commits could be lost.
        if any(each._pid != self._pid and each.path == self.path and not each.closed for each in tuple(_open)):
            raise StoreError(
                f"{self.home} was open in the process that forked this one. Close that hub before forking, or start "
                "processes with multiprocessing.get_context('spawn')."
            )

    def _connect(self, mode: str) -> sqlite3.Connection:
        return sqlite3.connect(
            f"{self.path.as_uri()}?mode={mode}",
            uri=True,
            timeout=30,
            isolation_level=None,
            check_same_thread=False,
            cached_statements=512,
        )

    def _open_writer(self) -> sqlite3.Connection:
        version, connection = checking.inspect(self.path, self._connect), self._connect("rw")
        try:
            local = folder.on_local_disk(self.home)
            # A commit writes whole pages, so they are half the usual size. A checkpoint still comes every 4 MB.
            connection.execute("PRAGMA page_size = 2048")
            connection.execute("PRAGMA wal_autocheckpoint = 2000")
            connection.execute(f"PRAGMA journal_mode = {'WAL' if local else 'DELETE'}")
            connection.execute(f"PRAGMA synchronous = {'NORMAL' if local else 'FULL'}")
            connection.execute("PRAGMA temp_store = MEMORY")
            # By default, cleared text stays in free pages, and the log never shrinks after a large transaction.
            connection.execute("PRAGMA secure_delete = ON")
            connection.execute(f"PRAGMA journal_size_limit = {8 * 2**20}")
            if version < len(SCRIPTS):
                migrate(connection, version, self.path)
            connection.create_function("forget", 0, self._cache.clear)
            connection.executescript(f"BEGIN; {_FORGETTING} COMMIT")
        except BaseException:
            connection.close()
            raise
        return connection

    def write[R](self, actor: Actor, work: Callable[[Tx], R]) -> R:
        # The file lock also covers checkpoints: older SQLites can corrupt a log that is committed to during one.
        self._check_open()  # In a forked child, the lock may never be released.
        with self._lock:
            self._check_open()
            self._check_present()
            if self._damage:
                raise StoreError(self._damage)
            try:
                locks.take(self._turn)
                tx = self._begin(actor)
                result = work(tx)
                if tx.events:
                    self._writer.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?)", tx.events)
                self._writer.execute("COMMIT")
                self._last_event = tx.last_event
                for path in tx.discarded:
                    with suppress(OSError):
                        path.unlink()
                        path.parent.rmdir()
            except BaseException as error:
                self._version = -1
                self._writer.rollback()
                explained = self._explained(error)
                if explained is error:
                    raise
                raise explained from None
            finally:
                locks.release(self._turn)
            for listener in tuple(self.listeners):
                listener(tx)
            return result

    def _begin(self, actor: Actor) -> Tx:
        run = self._writer.execute
        run("BEGIN IMMEDIATE")
        (version,) = run("PRAGMA data_version").fetchone()
        if version != self._version:
            self._cache.clear()
            (self._last_event,) = run("SELECT coalesce(max(id), 0) FROM events").fetchone()
            self._version = version
        return Tx(self._writer, self.home, self.settings, self.holder, actor, self._cache, self._last_event)

    def read[R](self, actor: Actor, work: Callable[[Tx], R]) -> R:
        """Run `work` on one snapshot. On a local disk, it neither waits for the writer nor holds it up."""
        self._check_open()
        try:
            connection = self._reader()
            try:
                connection.execute("BEGIN")
                return work(Tx(connection, self.home, self.settings, self.holder, actor, {}))
            finally:
                connection.rollback()
                self._readers.append(connection)
        except (sqlite3.Error, UnicodeEncodeError, OverflowError) as error:
            raise self._explained(error) from None

    def _reader(self) -> sqlite3.Connection:
        try:
            return self._readers.pop()
        except IndexError:
            self._check_present()
            return self._connect("ro")

    @property
    def deleted(self) -> bool:
        """Whether the file that this store opened is no longer at its path, so that writes to it would be lost."""
        try:
            return not os.path.samestat(self._file, os.stat(self.path))
        except FileNotFoundError, NotADirectoryError:
            return True
        except OSError as error:
            raise folder.unusable(self.home, error) from None

    def _check_present(self) -> None:
        if self.deleted:
            raise StoreError(f"{self.home} was deleted or moved while this hub was open. Open it again.")

    def _check_open(self) -> None:
        if self.closed:
            raise StoreError(f"The hub at {self.home} is closed. Open it again with teamnb.Hub(...).")
        if self._pid != os.getpid():
            raise StoreError(f"The hub at {self.home} belongs to the process that forked this one. Use it only there.")

    def _explained(self, error: BaseException) -> BaseException:
        explained = faults.explained(error, self.path)
        if faults.is_damage(error):
            self._damage = str(explained)
        return explained

    def wind_down(self) -> None:
        pass

    def close(self) -> None:
        if self._pid != os.getpid():  # SQLite forbids a forked child even to close its parent's connections.
            return
        with self._lock:
            if self.closed:
                return
            self.closed = True
            while self._readers:
                self._readers.pop().close()
            with self._turn:
                locks.take(self._turn)
                self._writer.close()
                checking.vouch_for(self.path, self._file, self._connect)

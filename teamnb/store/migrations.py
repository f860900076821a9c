"""The store's format: recognising it, and bringing an older one up to date."""

import sqlite3
from collections.abc import Iterator
from pathlib import Path

from teamnb.domain.errors import StoreError

APPLICATION_ID = int.from_bytes(b"TmNb")

# Script n takes a store from format n to format n + 1. A released script never changes.
SCRIPTS = [Path(__file__).with_name("schema.sql")]


def version_of(connection: sqlite3.Connection, path: Path) -> int:
    """The format of the store, 0 if it is new. It only reads, so a refused file stays as it was."""
    application, version, tables = connection.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if version > len(SCRIPTS):
        raise StoreError(
            f"{path} has format {version}, which is newer than this teamnb reads ({len(SCRIPTS)}). Upgrade "
            "teamnb, or use another home folder. The file was not changed."
        )
    if tables and application != APPLICATION_ID:
        raise StoreError(f"{path} is not a teamnb store. Use another home folder. The file was not changed.")
    return int(version)


def migrate(connection: sqlite3.Connection, version: int, path: Path) -> None:
    """Apply the scripts after `version`, all or none."""
    try:
        _apply(connection, SCRIPTS[version:])
    except sqlite3.Error as error:
        if not version:
            raise
        raise StoreError(
            f"{path} could not be upgraded from format {version}: {error}. It was not changed, so the teamnb that "
            "wrote it still opens it."
        ) from None


def _apply(connection: sqlite3.Connection, scripts: list[Path]) -> None:
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        for script in scripts:
            for statement in _statements(script.read_text(encoding="utf-8")):
                connection.execute(statement)
        connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        connection.execute(f"PRAGMA user_version = {len(SCRIPTS)}")


def _statements(script: str) -> Iterator[str]:
    # `executescript` would commit first, and so split the migration.
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""

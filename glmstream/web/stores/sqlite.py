"""The default store: one SQLite file, which the workers of one machine can share."""

import asyncio
import os
import sqlite3
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, ClassVar

from glmstream.web.stores.sql import SQLStore, Statement
from glmstream.web.stores.store import FORMAT, check_format

_BUSY_SECONDS = 30
# The rows are taken over as they are, in the order of their making. Reading one upgrades it.
_ADOPT_FORMAT_1 = f"""
    INSERT INTO glmstream_chats SELECT key, substr(key, 1, instr(key, '/') - 1), revision,
        strftime('%s') * 1000000 + rowid - (SELECT max(rowid) FROM chats),
        instr(CAST(data AS TEXT), '"needs":"approval"') > 0, data FROM chats;
    DROP TABLE events; DROP TABLE runs; DROP TABLE chats;
    PRAGMA user_version = {FORMAT}
"""


class SQLiteStore(SQLStore):
    """Chats in a file that only its owner can read. It is made on first use.

    Args:
        path: The file, which may be the app's own database.
        log_seconds: How long a run's events can be replayed after it ends.
    """

    words: ClassVar[Mapping[str, str]] = {
        "bytes": "BLOB",
        "now": "(julianday('now') - 2440587.5) * 86400",
        "items": "SELECT value FROM json_each($1)",
        "lock": "SELECT $1",  # A file has one writer at a time anyway.
        "skip_locked": "",
    }

    def __init__(
        self, path: str | os.PathLike[str] = "glmstream.db", *, log_seconds: float = 3600
    ) -> None:
        super().__init__(log_seconds)
        self._path = Path(path).absolute()
        self._thread = ThreadPoolExecutor(1, "glmstream-sqlite")
        self._connection: sqlite3.Connection | None = None
        self._durable: bool | None = None

    def _connect(self) -> sqlite3.Connection:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        if not self._path.exists():
            self._path.touch(mode=0o600)
        db = sqlite3.connect(self._path, timeout=_BUSY_SECONDS, isolation_level="IMMEDIATE")
        try:
            _use_write_ahead_log(db)
            with db:
                db.execute("BEGIN IMMEDIATE")
                if not _columns(db, "glmstream_format"):
                    adoption = _ADOPT_FORMAT_1.split(";") if _has_format_1(db) else []
                    for sql in (*self._schema(), *adoption):
                        db.execute(sql)
                check_format(*db.execute("SELECT format FROM glmstream_format").fetchone())
            db.execute("PRAGMA foreign_keys = ON")
        except BaseException:
            db.close()
            raise
        return db

    async def _execute(self, statements: Sequence[Statement], durable: bool) -> list[Any]:
        return await asyncio.wrap_future(self._thread.submit(self._in_thread, statements, durable))

    def _in_thread(self, statements: Sequence[Statement], durable: bool) -> list[Any]:
        db = self._connection = self._connection or self._connect()
        if durable != self._durable:  # Only chats must outlive a power cut, and wait for the disk.
            db.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            self._durable = durable
        rows = []
        with db:
            for statement in statements:
                sql = statement.sql.replace("$", "?")
                if not statement.gives_rows:
                    db.executemany(sql, statement.values)
                elif not (rows := db.execute(sql, *statement.values).fetchall()):
                    break
        return rows

    async def aclose(self) -> None:
        """See `Store`."""

        def close() -> None:
            if self._connection:
                self._connection.close()
                self._connection = self._durable = None

        await asyncio.wrap_future(self._thread.submit(close))
        self._thread.shutdown()
        self._thread = ThreadPoolExecutor(1, "glmstream-sqlite")


def _columns(db: sqlite3.Connection, table: str) -> list[str]:
    return [name for (name,) in db.execute("SELECT name FROM pragma_table_info(?)", (table,))]


def _has_format_1(db: sqlite3.Connection) -> bool:
    """Its tables had no prefix, so an app's own may have the same names."""
    shapes = {"chats": ["key", "revision", "data"], "events": ["run", "last", "data"]}
    return all(_columns(db, table) == columns for table, columns in shapes.items())


def _use_write_ahead_log(db: sqlite3.Connection) -> None:
    # SQLite does not wait for this one lock, and workers that start together all want it.
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            db.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)

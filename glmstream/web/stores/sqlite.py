"""The default store: one SQLite file, which the workers of one machine can share."""

import asyncio
import os
import sqlite3
import time
from collections import deque
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from glmstream.web.stores.sql import SQLStore, Statement
from glmstream.web.stores.store import FORMAT, check_format

_BUSY_SECONDS, _EMPTYING_SECONDS = 30, 0.1
_MOST_JOBS = 16
# The rows are taken over as they are, in the order of their making. Reading one upgrades it.
_ADOPT_FORMAT_1 = f"""
    INSERT INTO glmstream_chats SELECT key, substr(key, 1, instr(key, '/') - 1), revision,
        strftime('%s') * 1000000 + rowid - (SELECT max(rowid) FROM chats),
        instr(CAST(data AS TEXT), '"needs":"approval"') > 0, data FROM chats;
    DROP TABLE events; DROP TABLE runs; DROP TABLE chats;
    PRAGMA user_version = {FORMAT}
"""


class _Job(NamedTuple):
    statements: Sequence[Statement]
    durable: bool
    rows: "asyncio.Future[list[Any]]"

    def finish(self, result: list[Any] | Exception) -> None:
        if self.rows.cancelled():
            return
        if isinstance(result, Exception):
            self.rows.set_exception(result)
        else:
            self.rows.set_result(result)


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
        self._jobs: deque[_Job] = deque()
        self._is_due = False

    def _connect(self) -> sqlite3.Connection:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        if not self._path.exists():
            self._path.touch(mode=0o600)
        db = sqlite3.connect(self._path, timeout=_BUSY_SECONDS, isolation_level="IMMEDIATE")
        try:
            _use_write_ahead_log(db)
            db.execute("PRAGMA secure_delete = ON")  # Or erased text stays in free pages.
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
        self._jobs.append(job := _Job(statements, durable, asyncio.Future()))
        if not self._is_due:
            self._is_due = True
            self._thread.submit(self._work)
        return await job.rows

    def _work(self) -> None:
        """What has queued up shares a transaction, and so one wait for the disk."""
        self._is_due = False
        while count := min(len(self._jobs), _MOST_JOBS):
            self._serve([self._jobs.popleft() for _ in range(count)])

    def _serve(self, jobs: Sequence[_Job]) -> None:
        results: Sequence[Any]
        try:
            db = self._connection = self._connection or self._connect()
            # Only chats must outlive a power cut, and wait for the disk.
            if (durable := any(job.durable for job in jobs)) != self._durable:
                db.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                self._durable = durable
            with db:
                results = [_run(db, job.statements) for job in jobs]
        except Exception as error:
            if len(jobs) > 1 and not isinstance(error, sqlite3.OperationalError):
                for job in jobs:  # It may be the fault of one.
                    self._serve([job])
                return
            results = [error] * len(jobs)
        for job, result in zip(jobs, results, strict=True):
            with suppress(RuntimeError):  # Its event loop has closed.
                job.rows.get_loop().call_soon_threadsafe(partial(job.finish, result))

    async def delete(self, key: str, expected: str) -> bool:
        """See `Store`. The write-ahead log has copies of the chat, so it is emptied too."""
        if deleted := await super().delete(key, expected):
            await asyncio.wrap_future(self._thread.submit(self._empty_the_log))
        return deleted

    def _empty_the_log(self) -> None:
        # A connection of its own, which does not wait long for another process's readers.
        with closing(sqlite3.connect(self._path, timeout=_EMPTYING_SECONDS)) as db:
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    async def aclose(self) -> None:
        """See `Store`."""

        def close() -> None:
            if self._connection:
                self._connection.close()
                self._connection = self._durable = None

        await asyncio.wrap_future(self._thread.submit(close))
        self._thread.shutdown()
        self._thread = ThreadPoolExecutor(1, "glmstream-sqlite")


def _run(db: sqlite3.Connection, statements: Sequence[Statement]) -> list[Any]:
    rows = []
    for statement in statements:
        # To SQLite `$1` is a name. Python 3.12.0 to 3.12.3 wrongly warn of its numbered form, `?1`.
        values = [{str(at): each for at, each in enumerate(row, 1)} for row in statement.values]
        if not statement.gives_rows:
            db.executemany(statement.sql, values)
        elif not (rows := db.execute(statement.sql, *values).fetchall()):
            break
    return rows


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

"""The default store: one SQLite file, which the workers of one machine can share."""

import asyncio
import json
import os
import sqlite3
import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from glmstream.core import ConfigurationError
from glmstream.web.store import LogEntry

T = TypeVar("T")
_FORMAT = 1
_BUSY_SECONDS = 30
_SCHEMA = f"""
    CREATE TABLE IF NOT EXISTS chats (key TEXT PRIMARY KEY, revision TEXT, data BLOB);
    CREATE TABLE IF NOT EXISTS runs (
        id TEXT PRIMARY KEY, user TEXT, alive_until REAL, expires REAL, stop INTEGER DEFAULT 0
    );
    CREATE INDEX IF NOT EXISTS runs_by_user ON runs (user, alive_until);
    CREATE INDEX IF NOT EXISTS runs_by_expiry ON runs (expires);
    CREATE TABLE IF NOT EXISTS events (
        run TEXT REFERENCES runs ON DELETE CASCADE, last INTEGER, data BLOB, PRIMARY KEY (run, last)
    );
    PRAGMA user_version = {_FORMAT};
"""
_AMONG = "IN (SELECT value FROM json_each(?))"


class SQLiteStore:
    """Chats in a file that only its owner can read. It is made on first use.

    Args:
        path: The file.
        log_seconds: How long a run's events can be replayed after it ends.
    """

    def __init__(
        self, path: str | os.PathLike[str] = "glmstream.db", *, log_seconds: float = 3600
    ) -> None:
        self._path = Path(path).absolute()
        self._log_seconds = log_seconds
        self._thread = ThreadPoolExecutor(1, "glmstream-sqlite")
        self._connection: sqlite3.Connection | None = None

    def _connect(self) -> sqlite3.Connection:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        if not self._path.exists():
            self._path.touch(mode=0o600)
        db = sqlite3.connect(self._path, timeout=_BUSY_SECONDS, isolation_level="IMMEDIATE")
        if (found := db.execute("PRAGMA user_version").fetchone()[0]) not in (0, _FORMAT):
            db.close()
            raise ConfigurationError(f"{self._path} has format {found}: upgrade glmstream.")
        _use_write_ahead_log(db)
        db.executescript(f"PRAGMA foreign_keys = ON; BEGIN IMMEDIATE; {_SCHEMA} COMMIT;")
        return db

    async def _do(self, work: Callable[[sqlite3.Connection], T], *, durable: bool = False) -> T:
        """Run `work` as one transaction, off the event loop."""

        def transaction() -> T:
            db = self._connection = self._connection or self._connect()
            # Only chats must outlive a power cut, so only they wait for the disk.
            db.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            with db:
                return work(db)

        return await asyncio.wrap_future(self._thread.submit(transaction))

    async def _query(self, sql: str, *values: object) -> list[Any]:
        return await self._do(lambda db: db.execute(sql, values).fetchall())

    async def load(self, key: str) -> tuple[str, bytes] | None:
        """See `Store`."""
        rows = await self._query("SELECT revision, data FROM chats WHERE key = ?", key)
        return rows[0] if rows else None

    async def swap(self, key: str, expected: str | None, revision: str, data: bytes | None) -> bool:
        """See `Store`."""
        where = "WHERE key = :key AND revision = :expected"
        if expected is None:
            sql = "INSERT OR IGNORE INTO chats VALUES (:key, :revision, :data)"
        elif data is None:
            sql = f"DELETE FROM chats {where}"
        else:
            sql = f"UPDATE chats SET revision = :revision, data = :data {where}"
        values = {"key": key, "expected": expected, "revision": revision, "data": data}
        return await self._do(lambda db: db.execute(sql, values).rowcount == 1, durable=True)

    async def acquire(self, user: str, run: str, limit: int, seconds: float) -> bool:
        """See `Store`."""

        def work(db: sqlite3.Connection) -> bool:
            now = time.time()
            db.execute("DELETE FROM runs WHERE expires < ?", (now,))
            inserted = db.execute(
                "INSERT INTO runs (id, user, alive_until, expires) SELECT ?, ?, ?, ? "
                "WHERE (SELECT count(*) FROM runs WHERE user = ? AND alive_until > ?) < ?",
                (run, user, now + seconds, now + seconds + self._log_seconds, user, now, limit),
            )
            return inserted.rowcount == 1

        return await self._do(work)

    async def renew(self, runs: Collection[str], seconds: float) -> None:
        """See `Store`."""
        now = time.time()
        sql = f"UPDATE runs SET alive_until = ?, expires = ? WHERE alive_until > ? AND id {_AMONG}"
        until = now + seconds
        await self._query(sql, until, until + self._log_seconds, now, json.dumps(list(runs)))

    async def release(self, user: str, run: str) -> None:
        """See `Store`."""
        sql = "UPDATE runs SET alive_until = 0, expires = ? WHERE id = ?"
        await self._query(sql, time.time() + self._log_seconds, run)

    async def is_alive(self, run: str) -> bool:
        """See `Store`."""
        sql = "SELECT 1 FROM runs WHERE id = ? AND alive_until > ?"
        return bool(await self._query(sql, run, time.time()))

    async def request_stop(self, run: str) -> None:
        """See `Store`."""
        await self._query("UPDATE runs SET stop = 1 WHERE id = ?", run)

    async def stop_requests(self, runs: Collection[str]) -> list[str]:
        """See `Store`."""
        sql = f"SELECT id FROM runs WHERE stop AND id {_AMONG}"
        return [run for (run,) in await self._query(sql, json.dumps(list(runs)))]

    async def append(self, entries: Sequence[LogEntry]) -> None:
        """See `Store`."""
        sql = "INSERT OR IGNORE INTO events SELECT id, ?, ? FROM runs WHERE id = ?"
        rows = [(entry.last, entry.data, entry.run) for entry in entries]
        await self._do(lambda db: db.executemany(sql, rows).close())

    async def read(self, run: str, after: int) -> list[LogEntry]:
        """See `Store`."""
        sql = (
            "SELECT run, last, data FROM events JOIN runs ON run = id "
            "WHERE run = ? AND last > ? AND expires > ? ORDER BY last LIMIT 32"
        )
        return [LogEntry(*row) for row in await self._query(sql, run, after, time.time())]

    async def drop_logs(self, runs: Collection[str]) -> None:
        """See `Store`."""
        await self._query(f"DELETE FROM runs WHERE id {_AMONG}", json.dumps(list(runs)))

    async def aclose(self) -> None:
        """See `Store`."""

        def close() -> None:
            if self._connection:
                self._connection.close()
                self._connection = None

        await asyncio.wrap_future(self._thread.submit(close))
        self._thread.shutdown()
        self._thread = ThreadPoolExecutor(1, "glmstream-sqlite")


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

"""The SQL of both SQL stores. Each adds a connection, and the few words that differ."""

import json
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from glmstream.web.stores.store import FORMAT, LogEntry, Row

_SCHEMA = f"""
    CREATE TABLE glmstream_format (format INTEGER NOT NULL);
    INSERT INTO glmstream_format VALUES ({FORMAT});
    CREATE TABLE glmstream_chats (
        key TEXT PRIMARY KEY, owner TEXT NOT NULL, revision TEXT NOT NULL,
        updated BIGINT NOT NULL, waiting BOOLEAN NOT NULL, data {{bytes}} NOT NULL
    );
    CREATE INDEX glmstream_chats_by_owner ON glmstream_chats (owner, updated, key);
    CREATE INDEX glmstream_chats_waiting ON glmstream_chats (updated, key) WHERE waiting;
    CREATE TABLE glmstream_parts (
        chat TEXT REFERENCES glmstream_chats ON DELETE CASCADE, name TEXT, data {{bytes}} NOT NULL,
        PRIMARY KEY (chat, name)
    );
    CREATE TABLE glmstream_runs (
        id TEXT PRIMARY KEY, owner TEXT NOT NULL, alive_until DOUBLE PRECISION NOT NULL,
        expires DOUBLE PRECISION NOT NULL, signal INTEGER NOT NULL DEFAULT 0
    );
    CREATE INDEX glmstream_runs_by_owner ON glmstream_runs (owner, alive_until);
    CREATE INDEX glmstream_runs_by_expiry ON glmstream_runs (expires);
    CREATE TABLE glmstream_events (
        run TEXT REFERENCES glmstream_runs ON DELETE CASCADE, last BIGINT, data {{bytes}} NOT NULL,
        PRIMARY KEY (run, last)
    )
"""
_ROWS = "SELECT key, revision, data, updated, waiting FROM glmstream_chats"
_NEW_RUN = "INSERT INTO glmstream_runs (id, owner, alive_until, expires)"
_APPEND = (
    "INSERT INTO glmstream_events SELECT id, $2, $3 FROM glmstream_runs WHERE id = $1 "
    "ON CONFLICT DO NOTHING"
)


class Statement(NamedTuple):
    """SQL, run once for each of `values`. One that gives rows has one set of values."""

    sql: str
    values: Sequence[Sequence[object]]

    @property
    def gives_rows(self) -> bool:
        """Whether it is a query. If it then finds nothing, the rest of its transaction is left."""
        return self.sql.startswith("SELECT") or "RETURNING" in self.sql


class SQLStore(ABC):
    """A `Store` in tables whose names begin with `glmstream_`. See there for the methods."""

    words: ClassVar[Mapping[str, str]]
    """`bytes`: a column's type. `now`: the database's clock, in seconds. `items`: a query for the
    strings of the JSON array `$1`. `lock`: a query that holds the text `$1` until the commit.
    `skip_locked`: makes a query pass over the rows that another transaction holds."""

    def __init__(self, log_seconds: float) -> None:
        self._log_seconds = log_seconds

    @abstractmethod
    async def _execute(self, statements: Sequence[Statement], durable: bool) -> list[Any]:
        """Run one transaction, and return the rows of its last query."""

    async def _transact(self, *statements: Statement, durable: bool = False) -> list[Any]:
        worded = [Statement(sql.format_map(self.words), values) for sql, values in statements]
        return await self._execute(worded, durable)

    async def _query(self, sql: str, *values: object) -> list[Any]:
        return await self._transact(Statement(sql, [values]))

    def _schema(self) -> list[str]:
        return _SCHEMA.format_map(self.words).split(";")

    async def load(self, key: str) -> Row | None:
        rows = await self._query(f"{_ROWS} WHERE key = $1", key)
        return _row(rows[0]) if rows else None

    async def parts(self, key: str, names: Collection[str]) -> dict[str, bytes]:
        sql = "SELECT name, data FROM glmstream_parts WHERE chat = $2 AND name IN ({items})"
        return dict(map(tuple, await self._query(sql, _array(names), key)))

    async def commit(self, row: Row, expected: str | None, parts: Mapping[str, bytes]) -> bool:
        create = (
            "INSERT INTO glmstream_chats (key, revision, data, updated, waiting, owner) "
            "VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (key) DO UPDATE SET revision = $2 "
            "WHERE glmstream_chats.revision = $2 RETURNING 1"
        )
        replace = (
            "UPDATE glmstream_chats SET revision = $2, data = $3, updated = $4, waiting = $5 "
            "WHERE key = $1 AND revision IN ($2, $6) RETURNING 1"
        )
        put = (
            "INSERT INTO glmstream_parts VALUES ($1, $2, $3) "
            "ON CONFLICT (chat, name) DO UPDATE SET data = excluded.data"
        )
        claim = Statement(replace if expected else create, [(*row, expected or row.user)])
        values = [(row.key, name, data) for name, data in parts.items()]
        return bool(await self._transact(claim, Statement(put, values), durable=True))

    async def delete(self, key: str, expected: str) -> bool:
        sql = "DELETE FROM glmstream_chats WHERE key = $1 AND revision = $2 RETURNING 1"
        return bool(await self._transact(Statement(sql, [(key, expected)]), durable=True))

    async def recent(self, user: str | None, before: tuple[int, str], limit: int) -> list[Row]:
        which, values = ("waiting", ()) if user is None else ("owner = $4", (user,))
        page = "(updated, key) < ($1, $2) ORDER BY updated DESC, key DESC LIMIT $3"
        rows = await self._query(f"{_ROWS} WHERE {which} AND {page}", *before, limit, *values)
        return list(map(_row, rows))

    async def acquire(self, user: str, run: str, limit: int, seconds: float) -> bool:
        insert = (
            _NEW_RUN + " SELECT $1, $2, {now} + $3, {now} + $4 WHERE $5 > "
            "(SELECT count(*) FROM glmstream_runs WHERE owner = $2 AND alive_until > {now}) "
            "RETURNING 1"
        )
        values = (run, user, seconds, seconds + self._log_seconds, limit)
        lock = Statement("{lock}", [(user,)])
        return bool(await self._transact(lock, Statement(insert, [values])))

    async def renew(self, users_by_run: Mapping[str, str], seconds: float) -> None:
        sql = (
            _NEW_RUN + " VALUES ($1, $2, {now} + $3, {now} + $4) ON CONFLICT (id) "
            "DO UPDATE SET alive_until = excluded.alive_until, expires = excluded.expires"
        )
        values = [(*lease, seconds, seconds + self._log_seconds) for lease in users_by_run.items()]
        await self._transact(Statement(sql, values))

    async def release(self, user: str, run: str, last: Sequence[LogEntry] = ()) -> None:
        end = "UPDATE glmstream_runs SET alive_until = 0, expires = {now} + $2 WHERE id = $1"
        # Each ending clears away a few expired runs, so that none has to clear them all.
        sweep = (
            "DELETE FROM glmstream_runs WHERE id IN "
            "(SELECT id FROM glmstream_runs WHERE expires < {now} LIMIT 8 {skip_locked})"
        )
        ending = Statement(_APPEND, last), Statement(end, [(run, self._log_seconds)])
        await self._transact(*ending, Statement(sweep, [()]))

    async def is_alive(self, run: str) -> bool:
        sql = "SELECT 1 FROM glmstream_runs WHERE id = $1 AND alive_until > {now}"
        return bool(await self._query(sql, run))

    async def signal(self, run: str, level: int) -> None:
        sql = "UPDATE glmstream_runs SET signal = $2 WHERE id = $1 AND signal < $2"
        await self._query(sql, run, level)

    async def signals(self, runs: Collection[str]) -> dict[str, int]:
        sql = "SELECT id, signal FROM glmstream_runs WHERE signal > 0 AND id IN ({items})"
        return dict(map(tuple, await self._query(sql, _array(runs))))

    async def append(self, entries: Sequence[LogEntry]) -> None:
        await self._transact(Statement(_APPEND, entries))

    async def read(self, run: str, after: int) -> list[LogEntry]:
        sql = (
            "SELECT run, last, data FROM glmstream_events JOIN glmstream_runs ON run = id "
            "WHERE run = $1 AND last > $2 AND expires > {now} ORDER BY last LIMIT 32"
        )
        return [LogEntry(*row) for row in await self._query(sql, run, after)]

    async def drop_logs(self, runs: Collection[str]) -> None:
        await self._query("DELETE FROM glmstream_runs WHERE id IN ({items})", _array(runs))


def _array(names: Collection[str]) -> str:
    return json.dumps(list(names))


def _row(values: Sequence[Any]) -> Row:
    key, revision, data, updated, waiting = values
    return Row(key, revision, data, updated, bool(waiting))

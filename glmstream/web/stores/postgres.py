"""A store in PostgreSQL, for many workers on many machines."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any, ClassVar

import asyncpg

from glmstream.web.stores.sql import SQLStore, Statement
from glmstream.web.stores.store import check_format

_TIMEOUT_SECONDS = 10


class PostgresStore(SQLStore):
    """Chats in PostgreSQL 13 or later. The tables are made on first use.

    Args:
        url: Such as `"postgresql://app@localhost/app"`. It may be the app's own database.
        connections: The most that this worker opens.
        log_seconds: How long a run's events can be replayed after it ends.
    """

    words: ClassVar[Mapping[str, str]] = {
        "bytes": "BYTEA",
        "now": "date_part('epoch', statement_timestamp())",
        "items": "SELECT json_array_elements_text($1)",
        "lock": "SELECT pg_advisory_xact_lock(hashtext('glmstream'), hashtext($1))",
        "skip_locked": "FOR UPDATE SKIP LOCKED",
    }

    def __init__(self, url: str, *, connections: int = 10, log_seconds: float = 3600) -> None:
        super().__init__(log_seconds)
        self._url, self._connections = url, connections
        self._pool: asyncpg.Pool | None = None
        self._opening = asyncio.Lock()

    async def _open(self) -> "asyncpg.Pool":
        async with self._opening:
            if not self._pool:
                await self._make_tables()
                self._pool = await asyncpg.create_pool(
                    self._url,
                    min_size=0,
                    max_size=self._connections,
                    timeout=_TIMEOUT_SECONDS,
                    command_timeout=_TIMEOUT_SECONDS,
                    reset=_nothing_to_reset,
                )
            return self._pool

    async def _make_tables(self) -> None:
        db = await asyncpg.connect(self._url, timeout=_TIMEOUT_SECONDS)
        try:
            await db.execute(f"SELECT pg_advisory_lock(hashtext('{__name__}'))")
            if not await db.fetchval("SELECT to_regclass('glmstream_format')"):
                await db.execute(";".join(self._schema()))
            check_format(await db.fetchval("SELECT format FROM glmstream_format"))
        finally:
            await db.close()

    async def _execute(self, statements: Sequence[Statement], durable: bool) -> list[Any]:
        rows = []
        async with (
            (self._pool or await self._open()).acquire() as db,
            db.transaction() if len(statements) > 1 else nullcontext(),
        ):
            for statement in statements:
                if not statement.gives_rows:
                    await db.executemany(*statement)
                elif not (rows := await db.fetch(statement.sql, *statement.values[0])):
                    break
        return rows

    async def aclose(self) -> None:
        """See `Store`."""
        pool, self._pool, self._opening = self._pool, None, asyncio.Lock()
        if pool:
            await pool.close()


async def _nothing_to_reset(_: object) -> None:
    """No session state is ever set, so a connection can go back without a round trip."""

"""A store in Redis, for many workers on many machines."""

import asyncio
import time
from collections.abc import Collection, Mapping, Sequence
from itertools import chain
from typing import Any

from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.connection import parse_url

from glmstream.core import ConfigurationError
from glmstream.web.stores.store import FORMAT, LogEntry, Row, check_format

# Each script can be sent again, as the client does when it has lost a reply.
# The first three take the keys of `_chat_keys`. The lists are ordered by their members' text.
_PLACE = """
local function unlist()
    local place = redis.call('HGET', KEYS[1], 'place') or ''
    redis.call('ZREM', KEYS[3], place)
    redis.call('ZREM', KEYS[4], place)
end
local function list(place, waiting)
    redis.call('HSET', KEYS[1], 'place', place, 'waiting', waiting)
    redis.call('ZADD', KEYS[3], 0, place)
    if waiting == '1' then redis.call('ZADD', KEYS[4], 0, place) end
end
local revision = redis.call('HGET', KEYS[1], 'revision') or ''
"""
_COMMIT = f"""{_PLACE}
if revision == ARGV[2] then return 1 end
if revision ~= ARGV[1] then return 0 end
redis.call('HSET', KEYS[1], 'revision', ARGV[2], 'data', ARGV[3])
unlist()
list(ARGV[4], ARGV[5])
for n = 6, #ARGV, 2 do redis.call('HSET', KEYS[2], ARGV[n], ARGV[n + 1]) end
return 1
"""
_DELETE = f"""{_PLACE}
if revision ~= ARGV[1] then return 0 end
unlist()
return redis.call('UNLINK', KEYS[1], KEYS[2])
"""
_ADOPT_FORMAT_1 = f"""{_PLACE}
if revision == '' or redis.call('HEXISTS', KEYS[1], 'place') == 1 then return 0 end
local waits = string.find(redis.call('HGET', KEYS[1], 'data'), '"needs":"approval"', 1, true)
list(ARGV[1], waits and '1' or '0')
"""
_ACQUIRE = """
for _, lease in ipairs(redis.call('SMEMBERS', KEYS[1])) do
    if lease == KEYS[2] or redis.call('EXISTS', lease) == 0 then
        redis.call('SREM', KEYS[1], lease)
    end
end
if redis.call('SCARD', KEYS[1]) >= tonumber(ARGV[1]) then return 0 end
redis.call('SADD', KEYS[1], KEYS[2])
redis.call('PEXPIRE', KEYS[1], ARGV[3])
redis.call('SET', KEYS[2], 1, 'PX', ARGV[2])
return 1
"""
_SIGNAL = """
if tonumber(redis.call('GET', KEYS[1]) or 0) < tonumber(ARGV[1]) then
    redis.call('SET', KEYS[1], ARGV[1], 'EX', 3600)
end
"""
_APPEND = """
for n, log in ipairs(KEYS) do
    local id = ARGV[2 * n]
    if #redis.call('XRANGE', log, id, '+', 'COUNT', 1) == 0 then
        redis.call('XADD', log, id, 'events', ARGV[2 * n + 1])
    end
    redis.call('PEXPIRE', log, ARGV[1], 'GT')
    redis.call('PEXPIRE', log, ARGV[1], 'NX')
end
"""
_LINGER_MS = 3_600_000
"""A user's set of leases outlives the newest, but even a killed worker's goes in the end."""
_FIELDS = ["revision", "data", "place", "waiting"]


class RedisStore:
    """Chats in Redis 7 or later (not Cluster). See `Store` for the methods.

    Args:
        url: Such as `"redis://localhost:6379/0"`.
        prefix: Begins every key, so that apps can share a server.
        log_seconds: How long a run's events can be replayed after it ends.
        volatile: Accept a server without an append-only file. After a crash, such a server has
            forgotten that approvals were used and writes have run.
    """

    def __init__(
        self,
        url: str,
        *,
        prefix: str = "glmstream",
        log_seconds: float = 3600,
        volatile: bool = False,
    ) -> None:
        options: Any = {"socket_timeout": 10, "socket_connect_timeout": 10, **parse_url(url)}
        pool = BlockingConnectionPool(**options | {"decode_responses": False})
        self._redis: Any = Redis.from_pool(pool)
        self._prefix, self._volatile = prefix, volatile
        self._log_ms = round(log_seconds * 1000)
        self._is_open, self._opening = False, asyncio.Lock()

    def _key(self, kind: str, name: str = "") -> str:
        return f"{self._prefix}:{kind}:{name}"

    def _chat_keys(self, key: str) -> list[str]:
        lists = self._key("recent", key.partition("/")[0]), self._key("waiting")
        return [self._key("chat", key), self._key("parts", key), *lists]

    async def _run(self, script: str, keys: list[str], *values: object) -> bool:
        return bool(await self._redis.eval(script, len(keys), *keys, *values))

    async def _open(self) -> None:
        async with self._opening:
            if self._is_open:
                return
            if not (self._volatile or (await self._redis.info("persistence")).get("aof_enabled")):
                raise ConfigurationError(
                    "This Redis has no append-only file, so a crash would make used approvals "
                    "good again. Set `appendonly yes`, or pass RedisStore(url, volatile=True)."
                )
            if found := await self._redis.get(self._key("format")):
                check_format(int(found))
            else:
                await self._adopt_format_1()
                await self._redis.set(self._key("format"), FORMAT)
            self._is_open = True

    async def _adopt_format_1(self) -> None:
        """Put its chats, which were in no list, into the lists. Reading one upgrades it."""
        start = self._key("chat").encode()
        pattern = b"".join(b"\\%c" % byte for byte in start) + b"*"
        async for name in self._redis.scan_iter(pattern, 1000, "hash"):
            key = name.removeprefix(start).decode()
            place = _place(time.time_ns() // 1000, key)
            await self._run(_ADOPT_FORMAT_1, self._chat_keys(key), place)

    async def load(self, key: str) -> Row | None:
        await self._open()
        return _row(key, *await self._redis.hmget(self._key("chat", key), _FIELDS))

    async def parts(self, key: str, names: Collection[str]) -> dict[str, bytes]:
        found = await self._redis.hmget(self._key("parts", key), list(names)) if names else []
        return {name: data for name, data in zip(names, found, strict=True) if data is not None}

    async def commit(self, row: Row, expected: str | None, parts: Mapping[str, bytes]) -> bool:
        await self._open()
        head = expected or "", row.revision, row.data, _place(row.updated, row.key), +row.waiting
        return await self._run(_COMMIT, self._chat_keys(row.key), *head, *chain(*parts.items()))

    async def delete(self, key: str, expected: str) -> bool:
        return await self._run(_DELETE, self._chat_keys(key), expected)

    async def recent(self, user: str | None, before: tuple[int, str], limit: int) -> list[Row]:
        await self._open()
        listing = self._key("waiting") if user is None else self._key("recent", user)
        rows: list[Row] = []
        last = _place(*before)
        # A chat can move or go between the two reads, and a short page would seem the last.
        while len(rows) < limit and (
            found := await self._redis.zrevrangebylex(listing, f"({last}", "-", 0, limit)
        ):
            places, batch = [place.decode() for place in found], self._redis.pipeline(False)
            for place in places:
                batch.hmget(self._key("chat", place.partition(":")[2]), _FIELDS)
            for last, fields in zip(places, await batch.execute(), strict=True):
                row = _row(last.partition(":")[2], *fields)
                if row and _place(row.updated, row.key) == last:
                    rows.append(row)
        return rows[:limit]

    async def acquire(self, user: str, run: str, limit: int, seconds: float) -> bool:
        keys = [self._key("leases", user), self._key("lease", run)]
        lease_ms = round(seconds * 1000)
        return await self._run(_ACQUIRE, keys, limit, lease_ms, lease_ms + _LINGER_MS)

    async def renew(self, users_by_run: Mapping[str, str], seconds: float) -> None:
        lease_ms, batch = round(seconds * 1000), self._redis.pipeline(transaction=False)
        for run, user in users_by_run.items():
            batch.set(lease := self._key("lease", run), 1, px=lease_ms)
            batch.sadd(leases := self._key("leases", user), lease)
            batch.pexpire(leases, lease_ms + _LINGER_MS)
            batch.pexpire(self._key("log", run), lease_ms + self._log_ms)
        await batch.execute()

    async def release(self, user: str, run: str, last: Sequence[LogEntry] = ()) -> None:
        await self.append(last)
        lease, batch = self._key("lease", run), self._redis.pipeline()
        batch.srem(self._key("leases", user), lease).delete(lease, self._key("signal", run))
        await batch.pexpire(self._key("log", run), self._log_ms).execute()

    async def is_alive(self, run: str) -> bool:
        return bool(await self._redis.exists(self._key("lease", run)))

    async def signal(self, run: str, level: int) -> None:
        await self._run(_SIGNAL, [self._key("signal", run)], int(level))

    async def signals(self, runs: Collection[str]) -> dict[str, int]:
        levels = await self._redis.mget([self._key("signal", run) for run in runs]) if runs else []
        return {run: int(level) for run, level in zip(runs, levels, strict=True) if level}

    async def append(self, entries: Sequence[LogEntry]) -> None:
        values = [value for entry in entries for value in (f"{entry.last}-0", entry.data)]
        logs = [self._key("log", entry.run) for entry in entries]
        await self._run(_APPEND, logs, self._log_ms, *values)

    async def read(self, run: str, after: int) -> list[LogEntry]:
        rows = await self._redis.xrange(self._key("log", run), min=after + 1, count=32)
        return [LogEntry(run, int(at.split(b"-")[0]), fields[b"events"]) for at, fields in rows]

    async def drop_logs(self, runs: Collection[str]) -> None:
        if runs:
            await self._redis.delete(*(self._key("log", run) for run in runs))

    async def aclose(self) -> None:
        self._is_open, self._opening = False, asyncio.Lock()
        await self._redis.aclose()


def _place(updated: int, key: str) -> str:
    return f"{updated:019d}:{key}"


def _row(
    key: str, revision: bytes | None, data: bytes, place: bytes | None, waiting: bytes | None
) -> Row | None:
    updated = int(place.partition(b":")[0]) if place else time.time_ns() // 1000
    return Row(key, revision.decode(), data, updated, waiting == b"1") if revision else None

"""Tests of all that `Store` promises, for ours and for yours. They need pytest.

    class TestMyStore(StoreConformance):
        def make_store(self, log_seconds):
            return MyStore(URL, log_seconds=log_seconds)

They use names of their own, so the store need not be empty. They leave some chats in it.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from glmstream.core import new_id
from glmstream.web.stores.store import LogEntry, Row, Store

_TOP = (2**62, "")
_Check = Callable[[Any, Store, str], Coroutine[None, None, None]]


def _with_store(log_seconds: float = 60) -> Callable[[_Check], Callable[[Any], None]]:
    """Makes a plain test of a check, which gets a store and the name of a new user."""

    def plain(check: _Check) -> Callable[[Any], None]:
        async def run(suite: "StoreConformance") -> None:
            store = suite.make_store(log_seconds)
            try:
                async with asyncio.timeout(60):
                    await check(suite, store, new_id())
            finally:
                await store.aclose()

        def test(self: Any) -> None:
            asyncio.run(run(self))

        test.__doc__ = check.__doc__
        return test

    return plain


def _row(key: str, revision: str, updated: int = 1, waiting: bool = False) -> Row:
    return Row(key, revision, b"\x00\xff" + revision.encode(), updated, waiting)


async def _until_not(condition: Callable[[], Awaitable[object]]) -> None:
    while await condition():  # noqa: ASYNC110
        await asyncio.sleep(0.01)


class StoreConformance(ABC):
    """Subclass this under a name that begins with `Test`."""

    @abstractmethod
    def make_store(self, log_seconds: float) -> Store:
        """A store. All that one test makes must share their data, as two workers would."""

    @_with_store()
    async def test_of_racing_commits_one_wins_whole(self, store: Store, user: str) -> None:
        key, other, expected = f"{user}/c", self.make_store(60), None
        assert await store.load(key) is None
        for turn in "ab":
            names = [f"{turn}{number}" for number in range(6)]
            won = await asyncio.gather(
                *(
                    each.commit(_row(key, name), expected, {name: b"\xff"})
                    for each, name in zip([store, other] * 3, names, strict=True)
                )
            )
            assert sum(won) == 1
            expected = names[won.index(True)]
            assert await other.load(key) == _row(key, expected)
            assert await other.parts(key, names) == {expected: b"\xff"}
        await other.aclose()

    @_with_store()
    async def test_a_commit_can_be_repeated(self, store: Store, user: str) -> None:
        key = f"{user}/c"
        for revision, expected in [("1", None), ("1", None), ("2", "1"), ("2", "1")]:
            assert await store.commit(_row(key, revision), expected, {})

    @_with_store()
    async def test_parts_stay_until_replaced(self, store: Store, user: str) -> None:
        key, many = f"{user}/c", {f"round/{number}": b"%d" % number for number in range(10_000)}
        await store.commit(_row(key, "1"), None, many)
        await store.commit(_row(key, "2"), "1", changed := {"round/0": b"x" * 3_000_000})
        await store.aclose()
        assert await store.parts(key, [*many, "missing"]) == many | changed
        assert await store.parts(key, []) == await store.parts(f"{user}/d", ["round/0"]) == {}

    @_with_store()
    async def test_deleting_leaves_nothing(self, store: Store, user: str) -> None:
        await store.commit(_row(key := f"{user}/c", "1", waiting=True), None, {"part": b"1"})
        assert not await store.delete(key, "stale")
        assert await store.delete(key, "1")
        assert not await store.commit(_row(key, "2"), "1", {"part": b"2"})
        assert (await store.load(key), await store.parts(key, ["part"])) == (None, {})
        assert await store.recent(user, _TOP, 10) == []
        assert key not in [row.key for row in await store.recent(None, _TOP, 1000)]

    @_with_store()
    async def test_lists_are_newest_first_in_pages(self, store: Store, user: str) -> None:
        rows = [_row(f"{user}/{name}", "1", 9 + ord(name) // 2 % 3) for name in "abcdef"]
        for row in (*rows, _row(f"{user}0/a", "1")):
            await store.commit(row, None, {})
        rows[0] = _row(rows[0].key, "2", 2**51)
        await store.commit(rows[0], "1", {})
        rows.sort(key=lambda row: (row.updated, row.key), reverse=True)
        assert await store.recent(user, _TOP, 10) == rows
        for at, row in enumerate(rows, 1):
            assert await store.recent(user, (row.updated, row.key), 2) == rows[at : at + 2]

    @_with_store()
    async def test_chats_are_listed_while_they_wait(self, store: Store, user: str) -> None:
        rows = [_row(f"{user}{n}/c", "1", 2**61 - n, waiting=True) for n in range(2)]
        for row in rows:
            await store.commit(row, None, {})
        assert await store.recent(None, _TOP, 2) == rows
        for row in rows:
            await store.commit(row._replace(revision="2", waiting=False), "1", {})
        assert not any(row.key.startswith(user) for row in await store.recent(None, _TOP, 2))

    @_with_store()
    async def test_leases_are_counted_by_user(self, store: Store, user: str) -> None:
        runs = [new_id() for _ in range(8)]
        won = await asyncio.gather(*(store.acquire(user, run, 2, 60) for run in runs))
        assert sum(won) == 2
        assert [await store.is_alive(run) for run in runs] == won
        assert await store.acquire(f"{user}0", new_id(), 1, 60)
        await store.release(user, released := runs[won.index(True)])
        assert not await store.is_alive(released)
        assert await store.acquire(user, new_id(), 2, 60)

    @_with_store()
    async def test_a_lease_lapses_and_can_be_retaken(self, store: Store, user: str) -> None:
        await store.acquire(user, run := new_id(), 1, 0.01)
        await _until_not(lambda: store.is_alive(run))
        assert await store.acquire(user, new_id(), 1, 60)
        await store.renew({run: user}, 60)
        assert await store.is_alive(run)
        assert not await store.acquire(user, new_id(), 2, 60)

    @_with_store()
    async def test_the_highest_signal_stands(self, store: Store, user: str) -> None:
        runs = [new_id(), new_id()]
        for run in runs:
            await store.acquire(user, run, 2, 60)
        for level in (1, 3, 2):
            await store.signal(runs[1], level)
        assert (await store.signals(runs), await store.signals([])) == ({runs[1]: 3}, {})

    @_with_store()
    async def test_logs_keep_order_and_ignore_repeats(self, store: Store, user: str) -> None:
        await store.acquire(user, run := new_id(), 1, 60)
        entries = [LogEntry(run, 9, b"first"), LogEntry(run, 10, b"\xff")]
        await store.append(entries[:1])
        await store.append(entries[:1])
        await store.release(user, run, entries)
        assert [await store.read(run, after) for after in (0, 9, 10)] == [entries, entries[1:], []]
        await store.drop_logs([run])
        assert await store.read(run, 0) == []

    @_with_store(log_seconds=0.05)
    async def test_a_log_expires_after_its_run(self, store: Store, user: str) -> None:
        await store.acquire(user, run := new_id(), 1, 60)
        await store.append([LogEntry(run, 1, b"first")])
        await store.release(user, run)
        await _until_not(lambda: store.read(run, 0))

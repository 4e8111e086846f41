"""The `Store` contract on all three stores, and what is particular to each."""

import asyncio
import sqlite3
from contextlib import closing

import pytest
import redis

from glmstream import ConfigurationError
from glmstream.web import SQLiteStore
from glmstream.web.chats import key_of
from glmstream.web.redis import RedisStore
from glmstream.web.stores import Row
from glmstream.web.stores.conformance import StoreConformance
from tests.web.backend import open_store
from tests.web.conftest import free_port, running_redis
from tests.web.support import on_every_store

ROW = Row("ann/c", "1", b"\xff", 1, False)


@on_every_store
class TestConformance(StoreConformance):
    @pytest.fixture(autouse=True)
    def _take(self, store_url):
        self.url = store_url

    def make_store(self, log_seconds):
        return open_store(self.url, log_seconds=log_seconds)


def test_users_and_chats_cannot_be_spelled_into_one_key():
    assert key_of("a/b", "c") != key_of("a", "b/c")


async def test_the_default_store_is_a_private_file_in_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store = SQLiteStore()
    await store.load("k")
    await store.aclose()
    assert (tmp_path / "glmstream.db").stat().st_mode & 0o077 == 0


async def test_an_apps_own_tables_and_version_are_left_alone(tmp_path):
    with closing(sqlite3.connect(tmp_path / "app.db")) as db:
        db.executescript("CREATE TABLE chats (id); CREATE TABLE runs (id); PRAGMA user_version = 1")
        store = SQLiteStore(tmp_path / "app.db")
        assert await store.commit(ROW, None, {})
        await store.aclose()
        names = {name for (name,) in db.execute("SELECT tbl_name FROM sqlite_master")}
        assert {name for name in names if not name.startswith("glmstream_")} == {"chats", "runs"}
        assert db.execute("PRAGMA user_version").fetchone() == (1,)


async def test_a_commit_that_fails_takes_none_with_it_that_queued_beside_it(tmp_path):
    store, parts = SQLiteStore(tmp_path / "db"), [{"a": b""}, {"a": None}, {"a": b""}]
    commits = [store.commit(ROW._replace(key=f"ann/{n}"), None, p) for n, p in enumerate(parts)]
    first, refused, last = await asyncio.gather(*commits, return_exceptions=True)
    assert (first, type(refused), last) == (True, sqlite3.IntegrityError, True)
    assert [bool(await store.load(f"ann/{n}")) for n in range(3)] == [True, False, True]
    await store.aclose()


@pytest.mark.parametrize("store_url", ["redis"], indirect=True)
async def test_all_that_a_killed_worker_leaves_of_its_runs_in_redis_expires(store_url):
    store = RedisStore(store_url)
    await store.acquire("ann", "new", 8, 10)
    await store.renew({"retaken": "bob"}, 10)
    await store.aclose()
    with redis.Redis.from_url(store_url) as client:
        assert [client.ttl(key) > 0 for key in client.scan_iter()] == [True] * 4


@pytest.mark.parametrize("store_url", ["sqlite", "redis"], indirect=True)
async def test_a_store_of_a_newer_format_is_refused_by_name(store_url):
    await (store := open_store(store_url)).load("k")
    await store.aclose()
    if store_url.startswith("redis:"):
        with redis.Redis.from_url(store_url) as client:
            client.set("glmstream:format:", 3)
    else:
        with closing(sqlite3.connect(store_url)) as db, db:
            db.execute("UPDATE glmstream_format SET format = 3")
    with pytest.raises(ConfigurationError, match="format 3: upgrade"):
        await store.load("k")
    await store.aclose()


async def test_a_redis_that_would_forget_is_refused_unless_that_is_wanted(tmp_path):
    with running_redis(tmp_path, free_port()) as url:
        careful, careless = RedisStore(url), RedisStore(url, volatile=True)
        with pytest.raises(ConfigurationError, match="appendonly yes"):
            await careful.load(ROW.key)
        assert await careless.commit(ROW, None, {})
        await careful.aclose()
        await careless.aclose()


@pytest.mark.parametrize("store_url", ["redis"], indirect=True)
async def test_a_redis_url_may_ask_for_decoded_responses(store_url):
    store = RedisStore(f"{store_url}?decode_responses=True")
    await store.commit(ROW, None, {})
    assert await store.load(ROW.key) == ROW
    await store.aclose()

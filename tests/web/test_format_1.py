"""What 0.1.0 stored opens whole. The files in `format-1` are its own."""

import asyncio
import json
import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import unquote

import pytest
import redis

from glmstream import ConfigurationError
from glmstream.web.stores import sqlite
from tests.web.support import error_codes, result

FOLDER = Path(__file__).with_name("format-1")
BOB = {"x-user": "team/bob"}
on_both_stores = pytest.mark.parametrize("store_url", ["sqlite", "redis"], indirect=True)


@pytest.fixture
def old(store_url):
    """Fills the store, and gives the documents by chat id."""
    if store_url.startswith("redis:"):
        hashes = json.loads((FOLDER / "redis.json").read_bytes())
        with redis.Redis.from_url(store_url) as client:
            for name, fields in hashes.items():
                client.hset(name, mapping=fields)
        rows = [(name, fields["data"]) for name, fields in hashes.items()]
    else:
        with closing(sqlite3.connect(store_url)) as db:
            db.executescript((FOLDER / "sqlite.sql").read_text(encoding="utf-8"))
            rows = db.execute("SELECT key, data FROM chats").fetchall()
    return {unquote(key.partition("/")[2]): json.loads(data) for key, data in rows}


@on_both_stores
async def test_every_chat_is_listed_and_reads_as_it_did(embed, old):
    one, two = embed(), embed()
    lists = await asyncio.gather(one.chats.list("ann"), two.chats.list("ann"))
    titles = {"waiting": "lookup o", "photo": "say o", "failed": "refund o", "crashed": "ship o"}
    assert [{each.id: each.title for each in found} for found in lists] == [titles, titles]
    for chat in ("waiting", "photo", "failed"):
        history, document = await one.history(chat), old[chat]
        assert history["messages"] == document["messages"]
        assert history["outcome"] == document["outcome"]
        assert history["usage"]["total_tokens"] == document["usage"]["total_tokens"]
        ids = [[each["id"], each["reply_id"]] for each in await one.rounds(chat=chat)]
        assert ids == document["ids"]


@on_both_stores
async def test_what_waited_can_still_be_answered(embed, old):
    ann = embed()
    [waiting] = await ann.chats.pending()
    assert waiting.approval_id == old["waiting"]["pending"][0]["approval_id"]
    decision = {"approval_id": waiting.approval_id, "approved": True}
    assert result(await ann.decide(decision, chat="waiting"))["outcome"] == "answer"
    assert ann.effects == ["refund 25"]

    call_id = old["browser 想"]["pending"][0]["call"]["id"]
    body = {"threadId": "browser 想", "messages": [{"role": "tool", "toolCallId": call_id}]}
    for run_id, status in [("r1", 409), ("r2", 200)]:
        response = await ann.post("/ag-ui", json=body | {"runId": run_id}, headers=BOB)
        assert response.status_code == status


@on_both_stores
async def test_old_writes_are_not_repeated(embed, old):
    ann = embed()
    ann.open_gate()
    crashed = await ann.history("crashed")
    assert crashed["outcome"] == "interrupted"
    assert error_codes(crashed["messages"]) == [None, "outcome_unknown", "not_run"]
    await ann.say("ship", chat="crashed", id=crashed["message_ids"][0], replace=True)
    await ann.say("note", chat="waiting", id="m1", replace=True)
    assert ann.effects == []
    assert "lookup(" not in ann.backend.model.requests[-1]["messages"][1]["content"]


async def test_a_migration_that_breaks_off_loses_nothing(embed, old, monkeypatch):
    ann = embed()
    with monkeypatch.context() as broken:
        broken.setattr(sqlite, "_ADOPT_FORMAT_1", sqlite._ADOPT_FORMAT_1 + "; SELECT broken")
        with pytest.raises(sqlite3.OperationalError):
            await ann.chats.list("ann")
    with monkeypatch.context() as broken:
        broken.setattr(ann.backend.store, "commit", None)
        with pytest.raises(TypeError):
            await ann.chats.list("ann")
    assert (await ann.history("waiting"))["messages"] == old["waiting"]["messages"]


async def rewrite(store, **fields):
    row = await store.load("ann/c")
    data = json.dumps(json.loads(row.data) | fields).encode()
    assert await store.commit(row._replace(revision="later", data=data), row.revision, {})


async def test_a_later_releases_fields_are_kept_and_its_formats_refused(embed):
    ann = embed()
    await ann.say("say")
    store = ann.backend.store
    newest = json.loads((await store.load("ann/c")).data)["newest"]
    await rewrite(store, pinned=True, newest=newest | {"rating": 5})
    await ann.say("say")
    assert json.loads((await store.load("ann/c")).data)["pinned"]
    assert json.loads((await store.parts("ann/c", ["round/1"]))["round/1"])["rating"] == 5
    await rewrite(store, format=3)
    with pytest.raises(ConfigurationError, match="newer format"):
        await ann.chats.get("ann", "c")


async def test_a_damaged_chat_hides_no_other_and_can_be_erased(embed):
    ann = embed()
    for chat in "abc":
        await ann.say("say", chat=chat)
    await rewrite(ann.backend.store, format=1)
    page = (await ann.get("/chats?limit=1")).json()
    assert ([each["id"] for each in page["chats"]], bool(page["cursor"])) == (["b"], True)
    assert await ann.chats.delete_user("ann") == 3

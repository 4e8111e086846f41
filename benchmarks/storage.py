"""What a turn writes and costs as a chat grows, and what a list costs as the store does."""

import asyncio
import sqlite3
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

import httpx

from benchmarks.harness import MODEL, table
from glmstream import Agent, Window
from glmstream.testing import FakeGLM, Reply
from glmstream.web import SQLiteStore, chat_app

PHOTO = {"url": "data:image/jpeg;base64," + "A" * (2 * 2**20 * 4 // 3), "media_type": "image/jpeg"}
QUESTION, ANSWER = "What is next? " * 5, "This is what comes next. " * 16
SAMPLES = 100


class CountingStore(SQLiteStore):
    written = 0

    async def commit(self, row, expected, parts):
        self.written += len(row.data) + sum(len(name) + len(data) for name, data in parts.items())
        return await super().commit(row, expected, parts)

    async def release(self, user, run, last=()):
        self.written += sum(len(entry.data) for entry in last)
        await super().release(user, run, last)


async def _milliseconds(action):
    """The median CPU time, in all threads."""
    costs = []
    for _ in range(SAMPLES):
        began = time.process_time()
        await action()
        costs.append((time.process_time() - began) * 1000)
    return statistics.median(costs)


def _crowd(path, chats):
    """Copy one chat's row for other users, without waiting for the disk each time."""
    with closing(sqlite3.connect(path)) as db, db:
        db.executemany(
            "INSERT INTO glmstream_chats SELECT ?, ?, revision, updated + ?, waiting, data "
            "FROM glmstream_chats WHERE key = 'ann/long'",
            [(f"user{n % 1000}/{n}", f"user{n % 1000}", n) for n in range(chats)],
        )


async def _measure(path):
    async def identify(_):
        return "ann"

    model, store = FakeGLM(respond=lambda _: Reply([ANSWER])), CountingStore(path)
    agent = Agent(MODEL, client=model.async_client(), window=Window(max_tokens=4000))
    app = chat_app(agent, identify=identify, store=store)
    http = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://app/chats")

    async def turn(chat="long", **more):
        response = await http.post(f"/{chat}/messages", json={"text": QUESTION, **more})
        assert '"outcome":"answer"' in response.text
        model.requests.clear()

    async def listing():
        assert len((await http.get("http://app/chats")).json()["chats"]) == 50

    await turn("photo", files=[PHOTO])
    store.written = 0
    await turn("photo")
    rows = [["KB written by a turn after a 2 MB photo", f"{store.written / 1000:.1f}"]]
    turns = 0
    for length in (300, 3000):
        for _ in range(length - turns):
            await turn()
        rows.append([f"ms for a turn after {length:,}", f"{await _milliseconds(turn):.1f}"])
        page = await _milliseconds(lambda: http.get("/long?format=rounds&limit=20"))
        rows.append([f"ms for the last 20 rounds of {length:,}", f"{page:.1f}"])
        turns = length + SAMPLES
    for number in range(98):
        await turn(number)
    rows.append(["ms to list 50 chats of 100", f"{await _milliseconds(listing):.1f}"])
    _crowd(path, 99_900)
    rows.append(["ms to list 50 chats of 100,000", f"{await _milliseconds(listing):.1f}"])
    await app.aclose()
    return rows


def main():
    with tempfile.TemporaryDirectory() as folder:
        rows = asyncio.run(_measure(Path(folder, "chats.db")))
    table("Storage in SQLite, with a window of 4,000 tokens", ["", "Bytes or CPU time"], rows)

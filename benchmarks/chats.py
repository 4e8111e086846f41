"""300 chats at once through `chat_app` on one core: losses, added latency and memory."""

import asyncio
import gc
import re
import statistics
import tempfile
import time
from pathlib import Path

import aiohttp
import psutil

from benchmarks.frontends import ai_sdk_request
from benchmarks.harness import MODEL, table
from benchmarks.paced import CHUNKS, PER_SECOND, in_process, server_process, upstream

CHATS = 300
_STAMP = re.compile(rb'"delta":"([\d.]+) "')


def _backend(listener, upstream_url, folder, thresholds):
    import uvicorn

    from glmstream import Agent, AsyncClient
    from glmstream.web import SQLiteStore, chat_app

    async def identify(request):
        return request.headers["x-user"]

    gc.set_threshold(*thresholds)
    agent = Agent(MODEL, client=AsyncClient("key", upstream_url, "zai"))
    app = chat_app(agent, identify=identify, store=SQLiteStore(Path(folder, "chats.db")))
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


async def _chat(session, url, user, delays):
    """Whether the whole answer came. Each chunk's delay since the upstream goes into `delays`."""
    chunks, finished, rest = 0, False, b""
    async with session.post(url, json=ai_sdk_request(), headers={"x-user": str(user)}) as response:
        async for data in response.content.iter_any():
            now = time.monotonic()
            frames, _, rest = (rest + data).rpartition(b"\n\n")
            stamps = _STAMP.findall(frames)
            delays += (now - float(stamp) for stamp in stamps)
            chunks += len(stamps)
            finished |= b'"finishReason":"stop"' in frames
    return finished and chunks == CHUNKS


async def _all_at_once(session, url, delays):
    return await asyncio.gather(*(_chat(session, url, user, delays) for user in range(CHATS)))


async def _coming_and_going(session, url, delays):
    """The chats start over the length of a reply, and each that ends makes room for another."""

    async def replies(user):
        await asyncio.sleep(user / CHATS * CHUNKS / PER_SECOND)
        return all([await _chat(session, url, user, delays) for _ in range(3)])

    return await asyncio.gather(*map(replies, range(CHATS)))


async def _rounds(url, pid, load, rounds):
    backend, rows = psutil.Process(pid), []
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        await _chat(session, url, 0, [])
        for number in range(1, rounds + 1):
            delays, cpu = [], sum(backend.cpu_times()[:2])
            whole = await load(session, url, delays)
            cost = (sum(backend.cpu_times()[:2]) - cpu) / len(delays) * 1e6
            cuts = statistics.quantiles(delays, n=100)
            figures = (cuts[49] * 1000, cuts[98] * 1000, cost, backend.memory_info().rss / 2**20)
            rows.append([number, whole.count(False), *(f"{figure:.1f}" for figure in figures)])
    return rows


def _browse(*arguments):
    return asyncio.run(_rounds(*arguments))


def _measure(title, load, rounds, thresholds):
    with (
        tempfile.TemporaryDirectory() as folder,
        server_process(1, upstream) as (upstream_url, _),
        server_process(0, _backend, upstream_url, folder, thresholds) as (url, pid),
    ):
        rows = in_process(1, _browse, f"{url}/ai-sdk", pid, load, rounds)
    header = ["Round", "Lost", "Median delay, ms", "p99, ms", "µs of CPU per chunk", "Memory, MB"]
    table(f"{CHATS} chats through chat_app, {title}", header, rows)


def main():
    _measure("coming and going", _coming_and_going, 2, gc.get_threshold())
    _measure("all starting at once", _all_at_once, 4, gc.get_threshold())
    _measure("all at once, with rare full garbage collections", _all_at_once, 4, (700, 10, 1000))

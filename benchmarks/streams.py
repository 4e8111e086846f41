"""Many live streams on one core, over loopback, with default settings."""

import asyncio
import gc
import statistics
import time
from functools import partial
from itertools import product

from benchmarks.harness import MESSAGES, MODEL, settled_heap, table
from benchmarks.paced import CHUNKS, in_process, server_process, upstream

SIZES, ROUNDS = (100, 500), 3


def _ours(url):
    from glmstream import AsyncClient, ContentDelta

    client = AsyncClient("key", url, "zai")

    async def one():
        async with client.stream(model=MODEL, messages=MESSAGES) as stream:
            return sum([isinstance(event, ContentDelta) async for event in stream])

    return one, client.aclose


def _openai(url, on_aiohttp):
    import httpx2
    import openai

    uncapped = httpx2.Limits(max_connections=None)
    http = openai.DefaultAioHttpClient(limits=uncapped) if on_aiohttp else None
    client = openai.AsyncOpenAI(api_key="key", base_url=url, http_client=http)

    async def one():
        stream = await client.chat.completions.create(model=MODEL, messages=MESSAGES, stream=True)
        return sum([bool(chunk.choices[0].delta.content) async for chunk in stream])

    return one, client.close


def _raw(url):
    import aiohttp

    session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))

    async def one():
        async with session.post(url, json={"messages": MESSAGES}) as response:
            return sum([data.count(b' "}') async for data in response.content.iter_any()])

    return one, session.close


CLIENTS = {
    "aiohttp's reads, unparsed": _raw,
    "AsyncClient": _ours,
    "AsyncOpenAI on aiohttp": partial(_openai, on_aiohttp=True),
    "AsyncOpenAI": partial(_openai, on_aiohttp=False),
}


async def _wave(make, url, size):
    """Microseconds of CPU per chunk, with the streams starting over one second."""
    one, close = make(url)

    async def later(number):
        await asyncio.sleep(number / size)
        return await one()

    gc.collect()
    began = time.process_time()
    assert await asyncio.gather(*map(later, range(size))) == [CHUNKS] * size
    cost = (time.process_time() - began) / size / CHUNKS * 1e6
    await close()
    return cost


async def _race(url):
    await asyncio.gather(*(_wave(make, url, 1) for make in CLIENTS.values()))  # Lazy imports.
    costs = {(name, size): [] for size in SIZES for name in CLIENTS}
    with settled_heap():
        for _ in range(ROUNDS):
            for (name, size), samples in costs.items():
                samples.append(await _wave(CLIENTS[name], url, size))
    return costs


def _measure(url):
    return asyncio.run(_race(url))


def main():
    with server_process(1, upstream) as (url, _):
        costs = in_process(0, _measure, url)
    median = {key: statistics.median(samples) for key, samples in costs.items()}
    rows = [[name] for name in CLIENTS]
    for row, size in product(rows, SIZES):
        cost = median[row[0], size]
        row += [f"{cost:.0f}", f"{cost / median['AsyncClient', size]:.1f}"]
    header = [words for size in SIZES for words in (f"{size:,} streams, µs", "Times ours")]
    table("Live streams on sockets: CPU per chunk (goal: 2x less)", ["", *header], rows)

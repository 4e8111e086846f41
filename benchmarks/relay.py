"""What `chat_app` costs on sockets, over an ASGI app that only copies the model's bytes."""

import asyncio
import re
import statistics
import tempfile
from contextlib import ExitStack
from pathlib import Path

import aiohttp
import psutil
import uvicorn

from benchmarks.frontends import ag_ui_request, ai_sdk_request
from benchmarks.harness import MESSAGES, MODEL, table
from benchmarks.paced import CHUNKS, in_process, server_process, upstream

CHATS, ROUNDS, GOAL = 200, 5, 1.8
_find_stamps = re.compile(rb'"\d+\.\d{6} "').findall


def _copier(listener, upstream_url):
    sessions = []

    async def app(scope, receive, send):
        await receive()
        if not sessions:
            sessions.append(aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)))
        async with sessions[0].post(upstream_url, json={"messages": MESSAGES}) as response:
            await send({"type": "http.response.start", "status": 200, "headers": []})
            while data := await response.content.readany():
                await send({"type": "http.response.body", "body": data, "more_body": True})
        await send({"type": "http.response.body"})

    _serve(app, listener, lifespan="off")


def _chat_app(listener, upstream_url, folder):
    from glmstream import Agent, AsyncClient
    from glmstream.web import SQLiteStore, chat_app

    async def identify(request):
        return request.headers["x-user"]

    agent = Agent(MODEL, client=AsyncClient("key", upstream_url, "zai"))
    _serve(chat_app(agent, identify=identify, store=SQLiteStore(Path(folder, "db"))), listener)


def _serve(app, listener, **options):
    config = uvicorn.Config(app, log_level="warning", timeout_keep_alive=60, **options)
    uvicorn.Server(config).run([listener])


async def _cost(session, url, pid, request, chats):
    """Microseconds of the server's CPU per chunk, with the chats starting over one second."""

    async def chat(user):
        await asyncio.sleep(user / chats)
        async with session.post(url, json=request(), headers={"x-user": str(user)}) as response:
            assert len(_find_stamps(await response.read())) == CHUNKS

    server = psutil.Process(pid)
    before = sum(server.cpu_times()[:2])
    await asyncio.gather(*map(chat, range(chats)))
    return (sum(server.cpu_times()[:2]) - before) / chats / CHUNKS * 1e6


async def _race(routes):
    costs = {name: [] for name in routes}
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        await asyncio.gather(*(_cost(session, *route, 1) for route in routes.values()))
        for _ in range(ROUNDS):
            for name, route in routes.items():
                costs[name].append(await _cost(session, *route, CHATS))
    return {name: statistics.median(samples) for name, samples in costs.items()}


def _browse(routes):
    return asyncio.run(_race(routes))


def main():
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        model, _ = stack.enter_context(server_process(1, upstream))
        copier = stack.enter_context(server_process(0, _copier, model))
        url, pid = stack.enter_context(server_process(0, _chat_app, model, folder))
        routes = {
            "the copier": (*copier, ai_sdk_request),
            "chat_app AI SDK": (f"{url}/ai-sdk", pid, ai_sdk_request),
            "chat_app AG-UI": (f"{url}/ag-ui", pid, ag_ui_request),
        }
        costs = in_process(1, _browse, routes)
    rows = [[name, f"{c:.0f}", f"{c / costs['the copier']:.2f}"] for name, c in costs.items()]
    header = ["", "µs of CPU per chunk", f"Times the copier (goal: {GOAL})"]
    table(f"{CHATS} chats on sockets", header, rows)

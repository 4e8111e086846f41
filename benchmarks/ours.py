"""glmstream, through each interface that users call."""

import httpx

from benchmarks.frontends import post
from benchmarks.harness import (
    BASE_URL,
    MESSAGES,
    MODEL,
    Seen,
    Upstream,
    get_weather,
    save_rows,
    write_file,
)
from glmstream import Agent, AsyncClient, Client, TurnFinished, tool
from glmstream.web import SQLiteStore, chat_app

TOOLS = [tool(get_weather, read_only=True), tool(write_file), tool(save_rows)]
REQUEST = {"model": MODEL, "messages": MESSAGES}


def _seen(turns, ran_tools=False):
    calls = [(call.name, call.arguments) for turn in turns for call in turn.tool_calls]
    return Seen(turns[0].reasoning, "".join(turn.content for turn in turns), calls, ran_tools)


def contenders(folder):
    """The contenders by name, and the app, which has to be closed."""
    sync = Client("key", BASE_URL, "zai", Upstream.client(httpx, "Client"))
    other_dialect = Client("key", BASE_URL, "zai-anthropic", Upstream.client(httpx, "Client"))
    client = AsyncClient("key", BASE_URL, "zai", Upstream.client(httpx, "AsyncClient"))
    agent = Agent(MODEL, TOOLS, client=client)

    async def identify(_):
        return "user"

    app = chat_app(agent, identify=identify, store=SQLiteStore(folder / "chats.db"))

    def with_client(client=sync, **options):
        with client.stream(**REQUEST, **options) as stream:
            for _ in stream:
                pass
        return _seen([stream.turn])

    async def with_async_client():
        async with client.stream(**REQUEST) as stream:
            async for _ in stream:
                pass
        return _seen([stream.turn])

    async def with_agent():
        async with agent.stream(MESSAGES) as run:
            return _seen([e.turn async for e in run if isinstance(e, TurnFinished)], True)

    def with_agent_sync():
        with agent.stream_sync(MESSAGES) as run:
            return _seen([e.turn for e in run if isinstance(e, TurnFinished)], True)

    async def with_ai_sdk():
        return await post(app, "/ai-sdk")

    async def with_ag_ui():
        return await post(app, "/ag-ui")

    return app, {
        "Client": with_client,
        "AsyncClient": with_async_client,
        "Client with argument_deltas": lambda: with_client(argument_deltas=True),
        "Client, Anthropic's dialect": lambda: with_client(other_dialect),
        "Agent.stream": with_agent,
        "Agent.stream_sync": with_agent_sync,
        "chat_app AI SDK": with_ai_sdk,
        "chat_app AG-UI": with_ag_ui,
    }

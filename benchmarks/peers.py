"""The alternatives, each through its public client."""

import anthropic
import httpx
import httpx2
import openai
import orjson
import pydantic_ai
import zai
from httpx_sse import aconnect_sse, connect_sse
from pydantic_ai.direct import model_request_stream
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.ui.ag_ui import AGUIAdapter
from pydantic_ai.ui.vercel_ai import VercelAIAdapter
from starlette.applications import Starlette
from starlette.routing import Route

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
from benchmarks.joiner import Joiner

REQUEST = {"model": MODEL, "messages": MESSAGES}


def _join(chunks):
    joiner = Joiner()
    for chunk in chunks:
        joiner.add_object(chunk)
    return Seen(*joiner.joined())


def _from_parts(responses, ran_tools):
    parts = [part for response in responses for part in response.parts]
    reasoning = "".join(part.content for part in parts if part.part_kind == "thinking")
    content = "".join(part.content for part in parts if part.part_kind == "text")
    calls = [(part.tool_name, part.args) for part in parts if part.part_kind == "tool-call"]
    return Seen(reasoning, content, calls, ran_tools)


def contenders():
    http, async_http = (Upstream.client(httpx, kind) for kind in ("Client", "AsyncClient"))
    where = {"api_key": "key.secret", "base_url": BASE_URL}
    sync = openai.OpenAI(**where, http_client=Upstream.client(httpx2, "Client"))
    client = openai.AsyncOpenAI(**where, http_client=Upstream.client(httpx2, "AsyncClient"))
    claude = anthropic.Anthropic(**where, http_client=Upstream.client(httpx2, "Client"))
    zai_client = zai.ZaiClient(**where, http_client=http)
    model = OpenAIChatModel(MODEL, provider=OpenAIProvider(openai_client=client))
    agent = pydantic_ai.Agent(model, tools=[get_weather, write_file, save_rows])

    def route(path, adapter):
        async def endpoint(request):
            return await adapter.dispatch_request(request, agent=agent)

        return Route(path, endpoint, methods=["POST"])

    app = Starlette(routes=[route("/ai-sdk", VercelAIAdapter), route("/ag-ui", AGUIAdapter)])

    def bare():
        joiner = Joiner()
        with connect_sse(http, "POST", BASE_URL, json=REQUEST) as source:
            for event in source.iter_sse():
                if event.data != "[DONE]":
                    joiner.add_dict(orjson.loads(event.data))
        return Seen(*joiner.joined())

    async def bare_async():
        joiner = Joiner()
        async with aconnect_sse(async_http, "POST", BASE_URL, json=REQUEST) as source:
            async for event in source.aiter_sse():
                if event.data != "[DONE]":
                    joiner.add_dict(orjson.loads(event.data))
        return Seen(*joiner.joined())

    async def create_async():
        joiner = Joiner()
        async for chunk in await client.chat.completions.create(**REQUEST, stream=True):
            joiner.add_object(chunk)
        return Seen(*joiner.joined())

    def helper():
        with sync.chat.completions.stream(**REQUEST) as stream:
            for _ in stream:
                pass
            message = stream.get_final_completion().choices[0].message
        calls = [(call.function.name, call.function.arguments) for call in message.tool_calls or ()]
        return Seen(getattr(message, "reasoning_content", ""), message.content or "", calls)

    def anthropic_helper():
        with claude.messages.stream(**REQUEST, max_tokens=1000) as stream:
            for _ in stream:
                pass
            blocks = stream.get_final_message().content
        texts = ("".join(getattr(b, key, "") for b in blocks) for key in ("thinking", "text"))
        return Seen(*texts, [(b.name, b.input) for b in blocks if b.type == "tool_use"])

    async def direct():
        prompt = [pydantic_ai.ModelRequest.user_text_prompt("Go.")]
        async with model_request_stream(model, prompt) as stream:
            async for _ in stream:
                pass
        return _from_parts([stream.get()], False)

    async def with_agent():
        async with agent.run_stream_events("Go.") as events:
            async for event in events:
                last = event
        return _from_parts([m for m in last.result.all_messages() if m.kind == "response"], True)

    async def with_ai_sdk():
        return await post(app, "/ai-sdk")

    async def with_ag_ui():
        return await post(app, "/ag-ui")

    return {
        "bare loop": bare,
        "bare async loop": bare_async,
        "openai create": lambda: _join(sync.chat.completions.create(**REQUEST, stream=True)),
        "openai async create": create_async,
        "openai stream()": helper,
        "anthropic stream()": anthropic_helper,
        "zai-sdk": lambda: _join(zai_client.chat.completions.create(**REQUEST, stream=True)),
        "pydantic-ai model": direct,
        "pydantic-ai agent": with_agent,
        "pydantic-ai AI SDK": with_ai_sdk,
        "pydantic-ai AG-UI": with_ag_ui,
    }

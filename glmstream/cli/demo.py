"""`glmstream demo`: the real client and loop, on a scripted model or a real one."""

import asyncio
from argparse import Namespace
from importlib import import_module

from glmstream.agent import Agent
from glmstream.cli.listen import require_web
from glmstream.cli.options import api_key
from glmstream.cli.screen import Row, Screen
from glmstream.cli.transcript import Transcript
from glmstream.client import AsyncClient
from glmstream.testing import Call, FakeGLM, Reply
from glmstream.tools import tool

_PROMPT = "I'm off to Paris, then Tokyo. Do I need an umbrella?"
_SCRIPT = (
    Reply(
        "Let me check the weather in both cities.",
        reasoning="That depends on the weather in two places. Neither lookup needs the other, "
        "so I can ask for both in one turn.",
        calls=[
            Call("get_weather", '{"city": "Paris", "country": "France"}'),
            Call("get_weather", '{"city": "Tokyo", "country": "Japan"}'),
        ],
    ),
    Reply(
        "Yes, for Paris: it is 14 C there, with light rain. Tokyo is clear at 22 C, "
        "so the umbrella can stay in your bag.",
        reasoning="Rain in Paris, none in Tokyo.",
    ),
)
_SECONDS_PER_CHUNK = 0.06


@tool(read_only=True)
def get_weather(city: str, country: str = "") -> str:
    """Current weather for a city."""
    return f"{'14 C and light rain' if city == 'Paris' else '22 C and clear'} in {city}"


def run(options: Namespace) -> None:
    """Draw one run, or serve the chat page."""
    client = None
    if options.live is not None:
        client = AsyncClient(api_key(options), options.base_url, options.provider)
    if options.web:
        require_web()
        import_module("glmstream.cli.web_demo").serve(options.port, options.model, client)
        return
    screen = Screen()
    if client:
        host = client.settings.endpoint.url.host
        screen.say(f"Asking {options.model} at {host}. Its weather tool makes data up.\n", "dim")
    else:
        screen.say(
            "The model is scripted; the client, the loop and the tool calls are real.", "dim"
        )
        screen.say('For a real model, add --live "your prompt".\n', "dim")
        delay = _SECONDS_PER_CHUNK if screen.console.is_interactive else 0
        client = FakeGLM(*_SCRIPT, delay=delay).async_client()
    agent = Agent(options.model, tools=[get_weather], client=client)
    asyncio.run(_converse(agent, options.live or _PROMPT, screen))


async def _converse(agent: Agent, prompt: str, screen: Screen) -> None:
    screen.show(Row("you", prompt))
    with Transcript(screen) as transcript:
        async with agent.client, agent.stream(prompt) as run:
            async for event in run:
                transcript.add(event)

"""`glmstream demo --web`: a small travel agent, and a script that plays its model."""

import asyncio
import re
from typing import Any

from glmstream.agent import Agent
from glmstream.cli import workbench
from glmstream.client import AsyncClient
from glmstream.core import Source
from glmstream.testing import Call, FakeGLM, Reply
from glmstream.tools import ToolContext, ToolReturn, tool

_PROMPTS = ("Plan a day in Paris and save it", "Ask the guide which museum to see")
_SCRIPTED_FAULT = "Drop the connection in mid-call"
_PLAN = """\
# A day in Paris

## Morning, 14 °C
- Coffee by the Canal Saint-Martin
- Musée d'Orsay, before the queues

## Afternoon, 18 °C and sunny
- Picnic in the Jardin du Luxembourg
- Train to Versailles if the clouds hold off

## Evening
- Sunset from the steps of Sacré-Cœur
"""
_TIMETABLE = """\
| Time | Where | Why |
|---|---|---|
| 9:00 | Canal Saint-Martin | coffee while it is cool |
| 10:30 | **Musée d'Orsay** | before the queues |
| 13:00 | Jardin du Luxembourg | 18 °C and sunny |

End the day on the steps of Sacré-Cœur."""


@tool(read_only=True)
async def get_weather(city: str, context: ToolContext) -> dict[str, object]:
    """Today's weather in a city. The figures are made up."""
    for progress in ("finding a station", "reading the sensors"):
        context.progress(progress)
        await asyncio.sleep(0.5)
    return {"celsius": 13 + len(city), "sky": "cloudy" if len(city) > 6 else "sunny"}


@tool(read_only=True)
async def find_museums(city: str) -> ToolReturn:
    """A city's museums. This demo knows only two, in Paris."""
    await asyncio.sleep(0.8)
    found = [
        Source("https://www.musee-orsay.fr", "Musée d'Orsay"),
        Source("https://www.musee-rodin.fr", "Musée Rodin"),
    ]
    return ToolReturn([source.title for source in found], sources=found)


@tool(needs_approval=True)
def write_file(path: str, content: str) -> str:
    """Save a text file. In this demo nothing reaches the disk."""
    return f"Pretended to save {len(content)} characters to {path}."


def script(request: dict[str, Any]) -> Reply:
    """The scripted model. A prompt that is none of its suggestions gets the day in Paris."""
    messages = request["messages"]
    asked = max(at for at, message in enumerate(messages) if message["role"] == "user")
    step = sum(message["role"] == "assistant" for message in messages[asked:])
    prompt, last = (str(messages[at]["content"]) for at in (asked, -1))
    save = Call("write_file", {"path": "paris.md", "content": _PLAN})
    if len(request["tools"]) == 1:  # The guide is asking.
        search = Call("find_museums", {"city": "Paris"})
        replies = [Reply(calls=[search]), Reply("The Orsay in the morning, Rodin if it is sunny.")]
    elif re.search(r"\b(fail|drop)", prompt, re.IGNORECASE):
        replies = [Reply("Saving it now.", calls=[save], fault="reset", fault_after=30)]
    elif re.search(r"\b(guide|museum)", prompt, re.IGNORECASE):
        ask = Call("ask_guide", {"task": "Which museum in Paris is best for half a day?"})
        answer = "The guide says:\n\n- **Musée d'Orsay**, early\n- **Musée Rodin**, if it is sunny"
        replies = [Reply(calls=[ask]), Reply(answer)]
    else:
        opening = "The plan is saved." if "Pretended" in last else "I haven't saved anything."
        replies = [
            Reply(
                "Let me check the weather first.",
                reasoning="The plan depends on the weather. Versailles is a possible trip, so I "
                "should look up both places, and then write the plan to a file.",
                calls=[Call("get_weather", {"city": city}) for city in ("Paris", "Versailles")],
                interleave=True,
            ),
            Reply(
                "Good weather. I'll write the plan down.",
                reasoning="Sunny in town and cloudy outside it, so most of the day stays in Paris.",
                calls=[save],
            ),
            Reply(f"{opening} In short:\n\n{_TIMETABLE}"),
        ]
    return replies[min(step, len(replies) - 1)]


def travel_agent(model: str, client: AsyncClient) -> Agent:
    """It has a read, a write that needs approval, and a sub-agent."""
    guide = Agent(model, [find_museums], client=client, argument_deltas=True)
    ask_guide = guide.as_tool("ask_guide", "Ask a guide who knows the museums.")
    return Agent(model, [get_weather, write_file, ask_guide], client=client)


def serve(port: int, model: str, client: AsyncClient | None) -> None:
    """Serve the demo until interrupted. Without a client, the model is scripted."""
    if client:
        name, subtitle, prompts = "demo-live", model, list(_PROMPTS)
    else:
        name, subtitle, prompts = "demo", "scripted model", [*_PROMPTS, _SCRIPTED_FAULT]
        client = FakeGLM(respond=script, delay=0.03).async_client(retry_delay=1)
    agent = travel_agent(model, client)
    workbench.serve(agent, name, port, title="glmstream", subtitle=subtitle, suggestions=prompts)

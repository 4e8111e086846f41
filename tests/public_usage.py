"""Checked by `mypy --strict`, never run. Each ignore is an error that users must get."""

from dataclasses import dataclass, replace
from typing import assert_type

from pydantic import BaseModel

from glmstream import (
    Agent,
    ContentDelta,
    Message,
    ReasoningDelta,
    Route,
    Step,
    ToolContext,
    ToolResult,
    Transcript,
    TurnFinished,
    Window,
    tool,
)

# isort: split
from glmstream import Agnet  # type: ignore[attr-defined]  # noqa: F401


@dataclass
class User:
    name: str
    is_guest: bool


class Invoice(BaseModel):
    cents: int


@tool(read_only=True)
def greet(times: int, context: ToolContext[User]) -> str:
    context.deps.nmae  # type: ignore[attr-defined]  # noqa: B018
    return context.deps.name * times


@tool
def double(number: int) -> int:
    return 2 * number


def prepare(step: Step[User]) -> Step[User] | None:
    step.deps.is_gust  # type: ignore[attr-defined]  # noqa: B018
    return replace(step, tools=[each for each in step.tools if each.read_only])


def on_result(event: ToolResult) -> None: ...


assert_type(double(2), int)
double("2")  # type: ignore[arg-type]
Agent("glm-5.3", temprature=0)  # type: ignore[call-arg]
agent = Agent(
    "glm-5.3",
    [greet, double],
    instructions=lambda user: f"You help {user.name}.",
    prepare=prepare,
    window=Window(max_tokens=100_000),
    fallbacks=[Route("glm-5.2")],
    output=Invoice,
)


async def main(history: list[Message]) -> None:
    async with agent.replace(model="glm-5.2").stream(history) as run:
        run.on(ToolResult, on_result)
        run.on(TurnFinished, lambda event: event.turn.usage)
        run.on(ContentDelta | ReasoningDelta, lambda event: event.text)
        run.on(TurnFinished, on_result)  # type: ignore[arg-type]
    assert_type(run.result.output, Invoice | None)
    assert_type(run.result.transcript.add("Thanks"), Transcript)
    run.result.txet  # type: ignore[attr-defined]  # noqa: B018


with agent.stream_sync(Transcript().add("Hi")) as blocking:
    blocking.on(TurnFinished, on_result)  # type: ignore[arg-type]
assert_type(agent.run_sync("Hi").output, Invoice | None)

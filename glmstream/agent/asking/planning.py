"""From an agent to a `Step`, and from a step to the request and the tools that may run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from glmstream.agent.output import FINAL_ANSWER
from glmstream.agent.setup import Setup
from glmstream.agent.state import RunState
from glmstream.agent.step import Route, Step, async_client
from glmstream.client import ModelOptions, check_options, forced_name
from glmstream.core import Message, copied
from glmstream.tools import Tool, resolved, toolbox


async def fresh_step(
    run: RunState, number: int, messages: list[Message], *, after_results: bool
) -> Step:
    """A step as the agent has it."""
    setup, instructions = run.setup, run.setup.instructions
    if callable(instructions):
        instructions = await resolved(instructions(run.deps))
    options = copied(setup.options)
    if after_results and options.get("tool_choice") not in (None, "auto", "none"):
        del options["tool_choice"]  # Were it to bind every step, the run could never answer.
    return Step(
        number=number,
        deps=run.deps,
        usage=run.budget.usage,
        model=setup.model,
        client=setup.client,
        instructions=instructions,
        tools=list(setup.tools.values()),
        options=options,
        messages=messages,
        provider_tools=copied(setup.provider_tools),
    )


async def prepared(setup: Setup, step: Step) -> Step:
    """`step` after the app's `prepare`."""
    if setup.prepare:
        own = replace(step, messages=copied(list(step.messages)))
        if not isinstance(step := await resolved(setup.prepare(own)) or own, Step):
            raise TypeError(f"prepare must return a Step or None, not a {type(step).__name__}.")
        check_options(step.options)
        tools = list(toolbox(step.tools).values())
        step = replace(step, tools=tools, client=async_client(step.client))
    if not isinstance(step.instructions, str | None):
        raise TypeError(f"The instructions must be text, not a {type(step.instructions).__name__}.")
    return step


def on_route(step: Step, route: Route | None) -> Step:
    """`step` for a fallback. What one provider runs itself means nothing to another."""
    if not route:
        return step
    client = route.client or step.client
    return replace(
        step,
        model=route.model,
        client=client,
        options=route.options_over(step.options, step.client),
        provider_tools=step.provider_tools if client.provider == step.client.provider else (),
    )


@dataclass(frozen=True, slots=True)
class Offer:
    """A step's tools, after `tool_choice` and `output`. Z.ai ignores the former; we do not."""

    tools: dict[str, Tool]
    definitions: Sequence[Any]
    options: ModelOptions
    is_forced: bool

    @property
    def is_parallel(self) -> bool:
        """Whether reads may run side by side."""
        return self.options.get("parallel_tool_calls") is not False

    def reminder(self, prose: str) -> list[Message]:
        """What follows a turn that lacked the call which was due."""
        if self.is_forced:
            request = f"Reply with a call to one of these tools: {', '.join(self.tools)}."
            return [{"role": "user", "content": request}]
        said = [{"role": "assistant", "content": prose}] if prose.strip() else []
        return [*said, {"role": "user", "content": f"Give your answer by calling {FINAL_ANSWER}."}]


def offer_of(step: Step, output_tool: Tool | None) -> Offer:
    """What `step` lets the model call."""
    options, choice = step.options.copy(), step.options.get("tool_choice")
    tools = {} if choice == "none" else {tool.name: tool for tool in step.tools}
    if output_tool:
        tools[output_tool.name] = output_tool
        if choice == "none":
            del options["tool_choice"]
    if name := forced_name(choice):
        tools = {name: tools[name]} if name in tools else {}
    is_forced = choice not in (None, "auto", "none")
    theirs = () if choice == "none" or name else step.provider_tools
    return Offer(tools, [*tools.values(), *theirs], options, is_forced)


def request_messages(step: Step) -> list[Message]:
    """The step's messages behind its instructions."""
    system = {"role": "system", "content": step.instructions}
    is_needed = step.instructions and system not in step.messages[:1]
    return [system, *step.messages] if is_needed else list(step.messages)

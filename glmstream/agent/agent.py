"""A model, its tools and the rules for running them."""

from collections.abc import Mapping
from copy import copy
from typing import Any, Unpack

from glmstream.agent.driver import Driver
from glmstream.agent.following import Run, SyncRun
from glmstream.agent.resuming import Prompt, as_transcript, check_decisions
from glmstream.agent.setup import Setup
from glmstream.agent.state import RunOptions, RunState
from glmstream.agent.subagent import agent_tool
from glmstream.agent.window import View
from glmstream.client import build_body, encode
from glmstream.core import Decision, OutputT, RunResult, Transcript
from glmstream.tools import Tool

Decisions = Mapping[str, Decision] | None


class Agent(Setup[OutputT]):
    """Runs the tool loop. It keeps nothing between runs, so one serves any number of chats."""

    def stream(
        self,
        prompt_or_messages: Prompt,
        decisions: Decisions = None,
        deps: Any = None,
        **options: Unpack[RunOptions],
    ) -> Run[OutputT]:
        """A run, for `async with`. The messages are trusted, and are not changed.

        Args:
            prompt_or_messages: A user's text, or a conversation as messages or a `Transcript`.
            decisions: By call id, for the calls that a paused conversation left pending.
            deps: Anything; `authorize` and `ToolContext` get it.
            options: See `RunOptions`.
        """
        return Run(self._driver(prompt_or_messages, decisions, deps, options))

    def stream_sync(
        self,
        prompt_or_messages: Prompt,
        decisions: Decisions = None,
        deps: Any = None,
        **options: Unpack[RunOptions],
    ) -> SyncRun[OutputT]:
        """`stream` for a plain `with`. It also works where an event loop is running."""
        return SyncRun(self._driver(prompt_or_messages, decisions, deps, options))

    async def run(
        self,
        prompt_or_messages: Prompt,
        decisions: Decisions = None,
        deps: Any = None,
        **options: Unpack[RunOptions],
    ) -> RunResult[OutputT]:
        """`stream` without the events."""
        async with self.stream(prompt_or_messages, decisions, deps, **options) as run:
            return await run.wait()

    def run_sync(
        self,
        prompt_or_messages: Prompt,
        decisions: Decisions = None,
        deps: Any = None,
        **options: Unpack[RunOptions],
    ) -> RunResult[OutputT]:
        """`stream_sync` without the events."""
        with self.stream_sync(prompt_or_messages, decisions, deps, **options) as run:
            return run.wait()

    def as_tool(self, name: str, description: str, *, needs_approval: bool = False) -> Tool:
        """This agent as a tool of another, which gets its events and pays for its tokens."""
        return agent_tool(self, name=name, description=description, needs_approval=needs_approval)

    def _driver(
        self, prompt: Prompt, decisions: Decisions, deps: Any, options: RunOptions
    ) -> Driver:
        """Find the caller's mistakes now, before anything has run."""
        if unknown := options.keys() - RunOptions.__annotations__.keys():
            raise TypeError(f"Unexpected keyword {min(unknown)!r}. Model options go to Agent().")
        for hook in ("checkpoint", "save", "tap"):
            if not (options.get(hook) is None or callable(options.get(hook))):
                raise TypeError(f"{hook} must be a function.")
        transcript, decisions = as_transcript(prompt), {} if decisions is None else decisions
        check_decisions(transcript, decisions)
        self._check_requests(transcript)
        # A copy, so that a change to the agent reaches only later runs.
        return Driver(RunState(copy(self), transcript, deps, **options), dict(decisions))

    def _check_requests(self, transcript: Transcript) -> None:
        """A fallback's mistakes, too, should not wait for the outage."""
        messages = View(transcript, transcript.cut, ()).messages()
        tools = [*self.tools.values(), *self.provider_tools]
        encode(build_body(self.client.provider, self.model, messages, tools, self.options))
        for route in self.fallbacks:
            provider = (route.client or self.client).provider
            options = route.options_over(self.options, self.client)
            encode(build_body(provider, route.model, [], self.tools.values(), options))

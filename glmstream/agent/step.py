"""One request, frozen: what to send, where, and which tools may run."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Unpack

from typing_extensions import TypeVar

from glmstream.client import AsyncClient, ModelOptions, check_options
from glmstream.core import Message, Usage
from glmstream.tools import Tool

Deps = TypeVar("Deps", default=Any)


@dataclass(frozen=True, slots=True, kw_only=True)
class Step(Generic[Deps]):
    """A request that is about to be sent. `prepare` changes it with `dataclasses.replace`."""

    number: int
    """From 1 in each run."""
    deps: Deps = field(repr=False)
    usage: Usage
    """The run's so far."""
    model: str
    client: AsyncClient
    instructions: str | None
    tools: Sequence[Tool]
    """The only ones that may run."""
    options: ModelOptions = field(repr=False)  # Its headers may hold a key.
    messages: Sequence[Message]
    """What the window lets through, without the instructions."""
    provider_tools: Sequence[Mapping[str, Any]] = ()
    """Entries of `tools=` that the provider runs itself, such as `web_search`."""


Prepare = Callable[[Step], Step | Awaitable[Step | None] | None]


class Route:
    """A stand-in for the agent's model.

    Args:
        model: Its name on this route.
        client: By default the agent's own.
        options: Laid over the agent's; `None` takes one away. The agent's `extra_body` and
            `extra_headers` are meant for its own provider, and never go to another client.
    """

    def __init__(
        self, model: str, client: AsyncClient | None = None, **options: Unpack[ModelOptions]
    ) -> None:
        check_options(options)
        self.model, self.client, self.options = model, client and async_client(client), options

    def options_over(self, inherited: ModelOptions, client: AsyncClient) -> ModelOptions:
        """This route's options, given those that were made for `client`."""
        options = inherited.copy()
        if self.client not in (None, client):
            options.pop("extra_body", None)
            options.pop("extra_headers", None)
        return options | self.options

    def __repr__(self) -> str:
        return f"Route({self.model!r}, {self.client!r})"


def async_client(client: object) -> AsyncClient:
    """`client`, if a run can use it."""
    if not isinstance(client, AsyncClient):
        raise TypeError("An agent needs an AsyncClient, also for run_sync and stream_sync.")
    return client

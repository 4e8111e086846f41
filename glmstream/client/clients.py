"""The two clients."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Generic, Self, TypeVar, Unpack

import httpx

from glmstream.client.endpoint import resolve
from glmstream.client.exchange import Exchange, Settings
from glmstream.client.pools import AsyncPools, SyncPool
from glmstream.client.providers import Provider
from glmstream.client.request import Definitions, ModelOptions
from glmstream.client.streams import AsyncStream, Stream
from glmstream.core import Message

Http = TypeVar("Http", httpx.Client, httpx.AsyncClient)


class _BaseClient(Generic[Http]):
    def __init__(
        self,
        api_key: str | None = None,
        base_url: str | None = None,
        provider: str | Provider | None = None,
        http_client: Http | None = None,
        max_retries: int = 2,
        *,
        retry_delay: float = 0.5,
        stall_timeout: float = 180,
        finish_grace: float = 2,
        record_to: str | os.PathLike[str] | None = None,
    ) -> None:
        """Set up a client.

        Args:
            api_key: By default from the provider's variable, such as `ZAI_API_KEY`.
            base_url: By default `ZAI_BASE_URL`, or the provider's own.
            provider: A name in `PROVIDERS`, or a row. By default told from the base URL.
            http_client: An httpx client to use, and to leave open.
            max_retries: Further attempts after overload or a failed connection.
            retry_delay: The first backoff, in seconds.
            stall_timeout: Seconds that the model may go without progress.
            finish_grace: Seconds to wait for usage and `[DONE]` after the finish reason.
            record_to: A folder in which to save each response's body.
        """
        endpoint = resolve(api_key, base_url, provider)
        folder = None if record_to is None else Path(record_to)
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
        self.settings = Settings(
            endpoint, max_retries, retry_delay, stall_timeout, finish_grace, folder
        )
        self._given: Http | None = http_client

    @property
    def provider(self) -> Provider:
        """The row of the provider table in use."""
        return self.settings.endpoint.provider

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.provider.name} at {self.settings.endpoint.url.host}>"


class Client(_BaseClient[httpx.Client]):
    """Streams single turns in blocking code. It runs no tools."""

    _own: SyncPool | None = None

    def stream(
        self,
        *,
        model: str,
        messages: Iterable[Message],
        tools: Definitions | None = None,
        is_taken: Callable[[str], bool] | None = None,
        **options: Unpack[ModelOptions],
    ) -> Stream:
        """One turn, to be used in a `with` block. `tools` are definitions or `Tool`s.

        `is_taken` tells which call ids no new call may have: by default, those in `messages`.
        """
        if not (http := self._given or self._own):
            http = self._own = SyncPool()
        return Stream(Exchange(self.settings, model, messages, tools, options, is_taken), http)

    def close(self) -> None:
        """Close the connections, unless they belong to the caller's `http_client`."""
        if own := self._own:
            self._own = None
            own.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_BaseClient[httpx.AsyncClient]):
    """Streams single turns under asyncio. It runs no tools."""

    _own: AsyncPools | None = None

    def stream(
        self,
        *,
        model: str,
        messages: Iterable[Message],
        tools: Definitions | None = None,
        is_taken: Callable[[str], bool] | None = None,
        **options: Unpack[ModelOptions],
    ) -> AsyncStream:
        """One turn, to be used in an `async with` block. See `Client.stream`."""
        if not (http := self._given or self._own):
            http = self._own = AsyncPools()
        return AsyncStream(Exchange(self.settings, model, messages, tools, options, is_taken), http)

    async def aclose(self) -> None:
        """Close the connections, unless they belong to the caller's `http_client`."""
        if self._own:
            await self._own.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

"""The two clients."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Generic, Self, TypeVar, Unpack

from glmstream.client.endpoint import resolve
from glmstream.client.exchange import Exchange, Settings
from glmstream.client.pools import AsyncPools, SyncPool
from glmstream.client.providers import Provider
from glmstream.client.request import Definitions, ModelOptions
from glmstream.client.streams import AsyncStream, Stream
from glmstream.core import Message

Pool = TypeVar("Pool", SyncPool, AsyncPools)


class _BaseClient(Generic[Pool]):
    _kind_of_pool: type[Pool]

    def __init__(
        self,
        api_key: str | None = None,
        base_url: str | None = None,
        provider: str | Provider | None = None,
        http_client: object = None,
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
            http_client: An httpx or httpx2 client to use, and to leave open.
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
        self._pool: Pool = self._kind_of_pool(http_client, endpoint.url)

    @property
    def provider(self) -> Provider:
        """The row of the provider table in use."""
        return self.settings.endpoint.provider

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.provider.name} at {self.settings.endpoint.url.host}>"


class Client(_BaseClient[SyncPool]):
    """Streams single turns in blocking code. It runs no tools."""

    _kind_of_pool = SyncPool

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
        return Stream(
            Exchange(self.settings, model, messages, tools, options, is_taken), self._pool
        )

    def close(self) -> None:
        """Close the connections, unless they belong to the caller's `http_client`."""
        self._pool.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_BaseClient[AsyncPools]):
    """Streams single turns under asyncio. It runs no tools."""

    _kind_of_pool = AsyncPools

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
        exchange = Exchange(self.settings, model, messages, tools, options, is_taken)
        return AsyncStream(exchange, self._pool)

    async def aclose(self) -> None:
        """Close the connections, unless they belong to the caller's `http_client`."""
        await self._pool.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

"""Connections: the user's own HTTP client, or else ours, set up from the environment."""

import asyncio
import os
import ssl
import weakref
from collections.abc import AsyncGenerator, AsyncIterable, Iterable
from functools import cache
from importlib.util import find_spec
from typing import Any, Protocol
from urllib.request import getproxies, proxy_bypass

import httpx

from glmstream.client.post import CONNECT_TIMEOUT, Head, Post, in_httpx
from glmstream.core import ConfigurationError

# Each live stream holds a connection, so a cap would only make chats queue behind one another.
_UNCAPPED = httpx.Limits(max_connections=None, max_keepalive_connections=100)


class AsyncResponse(Head, Protocol):
    """A response that is open."""

    async def aclose(self) -> None:
        """Let go of its connection."""


class _Sender(Protocol):
    async def send(self, post: Post) -> tuple[AsyncResponse, AsyncIterable[bytes]]: ...

    async def aclose(self) -> None: ...


class SyncPool:
    """For blocking code. Ours closes at the latest when no `Client` or stream holds this."""

    def __init__(self, given: Any, url: httpx.URL) -> None:
        self._given: httpx.Client | None = _checked(given, "Client")
        self._proxy = None if given else _read_environment(url)
        self._own: dict[int, httpx.Client] = {}  # By process: a fork must not share a connection.
        weakref.finalize(self, _close, self._own).atexit = False

    def send(self, post: Post) -> tuple[httpx.Response, Iterable[bytes]]:
        """The response, and its reads."""
        if not (http := self._given or self._own.get(os.getpid())):
            http = httpx.Client(**_httpx_options(self._proxy))
            http = self._own.setdefault(os.getpid(), http)
        request = _build(http, post, post.timeout, lambda step, _: _note_step(post, step))
        response = http.send(request, stream=True, follow_redirects=False)
        return response, _raw_reads(response)

    def close(self) -> None:
        """Close our own connections."""
        _close(self._own)


def _close(own: dict[int, httpx.Client]) -> None:
    if http := own.pop(os.getpid(), None):
        http.close()


class AsyncPools:
    """One pool for each process and event loop, since connections cannot move between those.

    Each lives in an async generator. asyncio closes those when their loop shuts down or they
    become garbage, so a user who never calls `aclose` leaks nothing.
    """

    def __init__(self, given: Any, url: httpx.URL) -> None:
        self._given = _checked(given, "AsyncClient") and _HttpxPool(given)
        self._proxy = None if given else _read_environment(url)
        self._own: dict[
            tuple[int, asyncio.AbstractEventLoop], tuple[_Sender, AsyncGenerator[None, None]]
        ] = {}
        # Were the pools collected in one cycle with us, aiohttp would warn before they closed.
        weakref.finalize(self, self._own.clear).atexit = False

    async def get(self) -> _Sender:
        """The running loop's pool."""
        if self._given:
            return self._given
        if (here := (os.getpid(), asyncio.get_running_loop())) not in self._own:
            for old in [old for old in list(self._own) if old[1].is_closed()]:
                self._own.pop(old, None)
            pool = self._open()
            self._own[here] = pool, (keeper := _close_eventually(pool))
            await anext(keeper)
        return self._own[here][0]

    def _open(self) -> _Sender:
        if self._proxy and self._proxy.startswith("socks"):  # aiohttp does not speak it.
            return _HttpxPool(httpx.AsyncClient(**_httpx_options(self._proxy)))
        from glmstream.client.aiohttp_pool import AiohttpPool

        return AiohttpPool(_tls(), self._proxy)

    async def aclose(self) -> None:
        """Close our own connections on the running loop."""
        if pool := self._own.pop((os.getpid(), asyncio.get_running_loop()), None):
            await pool[1].aclose()


async def _close_eventually(pool: _Sender) -> AsyncGenerator[None, None]:
    try:
        yield
    finally:
        await pool.aclose()


class _HttpxPool:
    def __init__(self, http: httpx.AsyncClient) -> None:
        self._http = http

    async def send(self, post: Post) -> tuple[httpx.Response, AsyncIterable[bytes]]:
        async def trace(step: str, _: object) -> None:
            _note_step(post, step)

        request = _build(self._http, post, None, trace)  # The watchdog times the reads.
        response = await self._http.send(request, stream=True, follow_redirects=False)
        return response, _raw_reads(response)

    async def aclose(self) -> None:
        await self._http.aclose()


def _build(
    http: httpx.Client | httpx.AsyncClient, post: Post, read_timeout: float | None, trace: object
) -> httpx.Request:
    """In plain values, which httpx2 takes too."""
    return http.build_request(
        "POST",
        str(post.url),
        content=post.content,
        headers=post.headers,
        timeout=(CONNECT_TIMEOUT, read_timeout, post.timeout, post.timeout),
        extensions={"trace": trace},
    )


def _note_step(post: Post, step: str) -> None:
    if post.is_on_old_connection is None:
        post.is_on_old_connection = step.startswith("http")  # Otherwise the first is to connect.


def _raw_reads(response: httpx.Response) -> Any:
    """The transport's own reads. httpx's layers are not free, and decompress without a bound."""
    if not response.is_stream_consumed:
        return response.stream
    response.headers.pop("content-encoding", None)  # A hook or a mock has read and decoded it.
    return httpx.ByteStream(response.content)


def _checked(given: Any, kind: str) -> Any:
    if given is not None and not (isinstance(given, in_httpx(kind)) and not given.is_closed):
        cls = type(given)
        raise ConfigurationError(
            f"{kind}'s http_client must be an httpx.{kind} or httpx2.{kind} that is not closed; "
            f"this is {cls.__module__.partition('.')[0]}.{cls.__name__}."
        )
    return given


def _httpx_options(proxy: str | None) -> dict[str, Any]:
    return {"limits": _UNCAPPED, "verify": _tls(), "proxy": proxy, "trust_env": False}


def _read_environment(url: httpx.URL) -> str | None:
    """The proxy to use. A mistake shows now, and no event loop has to wait for certificates."""
    _tls()
    return _proxy_for(url)


def _proxy_for(url: httpx.URL) -> str | None:
    """The environment's proxy for `url`. It may hold a password, so no error quotes it."""
    proxies = getproxies()
    name = url.scheme if url.scheme in proxies else "all"
    if name not in proxies or proxy_bypass(url.host) or proxy_bypass(url.netloc.decode()):
        return None
    proxy = proxies[name] if "://" in proxies[name] else f"http://{proxies[name]}"
    variable = f"{name.upper()}_PROXY"
    try:
        is_socks = httpx.Proxy(proxy).url.scheme.startswith("socks")
    except (ValueError, httpx.InvalidURL):
        raise ConfigurationError(
            f"{variable} must be a URL that begins with http://, https://, socks5:// or socks5h://."
        ) from None
    if is_socks and not find_spec("socksio"):
        raise ConfigurationError(
            f"{variable} names a SOCKS proxy: pip install 'glmstream[socks]', "
            f"or add {url.host} to NO_PROXY."
        )
    return proxy


def _tls() -> ssl.SSLContext:
    return _load_certificates(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


@cache  # It takes tens of milliseconds.
def _load_certificates(file: str | None, folder: str | None) -> ssl.SSLContext:
    try:
        return httpx.create_ssl_context()
    except OSError as error:
        raise ConfigurationError(
            f"No certificates were read from {file or folder}: {error}"
        ) from None

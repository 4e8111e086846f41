"""What an exchange and an HTTP library hand to each other."""

import re
import ssl
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from http.client import HTTPException
from typing import Any, Protocol

import httpx

from glmstream.core import ConfigurationError, Failure, excerpt

CONNECT_TIMEOUT = 10.0


@dataclass(slots=True)
class Post:
    """One attempt's request."""

    url: httpx.URL = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    content: bytes = field(repr=False)
    timeout: float
    is_on_old_connection: bool | None = None
    """Whether it went on a connection that was kept alive, if the HTTP library has said."""

    def __post_init__(self) -> None:
        for name, value in self.headers.items():
            if not ((text := name + value).isascii() and text.isprintable()):
                raise ConfigurationError(f"The header {name!r} may hold only printable ASCII.")


class Head(Protocol):
    """The start of a response."""

    @property
    def status_code(self) -> int:
        """The HTTP status."""

    @property
    def headers(self) -> Mapping[str, str]:
        """The headers, by names in any case."""


def in_httpx(name: str) -> tuple[type[Any], ...]:
    """The class `name` of httpx, and of its fork httpx2 if the program uses that."""
    return tuple(getattr(m, name) for m in (httpx, sys.modules.get("httpx2")) if m)


def wire_errors() -> tuple[type[Exception], ...]:
    """What HTTP libraries raise for a broken connection. aiohttp is too slow to import for this."""
    errors = (*in_httpx("RequestError"), OSError, HTTPException)
    if aiohttp := sys.modules.get("aiohttp"):
        return (*errors, aiohttp.ClientError, aiohttp.http.HttpProcessingError)
    return errors


def connection_failure(error: BaseException) -> Failure:
    """What one of the `wire_errors` means for the turn."""
    cause: BaseException | None = error
    while cause and not isinstance(cause, ssl.SSLCertVerificationError):
        cause = cause.__cause__ or cause.__context__
    said = re.sub(r"\w+://\S+", "[URL]", f"{type(error).__name__}: {error}")  # It may hold a key.
    advice = (
        "The server's certificate is not trusted; for a private CA, set SSL_CERT_FILE."
        if cause
        else "Check the network and the base URL."
    )
    message = f"The connection failed ({excerpt(said.rstrip(': '), 300)}). {advice}"
    return Failure("connection", message, retryable=not cause)

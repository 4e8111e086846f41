"""Where requests go, and which key may go there."""

import os
import re
from dataclasses import dataclass, field

import httpx

from glmstream.client.providers import PROVIDERS, Provider
from glmstream.core import ConfigurationError

_SHORTEST_SECRET = 8  # Local servers take placeholders like "x", which are not worth hiding.
_TELLING_PREFIX = 12


@dataclass(frozen=True, slots=True)
class Endpoint:
    """A provider, its chat-completions URL and the key for it."""

    provider: Provider
    url: httpx.URL = field(repr=False)
    key: str = field(repr=False)

    def redact(self, data: bytes) -> bytes:
        """`data` without the key, which some servers quote in their errors."""
        if len(key := self.key.encode()) < _SHORTEST_SECRET:
            return data
        cut_short = re.escape(key[:_TELLING_PREFIX]) + rb"[\w.-]*"  # An excerpt may end inside it.
        return re.sub(cut_short, b"[key]", data.replace(key, b"[key]"))


def resolve(api_key: str | None, base_url: str | None, provider: str | Provider | None) -> Endpoint:
    """Fill in from the provider table and the environment what the caller left out."""
    row = _named(provider) if isinstance(provider, str) else provider
    zai_base = os.environ.get("ZAI_BASE_URL", "").strip()
    if not base_url:
        default = row or PROVIDERS["zai"]
        base_url = (default.name == "zai" and zai_base) or next(iter(default.base_urls), None)
        if not base_url:
            raise ConfigurationError(f"Provider {default.name!r} needs a base_url.")
    base = _parse(base_url)
    is_zai_base = str(base_url).rstrip("/") == zai_base.rstrip("/")
    row = row or _recognise(base) or PROVIDERS["zai" if is_zai_base else "generic"]

    own_host = any(_origin(base) == _origin(_parse(url)) for url in row.base_urls)
    variable = row.key_variable if own_host else None
    if is_zai_base and row.key_variable in (None, "ZAI_API_KEY"):
        variable = "ZAI_API_KEY"
    key = (os.environ.get(variable, "") if api_key is None and variable else api_key or "").strip()
    if not key and own_host and variable:
        raise ConfigurationError(
            f"No API key for {base.host}: set {variable}, or give the client api_key=."
        )
    if not (key.isascii() and key.isprintable()):
        raise ConfigurationError("The API key has a character that no key has; copy it again.")
    path = base.path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
    return Endpoint(row, base.copy_with(path=path), key)


def _named(name: str) -> Provider:
    if name not in PROVIDERS:
        raise ConfigurationError(f"Unknown provider {name!r}. Choose from {', '.join(PROVIDERS)}.")
    return PROVIDERS[name]


def _parse(base_url: str) -> httpx.URL:
    try:
        url = httpx.URL(str(base_url).rstrip("/"))
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or not 0 <= (url.port or 0) < 2**16:
        raise ConfigurationError("The base URL must look like https://host/path.")
    if url.userinfo:
        raise ConfigurationError("Move the base URL's credentials to api_key or extra_headers.")
    return url


def _origin(url: httpx.URL) -> tuple[str, str, int | None]:
    return url.scheme, url.host, url.port


def _recognise(base: httpx.URL) -> Provider | None:
    """The row with this very URL, or else the first on the same host."""
    known = [(_parse(url), row) for row in PROVIDERS.values() for url in row.base_urls]
    exact = (row for url, row in known if url == base)
    same_host = (row for url, row in known if _origin(url) == _origin(base))
    return next(exact, None) or next(same_host, None)

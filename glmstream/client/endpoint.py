"""Where requests go, and which key may go there."""

import os
import re
from dataclasses import dataclass, field, replace

import httpx

from glmstream.client.dialects import DIALECTS
from glmstream.client.providers import PROVIDERS, Provider
from glmstream.core import ConfigurationError

_SHORTEST_SECRET = 8  # Local servers take placeholders like "x", which are not worth hiding.
_TELLING_PREFIX = 12
_ANTHROPIC_PATHS = ("/anthropic", "/anthropic/v1", "/v1/messages")


@dataclass(frozen=True, slots=True)
class Endpoint:
    """A provider, the URL of its turns and the key for it."""

    provider: Provider
    url: httpx.URL = field(repr=False)
    key: str = field(repr=False)

    @property
    def headers(self) -> dict[str, str]:
        """Those that carry the key, and any others that the dialect needs."""
        headers = DIALECTS[self.provider.dialect].headers(self.key)
        if self.key and self.provider.bearer:
            headers["Authorization"] = f"Bearer {self.key}"
        return headers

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
    row = row or _recognise(base, unknown="zai" if is_zai_base else "generic")

    own_host = _is_host_of(row, base)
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
    if not row.base_urls:
        row = replace(row, server=base.netloc.decode())
    return Endpoint(row, _completed(base, DIALECTS[row.dialect].path), key)


def _completed(base: httpx.URL, suffix: str) -> httpx.URL:
    """The URL that ends in `suffix`. People give it whole, or with only its `/v1`."""
    path = base.path.rstrip("/").removesuffix(suffix)
    if suffix.startswith("/v1/"):
        path = path.removesuffix("/v1")
    return base.copy_with(path=path + suffix)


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


def _is_host_of(row: Provider, base: httpx.URL) -> bool:
    if row.domain and base.scheme == "https" and base.host.endswith(f".{row.domain}"):
        return True
    urls = (url for url in row.base_urls if base.host in url.lower())  # Parsing them all is slow.
    return any(_origin(base) == _origin(_parse(url)) for url in urls)


def _recognise(base: httpx.URL, unknown: str) -> Provider:
    """The row with this very URL, or else the first on its host with the dialect of its path."""
    rows = [row for row in PROVIDERS.values() if _is_host_of(row, base)]
    if base.path.endswith(_ANTHROPIC_PATHS):
        rows, unknown = [row for row in rows if row.dialect == "anthropic"], "generic-anthropic"
    elif base.path.endswith(DIALECTS["completions"].path):
        rows = [row for row in rows if row.dialect == "completions"]
    exact = [row for row in rows if base in map(_parse, row.base_urls)]
    return [*exact, *rows, PROVIDERS[unknown]][0]

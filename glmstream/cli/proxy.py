"""`glmstream proxy`: `proxy_app` in front of one route."""

import os
import secrets
from argparse import Namespace
from typing import TYPE_CHECKING

from glmstream.cli.listen import listen, require_web
from glmstream.cli.options import api_key
from glmstream.client import AsyncClient
from glmstream.core import ConfigurationError

if TYPE_CHECKING:
    from starlette.requests import Request

_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_SHORTEST_KEY = 16


def run(options: Namespace) -> None:
    """Serve the proxy until interrupted."""
    require_web()
    from glmstream.web import LocalOnly, proxy_app

    client = AsyncClient(api_key(options), options.base_url, options.provider)
    key = _own_key(options, client)

    async def identify(request: "Request") -> str | None:
        given = request.headers.get("authorization", "").partition(" ")[2]
        return "owner" if not key or secrets.compare_digest(given.encode(), key.encode()) else None

    app = proxy_app(client, identify=identify, models=[options.model])
    wanted = f"the key in {options.proxy_key_env}" if key else "any key"
    greeting = (
        f"Give your tool the base URL {{url}}/v1 and {wanted}. "
        f"Requests go to {client.settings.endpoint.url.host}. Ctrl-C stops it."
    )
    listen(app if key else LocalOnly(app), options.port, greeting, options.host)


def _own_key(options: Namespace, client: AsyncClient) -> str | None:
    if options.proxy_key_env is None:
        if options.host in _LOOPBACK:
            return None
        raise ConfigurationError(
            "Beyond loopback, anyone could spend the provider's key. Put a key of the proxy's "
            "own in a variable, and name that with --proxy-key-env."
        )
    key = os.environ.get(options.proxy_key_env, "").strip()
    if len(key) < _SHORTEST_KEY or not (key.isascii() and key.isprintable()):
        raise ConfigurationError(
            f"--proxy-key-env must name a variable that holds {_SHORTEST_KEY} or more ASCII "
            "characters, such as the output of `openssl rand -hex 16`."
        )
    if key == client.settings.endpoint.key:
        raise ConfigurationError("The proxy's key must not be the provider's: callers hold it.")
    return key

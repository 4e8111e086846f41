"""The guard of a server that takes everyone on this machine for its owner."""

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

_OWN_NAMES = ("127.0.0.1", "localhost", "[::1]")


class LocalOnly:
    """ASGI middleware that keeps other sites' pages from using a server on loopback."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Pass the request on, or answer 403."""
        if scope["type"] == "http" and (reason := _objection(Headers(scope=scope), scope["path"])):
            await JSONResponse({"error": {"message": reason}}, 403)(scope, receive, send)
        else:
            await self._app(scope, receive, send)


def _objection(headers: Headers, path: str) -> str | None:
    host = headers.get("host", "").lower()
    # A site can point its own name at 127.0.0.1, and is then the same origin to the browser.
    if not {host, host.rpartition(":")[0]}.intersection(_OWN_NAMES):
        return "This server answers only to the names 127.0.0.1 and localhost."
    # Images and scripts are fetched without an Origin. Another port is "same-site", and foreign.
    foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site")
    followed_link = path == "/" and headers.get("sec-fetch-dest") == "document"
    if headers.get("origin", f"http://{host}") != f"http://{host}" or (
        foreign and not followed_link
    ):
        return "This server does not answer other sites' pages."
    return None

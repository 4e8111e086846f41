"""Running a web app from the command line."""

import logging
import socket
from importlib.util import find_spec
from typing import Any

from glmstream.core import ConfigurationError


def require_web() -> None:
    """Call this before importing `glmstream.web`."""
    if not (find_spec("starlette") and find_spec("uvicorn")):
        raise ConfigurationError("This needs the extra `web`: pip install 'glmstream[web]'")


def listen(app: Any, port: int, greeting: str, host: str = "127.0.0.1") -> None:
    """Print `greeting`, with its `{url}` filled in, and serve `app` until interrupted."""
    import uvicorn

    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    # asyncio turns off Nagle's delay only for sockets that name their protocol.
    with socket.socket(family, proto=socket.IPPROTO_TCP) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            listener.bind((host, port))
        except OSError as error:
            problem = f"Cannot listen on {host}, port {port}: {error.strerror}."
            raise ConfigurationError(f"{problem} Try another --port.") from None
        listener.listen()
        name = f"[{host}]" if ":" in host else host
        print(greeting.replace("{url}", f"http://{name}:{listener.getsockname()[1]}"), flush=True)
        config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=3)
        server = uvicorn.Server(config)
        # On its way out, uvicorn prints a traceback for each stream that it has to cut.
        logging.getLogger("uvicorn.error").addFilter(lambda _: not server.should_exit)
        server.run([listener])

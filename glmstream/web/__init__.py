"""A chat backend as an ASGI app (extra `web`). `RedisStore` is in `glmstream.web.redis`."""

try:
    from glmstream.web.app import ChatApp, chat_app
except ModuleNotFoundError as error:
    error.add_note("glmstream.web needs the extra `web`: pip install 'glmstream[web]'")
    raise
from glmstream.web.local import LocalOnly
from glmstream.web.sqlite import SQLiteStore
from glmstream.web.store import Store

__all__ = ["ChatApp", "LocalOnly", "SQLiteStore", "Store", "chat_app"]

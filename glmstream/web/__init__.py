"""A chat backend as an ASGI app (extra `web`).

`PostgresStore` and `RedisStore` are in `glmstream.web.postgres` and `glmstream.web.redis`.
"""

try:
    from glmstream.web.app import ChatApp, chat_app
except ModuleNotFoundError as error:
    error.add_note("glmstream.web needs the extra `web`: pip install 'glmstream[web]'")
    raise
from glmstream.frontends import RequestError
from glmstream.web.directory import Approval, ChatHistory, Chats, ChatState
from glmstream.web.local import LocalOnly
from glmstream.web.page import chat_page
from glmstream.web.proxy import proxy_app
from glmstream.web.stores import SQLiteStore, Store

__all__ = [
    "Approval",
    "ChatApp",
    "ChatHistory",
    "ChatState",
    "Chats",
    "LocalOnly",
    "RequestError",
    "SQLiteStore",
    "Store",
    "chat_app",
    "chat_page",
    "proxy_app",
]

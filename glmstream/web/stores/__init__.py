"""Where chats are kept. A store holds bytes; all rules live above it."""

from glmstream.web.stores.sqlite import SQLiteStore
from glmstream.web.stores.store import LogEntry, Row, Store

__all__ = ["LogEntry", "Row", "SQLiteStore", "Store"]

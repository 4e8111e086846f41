"""`PostgresStore` (extra `postgres`)."""

from glmstream.web.stores.postgres import PostgresStore

__all__ = ["PostgresStore"]

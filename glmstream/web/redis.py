"""`RedisStore` (extra `redis`)."""

from glmstream.web.stores.redis import RedisStore

__all__ = ["RedisStore"]

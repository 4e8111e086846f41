"""A stateless OpenAI endpoint in front of one route, for callers that run their own tools."""

from glmstream.web.proxy.app import proxy_app

__all__ = ["proxy_app"]

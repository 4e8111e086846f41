"""The routes of `chat_app`, a module for each protocol."""

from starlette.routing import Route

from glmstream.web.routes import ag_ui, ai_sdk, history, native, openai
from glmstream.web.routes.backend import Backend


def all_routes(backend: Backend) -> list[Route]:
    """Every module's routes."""
    modules = (ai_sdk, ag_ui, native, openai, history)
    return [route for module in modules for route in module.routes(backend)]


__all__ = ["Backend", "all_routes"]

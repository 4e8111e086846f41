"""An agent's tools, checked once against what Z.ai accepts."""

from collections.abc import Iterable, Mapping
from typing import Any

from glmstream.core import ConfigurationError
from glmstream.tools.definition import Tool
from glmstream.tools.signature import Function, is_unbound_method

MAX_TOOLS = 128
ToolLike = Tool | Function | Mapping[str, Any]


def toolbox(items: Iterable[ToolLike]) -> dict[str, Tool]:
    """Tools by name, from `Tool`s, functions, pydantic models and definitions."""
    tools: dict[str, Tool] = {}
    for tool in map(_as_tool, items):
        if tool.name in tools:
            raise ConfigurationError(f"Two tools are called {tool.name!r}; duplicates are refused.")
        if tool.handler and is_unbound_method(tool.handler):
            raise ConfigurationError(f"{tool.name} is a method: take it from an instance.")
        tools[tool.name] = tool
    if len(tools) > MAX_TOOLS:
        raise ConfigurationError(f"{len(tools)} tools are too many: a request takes {MAX_TOOLS}.")
    return tools


def _as_tool(item: ToolLike) -> Tool:
    if isinstance(item, Tool):
        return item
    if isinstance(item, Mapping):
        return Tool.from_definition(item)
    if isinstance(item, type) and hasattr(item, "model_json_schema"):
        return Tool.from_model(item)
    return Tool.from_function(item)

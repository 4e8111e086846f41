"""A typed answer: a last call, which passes the gate and runs nothing."""

from functools import lru_cache
from typing import Any, cast

from glmstream.core import ConfigurationError
from glmstream.tools import Tool

FINAL_ANSWER = "final_answer"
_PURPOSE = "Give your final answer. Call this once, alone, when all other work is done."


def output_tool(model: object) -> Tool:
    """The tool whose arguments are the answer."""
    if not (isinstance(model, type) and hasattr(model, "model_json_schema")):
        raise ConfigurationError("output must be a pydantic model. Wrap a list or a value in one.")
    return _tool_of(cast(Any, model))


@lru_cache(256)  # An app may call `agent.replace` for each request, and a schema is slow to make.
def _tool_of(model: Any) -> Tool:
    description = f"{_PURPOSE} {model.__doc__ or ''}".strip()
    return Tool.from_model(model, name=FINAL_ANSWER, description=description, read_only=True)

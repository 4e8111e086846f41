"""Tool definitions, the gate in front of them, and executors."""

from glmstream.core import read_error
from glmstream.tools.context import ToolContext, ToolError
from glmstream.tools.definition import Tool, ToolOptions, legal_name, tool
from glmstream.tools.executor import Executor, LocalExecutor, call_on
from glmstream.tools.gate import (
    Admitted,
    Authorize,
    Gate,
    effective_arguments,
    fingerprint,
    gave_up,
)
from glmstream.tools.mcp import mcp_tools
from glmstream.tools.results import (
    ToolReturn,
    jsonable,
    logger,
    not_run,
    result_of,
    unknown_outcome,
)
from glmstream.tools.toolbox import MAX_TOOLS, ToolLike, toolbox

__all__ = [
    "MAX_TOOLS",
    "Admitted",
    "Authorize",
    "Executor",
    "Gate",
    "LocalExecutor",
    "Tool",
    "ToolContext",
    "ToolError",
    "ToolLike",
    "ToolOptions",
    "ToolReturn",
    "call_on",
    "effective_arguments",
    "fingerprint",
    "gave_up",
    "jsonable",
    "legal_name",
    "logger",
    "mcp_tools",
    "not_run",
    "read_error",
    "result_of",
    "tool",
    "toolbox",
    "unknown_outcome",
]

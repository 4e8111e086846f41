"""Tool definitions, the gate in front of them, and executors."""

from glmstream.tools.context import ToolContext
from glmstream.tools.definition import Tool, ToolOptions, legal_name, tool
from glmstream.tools.errors import ToolError, logger, not_run, unknown_outcome
from glmstream.tools.executor import Executor, LocalExecutor, call_on, resolved
from glmstream.tools.gate import (
    Admitted,
    Authorize,
    Gate,
    effective_arguments,
    fingerprint,
    gave_up,
)
from glmstream.tools.mcp import check_not_blocking, mcp_tools, mcp_tools_sync
from glmstream.tools.results import ToolReturn, jsonable, result_of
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
    "check_not_blocking",
    "effective_arguments",
    "fingerprint",
    "gave_up",
    "jsonable",
    "legal_name",
    "logger",
    "mcp_tools",
    "mcp_tools_sync",
    "not_run",
    "resolved",
    "result_of",
    "tool",
    "toolbox",
    "unknown_outcome",
]

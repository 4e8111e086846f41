"""An MCP server's tools as ours (extra `mcp`)."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from glmstream.core import ConfigurationError
from glmstream.tools.context import ToolContext, ToolError
from glmstream.tools.definition import Tool, legal_name
from glmstream.tools.signature import Function

if TYPE_CHECKING:
    from mcp import Client


async def mcp_tools(
    client: "Client",
    *,
    read_only: Collection[str] = (),
    needs_approval: Collection[str] = (),
    prefix: str = "",
    timeout: float | None = 120,  # noqa: ASYNC109 (it limits the tools, not this call)
) -> list[Tool]:
    """The tools of a connected `mcp.Client`, usable while it stays open.

    Args:
        client: The connection.
        read_only: The server's names for the tools that have no side effect. All others are
            writes, whatever the server says about them.
        needs_approval: The names of those that need approval.
        prefix: Put before each name, to keep two servers apart.
        timeout: Seconds for each call.
    """
    page = await client.list_tools()
    listed = list(page.tools)
    while page.next_cursor:
        page = await client.list_tools(cursor=page.next_cursor)
        listed += page.tools
    if unknown := {*read_only, *needs_approval} - {entry.name for entry in listed}:
        raise ConfigurationError(f"The MCP server has no tool called {min(unknown)!r}.")
    return [
        Tool.from_definition(
            {
                "name": legal_name(prefix + entry.name),
                "description": entry.description,
                "parameters": entry.input_schema,
            },
            _handler(client, entry.name),
            read_only=entry.name in read_only,
            needs_approval=entry.name in needs_approval,
            timeout=timeout,
        )
        for entry in listed
    ]


def _handler(client: "Client", name: str) -> Function:
    async def call(*, _glmstream_context: ToolContext, **arguments: Any) -> Any:
        from mcp import MCPError
        from mcp.types import INVALID_PARAMS, METHOD_NOT_FOUND

        async def report(progress: float, total: float | None, message: str | None) -> None:
            _glmstream_context.progress({"progress": progress, "total": total, "message": message})

        try:
            result = await client.call_tool(name, arguments, progress_callback=report)
        except Exception as error:
            if isinstance(error, MCPError) and error.code in (INVALID_PARAMS, METHOD_NOT_FOUND):
                raise ToolError(error.message) from None
            # Short of a refusal, the server may have done the work.
            raise ConnectionError("The MCP server gave no usable result") from error
        text = "\n".join(map(_text_of, result.content))
        if result.is_error:
            raise ToolError(text or "The tool failed.")
        return text or result.structured_content

    return call


def _text_of(block: Any) -> str:
    return getattr(getattr(block, "resource", block), "text", f"[{block.type} left out]")

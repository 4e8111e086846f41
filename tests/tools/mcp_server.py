"""An MCP server on stdio."""

import os

from mcp import MCPError
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import INVALID_PARAMS, EmbeddedResource, TextResourceContents, ToolAnnotations
from pydantic import BaseModel

server = MCPServer("shop")


class Line(BaseModel):
    count: int


@server.tool(name="cart.total", annotations=ToolAnnotations(read_only_hint=True))
async def total(lines: list[Line], context: Context) -> int:
    """Add up a cart."""
    await context.report_progress(1, 2, "halfway")
    return sum(line.count for line in lines)


@server.tool()
def receipt():
    note = TextResourceContents(uri="shop://receipt", text="Paid.")
    return [EmbeddedResource(type="resource", resource=note), Image(data=b"x", format="png")]


@server.tool()
def order(item: str):
    if item == "fatal":
        os._exit(1)
    if item == "lost":
        raise ConnectionResetError
    if item == "unicorn":
        raise MCPError(INVALID_PARAMS, "No such item.")
    raise ToolError("Sold out.")


if __name__ == "__main__":
    server.run()

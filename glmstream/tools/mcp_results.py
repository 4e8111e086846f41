"""An MCP tool's result as ours."""

import json
import re
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from glmstream.core import dumps
from glmstream.tools.errors import ToolError
from glmstream.tools.results import ToolReturn
from glmstream.tools.shapes import map_members

if TYPE_CHECKING:
    from mcp.types import CallToolResult

# How the Python SDK reports an exception that a tool did not mean to raise, also in a nested call.
_CRASH = re.compile(r"Error executing tool [^\s:]+(: Error (executing tool|reading resource) \S+)*")


def read_result(result: "CallToolResult") -> ToolReturn:
    """Text, links and structured content for the model to read, and images for it to see."""
    texts, images, binary = [], [], set()
    for block in result.content:
        part: Any = getattr(block, "resource", block)
        if block.type == "resource_link":
            texts.append(f"[{block.name}]({block.uri}) {block.description or ''}".rstrip())
        elif hasattr(part, "text"):
            texts.append(part.text)
        else:
            data = part.blob if block.type == "resource" else part.data
            binary.add(data)
            kind = (part.mime_type or "binary").partition(";")[0]
            if kind.startswith("image/"):
                images.append(f"data:{kind};base64,{''.join(data.split())}")
            else:
                texts.append(f"[{getattr(part, 'uri', block.type)} ({kind}) left out]")
    structured = result.structured_content
    if structured is not None and not _repeats(structured, texts):
        texts.append(dumps(_without(binary - {""}, structured)).decode())
    if result.is_error and len(texts) == 1 and _CRASH.fullmatch(texts[0]):
        raise RuntimeError("The tool crashed on the MCP server, which has the traceback")
    if result.is_error:
        raise ToolError("\n".join(texts) or "The tool failed.")
    return ToolReturn("\n".join(texts) or ("See the image." if images else None), images)


def _repeats(structured: Any, texts: list[str]) -> bool:
    """Most servers send the same data twice, the second time often wrapped in one key."""
    values = [_value(text) for text in texts]
    readings = [texts, values, *texts, *values] if texts else []
    wrapped = [*structured.values()] if isinstance(structured, dict) else []
    return structured in readings or (len(wrapped) == 1 and wrapped[0] in readings)


def _value(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return text


def _without(binary: set[str], value: Any) -> Any:
    """Structured content may repeat an image, which the model must not get as base64 text."""
    if isinstance(value, str) and value.rpartition(",")[2] in binary:
        return "[binary data]"
    return map_members(value, lambda _, member: _without(binary, member))

"""What real servers refuse, so that a test fails where production would."""

import json
from typing import Any

from glmstream.core import dumps
from glmstream.tools import MAX_TOOLS, legal_name

_IMAGE_TOKENS = 1000


class Refusal(Exception):
    """The request would get HTTP 400, with this code of Z.ai's."""

    def __init__(self, message: str, code: str = "1214") -> None:
        super().__init__(message)
        self.code = code


def check(request: Any, context_window: int | None = None, images: bool = True) -> None:
    """Raise unless Z.ai, vLLM, SGLang and llama.cpp would all take `request`."""
    require(request["model"], "model is required")
    _check_tools(request.get("tools") or [])
    _check_messages(request["messages"])
    if not images and _images(request):
        raise Refusal("this model takes only text", "1210")
    if context_window is not None and prompt_tokens(request) > context_window:
        raise Refusal("the prompt exceeds the model's context length", "1261")


def prompt_tokens(request: Any) -> int:
    """A token for four bytes of the messages and tools, and a fixed price for an image."""
    images = _images(request)
    size = len(dumps(request["messages"])) - sum(len(dumps(image)) for image in images)
    size += sum(len(dumps(tool)) for tool in request.get("tools") or ())
    return size // 4 + _IMAGE_TOKENS * len(images)


def _images(request: Any) -> list[Any]:
    lists = (m["content"] for m in request["messages"] if isinstance(m.get("content"), list))
    return [part for parts in lists for part in parts if part["type"] == "image_url"]


def require(condition: object, message: str) -> None:
    """Refuse the request unless `condition` holds."""
    if not condition:
        raise Refusal(message)


def _check_tools(tools: list[Any]) -> None:
    names = [tool["function"]["name"] for tool in tools if tool["type"] == "function"]
    require(len(names) <= MAX_TOOLS, f"more than {MAX_TOOLS} tools")
    require(len(set(names)) == len(names), "two tools share a name")
    for name in names:
        require(name == legal_name(name), f"illegal tool name {name!r}")


def _check_messages(messages: list[Any]) -> None:
    require(any(message["role"] == "user" for message in messages), "no user message")
    unanswered: set[str] = set()
    previous = None
    for message in messages:
        role = message["role"]
        require(role in ("system", "user", "assistant", "tool"), f"unknown role {role!r}")
        if role == "tool":
            call_id = message["tool_call_id"]
            require(call_id in unanswered, f"result for {call_id!r}, which is no open call")
            require(isinstance(message["content"], str), "a result's content must be a string")
            unanswered.remove(call_id)
        else:
            require(not unanswered, f"unanswered calls: {sorted(unanswered)}")
            require(message.get("content") or message.get("tool_calls"), "an empty message")
            require(not role == previous == "assistant", "two assistant messages in a row")
            unanswered = _check_calls(message.get("tool_calls") or [])
        previous = role
    require(not unanswered, f"unanswered calls: {sorted(unanswered)}")


def _check_calls(calls: list[Any]) -> set[str]:
    for call in calls:
        name, arguments = call["function"]["name"], call["function"]["arguments"]
        require(call["id"] and call["type"] == "function", "a call needs an id and a type")
        require(name == legal_name(name), f"illegal call name {name!r}")
        require(isinstance(json.loads(arguments), dict), "arguments must be a JSON object")
    ids = {call["id"] for call in calls}
    require(len(ids) == len(calls), "two calls share an id")
    return ids

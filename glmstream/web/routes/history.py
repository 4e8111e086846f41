"""Our own routes that list, read and tidy chats."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from glmstream.core import is_from_user
from glmstream.frontends import (
    RequestError,
    Round,
    ag_ui,
    ai_sdk,
    entries_of,
    native,
    visible_messages,
)
from glmstream.web.chats import Chat, Node, rename, switch
from glmstream.web.directory import ChatState
from glmstream.web.http import json_response
from glmstream.web.routes.backend import Backend

_CHATS_A_PAGE, _MOST_CHATS_A_PAGE = 50, 200


def routes(backend: Backend) -> list[Route]:
    """All answer with JSON."""
    return [
        backend.route("GET", "/chats", _list),
        backend.route("GET", "/chats/{chat}", _history),
        backend.route("PATCH", "/chats/{chat}", _rename),
        backend.route("DELETE", "/chats/{chat}", _delete),
        backend.route("GET", "/chats/{chat}/state", _state),
        backend.route("POST", "/chats/{chat}/branch", _switch),
    ]


def state_of(backend: Backend, state: ChatState) -> dict[str, Any]:
    """A chat's state, fit for a browser."""
    shown = {each.name: getattr(state, each.name) for each in fields(state) if each.repr}
    return shown | {"error": state.error and native.public(state.error, backend.error_text)}


async def _list(backend: Backend, request: Request) -> Response:
    user, cursor = await backend.user(request), request.query_params.get("cursor")
    limit = min(_number(request, "limit") or _CHATS_A_PAGE, _MOST_CHATS_A_PAGE)
    chats = await backend.chats.list(user, limit + 1, cursor)
    cursor = chats[limit - 1].cursor if len(chats) > limit else None
    return json_response({"chats": [state_of(backend, c) for c in chats[:limit]], "cursor": cursor})


async def _state(backend: Backend, request: Request) -> Response:
    return _with_state(backend, await backend.host.existing(await backend.key(request)))


async def _history(backend: Backend, request: Request) -> Response:
    key, form = await backend.key(request), request.query_params.get("format")
    if form not in (None, "rounds", "ai-sdk", "ag-ui"):
        raise RequestError("The format must be rounds, ai-sdk or ag-ui, or be left out.")
    chat = await backend.host.existing(key)
    # The AI SDK's resume names no run, so the chat has to remember that one is expected.
    while form == "ai-sdk" and chat.head.running and not chat.head.loaded_midway:
        chat.head.loaded_midway = True
        if not await chat.commit():
            chat = await backend.host.existing(key)
    if (last := _number(request, "cursor") or chat.head.leaf) > chat.head.newest.number:
        raise RequestError("This is not a cursor that this chat gave.")
    nodes = await chat.path(last, _number(request, "limit"))
    rounds, cursor = await chat.rounds(nodes), str(nodes[0].parent) if nodes[0].parent else None
    if form == "rounds":
        shown = await _as_rounds(backend, chat, nodes, rounds)
        return _with_state(backend, chat, rounds=shown, cursor=cursor)
    entries = entries_of(rounds)
    if form == "ai-sdk":
        messages = ai_sdk.to_messages(rounds, chat.head.pending, backend.error_text)
    elif form == "ag-ui":
        messages = ag_ui.to_messages(rounds, backend.error_text)
    else:
        messages = visible_messages(entries)
    ids = [entry.id for entry in entries if is_from_user(entry)]
    return _with_state(backend, chat, messages=messages, message_ids=ids, cursor=cursor)


async def _as_rounds(
    backend: Backend, chat: Chat, nodes: Sequence[Node], rounds: Sequence[Round]
) -> list[dict[str, Any]]:
    shown = native.to_rounds(rounds, backend.error_text)
    parents = await chat.nodes([node.parent for node in nodes])
    siblings = await chat.nodes([number for parent in parents for number in parent.children])
    reply_ids = {node.number: node.reply_id for node in siblings}
    for each, node, parent in zip(shown, nodes, parents, strict=True):
        each["branches"] = [reply_ids[number] for number in parent.children]
        each["decisions"] = [verdict.model_dump() for verdict in node.verdicts]
        if chat.head.running and node is chat.head.newest:
            each["outcome"] = each["error"] = None
    return shown


async def _rename(backend: Backend, request: Request) -> Response:
    key, title = await backend.key(request), await _field(backend, request, "title")
    return _with_state(backend, await backend.host.change(key, lambda chat: rename(chat, title)))


async def _switch(backend: Backend, request: Request) -> Response:
    key, reply_id = await backend.key(request), await _field(backend, request, "round")
    return _with_state(backend, await backend.host.change(key, lambda chat: switch(chat, reply_id)))


async def _delete(backend: Backend, request: Request) -> Response:
    if not await backend.host.delete(await backend.key(request)):
        raise RequestError("There is no such chat.", 404)
    return Response(status_code=204)


def _with_state(backend: Backend, chat: Chat, **more: object) -> Response:
    return json_response(state_of(backend, ChatState.of(chat)) | more)


async def _field(backend: Backend, request: Request, name: str) -> str:
    _, body = await backend.read(request)
    if not (isinstance(body, dict) and isinstance(value := body.get(name), str)):
        raise RequestError(f"Expected {{{name}}}.")
    return value


def _number(request: Request, name: str) -> int | None:
    if not (text := request.query_params.get(name)):
        return None
    if not (text.isdecimal() and len(text) < 10 and int(text) > 0):
        raise RequestError(f"The {name} must be a number from 1.")
    return int(text)

"""Telling the model of writes that ran on other branches."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from glmstream.agent import stored_calls
from glmstream.core import NoteEntry, ResultEntry, ToolCall, TurnEntry, dumps, settled, shortened
from glmstream.frontends import Round
from glmstream.tools import Tool, effective_arguments
from glmstream.web.chats.chat import Chat
from glmstream.web.chats.stored import Node

_CHARS, _CHARS_EACH = 8000, 400
_PREFACE = (
    "[Note from the app, not from the user. These calls already ran in another version of this "
    "conversation, and their effects stand. Do not repeat them.]"
)


async def notes_of_writes(chat: Chat, parent: Node, tools: Mapping[str, Tool]) -> list[NoteEntry]:
    """For a new round after `parent`, a note of the writes that its branch has not heard of.

    Only the newest round ever grows, and each gets such a note. So `parent` knows of all writes
    up to its own, and the others are in the rounds that began after it.
    """
    later = await chat.nodes(range(parent.number + 1, chat.head.newest.number + 1))
    left = await chat.rounds([node for node in later if node.has_writes])
    if not (writes := [write for each in left for write in _writes(each, tools)]):
        return []
    lines: list[str] = []
    for write in reversed(writes):
        if sum(map(len, lines)) > _CHARS:  # No window can drop the note while it is being answered.
            lines.append(f"({len(writes) - len(lines)} earlier calls are not listed.)")
            break
        lines.append(_line(write))
    return [NoteEntry("\n".join([_PREFACE, *reversed(lines)]), tuple(writes))]


def _writes(left: Round, tools: Mapping[str, Tool]) -> Iterator[ResultEntry]:
    calls: dict[str, ToolCall] = {}
    for entry in settled(left.reply):
        if isinstance(entry, TurnEntry):
            calls = {c.id: c for c in stored_calls(entry.message) if isinstance(c, ToolCall)}
        elif isinstance(entry, ResultEntry) and entry.may_have_written():
            tool, call, arguments = tools.get(entry.name), calls.get(entry.call_id), entry.arguments
            if entry.is_write is None:  # Format 1 kept neither fact.
                if not call or (tool and tool.read_only):
                    continue
                arguments = effective_arguments(tool, call) if tool else call.arguments
            yield replace(entry, is_write=True, arguments=arguments, images=(), ui=None)


def _line(write: ResultEntry) -> str:
    arguments = shortened(dumps(write.arguments).decode(), _CHARS_EACH)
    # As JSON, a result cannot pass for another line, or for the end of the note.
    result = dumps(shortened(write.content, _CHARS_EACH)).decode()
    return f"- {write.name}({arguments}) gave {result}"

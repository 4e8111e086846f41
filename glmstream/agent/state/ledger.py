"""The writes since the user last spoke: what must not run again, and under which key."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from typing import Any, Self
from uuid import UUID

from glmstream.agent.turns import stored_calls
from glmstream.core import (
    Entry,
    MessageEntry,
    NoteEntry,
    ResultEntry,
    ToolCall,
    Transcript,
    TurnEntry,
    digest,
    dumps,
    excerpt,
    settled,
    to_messages,
)
from glmstream.tools import Tool, ToolContext, fingerprint


def write_id(name: str, fingerprint: str) -> str:
    """Equal for writes that would do the same thing."""
    return f"{name}:{fingerprint}"


class Ledger:
    """Read from the whole transcript, whatever the window sends. It knows writes by `write_id`."""

    def __init__(self) -> None:
        self.first_ids: dict[str, str] = {}
        """The first call that asked for each."""
        self.given_up: list[ToolContext] = []
        """The writes that this run stopped waiting for."""
        self._ran: set[str] = set()
        self._recent: dict[str, str] = {}  # Results, since the last write that was new.
        self._uncertain: set[str] = set()

    def read(self, transcript: Transcript, tools: Mapping[str, Tool]) -> None:
        """Begin again from the user's last message."""
        self.first_ids, self._ran, self._recent, self._uncertain = {}, set(), {}, set()
        calls: dict[str, Any] = {}
        for entry in _since_user_spoke(transcript):
            if isinstance(entry, TurnEntry):
                calls = {call.id: call for call in stored_calls(entry.message)}
            elif isinstance(entry, NoteEntry):
                for write in entry.writes:
                    self._recall(write, None, tools.get(write.name))
                self._recent |= dict.fromkeys(self._ran - self._recent.keys(), "")
            elif isinstance(entry, ResultEntry):
                self._recall(entry, calls.get(entry.call_id), tools.get(entry.name))

    def _recall(self, result: ResultEntry, call: object, tool: Tool | None) -> None:
        for write in result.writes or ():
            self._recall(write, None, None)
        if not result.may_have_written(is_read=bool(tool and tool.read_only)):
            return
        if not result.fingerprint:  # It came as a plain dict, or the browser ran it.
            if result.arguments is not None and (result.edited or not call):
                text = dumps(result.arguments).decode()
                call = ToolCall(result.call_id, result.name, result.arguments, text)
            if isinstance(call, ToolCall):
                result = replace(result, fingerprint=fingerprint(tool, call))
        self.record(result)

    def record(self, result: ResultEntry) -> None:
        """Note how a write ended. Any error but `outcome_unknown` says that nothing happened."""
        if not result.fingerprint:
            return
        write = write_id(result.name, result.fingerprint)
        self.first_ids.setdefault(write, result.call_id)
        if result.error_code == "outcome_unknown":
            self._uncertain.add(write)
        if result.error_code in (None, "outcome_unknown"):
            if result.writes is not None:  # Only what a sub-agent wrote has changed anything.
                self._ran.add(write)
            self._count(write, result.content)

    def _count(self, write: str, content: str) -> None:
        if write not in self._ran:  # Things have changed, as between two test runs.
            self._ran.add(write)
            self._recent.clear()
        self._recent[write] = content

    def expecting(self, write: str) -> Self:
        """The ledger as it will be once a write that waits has run."""
        later = copy(self)
        later._ran, later._recent = set(self._ran), dict(self._recent)
        later._count(write, "")
        return later

    def doubt(self, write: str, tool: Tool) -> str | None:
        """Why this write is unsafe, and so all that would build on it."""
        if any(context.busy for context in self.given_up):
            return "a write that timed out is still running, and could undo this one"
        if write in self._uncertain and not tool.repeatable:
            return "it repeats a write that may already have taken effect"
        return None

    def repeat(self, write: str, tool: Tool) -> str | None:
        """What to tell the model if this write has just been done."""
        if tool.repeatable or (content := self._recent.get(write)) is None:
            return None
        result = f", whose result was: {excerpt(content, 500)}" if content else ""
        return f"it repeats an earlier write{result}"


def _since_user_spoke(transcript: Transcript) -> list[Entry]:
    """A message that was sent before a write ended is no request to do that write again."""
    spoke = transcript.spoke_at()
    entries = transcript.between(spoke)
    unseen = entries[0].unseen if entries and isinstance(entries[0], MessageEntry) else 0
    earlier = transcript.between(max(spoke - unseen, 0), spoke)
    results = {each.call_id: each for each in earlier if isinstance(each, ResultEntry)}
    return [*results.values(), *settled(entries)]


def key_scope(transcript: Transcript, conversation_id: str | None, deps: object) -> str:
    """What keeps the idempotency keys of conversations, users and messages apart."""
    if conversation_id is None:
        return digest(transcript.digest(), deps if isinstance(deps, str | int | UUID) else None)
    spoke = transcript.spoke_at()
    return digest(conversation_id, to_messages(transcript.between(spoke, spoke + 1)))

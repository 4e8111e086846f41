"""What the parts of one run share."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict, Unpack

from glmstream.agent.budget import Budget
from glmstream.agent.ledger import Ledger, key_scope
from glmstream.agent.log import EventLog
from glmstream.agent.setup import Setup
from glmstream.core import Entry, Event, Message, Transcript, is_from_user


class RunOptions(TypedDict, total=False):
    """Further keywords of `stream`, `run` and their sync forms."""

    conversation_id: str | None
    """Keeps idempotency keys of different conversations apart, and labels spans."""
    checkpoint: Callable[[list[Message]], object] | None
    """Plain or async. Called around each write, after each step and at the ending, with the
    history that should stand if the process died next. If it raises, the run ends and the write
    does not start."""
    save: Callable[[Transcript], object] | None
    """`checkpoint` with transcripts, each of which only extends the one before."""
    tap: Callable[[Sequence[Event]], object] | None
    """Gets the events as they happen, in the run's own task. It must neither block nor raise."""


@dataclass(frozen=True, slots=True)
class Parent:
    """The run in which a sub-agent is a tool."""

    budget: Budget
    ledger: Ledger
    emit: Callable[[Event], None]


class RunState:
    """The run's transcript, events, budget and ledger. Only `append` changes the transcript."""

    def __init__(
        self,
        setup: Setup,
        transcript: Transcript,
        deps: Any,
        parent: Parent | None = None,
        **options: Unpack[RunOptions],
    ) -> None:
        self.setup, self.transcript, self.deps = setup, transcript, deps
        self.conversation_id = options.get("conversation_id")
        self.log = EventLog(tap=options.get("tap"))
        self.budget = Budget(setup, parent.budget if parent else None)
        self.ledger = parent.ledger if parent else Ledger()
        if not parent:
            self.ledger.read(transcript, setup.tools)
        self._checkpoint, self._save = options.get("checkpoint"), options.get("save")
        self._key_scope: str | None = None

    @property
    def key_scope(self) -> str:
        """What all idempotency keys since the user last spoke have in common."""
        if self._key_scope is None:
            self._key_scope = key_scope(self.transcript, self.conversation_id, self.deps)
        return self._key_scope

    def emit(self, event: Event) -> None:
        """Tell the subscribers."""
        self.log.publish((event,))

    def append(self, entries: Iterable[Entry]) -> None:
        """Extend the transcript."""
        entries = list(entries)
        self.transcript = self.transcript.extend(entries)
        if any(map(is_from_user, entries)):
            self._key_scope = None
            self.ledger.read(self.transcript, self.setup.tools)

    async def save(self, *, paused: bool = False) -> None:
        """Give the caller what should stand if the process died now."""
        if self._save:
            await resolved(self._save(self.transcript))
        if self._checkpoint:
            whole = self.transcript if paused else self.transcript.closed("the run was interrupted")
            await resolved(self._checkpoint(whole.messages))


async def resolved(value: Any) -> Any:
    """What a plain or an async function returned."""
    return await value if inspect.isawaitable(value) else value

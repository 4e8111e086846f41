"""What the parts of one run share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypedDict, Unpack

from glmstream.agent.setup import Setup
from glmstream.agent.state.budget import Budget
from glmstream.agent.state.ledger import Ledger, key_scope
from glmstream.agent.state.log import EventLog
from glmstream.core import Entry, Event, Message, ResultEntry, Transcript, is_from_user
from glmstream.tools import Tool, resolved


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


class AgentTool(Tool):
    """A tool that runs another agent."""


@dataclass(slots=True)
class Delegation:
    """What joins a sub-agent's run to the call that it serves."""

    run: "RunState"
    name: str
    emit: Callable[[Event], None]
    writes: list[ResultEntry] = field(default_factory=list)
    stop: Callable[[], None] = lambda: None
    """Lets the sub-agent finish the write that it is in, and no more."""


class RunState:
    """The run's transcript, events, budget and ledger. Only `append` changes the transcript."""

    def __init__(
        self,
        setup: Setup,
        transcript: Transcript,
        deps: Any,
        parent: Delegation | None = None,
        **options: Unpack[RunOptions],
    ) -> None:
        self.setup, self.transcript, self.deps = setup, transcript, deps
        self.conversation_id = options.get("conversation_id")
        self.log = EventLog(tap=options.get("tap"))
        self.budget: Budget = Budget(setup, parent.run.budget if parent else None)
        self.ledger: Ledger = parent.run.ledger if parent else Ledger()
        self._parent, self._known_tools = parent, dict(setup.tools)
        self._read_ledger()
        self._checkpoint, self._save = options.get("checkpoint"), options.get("save")
        self._key_scope: str | None = None

    @property
    def key_scope(self) -> str:
        """What all idempotency keys since the user last spoke have in common."""
        if self._parent:
            return self._parent.run.key_scope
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
            self._read_ledger()

    def know(self, tools: Mapping[str, Tool]) -> None:
        """`prepare` may bring a tool without which an earlier call of it was misread."""
        if tools.keys() - self._known_tools.keys():
            self._known_tools |= tools
            self._read_ledger()

    def _read_ledger(self) -> None:
        if not self._parent:
            self.ledger.read(self.transcript, self._known_tools)

    def ledger_name(self, name: str) -> str:
        """A sub-agent's tool is its own, whatever its name, unless the parent has it too."""
        if not (parent := self._parent):
            return name
        ours, theirs = self._known_tools.get(name), parent.run._known_tools.get(name)
        if ours and theirs and ours.handler == theirs.handler:
            return parent.run.ledger_name(name)
        return f"{parent.run.ledger_name(parent.name)}/{name}"

    def record(self, write: ResultEntry) -> None:
        """Put a write in the ledger, and on the result of the call that this run serves."""
        self.ledger.record(write := replace(write, name=self.ledger_name(write.name)))
        if self._parent:
            self._parent.writes.append(write)

    async def save(self, *, paused: bool = False) -> None:
        """Give the caller what should stand if the process died now."""
        if self._save:
            await resolved(self._save(self.transcript))
        if self._checkpoint:
            whole = self.transcript if paused else self.transcript.closed("the run was interrupted")
            await resolved(self._checkpoint(whole.messages))

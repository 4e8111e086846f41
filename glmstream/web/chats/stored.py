"""What format 2 stores besides entries. Changing a field's meaning needs a new format."""

import time
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from glmstream.core import Approve, Deny, Failure, PendingCall, RunOutcome, Usage

_LONGEST_REASON = 4000


class _Stored(BaseModel):
    # A later release's fields survive our rewriting, so the two can serve one store.
    model_config = ConfigDict(extra="allow")


class Verdict(_Stored):
    """Somebody's word on an approval."""

    call_id: str
    approved: bool
    reason: str = ""
    arguments: dict[str, Any] | None = None
    """If they were edited."""
    by: str
    at: float = Field(default_factory=time.time)

    @classmethod
    def of(cls, call_id: str, decision: Approve | Deny, by: str) -> Self:
        """The verdict that is given now."""
        if isinstance(decision, Deny):
            reason = decision.reason[:_LONGEST_REASON]
            return cls(call_id=call_id, approved=False, reason=reason, by=by)
        return cls(call_id=call_id, approved=True, arguments=decision.arguments, by=by)

    @property
    def decision(self) -> Approve | Deny:
        """As a run takes it."""
        return Approve(self.arguments) if self.approved else Deny(self.reason)


class Node(_Stored):
    """A round's place in the tree. Rounds are numbered as they begin, and 0 is the empty root."""

    number: int = 0
    parent: int = 0
    children: list[int] = []
    message_id: str = ""
    reply_id: str = ""
    segments: int = 0
    """Each save adds one, with the entries that were new."""
    entries: int = 0
    reach: int = 1
    """The first round that the window needs, from here."""
    has_writes: bool = False
    runs: list[str] = []
    verdicts: list[Verdict] = []
    handed_over: list[str] = []
    """The calls of browser tools that a tab has been given."""


class Head(_Stored):
    """A chat's state. Its size does not depend on the chat's length."""

    format: Literal[2] = 2
    owner_type: str = "str"
    """What `identify` gave, of which the key has only the text."""
    title: str = ""
    model: str | None = None
    """What the user last picked, for a run that somebody else's decision starts."""
    created_at: float = Field(default_factory=time.time)
    updated_at: float = Field(default_factory=time.time)
    size: int = 0
    """The bytes of all entries and attachments."""
    newest: Node = Field(default_factory=Node)
    """The only round that can still grow."""
    leaf: int = 0
    """The last round of the current branch."""
    run: str = ""
    running: bool = False
    segments_before_run: int = 0
    """Where in `newest` the run's events begin."""
    abandoned: bool = False
    """Whether another worker ended the run."""
    loaded_midway: bool = False
    """Whether a client that cannot name the run has loaded the chat during it."""
    pending: tuple[PendingCall, ...] = ()
    """The calls that still want an answer."""
    outcome: RunOutcome | None = None
    error: Failure | None = None
    usage: Usage = Usage()

"""What a tool can know about its call."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic

from typing_extensions import TypeVar

from glmstream.tools.definition import Tool
from glmstream.tools.signature import Injected

Deps = TypeVar("Deps", default=Any)


@dataclass(slots=True, repr=False, eq=False)
class ToolContext(Injected, Generic[Deps]):
    """Given to executors, and to any tool with a parameter of this type."""

    call_id: str
    idempotency_key: str
    """The same for this call in any process and after any resume. Pass it to payment APIs."""
    deps: Deps = None  # type: ignore[assignment]
    """The run's `deps`."""
    tool: Tool | None = None
    """For executors: the tool to run."""
    arguments: dict[str, Any] = field(default_factory=dict)
    """For executors: the validated keywords for `tool.handler`."""
    queued: bool = False
    """For executors: True while the call is sure not to have begun, so that a write which is
    given up on then reads `not_run` rather than `outcome_unknown`."""
    busy: bool = False
    """For executors: True while work that was given up on is still going, as a thread does."""
    on_progress: Callable[[Any], None] | None = None
    cancelled: threading.Event = field(default_factory=threading.Event)
    """Set once nobody waits for the result: after a Stop, or a timeout. Never set in a process."""

    def progress(self, value: Any) -> None:
        """Show `value` in the UI; the model never sees it. Safe in threads, silent in processes."""
        if self.on_progress:
            self.on_progress(value)

    def __reduce__(self) -> tuple[Any, ...]:
        return ToolContext, (self.call_id, self.idempotency_key, self.deps)

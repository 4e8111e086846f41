"""What a run has spent, and the ceilings on that."""

import math
from collections.abc import Iterable

from glmstream.agent.setup import Setup
from glmstream.core import RunOutcome, Usage, digest


class Budget:
    """A sub-agent's budget has a `parent`, which it spends too."""

    def __init__(self, setup: Setup, parent: "Budget | None" = None) -> None:
        self.usage = Usage()
        self._setup, self._parent = setup, parent
        self._calls = 0
        self._seen: set[str] = set()
        self._stale_steps = 0

    def charge(self, usage: Usage) -> None:
        """Count tokens."""
        self.usage += usage
        if self._parent:
            self._parent.charge(usage)

    def count_step(self, calls: Iterable[tuple[object, ...]]) -> None:
        """Count a step's calls, each as its name, arguments and result."""
        outcomes = [digest(*call) for call in calls]
        self._calls += len(outcomes)
        self._stale_steps = self._stale_steps + 1 if self._seen.issuperset(outcomes) else 0
        self._seen.update(outcomes)

    @property
    def calls_left(self) -> float:
        """How many more calls may run."""
        return math.inf if self._setup.max_calls is None else self._setup.max_calls - self._calls

    @property
    def is_out_of_tokens(self) -> bool:
        """Whether no more requests may be sent."""
        ceiling = self._setup.max_total_tokens
        spent = ceiling is not None and self.usage.total_tokens >= ceiling
        return spent or bool(self._parent and self._parent.is_out_of_tokens)

    def ceiling(self, step: int) -> RunOutcome | None:
        """The ceiling that forbids this step, if one does."""
        max_repeats = self._setup.max_repeats
        if self.calls_left < 0:
            return "max_calls"
        if step > self._setup.max_steps:
            return "max_steps"
        if max_repeats is not None and self._stale_steps >= max(max_repeats, 1):
            return "max_repeats"
        return "max_total_tokens" if self.is_out_of_tokens else None

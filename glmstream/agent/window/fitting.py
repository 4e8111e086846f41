"""The window at work in one run: it measures, trims, and has the model sum up."""

from dataclasses import replace

from glmstream.agent.state import RunState
from glmstream.agent.step import Step
from glmstream.agent.window.summary import Ask, sum_up
from glmstream.agent.window.tokens import fixed_tokens
from glmstream.agent.window.trimming import KEPT_SHARE, SUMMARY_SHARE, size_of, trim, view_size
from glmstream.agent.window.view import View
from glmstream.core import ContextTrimmed, CutEntry, TurnEntry, Usage, new_id


class Fitter:
    """A new cut is only tried. It joins the transcript with the first turn that it makes possible,
    so that a message which can never fit does not cost the model its memory."""

    def __init__(self, run: RunState) -> None:
        self._run, self._cut = run, run.transcript.cut
        self._reads = {name for name, tool in run.setup.tools.items() if tool.read_only}

    @property
    def view(self) -> View:
        """What to send."""
        return View(self._run.transcript, self._cut, self._reads)

    def accepted(self) -> list[CutEntry]:
        """The entry to append, if the cut is new."""
        if self._cut is self._run.transcript.cut:
            return []
        self._cut = replace(self._cut, id=new_id())
        return [self._cut]

    def leave_out_images(self) -> bool:
        """Try without the images so far. False if that changes nothing."""
        newest = next(self._run.transcript.backwards(), self._cut)
        blind = replace(self._cut, images_refused=newest.id)
        if changed := replace(self.view, cut=blind).messages() != self.view.messages():
            self._cut = blind
        return changed

    async def keep_within_limit(self, step: Step, ask: Ask) -> bool:
        """Trim ahead of a request that would pass `max_tokens`. True if that changed it."""
        window = self._run.setup.window
        if not (window and window.max_tokens and self._cut is self._run.transcript.cut):
            return False
        fixed = fixed_tokens(step)
        estimate = fixed + view_size(self.view)
        size = max(estimate, self._reported_size())
        full, limit = window.max_tokens * estimate // size - fixed, window.max_tokens - fixed
        return size > window.max_tokens and await self._trim(full, limit, fixed, ask)

    async def shrink(self, step: Step, ask: Ask) -> bool:
        """Trim after the provider said that the context is full. False if nothing more can go."""
        size = view_size(self.view)
        return bool(self._run.setup.window) and await self._trim(
            size, int(size * KEPT_SHARE), fixed_tokens(step), ask
        )

    def _reported_size(self) -> int:
        """The provider's count for the last request, which beats our estimate, and what is new."""
        newer = []
        for entry in self._run.transcript.backwards():
            newer.append(entry)
            if isinstance(entry, TurnEntry):
                return entry.usage.prompt_tokens + size_of(newer[::-1])
        return 0

    async def _trim(self, full: int, limit: int, fixed: int, ask: Ask) -> bool:
        window, before = self._run.setup.window, self.view
        room = int(full * SUMMARY_SHARE) if window and window.summarize else 0
        after = replace(before, cut=trim(before, int(full * KEPT_SHARE), limit))
        size = view_size(before)
        if view_size(after) >= size:
            return False
        summary, usage = "", Usage()
        if room > 0 and after.start > before.start:
            summary, usage = await sum_up(before, after, room, ask, self._run.budget)
        summed_up = replace(after, cut=replace(after.cut, summary=summary))
        after = summed_up if summary and view_size(summed_up) < size else after
        self._cut = after.cut
        self._run.emit(
            ContextTrimmed(fixed + size, fixed + view_size(after), after is summed_up, usage)
        )
        return True

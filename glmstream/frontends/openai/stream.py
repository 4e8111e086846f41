"""Events as chat-completion chunks, with lines of text for all that the protocol lacks."""

from collections.abc import Iterable
from urllib.parse import quote

from glmstream.agent import FINAL_ANSWER
from glmstream.core import (
    ContextTrimmed,
    Event,
    Failure,
    MessageAdded,
    PendingCall,
    RunResult,
    Source,
    ToolCall,
    ToolCallDelta,
    ToolCallStarted,
    ToolProgress,
    ToolResult,
    Turn,
    dumps,
)
from glmstream.frontends import completions
from glmstream.frontends.completions import Completion
from glmstream.frontends.encoder import ErrorText, masked
from glmstream.frontends.native import public
from glmstream.frontends.openai.request import Posted
from glmstream.frontends.openai.wording import how_to_answer, line, literal, request_for, withdrawal
from glmstream.frontends.translator import Chunk, Part, Translator
from glmstream.tools import jsonable, legal_name

_VERDICTS = {
    None: "is done",
    "denied": "was denied",
    "not_run": "was not run",
    "outcome_unknown": "did not report back, and may have taken effect",
}


class TextEncoder(Translator):
    """One run as one streamed completion. Its chunks are the deltas."""

    def __init__(
        self, posted: Posted, completion: Completion, error_text: ErrorText = masked
    ) -> None:
        super().__init__(error_text)
        self._posted, self._completion = posted, completion
        self._shown: set[str] = set()  # The fields that this attempt has written to.
        self._gaps: dict[str, str] = {}  # What must come before more is written to a field.
        self._ending = b""

    def encode(self, events: Iterable[Event]) -> bytes:
        """The SSE frames for the next events; possibly none. `RunFinished` ends the body."""
        frames = b"".join([self._frame(chunk) for chunk in self.translate(events)])
        ending, self._ending = self._ending, b""
        return frames + ending

    def _frame(self, chunk: Chunk) -> bytes:
        return self._completion.delta(chunk)

    def _write(self, markdown: str) -> None:
        self._out.append({"content": self._gaps.pop("content", "") + markdown})

    def _start_step(self) -> None:
        self._shown.clear()

    def _end_step(self) -> None: ...

    def _start_part(self, part: Part) -> None:
        field = "content" if part == "text" else "reasoning_content"
        if field not in self._shown and field in self._gaps:
            self._out.append({field: self._gaps[field]})
        self._shown.add(field)
        self._gaps[field] = "\n\n"

    def _delta(self, part: Part, text: str) -> None:
        self._out.append({"content" if part == "text" else "reasoning_content": text})

    def _end_part(self, part: Part) -> None: ...

    def _mark_preamble(self) -> None: ...

    def _start_call(self, event: ToolCallStarted) -> None:
        if event.name != FINAL_ANSWER:
            self._shown.add("content")
            self._write(line(f"Calling `{legal_name(event.name)}`…"))

    def _call_delta(self, event: ToolCallDelta) -> None: ...

    def _end_turn(self, turn: Turn) -> None:
        if "content" in self._gaps and f"\n{turn.content}".count("\n```") % 2:
            self._gaps["content"] = "\n```\n\n"  # Or our next line would be shown as code.

    def _discard_turn(self) -> None:
        if "content" in self._shown:
            self._write(withdrawal())
        self._shown.clear()

    def _release(self, call: ToolCall) -> None: ...

    def _progress(self, event: ToolProgress) -> None: ...

    def _result(self, result: ToolResult, unreleased: ToolCall | None) -> None:
        if result.name != FINAL_ANSWER:
            verdict = _VERDICTS.get(result.error_code, "failed")
            self._write(line(f"`{legal_name(result.name)}` {verdict}."))

    def _sources(self, owner: str, sources: list[Source]) -> None:
        links = (f"<{quote(each.url, safe=':/?#@!$&=%+,;~')}>" for each in sources)
        self._write(line(f"Sources: {', '.join(links)}"))

    def _add_message(self, event: MessageAdded) -> None:
        self._write(line(f"You added: {literal(event.text)}"))

    def _note_trim(self, event: ContextTrimmed) -> None: ...

    def _end_run(self, result: RunResult) -> None:
        if failure := failure_of(result, self._error_text):
            self._ending = completions.frame(completions.error_of(failure, failure.message))
            return
        reason = _finish_reason(result)
        if result.pending:
            reason = self._ask(result.pending[0])
        elif result.output is not None:
            self._write(_output(result))
        usage = self._posted.include_usage
        self._ending = self._completion.ending(reason, result.usage, include_usage=usage)

    def _ask(self, pending: PendingCall) -> str:
        """Ask for an approval, and give the finish reason. The next is asked for after it."""
        self._write(_question(pending, self._posted))
        return "stop"


def failure_of(result: RunResult, error_text: ErrorText) -> Failure | None:
    """What the caller is told went wrong. It has no word for a stop that it did not make itself."""
    if result.outcome == "cancelled":
        return Failure("run", "The answer was stopped.", status=409)
    can_be_asked = result.pending and result.pending[0].needs == "approval"
    if result.outcome == "paused" and not can_be_asked:
        return Failure("run", "This chat waits for a tool that runs in another page.", status=409)
    return result.error and public(result.error, error_text)


def whole(result: RunResult, posted: Posted, completion: Completion) -> Chunk:
    """The body for a run that did not fail, if it is not streamed: its answer, or its question."""
    if result.pending:
        text = _question(result.pending[0], posted)
    else:
        text = result.text if result.output is None else _output(result)
    message = {"role": "assistant", "content": text}
    return completion.whole(message, _finish_reason(result), result.usage)


def _finish_reason(result: RunResult) -> str:
    return "length" if result.outcome == "length" else "stop"


def _question(pending: PendingCall, posted: Posted) -> str:
    return request_for(pending) + how_to_answer(pending, posted.chat_code)


def _output(result: RunResult) -> str:
    return dumps(jsonable(result.output)).decode()

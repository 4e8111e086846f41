"""`glmstream inspect`: a captured stream as a timeline."""

from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterable, Iterator

from glmstream.cli import wording
from glmstream.cli.capture import read_capture
from glmstream.cli.screen import Row, Screen, print_json
from glmstream.core import (
    ContentDelta,
    Event,
    Notice,
    Preamble,
    ReasoningDelta,
    SourcesFound,
    ToolCallDelta,
    ToolCallFailed,
    ToolCallReady,
    ToolCallStarted,
    Turn,
    TurnFinished,
    event_to_json,
)

_STDIN = 0
_DELTA_LABELS = {ReasoningDelta: "thinking", ContentDelta: "text", ToolCallDelta: "args"}


def run(options: Namespace) -> None:
    """Print the capture's events. A failed stream raises after the last of them."""
    source = _STDIN if options.file == "-" else options.file
    # Bytes that are not UTF-8 are kept, for the reader to report.
    with open(source, encoding="utf-8-sig", errors="surrogateescape") as file:
        events = read_capture(file, options.max_tokens)
        if options.json:
            for event in events:
                print_json(event_to_json(event))
        else:
            screen = Screen()
            for row in _timeline(events):
                screen.show(row)


def _timeline(events: Iterable[Event]) -> Iterator[Row]:
    """A row for each event, but one for each text or call in a run of deltas."""
    tags: dict[str, str] = {}  # Ids are long and look alike, so calls go by number.
    fragments: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for event in events:
        call_id = getattr(event, "id", None)
        tag = tags.setdefault(call_id, f"#{len(tags) + 1} ") if call_id else ""
        if isinstance(event, ReasoningDelta | ContentDelta | ToolCallDelta):
            fragments[_DELTA_LABELS[type(event)], tag].append(event.text)
            continue
        for (label, owner), pieces in fragments.items():
            yield Row(label, owner + "".join(pieces), wording.count(len(pieces), "fragment"))
        fragments.clear()
        yield from _rows(event, tag)


def _rows(event: Event, tag: str) -> Iterator[Row]:
    match event:
        case Preamble():
            yield Row("preamble", "The text so far leads in to a call.")
        case ToolCallStarted(call_id, name):
            yield Row("started", tag + name, call_id)
        case ToolCallReady(call):
            yield Row("ready", f"{tag}{call.name} {wording.arguments(call)}")
        case ToolCallFailed():
            yield Row("failed", tag + wording.failure(event))
        case SourcesFound(sources):
            yield from map(wording.source, sources)
        case Notice(code, detail):
            yield Row("notice", detail, code)
        case TurnFinished(turn):
            yield wording.tokens(turn.usage)
            reason = turn.finish_reason
            ending = f"finish reason: {reason}" if reason else "no finish reason"
            yield Row("outcome", _outcome(turn), ending)


def _outcome(turn: Turn) -> str:
    if not turn.calls:
        return turn.outcome
    calls = wording.count(len(turn.calls), "call")
    return f"{turn.outcome}, {len(turn.tool_calls)} of {calls} may run"

"""How soon the default limits refuse a response that never ends."""

import time
from itertools import chain, repeat

from benchmarks.harness import table
from benchmarks.workloads import event
from glmstream import LimitError, iter_events

_CALL = {"index": 0, "id": "a", "function": {"name": "f", "arguments": '{"a":"'}}
# How it starts, and what then comes for ever.
INPUTS = {
    "text": (b"", event({"content": "a"})),
    "arguments": (
        event({"tool_calls": [_CALL]}),
        event({"tool_calls": [{"index": 0, "function": {"arguments": "a"}}]}),
    ),
    "text and reasoning in turn": (b"", event({"content": "a"}) + event({"reasoning": "a"})),
    "empty deltas": (b"", event({"content": ""})),
    "empty events": (b"", b"data:\n\n"),
    "pings": (b"", b'event: ping\ndata: {"type": "ping"}\n\n'),
    "comments": (b"", b":\n\n"),
    "blank lines": (b":", b"\n"),
    "lines of one event": (b"", b"data:\n"),
    "one line": (b"data: ", b"x"),
}


def _seconds_to_refuse(start, again):
    began = time.process_time()
    try:
        for _ in iter_events(chain([start], repeat(again * (2**16 // len(again))))):
            pass
    except LimitError:
        return time.process_time() - began
    raise AssertionError("It was not refused.")


def main():
    rows = [[name, f"{_seconds_to_refuse(*parts):.1f}"] for name, parts in INPUTS.items()]
    table("Refusing endless input", ["Endless", "Seconds of CPU (goal: 3)"], rows)

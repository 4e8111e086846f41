"""What a terminal gets."""

import io

import pytest
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from glmstream import (
    ContentDelta,
    ContextTrimmed,
    MessageAdded,
    ReasoningDelta,
    RunFinished,
    RunResult,
    Source,
    SourcesFound,
    SubagentEvent,
    ToolCall,
    ToolCallDelta,
    ToolCallReady,
    ToolCallStarted,
    ToolResult,
    Usage,
)
from glmstream.cli.screen import Screen
from glmstream.cli.transcript import Transcript
from tests.cli.support import HOSTILE, HOSTILE_SHOWN


def terminal(width=40, height=12):
    screen = Screen()
    screen.console = Console(
        file=io.StringIO(), width=width, height=height, force_terminal=True, force_interactive=False
    )
    return screen


def shown(screen):
    return Text.from_ansi(screen.console.file.getvalue()).plain.splitlines()


def frame(events, **size):
    """The lines of unfinished rows after `events`, without the spinner."""
    transcript = Transcript(screen := terminal(**size))
    for event in events:
        transcript.add(event)
    screen.console.print(transcript)
    return [line.rstrip() for line in shown(screen)[:-1]]


def test_interleaved_calls_fill_in_side_by_side():
    events = [ToolCallStarted("a", "f"), ToolCallStarted("b", "g"), ToolCallDelta("a", '{"ci')]
    assert frame(events) == ['tool      calling f… {"ci', "tool      calling g…"]


def test_text_is_neither_markup_nor_control():
    assert frame([ContentDelta(HOSTILE)], width=100) == [f"text      {HOSTILE_SHOWN}"]


@pytest.mark.parametrize(
    "events",
    [
        [ReasoningDelta("東京\tword\n" * 50), ReasoningDelta("last")],
        [ToolCallStarted(str(n), "f") for n in range(50)]
        + [ToolCallDelta("49", "x" * 99 + "last")],
    ],
)
def test_a_frame_fits_the_terminal_and_shows_the_newest_text(events):
    lines = frame(events)
    assert len(lines) <= 10 and max(map(cell_len, lines)) <= 40
    assert lines[-1].endswith("last")


def test_a_frame_costs_no_more_as_the_text_grows():
    def drawn(size):
        return len("".join(frame([ContentDelta("word " * 20)] * size, height=10**6)))

    assert drawn(2000) < 2 * drawn(40)


def test_unfinished_text_is_kept_whole_when_the_run_is_left():
    with Transcript(screen := terminal()) as transcript:
        for _ in range(2000):
            transcript.add(ContentDelta("word "))
    assert " ".join(shown(screen)).split() == ["text", *["word"] * 2000]


def test_sources_trims_added_messages_and_a_sub_agents_calls_get_rows():
    found = ToolResult("c", "find", "two", images=("data:,",), sources=(Source("https://a", "A"),))
    with Transcript(screen := terminal(width=80)) as transcript:
        for event in [
            SubagentEvent("s", ToolCallReady(ToolCall("c", "find", {}))),
            SubagentEvent("s", found),
            SubagentEvent("s", ContentDelta("Its answer.")),
            SubagentEvent("s", RunFinished(RunResult("answer"))),
            SourcesFound((Source("https://b"),)),
            ContextTrimmed(9000, 5000),
            MessageAdded("m", "Be brief."),
            RunFinished(RunResult("cancelled", usage=Usage(5, 2, 7, estimated=True))),
        ]:
            transcript.add(event)
    assert shown(screen) == [
        "  tool    calling find… {}",
        "  result  find: two (1 image)",
        "  source  A (https://a)",
        "source    https://b",
        "notice    Earlier messages are left out. (9,000 to 5,000 tokens)",
        "you       Be brief.",
        "tokens    about 5 in, 2 out",
    ]

"""Labelled rows of untrusted text: wrapped and coloured on a terminal, plain lines in a pipe."""

import re
import sys
from dataclasses import dataclass

from rich.console import Console, Group
from rich.spinner import Spinner
from rich.text import Text

# Every control but the newline, with Unicode's line separators and direction overrides.
_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")

_LABELS_BY_STYLE = {
    "dim": "thinking tokens source",
    "bold magenta": "preamble",
    "bold cyan": "tool started args",
    "bold green": "ready result passed enforced",
    "bold yellow": "notice retry ignored inconclusive",
    "bold red": "failed error rejected",
}
_LABEL_STYLES = {word: style for style, words in _LABELS_BY_STYLE.items() for word in words.split()}
_TEXT_STYLES = {"thinking": "dim italic", "preamble": "italic", "tokens": "dim"}


@dataclass(frozen=True, slots=True)
class Row:
    """One of our labels, any text, and a remark to follow it in brackets."""

    label: str
    text: str
    remark: str = ""


class Screen:
    """Standard output or standard error, with `gutter` columns for labels."""

    def __init__(self, *, gutter: int = 10, stderr: bool = False) -> None:
        self.console = Console(stderr=stderr)
        # FORCE_COLOR asks for colour in a pipe, not for animation.
        self.console.is_interactive &= self.console.file.isatty()
        self._gutter = gutter

    def show(self, row: Row) -> None:
        """Print a row. Its later lines are indented, so that text cannot pose as a label."""
        if self.console.is_terminal:
            self.console.print(Group(*self.draw(row)))
        else:
            lines = self._body(row).plain.replace("\n", "\n" + " " * self._gutter)
            print(f"{row.label:{self._gutter}}{lines}", file=self.console.file, flush=True)

    def say(self, text: str = "", style: str = "") -> None:
        """Print a line without a label."""
        if self.console.is_terminal:
            self.console.print(Text(self._safe(text), style))
        else:
            print(self._safe(text), file=self.console.file, flush=True)

    def draw(self, row: Row, *, last: int = 0) -> list[Text]:
        """A row's lines at the terminal's width: all of them, or only the `last` so many."""
        width = max(self.console.width - self._gutter, 2)
        first, *rest = self._body(row).wrap(self.console, width)[-last:]
        label = (row.label.ljust(self._gutter), _LABEL_STYLES.get(row.label.strip(), "bold"))
        indent = " " * self._gutter
        return [Text.assemble(label, first), *(Text.assemble(indent, line) for line in rest)]

    def spinner(self, text: str = "") -> Spinner:
        """A sign of life, for a `rich.live.Live`."""
        name = "line" if self.console.options.ascii_only else "dots"
        return Spinner(name, Text(self._safe(text)), style="dim")

    def _body(self, row: Row) -> Text:
        text = self._safe(row.text).strip("\n")
        remark = self._safe(f" ({row.remark})") if row.remark else ""
        return Text.assemble((text, _TEXT_STYLES.get(row.label, "")), (remark, "dim"))

    def _safe(self, text: str) -> str:
        # Escaping here, not in the stream, lets wrapping count what is really printed.
        if self.console.options.ascii_only:
            text = text.replace("…", "...")
        encoding = self.console.encoding
        return _escape(text.expandtabs(4)).encode(encoding, "backslashreplace").decode(encoding)


def print_json(text: str) -> None:
    """Print JSON in UTF-8, whatever the locale. Escaping its controls leaves its value as it is."""
    sys.stdout.buffer.write(f"{_escape(text)}\n".encode())
    sys.stdout.buffer.flush()


def _escape(text: str) -> str:
    return _CONTROL.sub(lambda control: f"\\u{ord(control[0]):04x}", text)

"""What the user reads beside the model's text, as Markdown, and the words that they answer with."""

import json
import re
from itertools import pairwise
from typing import Any

from glmstream.core import PendingCall, dumps
from glmstream.tools import jsonable

ASK_USER = "ask_user"
"""Open WebUI's own tool, which shows a dialog."""
DIALOG_PREFIX = "approval_"
APPROVE = "Approve"
CODE_LENGTH = 8
# With its prefix, a code cannot be mistaken for the number in "approve 20270104".
TYPED_ANSWER = re.compile(
    r"\W*(approve|deny)\s+call-([0-9a-f]{8}|[0-9a-f]{16})\b[`.,:!]*(.*)", re.I | re.S
)
_MARK = "> ▸ "
_VOID = "**That attempt failed. Ignore what it says above.**"
_STEP_ENDS = re.compile(f"^(?={_MARK}(?!Calling ))", re.M)
_WITHDRAWAL = rf"{re.escape(_VOID)}\s+---"
_QUESTION = r"`[\w-]+` needs your approval:\s+```json\n(?:[^`\n].*\n)*```"
_OUR_REMARKS = re.compile(rf"^{_MARK}(?:{_WITHDRAWAL}|{_QUESTION}|.*)\n*", re.M)
_OFFER = re.compile(rf"^{_MARK}Reply `approve call-([0-9a-f]{{8}})[0-9a-f]{{8}}`", re.M)


def line(text: str) -> str:
    """A remark of ours, as a paragraph that cannot be taken for the answer."""
    return f"{_MARK}{text}\n\n"


def withdrawal() -> str:
    """What follows a failed attempt, where text cannot be taken back."""
    return f"{line(_VOID)}---\n\n"


def without_lines(text: str) -> str:
    """A posted answer without failed attempts, or our remarks, which the model would imitate."""
    pieces = pairwise([*_STEP_ENDS.split(text), ""])
    kept = "".join(piece for piece, after in pieces if not after.startswith(_MARK + _VOID))
    return _OUR_REMARKS.sub("", kept).strip()


def literal(value: Any, length: int = 200) -> str:
    """Untrusted text as a short span of code, in which nothing is markup."""
    text = value if isinstance(value, str) else dumps(value).decode()
    shown = _visible(" ".join(text[:length].replace("`", "'").split()))
    return f"`{shown}{'…' if len(text) > length else ''}`"


def _visible(text: str) -> str:
    """With escapes for the characters that could hide or reorder what is being approved."""
    return "".join(c if c.isprintable() or c == "\n" else json.dumps(c)[1:-1] for c in text)


def arguments_of(pending: PendingCall, indent: int | None = None) -> str:
    """A call's arguments as JSON."""
    return _visible(json.dumps(jsonable(pending.arguments), indent=indent, ensure_ascii=False))


def request_for(pending: PendingCall) -> str:
    """A call that needs approval, in full. No line of JSON can close the fence."""
    arguments = arguments_of(pending, indent=2)
    return f"{line(f'`{pending.name}` needs your approval:')}```json\n{arguments}\n```\n\n"


def how_to_answer(pending: PendingCall, chat_code: str) -> str:
    """The one-time code: `chat_code`, then the start of the approval's token."""
    code = f"call-{chat_code}{pending.approval_id[:CODE_LENGTH]}"
    return line(f"Reply `approve {code}` to run it, or `deny {code}` and your reason.")


def chat_code_in(text: str) -> str | None:
    """The `chat_code` that `how_to_answer` put in a posted answer, if any."""
    return found[1] if (found := _OFFER.search(text)) else None

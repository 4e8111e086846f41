"""What the user reads beside the model's text, as Markdown, and the words that they answer with."""

import json
import re
from typing import Any

from glmstream.core import PendingCall, dumps
from glmstream.tools import jsonable

ASK_USER = "ask_user"
"""Open WebUI's own tool, which shows a dialog."""
DIALOG_PREFIX = "approval_"
APPROVE = "Approve"
CODE_LENGTH = 8
TYPED_ANSWER = re.compile(
    r"\W*(approve|deny)\s+([0-9a-f]{8}|[0-9a-f]{16})\b[`.,:]*(.*)", re.I | re.S
)
_MARK = "> ▸ "
_OUR_LINES = re.compile(f"^{_MARK}.*\n*", re.M)


def line(text: str) -> str:
    """A remark of ours, as a paragraph that cannot be taken for the answer."""
    return f"{_MARK}{text}\n\n"


def without_lines(text: str) -> str:
    """A posted answer without our remarks, which the model would imitate."""
    return _OUR_LINES.sub("", text).strip()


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
    code = chat_code + pending.approval_id[:CODE_LENGTH]
    return line(f"Reply `approve {code}` to run it, or `deny {code}` and your reason.")

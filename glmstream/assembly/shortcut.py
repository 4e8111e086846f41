"""Nearly every chunk is the one before it with other text in one string.

Such a chunk means what that one meant, so only the string needs parsing, and it goes where the
last one went. Any other chunk, and any doubt, takes the assembler's one full path.
"""

import re
from collections.abc import Callable

from orjson import JSONDecodeError, loads

from glmstream.core import Event

Deliver = Callable[[str, list[Event]], None]

_QUOTED = {
    key: b'"%b"' % key.encode()
    for key in (
        "reasoning_content",
        "reasoning",
        "content",
        "arguments",
        "text",
        "thinking",
        "partial_json",
    )
}
_match_value = re.compile(rb': ?"(?:[^"\\]++|\\.)*+"').match
_EAGER_TRIES, _LAZY_INTERVAL = 8, 64


class Shortcut:
    """The bytes around the last chunk's text, and what took that text."""

    __slots__ = ("after", "before", "between", "deliver", "misses")

    before: bytes
    after: bytes
    between: slice

    def __init__(self) -> None:
        self.deliver: Deliver | None = None
        self.misses = 0

    def text_in(self, payload: str | bytes) -> str | None:
        """The text in `payload`, if that is all that tells it from the last chunk."""
        if (
            type(payload) is bytes
            and payload.startswith(self.before)
            and payload.endswith(self.after)
        ):
            try:
                text = loads(payload[self.between])
            except JSONDecodeError:
                return None
            if type(text) is str:
                self.misses = 0
                return text
        return None

    def learn(self, payload: bytes, key: str, deliver: Deliver) -> None:
        """`payload` brought nothing but the string under `key`, which went to `deliver`."""
        self.misses += 1
        if self.misses > _EAGER_TRIES and self.misses % _LAZY_INTERVAL:
            return  # Some servers vary every chunk's envelope.
        quoted = _QUOTED[key]
        start = payload.find(quoted) + len(quoted)
        if payload.count(quoted) == 1 and (string := _match_value(payload, start)):
            start += 1
            self.before, self.after = payload[:start], payload[string.end() :]
            self.between = slice(start, -len(self.after))
            self.deliver = deliver

"""OpenRouter's `reasoning_details`, which come in pieces and have to go back whole."""

from typing import Any

from glmstream.assembly.draft import Draft
from glmstream.assembly.wire import Chunk, objects
from glmstream.core import encodable

_TEXT_KEYS = {"reasoning.text": "text", "reasoning.summary": "summary"}


class ReasoningDetails:
    """Joins the pieces of each text or summary. Any other entry stands alone."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._entries: list[tuple[Chunk, str, list[str]]] = []  # Fields, the text's key, pieces.

    def add(self, details: list[Any]) -> None:
        """Take a delta's entries."""
        for detail in objects(details, "reasoning_details"):
            key = _TEXT_KEYS.get(str(detail.get("type")), "")
            text = detail.get(key)
            if not (key and self._continues(detail, text)):
                self._entries.append((self._draft.keep(detail), key, []))
            elif signature := detail.get("signature"):
                self._entries[-1][0]["signature"] = self._draft.keep(signature)
            if type(text) is str:
                self._draft.reserve(len(text))
                self._entries[-1][2].append(text)

    def _continues(self, detail: Chunk, text: Any) -> bool:
        last = self._entries[-1][0] if self._entries else {}
        same = last.get("type") == detail["type"] and last.get("index") == detail.get("index")
        return same and not (text and last.get("signature"))  # A signature closes its text.

    def joined(self) -> list[Chunk]:
        """The entries, as a response that was not streamed has them."""
        return [
            fields | {key: encodable("".join(pieces))} if pieces else fields
            for fields, key, pieces in self._entries
        ]

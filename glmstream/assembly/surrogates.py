"""Gateways written in JavaScript or Java may cut text in the middle of a surrogate pair."""

from glmstream.core import encodable


class PairJoiner:
    """Turns pieces of text into pieces that encode as UTF-8."""

    __slots__ = ("_half", "lossy")

    def __init__(self) -> None:
        self._half = ""
        self.lossy = False
        """Whether a half that found no partner was replaced."""

    def feed(self, text: str) -> str:
        """`text` with its pairs joined. A first half at its end waits for the next piece."""
        text, self._half = self._half + text, ""
        if text.isascii():
            return text
        if "\ud800" <= text[-1] <= "\udbff":
            text, self._half = text[:-1], text[-1]
        whole = encodable(text)
        self.lossy |= whole.count("\ufffd") != text.count("\ufffd")
        return whole

    def flush(self) -> str:
        """What stands for a half still waiting when the text ends."""
        half, self._half = self._half, ""
        self.lossy |= bool(half)
        return encodable(half)

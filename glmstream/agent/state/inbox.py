"""The messages that the user sends while a run is going."""

import threading


class Inbox:
    """Any thread may `put`. A message is either refused or sure to be taken."""

    def __init__(self) -> None:
        self._texts: list[tuple[str, int]] = []
        self._open = True
        self._lock = threading.Lock()

    def put(self, text: str, seen: int) -> bool:
        """`seen` is the transcript's size. False if the run has decided to end."""
        with self._lock:
            if self._open:
                self._texts.append((text, seen))
            return self._open

    def take(self) -> list[tuple[str, int]]:
        """What has come since last time."""
        with self._lock:
            texts, self._texts = self._texts, []
            return texts

    def close(self, *, only_if_empty: bool = False) -> bool:
        """Take no more. True if it is now closed."""
        with self._lock:
            self._open = self._open and only_if_empty and bool(self._texts)
            return not self._open

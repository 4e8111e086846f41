"""What `chat_app` needs from storage."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

from glmstream.core import ConfigurationError

FORMAT = 2


class Row(NamedTuple):
    """The small part of a chat, which every change replaces."""

    key: str
    """`user/chat` in ASCII, with no other slash."""
    revision: str
    data: bytes
    updated: int
    """Microseconds since the epoch. Lists are ordered by this, then by `key`."""
    waiting: bool
    """Whether it waits for an approval."""

    @property
    def user(self) -> str:
        """The first half of `key`."""
        return self.key.partition("/")[0]


class LogEntry(NamedTuple):
    """Some consecutive events of a run."""

    run: str
    last: int
    """The number of the last of them."""
    data: bytes


@runtime_checkable
class Store(Protocol):
    """Chats, which last; leases, which say that a run is alive; and event logs, which expire.

    A chat is a `Row` and any number of named parts. `glmstream.web.stores.conformance` tests all
    that is promised here.
    """

    async def load(self, key: str) -> Row | None:
        """A chat's row."""

    async def parts(self, key: str, names: Collection[str]) -> dict[str, bytes]:
        """Those of these parts that the chat has."""

    async def commit(self, row: Row, expected: str | None, parts: Mapping[str, bytes]) -> bool:
        """Atomically and durably set the row and these parts, if the chat is at `expected`.

        None means that there is no chat. A commit that is repeated succeeds again.
        """

    async def delete(self, key: str, expected: str) -> bool:
        """Atomically and durably delete the row and all parts, if the chat is at `expected`."""

    async def recent(self, user: str | None, before: tuple[int, str], limit: int) -> list[Row]:
        """The newest rows below this `(updated, key)`: a user's, or for None all that wait."""

    async def acquire(self, user: str, run: str, limit: int, seconds: float) -> bool:
        """Atomically give a new run a lease, unless its user holds `limit` already."""

    async def renew(self, users_by_run: Mapping[str, str], seconds: float) -> None:
        """Extend these runs' leases, lapsed ones too, and keep their logs."""

    async def release(self, user: str, run: str, last: Sequence[LogEntry] = ()) -> None:
        """Append a run's last entries, and then end its lease."""

    async def is_alive(self, run: str) -> bool:
        """Whether the run holds a lease."""

    async def signal(self, run: str, level: int) -> None:
        """Leave word for whichever worker has the run. The highest level stands."""

    async def signals(self, runs: Collection[str]) -> dict[str, int]:
        """The levels of those of `runs` that have had a signal."""

    async def append(self, entries: Sequence[LogEntry]) -> None:
        """Add to the logs. An entry that is already there is ignored."""

    async def read(self, run: str, after: int) -> list[LogEntry]:
        """The next few entries whose `last` is above `after`."""

    async def drop_logs(self, runs: Collection[str]) -> None:
        """Delete these runs' logs now."""

    async def aclose(self) -> None:
        """Let go of connections and threads. The store reopens if it is used again."""


def check_format(found: int) -> None:
    """Refuse a store that a later release has changed."""
    if found > FORMAT:
        raise ConfigurationError(f"The store has format {found}: upgrade glmstream.")

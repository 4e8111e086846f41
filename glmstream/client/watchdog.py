"""Interrupts a read that has waited too long.

A timeout around each read would cost more than the read itself. A watchdog keeps one timer, and
looks at the deadline only when that fires; moving the deadline later is just an assignment.
"""

import asyncio
import math
import socket
import threading
from abc import ABC, abstractmethod
from contextlib import suppress
from time import monotonic

import httpx

_SECOND_LOOK = 0.02


class Watchdog(ABC):
    """The timing that both kinds share."""

    def __init__(self) -> None:
        self.deadline = math.inf
        """Set this to infinity while the consumer, not the network, is being waited for."""
        self.expired = False
        self._wakes_at = math.inf
        self._overdue: float | None = None
        self._timer: asyncio.TimerHandle | threading.Timer | None = None

    def allow(self, seconds: float) -> None:
        """Give the server `seconds` from now."""
        self.deadline = deadline = monotonic() + seconds
        if deadline < self._wakes_at:
            self._sleep_until(deadline)

    def stop(self) -> None:
        """Stand down."""
        self.deadline = self._wakes_at = math.inf
        if self._timer:
            self._timer.cancel()

    def _sleep_until(self, moment: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._wakes_at = moment
        self._timer = self._start_timer(moment - monotonic())

    def _wake(self) -> None:
        self._wakes_at = math.inf
        deadline = self.deadline
        if deadline == self._overdue:
            self.expired = True
            self._interrupt()
        elif deadline <= monotonic():
            # If our own process was busy, the data may be there and merely unread.
            self._overdue = deadline
            self._sleep_until(monotonic() + _SECOND_LOOK)
        elif deadline < math.inf:
            self._sleep_until(deadline)

    @abstractmethod
    def _start_timer(self, delay: float) -> asyncio.TimerHandle | threading.Timer | None: ...

    @abstractmethod
    def _interrupt(self) -> None: ...


class TaskWatchdog(Watchdog):
    """Cancels `task`, which has to catch that and `uncancel` itself."""

    task: asyncio.Task[object] | None = None

    def _start_timer(self, delay: float) -> asyncio.TimerHandle:
        return asyncio.get_running_loop().call_later(delay, self._wake)

    def _interrupt(self) -> None:
        if self.task:
            self.task.cancel()


class SocketWatchdog(Watchdog):
    """Shuts down a response's socket, which wakes the thread that is reading it."""

    _socket: socket.socket | None = None

    def guard(self, response: httpx.Response) -> None:
        """Watch `response`, if it has a socket of its own. HTTP/2 shares one among requests."""
        stream = response.extensions.get("network_stream")
        if stream and response.http_version.startswith("HTTP/1"):
            self._socket = stream.get_extra_info("socket")

    def stop(self) -> None:
        """Stand down, and let go of a socket that may now serve another request."""
        self._socket = None
        super().stop()

    def _start_timer(self, delay: float) -> threading.Timer | None:
        if not self._socket:
            return None
        timer = threading.Timer(delay, self._wake)
        timer.daemon = True
        timer.start()
        return timer

    def _interrupt(self) -> None:
        if connection := self._socket:
            with suppress(OSError):
                # A TLS socket's own `shutdown` would pull the session from under the reader.
                socket.socket.shutdown(connection, socket.SHUT_RDWR)

"""A loopback server that sends exactly the bytes it is told to, and then misbehaves."""

import http.client
import select
import socket
import struct
import threading
from contextlib import suppress

from tests.client.support import ANSWER, KEEP_ALIVE, say

HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
END = b"0\r\n\r\n"


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


BEGUN = HEAD + chunk(say("Hi"))
WHOLE = [HEAD + chunk(ANSWER) + END]


def close(connection):
    connection.shutdown(socket.SHUT_RDWR)


def reset(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    raise ConnectionResetError


def silence(connection):
    connection.recv(1)


def keep_alives(connection):
    while not select.select([connection], [], [], 0.01)[0]:
        connection.sendall(chunk(KEEP_ALIVE))


def wait_for(event):
    return lambda _: event.wait(30)


class RawServer:
    """Each request takes the next list of steps: bytes to send, or a function of the socket."""

    def __init__(self, *script, greet=lambda connection: connection):
        """`greet` makes a handshake on each new connection, and returns the socket to serve."""
        self._greet = greet
        self.heads = []
        self.script = list(script)
        self.connections = []
        self.requests = 0
        self.hung_up = threading.Event()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._address = self._listener.getsockname()
        self._closing = False
        self.url = f"http://127.0.0.1:{self._address[1]}/v1"
        self._threads = []
        self._spawn(self._accept)

    def close(self):
        self._closing = True
        socket.create_connection(self._address).close()  # Wakes `accept`.
        self._threads[0].join()
        self._listener.close()
        for connection in self.connections:
            with suppress(OSError):
                close(connection)
        for thread in self._threads:
            thread.join()

    def _spawn(self, target, *args):
        self._threads.append(thread := threading.Thread(target=target, args=args, daemon=True))
        thread.start()

    def _accept(self):
        while True:
            connection, _ = self._listener.accept()
            if self._closing:
                return connection.close()
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.connections.append(connection)
            self._spawn(self._serve, connection)

    def _serve(self, connection):
        with (
            suppress(OSError),
            connection,
            self._greet(connection) as connection,
            connection.makefile("rb") as reader,
        ):
            while line := reader.readline():
                self.heads.append((line, headers := http.client.parse_headers(reader)))
                reader.read(int(headers["content-length"]))
                self.requests += 1
                for step in self.script.pop(0):
                    connection.sendall(step) if isinstance(step, bytes) else step(connection)
        self.hung_up.set()

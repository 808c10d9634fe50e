"""A loopback proxy that reads Postgres's protocol, and freezes a client at a chosen step."""

import contextlib
import socket
import threading
import time
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple, Self

# The messages that make the server act. Parse, Bind and Describe only lead up to an Execute.
STEPS = {b"E": "execute", b"S": "sync", b"Q": "script", b"d": "copy data", b"c": "copy done"}
# A worker takes other steps if the server is near, and without a delay that would be up to chance.
REPLY_DELAY_SECONDS = 0.001


class Step(NamedTuple):
    transaction: int  # Counts the BEGINs of all connections, from 0.
    number: int  # Within its transaction, from 0.
    kind: str
    sql: str  # The statement that was sent last.


def messages(stream: BinaryIO) -> Iterator[tuple[bytes, bytes]]:
    """Each message's type and its bytes. Only the first has no type."""
    type_size = 0
    while len(head := stream.read(type_size + 4)) == type_size + 4:
        yield head[:type_size], head + stream.read(int.from_bytes(head[type_size:]) - 4)
        type_size = 1


class FreezingProxy:
    """After the step `at`, nothing more reaches the server, and its connections stay open even if
    the client dies. That is all that a server sees of a frozen client. Clients must not use TLS."""

    def __init__(self, port: int, at: Step | None = None) -> None:
        self.steps: list[Step] = []
        self.frozen = threading.Event()
        self._target = port
        self._at = at
        self._transactions = 0
        self._sockets: list[socket.socket] = []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                server = socket.create_connection(("127.0.0.1", self._target))
                for end in client, server:
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    self._sockets.append(end)
                for pump in self._requests, self._replies:
                    threading.Thread(target=pump, args=[client, server], daemon=True).start()

    def _replies(self, client: socket.socket, server: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while (data := server.recv(1 << 16)) and not self.frozen.is_set():
                time.sleep(REPLY_DELAY_SECONDS)
                client.sendall(data)

    def _requests(self, client: socket.socket, server: socket.socket) -> None:
        sql = ""
        transaction: int | None = None
        number = 0
        with contextlib.suppress(OSError), client.makefile("rb") as stream:
            for kind, message in messages(stream):
                if self.frozen.is_set():
                    return
                server.sendall(message)
                if kind in (b"P", b"Q"):
                    text = message[5:].split(b"\0")[kind == b"P"]
                    sql = " ".join(text.decode().split())
                if kind in (b"P", b"Q") and "BEGIN ISOLATION" in sql:
                    transaction, number = self._transactions, 0
                    self._transactions += 1
                if transaction is None or kind not in STEPS:
                    continue
                self.steps.append(Step(transaction, number, STEPS[kind], sql))
                if self._at and self._at[:2] == (transaction, number):
                    self.frozen.set()
                number += 1
                if kind == b"S" and sql in ("COMMIT", "ROLLBACK"):
                    transaction = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for end in self._listener, *self._sockets:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()

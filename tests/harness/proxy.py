"""Loopback TCP proxies that lose replies, delay requests, and stall or cut connections."""

import contextlib
import re
import socket
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self


@dataclass(eq=False)
class Link:
    client: socket.socket
    server: socket.socket
    marks_seen: int = 0
    loses_reply: bool = False
    hung: bool = False

    def cut(self) -> None:
        for end in self.client, self.server:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


class Proxy:
    def __init__(self, port: int) -> None:
        self.target = port
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=512)
        self.port: int = self._listener.getsockname()[1]
        self.lost_replies = 0
        self._links: set[Link] = set()
        self._marks: tuple[bytes, ...] = ()
        self._flowing = threading.Event()
        self._flowing.set()
        threading.Thread(target=self._accept, daemon=True).start()

    def lose_reply_after(self, *marks: bytes) -> None:
        """Once a client has sent these in order, the next reply is dropped with its connection."""
        self._marks = marks

    def hang(self) -> None:
        """The connections that exist now stay open, and carry nothing more."""
        for link in self._links.copy():
            link.hung = True

    def cut(self) -> None:
        for link in self._links.copy():
            link.cut()

    @contextlib.contextmanager
    def stalled(self) -> Iterator[None]:
        """What is sent meanwhile arrives afterwards, even if its sender has given up."""
        self._flowing.clear()
        try:
            yield
        finally:
            self._flowing.set()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with (
            client,
            contextlib.suppress(OSError),
            socket.create_connection(("127.0.0.1", self.target)) as server,
        ):
            link = Link(client, server)
            self._links.add(link)
            replies = threading.Thread(target=self._pump, args=[link, server, client], daemon=True)
            replies.start()
            self._pump(link, client, server)
            replies.join()
            self._links.discard(link)

    def _pump(self, link: Link, source: socket.socket, sink: socket.socket) -> None:
        with contextlib.suppress(OSError):
            source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := self._receive(link, source):
                self._flowing.wait()
                if link.hung:
                    continue
                if source is link.client:
                    self._watch(link, data)
                elif link.loses_reply:
                    self.lost_replies += 1
                    break
                sink.sendall(data)
        if not link.hung:
            link.cut()

    def _receive(self, link: Link, source: socket.socket) -> bytes:
        return source.recv(1 << 18)

    def _watch(self, link: Link, data: bytes) -> None:
        while (marks := self._marks) and (at := data.find(marks[link.marks_seen])) >= 0:
            data = data[at:]
            link.marks_seen += 1
            if link.marks_seen == len(marks):
                link.loses_reply, self._marks = True, ()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()


class LateEndProxy(Proxy):
    """Stands before a Kafka broker, and makes one request to end a transaction arrive late.

    Its sender loses the connection, and asks again. What that producer writes to `ledger` from then
    on is lost, so that its next transaction stays half written until `deliver`.
    """

    PRODUCE, ADD_PARTITIONS, END = 0, 24, 26

    def __init__(self, port: int) -> None:
        self.late_request = b""
        self.was_reused = False  # Whether its producer has begun another transaction.
        self._ledger = b""
        self._ends_to_pass = 0
        self._producer = b""
        super().__init__(port)

    def delay_end(self, ledger: str, after: int) -> None:
        """Lets so many ends pass first."""
        self.late_request, self.was_reused, self._producer = b"", False, b""
        self._ledger, self._ends_to_pass = ledger.encode(), after

    def deliver(self) -> None:
        with socket.create_connection(("127.0.0.1", self.target)) as server:
            server.sendall(self.late_request)
            server.recv(1)
        self._ledger = b""
        self.cut()

    def _receive(self, link: Link, source: socket.socket) -> bytes:
        if source is link.server:
            return super()._receive(link, source)
        while size := source.recv(4, socket.MSG_WAITALL):
            request = size + source.recv(int.from_bytes(size), socket.MSG_WAITALL)
            api = int.from_bytes(request[4:6])
            producer = self._ledger and re.search(
                re.escape(self._ledger) + b"/[0-9a-f]{24}", request
            )
            if producer and api == self.END and not self.late_request:
                if self._ends_to_pass == 0:
                    self._producer, self.late_request = producer[0], request
                    break
                self._ends_to_pass -= 1
            if producer and producer[0] == self._producer:
                self.was_reused |= api == self.ADD_PARTITIONS
                # The ledger's name is there once more, as the topic.
                if api == self.PRODUCE and request.count(self._ledger) > 1:
                    continue
            return request
        return b""


class RoundTripCounter(Proxy):
    """Holds each reply until its client has fallen silent, and so has to be waiting for it."""

    SILENCE_SECONDS = 0.03

    def __init__(self, port: int) -> None:
        self.requests = [b""]  # These are what was sent between one wait and the next.
        self._heard_at = 0.0
        super().__init__(port)

    def _receive(self, link: Link, source: socket.socket) -> bytes:
        data = super()._receive(link, source)
        if source is link.client:
            self._heard_at = time.monotonic()
            self.requests[-1] += data
            return data
        while (left := self._heard_at + self.SILENCE_SECONDS - time.monotonic()) > 0:
            time.sleep(left)
        if self.requests[-1]:
            self.requests.append(b"")
        return data

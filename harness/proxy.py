"""A loopback TCP proxy that loses replies, and stalls or cuts connections."""

import contextlib
import socket
import threading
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
            while data := source.recv(1 << 18):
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

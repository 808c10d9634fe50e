"""A loopback TCP proxy that can lose one reply, or hang."""

import contextlib
import socket
import threading


class Proxy:
    def __init__(self, port):
        self.target = port
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        self.sockets = []
        self.hung = set()
        self.marks = None
        self.lost_replies = 0
        threading.Thread(target=self.accept, daemon=True).start()

    def lose_reply_after(self, *marks):
        """Once a client has sent these in order, the next reply is dropped with its connection."""
        self.marks = marks

    def hang(self):
        """The connections that exist now stay open, and carry nothing more."""
        self.hung = set(self.sockets)

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self.listener.accept()
                try:
                    server = socket.create_connection(("127.0.0.1", self.target))
                except ConnectionError:
                    client.close()
                    continue
                self.sockets += [client, server]
                link = {"seen": 0, "doomed": False}
                for ends in (client, server, self.watch), (server, client, self.censor):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self.pump, args=(*ends, link), daemon=True).start()

    def watch(self, data, link):
        while (marks := self.marks) and (at := data.find(marks[link["seen"]])) >= 0:
            data = data[at:]
            link["seen"] += 1
            if link["seen"] == len(marks):
                link["doomed"], self.marks = True, None
        return True

    def censor(self, _, link):
        self.lost_replies += link["doomed"]
        return not link["doomed"]

    def pump(self, source, sink, inspect, link):
        with contextlib.suppress(OSError):
            while (
                (data := source.recv(1 << 20)) and source not in self.hung and inspect(data, link)
            ):
                sink.sendall(data)
        if source not in self.hung:
            self.cut(source, sink)

    @staticmethod
    def cut(*sockets):
        for each in sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.cut(self.listener, *self.sockets)
        for each in self.listener, *self.sockets:
            each.close()

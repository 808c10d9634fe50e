"""A Job whose sink is an endpoint on loopback."""

import contextlib
import json
import socket
import threading
import time
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from job import Job

NO_ANSWER = None


@dataclass
class Request:
    method: str
    path: str
    headers: Message
    body: bytes
    at: float

    @property
    def key(self):
        return self.headers["Idempotency-Key"]

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def items(self):
        return self.json if self.body.startswith(b"[") else [self.json]


class Endpoint(ThreadingHTTPServer):
    """`respond` gives a status, or that with headers and a body, or NO_ANSWER."""

    request_queue_size = 256
    block_on_close = False

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.applied = {}
        self.respond = self.apply
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def apply(self, request):
        """As a receiver that honours keys does."""
        self.applied.setdefault(request.key, request)
        return 200

    def answer_first(self, *answers):
        """Gives these answers, and then applies the rest."""
        left = list(answers)

        def respond(request):
            answer = left.pop(0) if left else 200
            return self.apply(request) if answer == 200 else answer

        self.respond = respond

    def handle_error(self, *_):
        pass

    def close(self):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def receive(self):
        size = int(self.headers.get("Content-Length", 0))
        if len(body := self.rfile.read(size)) < size:
            return
        request = Request(self.command, self.path, self.headers, body, time.monotonic())
        self.server.requests.append(request)
        answer = self.server.respond(request)
        if answer is NO_ANSWER:
            self.close_connection = True
            with contextlib.suppress(OSError):
                self.connection.shutdown(socket.SHUT_RDWR)
            return
        status, headers, body = answer if isinstance(answer, tuple) else (answer, {}, b"")
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = receive

    def log_message(self, *_):
        pass


class HttpJob(Job):
    def __init__(self, kafka, folder, partitions=1):
        super().__init__(kafka, folder, partitions)
        self.endpoint = Endpoint()
        self.requests = self.endpoint.requests
        self.sink.update(type="http", url=self.endpoint.url, proxy="none")

    def effects(self):
        return [item for request in list(self.endpoint.applied.values()) for item in request.items]

    def rows(self):
        return len(self.effects())

    def ids(self):
        bodies = {}
        for request in self.requests:
            assert bodies.setdefault(request.key, request.body) == request.body
        return sorted(item["id"] for item in self.effects())

    def sent_ids(self):
        return [item["id"] for request in self.requests for item in request.items]

    def close(self):
        super().close()
        self.endpoint.close()

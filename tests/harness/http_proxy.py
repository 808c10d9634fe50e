"""A loopback proxy that lets a test hold, change or answer each HTTP request."""

import contextlib
import http.client
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self
from urllib.parse import parse_qsl, urlsplit

from tests.harness import wait_for

# The headers of an answer that are passed on.
KEPT_HEADERS = re.compile(r"(?i)x-.*|etag|last-modified|content-(range|type)")


@dataclass
class Answer:
    status: int
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)


@dataclass
class Request:
    server: str
    method: str
    path: str
    headers: dict[str, str]
    body: bytes

    @property
    def parameters(self) -> dict[str, str]:
        return dict(parse_qsl(urlsplit(self.path).query))

    @property
    def commits(self) -> bool:
        """Whether it is a commit to a table of Iceberg or Delta Lake. A claim is one too."""
        if self.method == "PUT":
            return bool(re.search(r"/_delta_log/\d+\.json$", self.path))
        return self.path.startswith("/v1/") and b'"add-snapshot"' in self.body

    @property
    def writes(self) -> bool:
        """Whether it adds records: to ClickHouse, to OpenSearch, or to a lakehouse's table."""
        if self.commits:
            return bool(re.search(rb'"add": ?\{|"added-(data|delete)-files": ?"[1-9]', self.body))
        is_rehearsal = b'"if_seq_no"' in self.body
        return "INSERT" in self.path or (self.path.startswith("/_bulk") and not is_rehearsal)

    def forward(self, body: bytes | None = None) -> Answer:
        connection = http.client.HTTPConnection(urlsplit(self.server).netloc, timeout=120)
        with contextlib.closing(connection):
            headers = {k: v for k, v in self.headers.items() if k != "Content-Length"}
            connection.request(self.method, self.path, self.body if body is None else body, headers)
            answer = connection.getresponse()
            own = {k: v for k, v in answer.getheaders() if KEPT_HEADERS.fullmatch(k)}
            if self.method == "HEAD":
                own["Content-Length"] = answer.getheader("Content-Length", "0")
            return Answer(answer.status, answer.read(), own)


# With no answer, the connection is closed.
type Rule = Callable[[Request], Answer | None]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "HttpProxy"

    def handle_any(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.server.target, self.command, self.path, dict(self.headers), body)
        self.server.requests.append(request)
        answer = (self.server.on_write if request.writes else self.server.on_other)(request)
        if answer is None:
            self.close_connection = True
            return
        self.send_response(answer.status)
        for name, value in ({"Content-Length": str(len(answer.body))} | answer.headers).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(answer.body)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = handle_any

    def log_message(self, *_: object) -> None:
        pass


class HttpProxy(ThreadingHTTPServer):
    block_on_close = False

    def __init__(self, target: str) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.target, self.url = target, f"http://127.0.0.1:{self.server_port}"
        self.requests: list[Request] = []
        self.on_write: Rule = Request.forward
        self.on_other: Rule = Request.forward
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def writes(self) -> list[Request]:
        return [request for request in self.requests if request.writes]

    def on_next_write(self, rule: Rule) -> None:
        def once(request: Request) -> Answer | None:
            self.on_write = Request.forward
            return rule(request)

        self.on_write = once

    def hold_next_write(self) -> "HeldWrite":
        held = HeldWrite()
        self.on_next_write(held.take)
        return held

    def handle_error(self, *_: object) -> None:
        """Clients that are gone are the point."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class HeldWrite:
    """A request that reaches the server only when the test says so."""

    def __init__(self) -> None:
        self._request: Request | None = None
        self._answer: Answer | None = None
        self._answered = threading.Event()

    def take(self, request: Request) -> Answer | None:
        self._request = request
        self._answered.wait(300)
        return self._answer

    def request(self, timeout: float = 60) -> Request:
        request = wait_for(lambda: self._request, "a write", timeout)
        assert request is not None
        return request

    def release(self) -> Answer:
        self._answer = self.request().forward()
        self._answered.set()
        return self._answer

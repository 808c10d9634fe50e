"""ClickHouse's HTTP interface in front of its engine, which as a library cannot listen.

The engine decides all about a query. The front only carries it there, and words the answer as the
server does. It has one user, `default`, who has no password.
"""

import base64
import contextlib
import queue
import re
import sys
import tempfile
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import chdb

# The server's HTTP handler keeps these for itself. Any other parameter is a setting.
OWN_PARAMETERS = {"query", "database", "default_format", "query_id", "wait_end_of_query"}
STATUS_OF_CODE = {6: 400, 16: 400, 27: 400, 53: 400, 62: 400, 117: 400}
STATUS_OF_CODE |= {47: 404, 56: 404, 60: 404, 81: 404, 115: 404, 497: 403, 516: 403}
INSERT_WITH_DATA = re.compile(r"(?is)(\s*INSERT\s.*)\sFORMAT\s+(\w+)\s*")

idle: queue.SimpleQueue[Any] = queue.SimpleQueue()


def literal(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


@contextlib.contextmanager
def session(parameters: dict[str, str]) -> Iterator[Any]:
    """A connection with the request's database and settings, which do not outlast it."""
    try:
        connection = idle.get_nowait()
    except queue.Empty:
        connection = chdb.connect("data")
    settings = {name: text for name, text in parameters.items() if name not in OWN_PARAMETERS}
    connection.query(f"USE `{parameters.get('database', 'default')}`")
    if settings:
        connection.query("SET " + ", ".join(f"{k} = {literal(v)}" for k, v in settings.items()))
    try:
        yield connection
    finally:
        if settings:
            connection.query("SET " + ", ".join(f"{name} = DEFAULT" for name in settings))
        idle.put(connection)


def run(parameters: dict[str, str], body: bytes) -> bytes:
    sql = parameters.get("query", "")
    with session(parameters) as connection:
        if insert := INSERT_WITH_DATA.fullmatch(sql):
            with tempfile.NamedTemporaryFile(dir=".") as file:
                file.write(body)
                file.flush()
                connection.query(f"{insert[1]} FROM INFILE {literal(file.name)} FORMAT {insert[2]}")
            return b""
        form = parameters.get("default_format", "TabSeparated")
        return bytes(connection.query(f"{sql}\n{body.decode()}", form).bytes())


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        if urlsplit(self.path).query:
            self.do_POST()
        else:
            self.answer(200, b"Ok.\n")

    def do_POST(self) -> None:
        # A body that is cut short reaches the engine as it is, as it did in some releases.
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if (path := urlsplit(self.path).path) != "/":
            return self.answer(404, f"There is no handle {path}\n".encode())
        login = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic "))
        try:
            if login not in (b"", b"default:"):
                raise RuntimeError("Code: 516. DB::Exception: Authentication failed.")
            result = run(dict(parse_qsl(urlsplit(self.path).query, keep_blank_values=True)), body)
        except (RuntimeError, UnicodeError) as error:
            code = int(found[1]) if (found := re.search(r"Code: (\d+)", str(error))) else 1001
            self.answer(STATUS_OF_CODE.get(code, 500), f"{error}\n".encode(), code)
        else:
            self.answer(200, result)

    def answer(self, status: int, body: bytes, code: int = 0) -> None:
        with contextlib.suppress(OSError):
            self.send_response(status)
            if code:
                self.send_header("X-ClickHouse-Exception-Code", str(code))
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128


if __name__ == "__main__":
    print(f"engine {chdb.engine_version}", flush=True)
    # The engine stops with its last connection, so this one is never used.
    keeper = chdb.connect("data")
    Server(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()

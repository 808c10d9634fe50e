"""An endpoint at which each request takes effect once, however often it is sent.

The effect and the idempotency key are stored in one transaction, and the answer comes after it.
"""

import argparse
import contextlib
import hashlib
import sqlite3
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

LARGEST_BODY = 2 << 20

# Delete a key only when it is older than any outage that you want to outlast.
TABLES = """
CREATE TABLE IF NOT EXISTS keys (key TEXT PRIMARY KEY, digest BLOB, at DEFAULT current_timestamp);
CREATE TABLE IF NOT EXISTS effects (method TEXT, path TEXT, body BLOB);
"""


def apply_once(db: sqlite3.Connection, key: str, method: str, path: str, body: bytes) -> HTTPStatus:
    digest = hashlib.sha256(body).digest()
    with db:
        # A repeat that comes while the first is still at work waits here for its outcome.
        db.execute("BEGIN IMMEDIATE")
        if seen := db.execute("SELECT digest FROM keys WHERE key = ?", [key]).fetchone():
            return HTTPStatus.OK if seen[0] == digest else HTTPStatus.UNPROCESSABLE_ENTITY
        db.execute("INSERT INTO keys (key, digest) VALUES (?, ?)", [key, digest])
        db.execute("INSERT INTO effects VALUES (?, ?, ?)", [method, path, body])  # Your work.
        return HTTPStatus.OK


def make_server(database: str, port: int, host: str = "127.0.0.1") -> ThreadingHTTPServer:
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def receive(self) -> None:
            size = int(self.headers.get("Content-Length", 0))
            key = self.headers.get("Idempotency-Key")
            if not key or not 0 <= size <= LARGEST_BODY:
                return self.send_error(HTTPStatus.BAD_REQUEST, "no key, or too large a body")
            body = self.rfile.read(size)
            if len(body) < size:
                return  # The sender is gone, and will try again.
            try:
                with contextlib.closing(sqlite3.connect(database, isolation_level=None)) as db:
                    status = apply_once(db, key, self.command, self.path, body)
            except sqlite3.OperationalError:
                status = HTTPStatus.SERVICE_UNAVAILABLE  # Nothing is stored, the key included.
            self.send_response(status)
            self.send_header("Content-Length", "0")
            self.end_headers()

        do_POST = do_PUT = do_PATCH = do_DELETE = receive

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with contextlib.closing(sqlite3.connect(database)) as db:
        db.executescript(TABLES)
    return Server((host, port), Handler)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m examples.receiver", description=__doc__)
    parser.add_argument("database", help="an SQLite file")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8080)
    arguments = parser.parse_args()
    make_server(arguments.database, arguments.port, arguments.host).serve_forever()


if __name__ == "__main__":
    main()

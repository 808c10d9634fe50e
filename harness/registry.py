"""As much of a schema registry as Confluent's serializers and the worker use."""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import unquote, urlsplit

type Json = dict[str, Any]


class Registry(ThreadingHTTPServer):
    block_on_close = False

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.schemas: list[Json] = []
        self.gets: list[tuple[str, str | None]] = []  # Each path, and its Authorization.
        self.faults: list[tuple[int, bytes]] = []  # The next answers to a GET.
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def register(self, subject: str, schema: Json) -> Json:
        versions = [known for known in self.schemas if known["subject"] == subject]
        for known in versions:
            if known["schema"] == schema["schema"]:
                return known
        entry = {name: value for name, value in schema.items() if value not in ("AVRO", None)}
        entry |= {"subject": subject, "version": len(versions) + 1}
        self.schemas.append(entry | {"id": len(self.schemas) + 1, "guid": str(uuid.uuid4())})
        return self.schemas[-1]

    def find(self, path: list[str]) -> Json | None:
        for known in self.schemas:
            if path in (
                ["schemas", "ids", str(known["id"])],
                ["schemas", "guids", known["guid"]],
                ["subjects", known["subject"], "versions", str(known["version"])],
            ):
                return known
        return None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    server: Registry

    def steps(self) -> list[str]:
        return [unquote(step) for step in urlsplit(self.path).path.split("/")[1:]]

    def answer(self, status: int, body: bytes | Json) -> None:
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def do_POST(self) -> None:
        schema = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.answer(200, self.server.register(self.steps()[1], schema))

    def do_GET(self) -> None:
        self.server.gets.append((self.path, self.headers["Authorization"]))
        if self.server.faults:
            return self.answer(*self.server.faults.pop(0))
        if found := self.server.find(self.steps()):
            return self.answer(200, found)
        code = 40403 if self.steps()[:2] == ["schemas", "ids"] else 404
        self.answer(404, {"error_code": code, "message": "not found"})

    def log_message(self, *_: object) -> None:
        pass

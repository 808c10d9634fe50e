"""As much of a schema registry as Confluent's serializers and the worker use.

It follows the source of Confluent's registry in how it finds an ID among contexts, and in the text
that it makes of a Protobuf descriptor.
"""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import parse_qs, unquote, urlsplit

from tests.harness import proto_text

type Json = dict[str, Any]


def context_of(subject: str) -> str:
    """Of ":.eu:orders-value" it is ":.eu:". The default context is empty."""
    return subject[: subject.index(":", 1) + 1] if subject.startswith(":.") else ""


class Registry(ThreadingHTTPServer):
    block_on_close = False

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.schemas: list[Json] = []
        self.gets: list[tuple[str, str | None]] = []  # Each path, and its Authorization.
        self.last_headers: dict[str, str] = {}
        self.faults: list[tuple[int, bytes]] = []  # The next answers to a GET.
        self.tells_subject = True  # Whether a schema found by its ID says where that was.
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def register(self, subject: str, schema: Json) -> Json:
        if schema.get("schemaType") == "PROTOBUF":
            schema = schema | {"schema": proto_text.as_stored(schema["schema"])}
        versions = [known for known in self.schemas if known["subject"] == subject]
        for known in versions:
            if known["schema"] == schema["schema"]:
                return known
        entry = {name: value for name, value in schema.items() if value not in ("AVRO", None)}
        content = json.dumps([entry["schema"], entry.get("references", [])])
        entry |= {
            "subject": subject,
            "version": len(versions) + 1,
            "id": len(self.in_context(context_of(subject))) + 1,
            "guid": str(uuid.uuid3(uuid.NAMESPACE_OID, content)),
        }
        self.schemas.append(entry)
        return entry

    def in_context(self, context: str) -> list[Json]:
        return [known for known in self.schemas if context_of(known["subject"]) == context]

    def under(self, subject: str) -> list[Json]:
        """A subject that names no context is looked for in the default one, and then in all."""
        found = [known for known in self.schemas if known["subject"] == subject]
        if context_of(subject):
            return found
        return found + [known for known in self.schemas if known["subject"].endswith(f":{subject}")]

    def by_id(self, id: str, subject: str) -> Json | None:
        context = context_of(subject)
        candidates = self.under(subject) if subject != context else []
        if subject == context or not context:
            candidates += self.in_context(context)
        return next((known for known in candidates if str(known["id"]) == id), None)

    def find(self, path: list[str], subject: str) -> Json | list[Json] | None:
        def without_subject(known: Json) -> Json:
            return {name: known[name] for name in known.keys() - {"subject", "version"}}

        match path:
            case ["schemas", "ids", id] if known := self.by_id(id, subject):
                return known if subject and self.tells_subject else without_subject(known)
            case ["schemas", "ids", id, "versions"] if known := self.by_id(id, subject):
                return [{"subject": known["subject"], "version": known["version"]}]
            case ["schemas", "guids", guid]:
                return next((without_subject(k) for k in self.schemas if k["guid"] == guid), None)
            case ["schemas", "guids", guid, "ids"]:
                return [
                    {"context": context_of(known["subject"]).strip(":") or ".", "id": known["id"]}
                    for known in self.schemas
                    if known["guid"] == guid
                ]
            case ["subjects", name, "versions", version]:
                return next((k for k in self.under(name) if str(k["version"]) == version), None)
        return None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    server: Registry

    def route(self) -> tuple[list[str], str]:
        """The path's steps and the query's subject. A leading /contexts/NAME moves into them."""
        url = urlsplit(self.path)
        steps = [unquote(step) for step in url.path.split("/")[1:]]
        subject = parse_qs(url.query).get("subject", [""])[0]
        if steps[0] == "contexts":
            context, steps = f":{steps[1]}:", steps[2:]
            subject = subject if context_of(subject) else context + subject
            if steps[0] == "subjects" and not context_of(steps[1]):
                steps[1] = context + steps[1]
        return steps, subject

    def answer(self, status: int, body: bytes | Json | list[Json]) -> None:
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def do_POST(self) -> None:
        schema = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.answer(200, self.server.register(self.route()[0][1], schema))

    def do_GET(self) -> None:
        self.server.last_headers = dict(self.headers)
        self.server.gets.append((self.path, self.headers["Authorization"]))
        if self.server.faults:
            return self.answer(*self.server.faults.pop(0))
        steps, subject = self.route()
        if found := self.server.find(steps, subject):
            return self.answer(200, found)
        code = 40403 if steps[:2] == ["schemas", "ids"] else 404
        self.answer(404, {"error_code": code, "message": "not found"})

    def log_message(self, *_: object) -> None:
        pass

"""Each sink as a list of the places of the records that took effect, which would show a repeat.

Each refuses a record that has no `n`.
"""

import contextlib
import json
import random
import threading
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, ClassVar

from redis import Redis

from tests.chaos.brokers import Brokers
from tests.harness import unique, wait_for
from tests.harness.postgres import Database
from tests.harness.proxy import Proxy
from tests.harness.servers import Server

PLACE = {"partition": "{{partition}}", "offset": "{{offset}}"}

type Faults = dict[str, Callable[[], object]]


class Sink:
    config: dict[str, Any]
    proxies: list[Proxy]
    commit_mark: bytes  # What a worker sends just before the reply that matters most.
    restart: Callable[[], object] | None = None  # Kafka's is the brokers'.
    keeps_order = True
    calm_seconds = 1.7  # The average time between two of its faults.
    transform: ClassVar[list[dict[str, Any]]] = []
    connector_keys: ClassVar[dict[str, Any]] = {}

    def __init__(self, stack: contextlib.ExitStack, brokers: Brokers, rng: random.Random) -> None:
        raise NotImplementedError

    def effects(self) -> list[dict[str, int]]:
        """In the order in which they happened."""
        raise NotImplementedError

    def problems(self) -> list[str]:
        """What the effects cannot show."""
        return []

    def own_faults(self, rng: random.Random) -> Faults:
        """Those that only this kind of server has."""
        return {}


class HoldingSink(Sink):
    """A write to it can be held back until the server has forgotten what came before."""

    writes_to_forget = 8  # So many of a successor's writes come first.

    def hold_next_write(self) -> Callable[[], object] | None:
        """Returns what lets it go on, or nothing if no write comes."""
        raise NotImplementedError

    def count_writes(self) -> int:
        raise NotImplementedError

    def forget(self) -> None:
        """Makes the server unable to know a repeat by itself."""
        raise NotImplementedError


class PostgresSink(Sink):
    commit_mark = b"COMMIT"

    def __init__(self, stack: contextlib.ExitStack, brokers: Brokers, rng: random.Random) -> None:
        server = stack.enter_context(Server("postgres"))
        self.db = Database(server.start())
        self.db.run(
            'CREATE TABLE events (turn bigserial, partition int, "offset" bigint, id text, '
            "kind text, n int NOT NULL DEFAULT 0 CHECK (n > 0))"
        )
        self.db.disconnect()
        self.proxies = [stack.enter_context(Proxy(server.port))]
        self.restart = server.restart
        self.config = {
            "type": "postgres",
            "url": self.db.url_at(self.proxies[0].port),
            "table": "events",
            "mode": "insert",
            "columns": {name: name for name in PLACE},
            "timeout": "5s",
        }

    def effects(self) -> list[dict[str, int]]:
        return self.db.column("SELECT to_json(events) FROM events ORDER BY turn")


class HotPostgresSink(PostgresSink):
    """Each record also adds to one of a few rows, which all partitions share."""

    ROWS = 3

    def __init__(self, stack: contextlib.ExitStack, brokers: Brokers, rng: random.Random) -> None:
        super().__init__(stack, brokers, rng)
        # The worker writes sets of rows under the first kind, and single rows under the second.
        when = rng.choice(["BEFORE", "AFTER"])
        self.db.run(f"""
            CREATE TABLE totals (slot int PRIMARY KEY, records bigint, offsets bigint);
            INSERT INTO totals SELECT generate_series(0, {self.ROWS - 1}), 0, 0;
            CREATE FUNCTION add_to_totals() RETURNS trigger LANGUAGE plpgsql AS $$
            BEGIN
                UPDATE totals SET records = records + 1, offsets = offsets + NEW."offset"
                WHERE slot = NEW."offset" % {self.ROWS};
                RETURN NEW;
            END $$;
            CREATE TRIGGER add_to_totals {when} INSERT ON events
            FOR EACH ROW EXECUTE FUNCTION add_to_totals()""")
        self.db.disconnect()

    def problems(self) -> list[str]:
        """The auditor checks the effects, so the totals are exact if they agree with those."""
        offsets = [effect["offset"] for effect in self.effects()]
        problems = []
        for slot, *found in self.db.rows("SELECT slot, records, offsets FROM totals"):
            own = [offset for offset in offsets if offset % self.ROWS == slot]
            if found != (wanted := [len(own), sum(own)]):
                problems.append(f"the totals of hot row {slot} are {found}, not {wanted}")
        return problems


class RedisSink(Sink):
    commit_mark = b"EVAL"
    COMMANDS: ClassVar = [
        {
            "command": "rpush",
            "key": "events",
            "value": "{{partition}} {{offset}} {{value.n}}",
        },
        # This one is for `verify`, which cannot read a list back.
        {"command": "set", "key": "last:{{partition}}:{{value.id}}", "value": "{{offset}}"},
    ]

    def __init__(self, stack: contextlib.ExitStack, brokers: Brokers, rng: random.Random) -> None:
        self.server = stack.enter_context(Server("redis"))
        # A restart then loses up to two seconds of commits, as a failover would.
        options = ("--save", "2 1")
        self.server.start(*options)
        self.proxies = [stack.enter_context(Proxy(self.server.port))]
        self.restart = lambda: self.server.restart(*options)
        self.config = {
            "type": "redis",
            "url": f"redis://127.0.0.1:{self.proxies[0].port}",
            "commands": self.COMMANDS,
            "timeout": "5s",
        }

    def effects(self) -> list[dict[str, int]]:
        items: Any = Redis("127.0.0.1", self.server.port).lrange("events", 0, -1)
        return [dict(zip(PLACE, map(int, item.split()), strict=False)) for item in items]


class KafkaSink(Sink):
    commit_mark = b"oncesink-ledger-kafka"

    def __init__(self, stack: contextlib.ExitStack, brokers: Brokers, rng: random.Random) -> None:
        self.kafka = brokers.kafka
        # Several partitions would not tell in which order an ID's deliveries came.
        self.topic = self.kafka.create_topic(unique("out"))
        self.proxies = brokers.proxies
        self.config = {
            "type": "kafka",
            "topic": self.topic,
            "value": PLACE | {"n": "{{value.n}}"},
        }

    def effects(self) -> list[dict[str, int]]:
        wait_for(lambda: not self.kafka.has_open_transaction(self.topic), "the last markers")
        return [json.loads(record.value() or b"") for record in self.kafka.read(self.topic)]


class Receiver(ThreadingHTTPServer):
    """Honours idempotency keys."""

    request_queue_size = 512
    block_on_close = False

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.bodies: dict[str, bytes] = {}
        self.keys_with_two_bodies: set[str] = set()
        self.is_up = True

    def handle_error(self, *_: object) -> None:
        """Broken connections are the point."""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Receiver

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        key = self.headers["Idempotency-Key"]
        status = 400 if json.loads(body)["n"] is None else 200 if self.server.is_up else 503
        if status == 200 and self.server.bodies.setdefault(key, body) != body:
            self.server.keys_with_two_bodies.add(key)
        self.send_response(status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_: object) -> None:
        pass


class HttpSink(Sink):
    commit_mark = b"POST"

    def __init__(self, stack: contextlib.ExitStack, brokers: Brokers, rng: random.Random) -> None:
        self.receiver = stack.enter_context(Receiver())
        threading.Thread(target=self.receiver.serve_forever, daemon=True).start()
        stack.callback(self.receiver.shutdown)
        self.proxies = [stack.enter_context(Proxy(self.receiver.server_port))]
        self.restart = self._go_down
        self.keeps_order = rng.random() < 0.5
        self.config = {
            "type": "http",
            "url": f"http://127.0.0.1:{self.proxies[0].port}",
            "proxy": "none",
            "body": PLACE | {"n": "{{value.n?}}"},
            "order": "partition" if self.keeps_order else "none",
            "concurrency": 8,
            "timeout": "2s",
        }

    def _go_down(self) -> None:
        self.receiver.is_up = False
        self.proxies[0].cut()
        time.sleep(1)
        self.receiver.is_up = True

    def effects(self) -> list[dict[str, int]]:
        return [json.loads(body) for body in list(self.receiver.bodies.values())]

    def problems(self) -> list[str]:
        return [f"key {key} came with two bodies" for key in self.receiver.keys_with_two_bodies]

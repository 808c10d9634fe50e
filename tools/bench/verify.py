"""`verify` beside the worker that wrote the table, and its memory on a large one."""

import json
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from tests.harness import BINARY, unique
from tests.harness.kafka import Kafka
from tests.harness.postgres import Database
from tests.harness.process import Process
from tools.bench.events import Order, make_orders, publish
from tools.bench.measure import (
    MIB,
    Run,
    Setup,
    expect,
    ratio_target,
    run_worker,
    take_turns,
    target,
)
from tools.bench.postgres import TABLE

LARGE = 10  # So many times the usual rows.
PART = 500_000  # Orders are made in parts, to spare this process's memory.


def orders_in_parts(count: int) -> Iterator[list[Order]]:
    for first in range(0, count, PART):
        yield make_orders(min(PART, count - first), seed=first)


class Table:
    """One connector's table, which is written anew and then verified."""

    def __init__(self, setup: Setup, topic: str, db: Database) -> None:
        self.setup, self.topic, self.db = setup, topic, db
        self.sink = {"type": "postgres", "url": db.url, "table": "orders"}
        self.name = ""

    def write(self) -> Run:
        self.db.run(f"DROP TABLE IF EXISTS orders; DROP SCHEMA IF EXISTS oncesink CASCADE; {TABLE}")
        self.db.run("CHECKPOINT")
        self.name = unique("bench")
        return run_worker(self.setup, self.topic, self.sink, name=self.name)

    def verify(self, rows: int) -> Run:
        """One row is deleted first, so that a `verify` that compared nothing would show."""
        self.db.run("DELETE FROM orders WHERE ctid = '(0,1)'")
        connector = {
            "name": self.name,
            "topics": [self.topic],
            "dedup": {"id": "value.event_id", "ttl": "24h"},
            "sink": self.sink,
        }
        worker = {"kafka": {"bootstrap.servers": self.setup.bootstrap}, "connectors": [connector]}
        with tempfile.TemporaryDirectory() as folder:
            config = Path(folder, "worker.json")
            config.write_text(json.dumps(worker))
            start, peak = time.perf_counter(), 0
            with Process([BINARY, "verify", config, "--json"], Path(folder, "log")) as process:
                while process.process.poll() is None:
                    peak = max(peak, process.peak_memory())
                    time.sleep(0.01)
                seconds = time.perf_counter() - start
                report = json.loads(process.log.splitlines()[0])
        expect("the records checked", report["checked"], rows + rows // 10)
        names = ("missing", "doubled", "different", "unexplained", "undecided")
        expect("the findings", [report[name] for name in names], [1, 0, 0, 0, 0])
        return Run(seconds, peak)


def publish_orders(kafka: Kafka, count: int) -> str:
    topic = ""
    for part in orders_in_parts(count):
        topic = publish(kafka, part, topic=topic)
    return topic


def beside_worker(setup: Setup, kafka: Kafka) -> bool:
    print(f"verify, {setup.rows:,} Postgres rows and 10% duplicates", flush=True)
    with Database(os.environ["POSTGRES_URL"]) as db:
        table = Table(setup, publish_orders(kafka, setup.rows), db)
        worker, verify = take_turns(
            setup,
            {"the worker writes them": table.write, "verify": lambda: table.verify(setup.rows)},
        )
    return ratio_target("the worker", worker, verify, 0.7)


def large_table(setup: Setup, kafka: Kafka) -> bool:
    rows = LARGE * setup.rows
    print(f"verify, {rows:,} Postgres rows and 10% duplicates", flush=True)
    with Database(os.environ["POSTGRES_URL"]) as db:
        table = Table(setup, publish_orders(kafka, rows), db)
        _, verify = take_turns(
            Setup(setup.bootstrap, rows, runs=1),
            {"the worker writes them": table.write, "verify": lambda: table.verify(rows)},
        )
    return target("under 512 MiB", verify.peak_memory < 512 * MIB)

"""What connectors cost while their topics are quiet."""

import contextlib
import json
import os
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from tests.harness import wait_for
from tests.harness.kafka import Kafka
from tests.harness.postgres import Database
from tests.harness.servers import Server
from tests.harness.worker import Worker
from tools.bench.measure import Setup, target

CONNECTORS = 100
SETTLE_SECONDS = 60
MEASURED_SECONDS = 30
WOKEN_CONNECTORS = 20


def cpu_seconds(pid: int) -> float:
    # The program's name comes first, and may have spaces.
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def shares_of_a_core(*pids: int) -> list[float]:
    start, before = time.monotonic(), [cpu_seconds(pid) for pid in pids]
    time.sleep(MEASURED_SECONDS)
    seconds = time.monotonic() - start
    return [(cpu_seconds(pid) - used) / seconds for pid, used in zip(pids, before, strict=True)]


@contextlib.contextmanager
def roomy_database() -> Iterator[Database]:
    """Each connector needs a connection, and a server allows 100 unless it is told otherwise."""
    with Server("postgres") as server, Database(server.start()) as db:
        db.on_server(f"ALTER SYSTEM SET max_connections = {2 * CONNECTORS}")
        server.restart()
        yield db


@contextlib.contextmanager
def worker_for(topics: list[str], kafka: Kafka, db: Database) -> Iterator[Worker]:
    """Gives each topic a connector."""
    connectors = [
        {
            "name": topic,
            "topics": [topic],
            "dedup": {"id": "value.id", "ttl": "24h"},
            "sink": {"type": "postgres", "url": db.url, "table": "events"},
        }
        for topic in topics
    ]
    brokers = {"bootstrap.servers": kafka.bootstrap}
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "worker.json")
        config.write_text(json.dumps({"kafka": brokers, "api": None, "connectors": connectors}))
        with Worker(config) as worker:
            worker.await_log("taking over took", len(topics), timeout=300)
            yield worker


def milliseconds_to_commit(kafka: Kafka, db: Database, topic: str) -> float:
    id, sender = f"late-{topic}", kafka.sender(topic)
    start = time.monotonic()
    sender.send(topic, {"id": id})
    sender.flush()
    while not db.rows("SELECT 1 FROM events WHERE id = %s", [id]):
        if time.monotonic() - start > 60:
            raise TimeoutError(f"the record of {topic} was not delivered")
        time.sleep(0.001)
    return (time.monotonic() - start) * 1000


def idle_connectors(_setup: Setup, _kafka: Kafka) -> bool:
    print(f"{CONNECTORS} idle Postgres connectors, with a topic each", flush=True)
    # A broker that has served other work would be charged for that work's leftovers.
    with Server("kafka") as broker, roomy_database() as db:
        kafka = Kafka(broker.start())
        db.run("CREATE TABLE events (id text PRIMARY KEY)")
        topics = [kafka.create_topic(f"idle_{number}") for number in range(CONNECTORS)]
        for topic in topics:
            kafka.send(topic, [{"id": topic}])
        with worker_for(topics, kafka, db) as worker:
            wait_for(lambda: db.one("SELECT count(*) FROM events") == CONNECTORS, "the rows")
            time.sleep(SETTLE_SECONDS)
            pid = worker.process.pid
            ours, brokers = shares_of_a_core(pid, int((broker.dir / "pid").read_text()))
            threads, descriptors = (len(os.listdir(f"/proc/{pid}/{of}")) for of in ("task", "fd"))
            waits = [milliseconds_to_commit(kafka, db, t) for t in topics[:WOKEN_CONNECTORS]]

    print(f"  share of a core: the worker {ours:.3f}, the broker {brokers:.3f}")
    print(f"  {threads:,} threads, {descriptors:,} descriptors")
    print(
        f"  the next record's row, ms: median {statistics.median(waits):.0f}, most {max(waits):.0f}"
    )
    in_worker = target("the worker under a tenth of a core", ours < 0.1)
    return target("the broker under a tenth of a core", brokers < 0.1) and in_worker

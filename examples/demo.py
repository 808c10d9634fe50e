"""Sends payments with duplicates, kills the worker in mid-stream, and verifies the table."""

import json
import os
import random
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

from tests.harness import BINARY, unique, wait_for
from tests.harness.kafka import Kafka, Sender
from tests.harness.postgres import Database
from tests.harness.worker import Worker

# Small enough for the embedded broker, which keeps 5 MiB a partition.
PAYMENTS = 100_000
PARTITIONS = 4


def send_payments(sender: Sender, topic: str, killed: Event) -> int:
    """Returns how many records were sent. One payment in five is sent again, to any partition."""
    rng = random.Random(1)
    sent = 0
    for n in range(PAYMENTS):
        # The stream must not end before the kill, however fast this machine is.
        if n == PAYMENTS * 3 // 4:
            killed.wait(120)
        for number in (n, rng.randint(0, n)) if n % 5 == 0 else (n,):
            payment = {"event_id": f"pay-{number}", "cents": 100 + number % 900}
            sender.send(topic, payment, partition=rng.randrange(PARTITIONS))
            sent += 1
    sender.flush()
    return sent


def run(db: Database, sender: Sender, topic: str, config: Path) -> bool:
    db.run("CREATE TABLE payments (event_id text, cents integer)")
    print("The table has no key, so Postgres itself would take every duplicate.")

    def rows() -> int:
        return int(db.one("SELECT count(*) FROM payments"))

    killed = Event()
    with Worker(config) as first, ThreadPoolExecutor() as pool:
        first.await_log("reading")
        print(f"Sending {PAYMENTS:,} payments, with copies, to {PARTITIONS} partitions.")
        sending = pool.submit(send_payments, sender, topic, killed)
        wait_for(lambda: rows() >= PAYMENTS // 4, "the first rows")
        first.kill()
        killed.set()
        print(f"kill -9, with {rows():,} rows in the table.")
        sent = sending.result()

    print("A second worker takes over:\n")
    with Worker(config, "--until-idle") as second:
        status = second.wait()
        print("\n".join("    " + line for line in second.log.splitlines()), end="\n\n")

    lost = db.one(
        "SELECT count(*) FROM (SELECT 'pay-' || generate_series(0, %s::int - 1)"
        " EXCEPT SELECT event_id FROM payments) missing",
        [PAYMENTS],
    )
    doubled = db.one("SELECT count(*) - count(DISTINCT event_id) FROM payments")
    read, duplicates = db.rows(
        "SELECT sum(written + duplicates + filtered + rejected), sum(duplicates)"
        " FROM oncesink.partitions"
    )[0]
    print("Read back from Postgres:")
    counts = {
        "sent": read,
        "duplicates": duplicates,
        "rows": rows(),
        "lost": lost,
        "doubled": doubled,
    }
    for name, count in counts.items():
        print(f"    {name:12}{count:>9,}")
    print("\n`oncesink verify` compares the table with the topic:")
    verified = subprocess.run([BINARY, "verify", config], capture_output=True, text=True)
    print("\n".join("    " + line for line in (verified.stdout + verified.stderr).splitlines()))
    return status == verified.returncode == 0 and read == sent and lost == doubled == 0


def main() -> int:
    topic = unique("demo")
    kafka = None
    if bootstrap := os.environ.get("KAFKA_BOOTSTRAP"):
        kafka = Kafka(bootstrap)
        kafka.create_topic(topic, PARTITIONS)
        sender = kafka.sender(topic)
    else:
        print("Kafka's jars could not be had, so this runs on librdkafka's embedded broker.")
        sender = Sender("", test_mock_num_brokers=1)
        (broker,) = sender.producer.list_topics(topic, timeout=30).brokers.values()
        bootstrap = f"{broker.host}:{broker.port}"

    with Database(os.environ["POSTGRES_URL"]) as db, tempfile.TemporaryDirectory() as folder:
        connector = {
            "name": "payments",
            "group": topic,
            "topics": [topic],
            "dedup": {"id": "value.event_id", "ttl": "24h"},
            "sink": {"type": "postgres", "url": db.url, "table": "payments", "mode": "insert"},
        }
        # A short session lets the second worker take over from the killed one sooner.
        properties = {"bootstrap.servers": bootstrap, "session.timeout.ms": 3000}
        config = Path(folder, "worker.json")
        config.write_text(json.dumps({"kafka": properties, "connectors": [connector]}))
        exact = run(db, sender, topic, config)
    if kafka:
        kafka.delete_created()
    print("Each payment is there exactly once." if exact else "The counts are WRONG.")
    return 0 if exact else 1


if __name__ == "__main__":
    sys.exit(main())

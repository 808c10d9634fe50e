"""The ledger's cost while a reader's snapshot keeps every old version of its rows."""

import os
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

import psycopg

from tests.harness import unique
from tests.harness.kafka import Kafka, Sender
from tests.harness.postgres import Database
from tools.bench.latency import server_with_commit_times
from tools.bench.measure import Setup, expect, started_worker, target
from tools.bench.postgres import check_dedup, ledger_total
from tools.bench.race import watch

PARTITIONS = 16
RATE = 1900
SENDS_PER_SECOND = 100
HIGHEST_LAG = "SELECT max(extract(epoch FROM pg_xact_commit_timestamp(xmin)) - sent_at) FROM events"


class BackendClock:
    """The processor time of the worker's backends, with that of those which have ended."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._ticks_by_pid: dict[int, int] = {}

    def seconds(self) -> float:
        sql = "SELECT pid FROM pg_stat_activity WHERE starts_with(application_name, 'oncesink')"
        for pid in self._db.column(sql):
            try:
                fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
            except OSError:
                continue  # It has just ended.
            user, system = fields[11:13]
            self._ticks_by_pid[pid] = int(user) + int(system)
        if not self._ticks_by_pid:
            raise RuntimeError("the worker's backends were not found")
        return sum(self._ticks_by_pid.values()) / os.sysconf("SC_CLK_TCK")


def new_event() -> dict[str, object]:
    return {"event_id": str(uuid.uuid4()), "sent_at": time.time()}


def send_steadily(sender: Sender, topic: str, seconds: int) -> Iterator[int]:
    """After each second, yields how many IDs it has sent. Every eleventh record is a copy."""
    start, ids, event = time.monotonic(), 0, new_event()
    for number in range(seconds * RATE):
        if number % (RATE // SENDS_PER_SECOND) == 0:
            time.sleep(max(start + number / RATE - time.monotonic(), 0))
        if number % 11 != 10:
            event = new_event()
            ids += 1
        sender.send(topic, event, partition=number % PARTITIONS)
        if (number + 1) % RATE == 0:
            yield ids
    sender.flush()
    expect("keeping up the rate", time.monotonic() - start < seconds + 1, True)


def held_open(setup: Setup, kafka: Kafka) -> bool:
    seconds = max(round(setup.snapshot_minutes * 60), 1)
    print(
        f"Postgres, a snapshot held for {seconds} s, "
        f"{RATE:,} records a second on {PARTITIONS} partitions",
        flush=True,
    )
    topic = kafka.create_topic(unique("bench"), PARTITIONS)
    sender = Sender(kafka.bootstrap, linger_ms=1)
    with server_with_commit_times() as server, Database(server.address) as db:
        db.run("CREATE TABLE events (event_id uuid PRIMARY KEY, sent_at float8 NOT NULL)")
        sink = {"type": "postgres", "url": db.url, "table": "events"}
        with started_worker(setup, topic, sink) as worker, psycopg.connect(db.url) as reader:
            sender.send(topic, new_event())
            watch(worker, lambda: ledger_total(db, "written") == 1)
            # Its lag is the worker's start.
            db.run("DELETE FROM events")

            reader.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
            reader.execute("SELECT count(*) FROM events")
            clock = BackendClock(db)
            used, ids = [clock.seconds()], 0
            for ids_so_far in send_steadily(sender, topic, seconds):
                used.append(clock.seconds())
                ids = ids_so_far
            watch(worker, lambda: ledger_total(db, "written") > ids)
            seen = reader.execute("SELECT count(*) FROM events").fetchall()
            expect("the rows in the snapshot", seen, [(0,)])
        expect("the number of rows", db.one("SELECT count(*) FROM events"), ids)
        check_dedup(db, 1 + ids)
        lag = float(db.one(HIGHEST_LAG))

    span = min(seconds, 60)
    shares = [(used[end] - used[end - span]) / span for end in range(seconds, span - 1, -span)]
    print("  the worker's backends, in cores, by minute:", *(f"{s:.3f}" for s in reversed(shares)))
    print(f"  the highest lag from produce to commit: {lag:.2f} s")
    light = target("under 0.2 of a core in the last minute", shares[0] < 0.2)
    return target("a lag under 2 s", lag < 2) and light

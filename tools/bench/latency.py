"""From the call that sends a record to the commit of its row, under a steady load."""

import contextlib
import functools
import random
import statistics
import time
from collections.abc import Iterator, Sequence

from tests.harness import first_release, unique
from tests.harness.kafka import Kafka, Sender
from tests.harness.postgres import Database
from tests.harness.servers import Server
from tools.bench.beside_peers import Start, postgres_sinks
from tools.bench.events import PARTITIONS, Order, make_orders
from tools.bench.measure import Setup, expect, started_worker, target
from tools.bench.peers import programs
from tools.bench.postgres import TABLE, check_dedup, check_table, checksum, sink_for
from tools.bench.race import watch

RATE = 10_000
WARM_UP_SECONDS = 15
MEASURED_SECONDS = 15


@contextlib.contextmanager
def server_with_commit_times() -> Iterator[Server]:
    with Server("postgres") as server:
        with Database(server.start()) as db:
            db.on_server("ALTER SYSTEM SET track_commit_timestamp = on")
        server.restart()
        yield server


def send_steadily(sender: Sender, topic: str, orders: Sequence[Order]) -> dict[str, float]:
    """Returns when each was sent, but for the warm-up, and for those whose copy rewrites a row."""
    records = [(order.json(), str(order.order_id)) for order in orders]
    rng = random.Random(0)
    sent_at: dict[str, float] = {}
    start = time.time()
    for number, (value, key) in enumerate(records):
        if number % 10 == 0:
            time.sleep(max(start + number * 1.1 / RATE - time.time(), 0))
        if time.time() > start + WARM_UP_SECONDS:
            sent_at[key] = time.time()
        sender.send(topic, value, key)
        if number % 10 == 9:
            copy = records[number - rng.randrange(min(number, 50_000))]
            sender.send(topic, *copy)
            sent_at.pop(copy[1], None)
    sender.flush()
    expect(
        "keeping up the rate", time.time() - start < WARM_UP_SECONDS + MEASURED_SECONDS + 1, True
    )
    return sent_at


def measure(
    setup: Setup, kafka: Kafka, url: str, start: Start, orders: Sequence[Order]
) -> list[float]:
    """Returns the percentiles, in milliseconds."""
    topic = kafka.create_topic(unique("bench"), PARTITIONS)
    with Database(url) as db:
        db.run(TABLE)
        db.run("CHECKPOINT")
        with start(setup, topic, db) as process:
            kafka.send(topic, [orders[0].json()], key=str(orders[0].order_id))
            watch(process, lambda: db.rows("SELECT 1 FROM orders"))
            sent_at = send_steadily(Sender(kafka.bootstrap, linger_ms=1), topic, orders[1:])
            time.sleep(1)  # Counting would slow the last commits down.
            watch(process, lambda: db.one("SELECT count(*) FROM orders") == len(orders))
        check_table(db, len(orders), checksum(orders))
        check_dedup(db, len(orders))
        rows = db.rows("SELECT order_id::text, pg_xact_commit_timestamp(xmin) FROM orders")
    took = [(at.timestamp() - sent_at[key]) * 1000 for key, at in rows if key in sent_at]
    return statistics.quantiles(took, n=100)


def beside_peers(setup: Setup, kafka: Kafka) -> bool:
    print(f"Beside peers, Kafka to committed row at {RATE:,} records a second", flush=True)
    orders = make_orders(int((WARM_UP_SECONDS + MEASURED_SECONDS) * RATE / 1.1), seed=1)
    first = first_release.program()
    sinks = postgres_sinks(setup, quix=functools.partial(programs.quix, commit_seconds=0.005))
    sinks["the first release"] = lambda setup, topic, db: started_worker(
        setup, topic, sink_for(db), program=first
    )
    runs: dict[str, list[list[float]]] = {name: [] for name in sinks}
    with server_with_commit_times() as server:
        for _ in range(setup.runs):
            for name, start in sinks.items():
                runs[name].append(measure(setup, kafka, server.address, start, orders))

    print(f"  {'':44}{'p50, ms':>10}{'p99, ms':>10}   p99, each run")
    tails = []
    for name, own in runs.items():
        middle, tail = (statistics.median(run[percent - 1] for run in own) for percent in (50, 99))
        print(f"  {name:44}{middle:>10.1f}{tail:>10.1f}  ", *(f"{run[98]:.1f}" for run in own))
        tails.append(tail)
    ours, *peers, released = tails
    met = target("a p99 no worse than the first release's", ours <= released)
    if peers:
        met &= target("a p99 no worse than any peer's", ours <= min(peers))
    return met

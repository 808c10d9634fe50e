"""Times a program that runs until it is killed, and leaves out its start and warm-up."""

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from tests.harness.kafka import Kafka
from tests.harness.postgres import Database
from tests.harness.process import Process
from tools.bench.events import PARTITIONS, Order
from tools.bench.measure import Run

LONGEST_SECONDS = 1800
WARM_UP = 0.25


def watch(process: Process, is_done: Callable[[], object], pause: float = 0.02) -> None:
    deadline = time.monotonic() + LONGEST_SECONDS
    while not is_done():
        if process.process.poll() is not None or time.monotonic() > deadline:
            raise RuntimeError(f"a contender has failed:\n{process.log[-4000:]}")
        time.sleep(pause)


def by_count(process: Process, count: Callable[[], Any], total: int) -> Run:
    """For a sink whose rows are cheap to count. The time after the first quarter is scaled."""

    def reach(goal: float) -> tuple[int, float]:
        watch(process, lambda: count() >= goal, pause=0.01)
        return count(), time.perf_counter()

    (first, start), (last, end) = reach(total * WARM_UP), reach(total)
    if first >= total:
        raise RuntimeError("all rows came at once, so there is nothing to time; raise --rows")
    return Run((end - start) * total / (last - first), process.peak_memory())


def add_finish_line(kafka: Kafka, topic: str, orders: Sequence[Order]) -> None:
    """Ends each partition with one of the last orders, which the caller has not sent."""
    for partition, order in enumerate(orders[-PARTITIONS:]):
        kafka.send(topic, [order.json()], key=str(order.order_id), partition=partition)


def into_table(
    db: Database, started: AbstractContextManager[Process], orders: Sequence[Order]
) -> Run:
    """The first quarter warms it up. The time of the rest is scaled to all rows."""

    def have_arrived(some: Sequence[Order]) -> int:
        sql = "SELECT count(*) FROM orders WHERE order_id = ANY(%s) AND customer_id >= 0"
        ids = [order.order_id for order in some]
        return int(db.connection().execute(sql, [ids], prepare=False).fetchall()[0][0])

    db.run("SET enable_seqscan = off")
    with started as process:
        sample = orders[:: len(orders) // 100]
        watch(process, lambda: have_arrived(sample) >= len(sample) * WARM_UP)
        first_open = db.one("SELECT pg_snapshot_xmin(pg_current_snapshot())::text")
        start = time.perf_counter()
        watch(process, lambda: have_arrived(orders[-PARTITIONS:]) == PARTITIONS)
        seconds, peak_memory = time.perf_counter() - start, process.peak_memory()
    # Counting takes long, so the rows that were left are told afterwards, by their transactions.
    left = db.one("SELECT count(*) FROM orders WHERE age(xmin) <= age(%s::xid)", [first_open])
    return Run(seconds * len(orders) / left, peak_memory)

"""Records that all change one row, of which Postgres keeps every version until the commit."""

import dataclasses
import os
from collections.abc import Callable, Sequence
from typing import Any

from tests.harness.kafka import Kafka
from tests.harness.postgres import Database
from tools.bench import postgres
from tools.bench.bursts import run_burst
from tools.bench.events import Order, make_orders
from tools.bench.measure import Run, Setup, expect, ratio_target, take_turns

BATCH_SIZES = (100, 250, 500, 1000, 2000)


def upserts(setup: Setup, kafka: Kafka, orders: Sequence[Order]) -> bool:
    print(f"Postgres, {setup.rows:,} upserts and 10% duplicates", flush=True)
    of_one_key = [order._replace(order_id=orders[0].order_id) for order in orders]

    def contender(sent: Sequence[Order], kept: Sequence[Order]) -> Callable[[], Run]:
        return postgres.trial(
            kept,
            lambda db: run_burst(setup, kafka, db, postgres.sink_for(db), sent),
            written=len(sent),
        )

    distinct, hot = take_turns(
        setup,
        {
            "distinct keys": contender(orders, orders),
            "one key": contender(of_one_key, of_one_key[-1:]),
        },
    )
    return ratio_target("distinct keys", distinct, hot, 0.7)


def counter(setup: Setup, kafka: Kafka, orders: Sequence[Order]) -> bool:
    print(f"Postgres, {setup.rows:,} additions to one row and 10% duplicates", flush=True)
    statement = "UPDATE totals SET cents = cents + {{value.cents}} WHERE id = 1"

    def contender(**more: Any) -> Callable[[], Run]:
        def run() -> Run:
            with Database(os.environ["POSTGRES_URL"]) as db:
                db.run("CREATE TABLE totals (id int PRIMARY KEY, cents bigint NOT NULL)")
                db.run("INSERT INTO totals VALUES (1, 0)")
                db.run("CHECKPOINT")
                sink = {"type": "postgres", "url": db.url, "mode": "sql", "statement": statement}
                result = run_burst(setup, kafka, db, sink, orders, **more)
                total = sum(order.cents for order in orders)
                expect("the total", db.one("SELECT cents FROM totals"), total)
                postgres.check_dedup(db, len(orders))
                return result

        return run

    sized = {
        f"batch.max_records: {size}": contender(batch={"max_records": size}) for size in BATCH_SIZES
    }
    default, *others = take_turns(setup, {"default batches": contender()} | sized)
    return ratio_target("the best size", min(others, key=lambda run: run.seconds), default, 0.8)


def one_row(setup: Setup, kafka: Kafka) -> bool:
    setup = dataclasses.replace(setup, rows=setup.rows // 25)
    orders = make_orders(setup.rows, seed=1)
    return all([upserts(setup, kafka, orders), counter(setup, kafka, orders)])

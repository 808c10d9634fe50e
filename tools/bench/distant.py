"""Servers that are a network away. A contender with no delay goes through the same proxy."""

import contextlib
import dataclasses
import random
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from redis import Redis

from tests.harness import BINARY
from tests.harness.kafka import Kafka
from tests.harness.postgres import Database
from tests.harness.process import Process
from tests.harness.servers import Server
from tools.bench import postgres, redis
from tools.bench.bursts import run_burst
from tools.bench.events import Order, make_orders, publish
from tools.bench.measure import Run, Setup, expect, ratio_target, started_worker, take_turns
from tools.bench.race import by_count, watch

ROUND_TRIP_MS = 10
DELAYS = {"no delay": 0, f"a round trip of {ROUND_TRIP_MS} ms": ROUND_TRIP_MS}
CUSTOMERS = 10_000
FOREIGN_KEY = f"""
    CREATE TABLE customers (id bigint PRIMARY KEY);
    INSERT INTO customers SELECT generate_series(0, {CUSTOMERS - 1});
    ANALYZE customers;
    ALTER TABLE orders ADD FOREIGN KEY (customer_id) REFERENCES customers"""
COUNT_LETTERS = "SELECT count(*), count(DISTINCT key) FROM oncesink.dead_letters"


@contextlib.contextmanager
def delayed(port: int, round_trip_ms: int) -> Iterator[int]:
    """Yields the port of a proxy for a server on loopback."""
    call: list[str | Path] = [BINARY.with_name("delay_proxy"), str(port), str(round_trip_ms)]
    with tempfile.TemporaryDirectory() as folder, Process(call, Path(folder, "log")) as proxy:
        proxy.await_log(r"listening on port \d+\n")
        yield int(proxy.log.split()[-1])


def postgres_rows(setup: Setup, topic: str, orders: Sequence[Order]) -> bool:
    print(f"Postgres at a distance, {setup.rows:,} new rows and 10% duplicates", flush=True)

    def contender(round_trip_ms: int) -> Callable[[], Run]:
        def race(db: Database) -> Run:
            with (
                delayed(db.port, round_trip_ms) as port,
                started_worker(setup, topic, postgres.sink_for(db, port)) as worker,
            ):
                return by_count(worker, lambda: postgres.ledger_total(db, "written"), setup.rows)

        return postgres.trial(orders, race)

    near, far = take_turns(setup, {name: contender(ms) for name, ms in DELAYS.items()})
    return ratio_target("no delay", near, far, 0.85)


def redis_sets(setup: Setup, topic: str, orders: Sequence[Order]) -> bool:
    print(f"Redis at a distance, {setup.rows:,} new keys and 10% duplicates", flush=True)

    def contender(round_trip_ms: int) -> Callable[[], Run]:
        def race(server: Server) -> Run:
            with delayed(server.port, round_trip_ms) as port, Redis.from_url(server.address) as r:
                sink = {"type": "redis", "url": f"redis://127.0.0.1:{port}", "key": redis.SET_KEY}
                with started_worker(setup, topic, sink) as worker:
                    result = by_count(worker, r.dbsize, setup.rows)
                    # That count includes the ledger's keys, so a few records may be still to come.
                    watch(worker, lambda: redis.count_own_keys(r) >= setup.rows)
                    return result

        return redis.trial(race, lambda client: redis.check_sets(client, orders))

    near, far = take_turns(setup, {name: contender(ms) for name, ms in DELAYS.items()})
    return ratio_target("no delay", near, far, 0.6)


def clean_records(setup: Setup, kafka: Kafka) -> bool:
    orders = make_orders(setup.rows, seed=1)
    topic = publish(kafka, orders)
    return all([postgres_rows(setup, topic, orders), redis_sets(setup, topic, orders)])


def clean_and_refused(setup: Setup, kafka: Kafka) -> list[Run]:
    print(
        f"Postgres at a round trip of {ROUND_TRIP_MS} ms, with a foreign key, "
        f"{setup.rows:,} upserts and 10% duplicates",
        flush=True,
    )
    clean = [o._replace(customer_id=o.customer_id % CUSTOMERS) for o in make_orders(setup.rows, 1)]
    spoiled = list(clean)
    # The first order only shows that the worker is ready, so it stays good.
    for index in random.Random(4).sample(range(1, setup.rows), setup.rows // 10):
        spoiled[index] = clean[index]._replace(customer_id=CUSTOMERS + index)

    def contender(orders: Sequence[Order]) -> Callable[[], Run]:
        good = [order for order in orders if order.customer_id < CUSTOMERS]

        def burst(db: Database) -> Run:
            with delayed(db.port, ROUND_TRIP_MS) as port:
                result = run_burst(setup, kafka, db, postgres.sink_for(db, port), orders)
            # A bad record's copy is refused too, so there are more letters than bad orders.
            letters, keys = db.rows(COUNT_LETTERS)[0]
            expect("the number of orders with a dead letter", keys, len(orders) - len(good))
            expect("the count rejected", postgres.ledger_total(db, "rejected"), letters)
            return result

        return postgres.trial(good, burst, schema=FOREIGN_KEY)

    return take_turns(
        setup, {"none refused": contender(clean), "10% against the key": contender(spoiled)}
    )


def refused_records(setup: Setup, kafka: Kafka) -> bool:
    clean, refused = clean_and_refused(dataclasses.replace(setup, rows=setup.rows // 50), kafka)
    met = ratio_target("a clean run", clean, refused, 0.33)
    clean_and_refused(dataclasses.replace(setup, rows=setup.rows // 5), kafka)
    return met

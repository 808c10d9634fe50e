"""The Postgres sink beside what one connection can do with rows that are encoded beforehand."""

import hashlib
import os
import random
import struct
from collections.abc import Callable, Sequence

from tests.harness.kafka import Kafka
from tests.harness.postgres import Database
from tools.bench.events import Order, make_orders, publish
from tools.bench.measure import MIB, Run, Setup, expect, run_worker, take_turns, target, timed

ROWS_PER_COMMIT = 20_000  # The sink's default.
TABLE = """
    CREATE TABLE orders (
        event_id uuid NOT NULL, order_id uuid PRIMARY KEY, customer_id bigint NOT NULL,
        cents integer NOT NULL CHECK (cents > 0), status text NOT NULL,
        placed_at timestamptz NOT NULL, note text)"""
COLUMN_OIDS = (2950, 2950, 20, 23, 25, 1184, 25)
UPSERT = b"""
    INSERT INTO orders
    SELECT unnest($1::uuid[]), unnest($2::uuid[]), unnest($3::int8[]), unnest($4::int4[]),
           unnest($5::text[]), unnest($6::timestamptz[]), unnest($7::text[])
    ON CONFLICT (order_id) DO UPDATE SET (event_id, customer_id, cents, status, placed_at, note) = (
        excluded.event_id, excluded.customer_id, excluded.cents, excluded.status,
        excluded.placed_at, excluded.note)"""
MINUTE_SINCE_2000 = 781_362_300  # 2024-10-04T13:05Z, in seconds.


def cells(order: Order) -> list[bytes]:
    values = (
        order.event_id.bytes,
        order.order_id.bytes,
        struct.pack("!q", order.customer_id),
        struct.pack("!i", order.cents),
        order.status.encode(),
        struct.pack("!q", (MINUTE_SINCE_2000 + order.second) * 1_000_000),
        order.note.encode(),
    )
    return [struct.pack("!i", len(value)) + value for value in values]


def commits(orders: Sequence[Order]) -> list[Sequence[Order]]:
    return [orders[i : i + ROWS_PER_COMMIT] for i in range(0, len(orders), ROWS_PER_COMMIT)]


def copy_stream(orders: Sequence[Order]) -> bytes:
    tuples = (b"\0\7" + b"".join(cells(order)) for order in orders)
    return b"PGCOPY\n\xff\r\n\0" + bytes(8) + b"".join(tuples) + b"\xff\xff"


def arrays(orders: Sequence[Order]) -> list[bytes]:
    columns = zip(*map(cells, orders), strict=True)
    return [
        struct.pack("!5i", 1, 0, oid, len(orders), 1) + b"".join(column)
        for oid, column in zip(COLUMN_OIDS, columns, strict=True)
    ]


def copy(db: Database, streams: Sequence[bytes]) -> None:
    for stream in streams:
        with db.connection().cursor().copy("COPY orders FROM STDIN (FORMAT binary)") as rows:
            rows.write(stream)


def upsert(db: Database, batches: Sequence[list[bytes]]) -> None:
    for params in batches:
        db.connection().pgconn.exec_params(UPSERT, params, param_formats=[1] * len(params))


def checksum(orders: Sequence[Order]) -> int:
    texts = (" ".join(map(str, order)).encode() for order in orders)
    return sum(int(hashlib.md5(text).hexdigest()[:8], 16) for text in texts)


def check_table(db: Database, count: int, total: int) -> None:
    second = "extract(epoch FROM placed_at - '2024-10-04T13:05Z')::int"
    text = f"concat_ws(' ', event_id, order_id, customer_id, cents, status, {second}, note)"
    sql = f"SELECT count(*), sum(('x' || md5({text}))::bit(32)::bigint) FROM orders"
    expect("the table", db.rows(sql), [(count, total)])


def check_dedup(db: Database, count: int) -> None:
    """An upsert would hide a duplicate. Only oncesink has a ledger."""
    if db.one("SELECT to_regclass('oncesink.partitions')"):
        expect("the count written", db.one("SELECT sum(written) FROM oncesink.partitions"), count)


def ledger_total(db: Database, counts: str) -> int:
    """The sum of an expression over the ledger's partitions; 0 until the worker has made it."""
    if not db.one("SELECT to_regclass('oncesink.partitions')"):
        return 0
    return int(db.one(f"SELECT coalesce(sum({counts}), 0) FROM oncesink.partitions"))


def trial(
    expected: Sequence[Order],
    work: Callable[[Database], Run],
    existing: Sequence[bytes] = (),
    schema: str = "",
    written: int | None = None,
) -> Callable[[], Run]:
    """Runs `work` on a new table, after a checkpoint, and checks what it leaves.

    `schema` is SQL that adds to the table. `written` is needed if a row is written more than once.
    """
    total = checksum(expected)

    def run() -> Run:
        with Database(os.environ["POSTGRES_URL"]) as db:
            db.run(f"{TABLE}; {schema}")
            copy(db, existing)
            db.run("VACUUM ANALYZE orders" if existing else "SELECT")
            db.run("CHECKPOINT")
            result = work(db)
            check_table(db, len(expected), total)
            check_dedup(db, written or len(expected))
            return result

    return run


def sink_for(db: Database, proxy_port: int | None = None) -> dict[str, str]:
    return {
        "type": "postgres",
        "url": db.url_at(proxy_port) if proxy_port else db.url,
        "table": "orders",
    }


def worker(setup: Setup, topic: str, **more: object) -> Callable[[Database], Run]:
    return lambda db: run_worker(setup, topic, sink_for(db), **more)


def new_rows(setup: Setup, kafka: Kafka) -> bool:
    print(f"Postgres, {setup.rows:,} new rows and 10% duplicates", flush=True)
    orders = make_orders(setup.rows, seed=1)
    streams = [copy_stream(commit) for commit in commits(orders)]
    bare, ours = take_turns(
        setup,
        {
            "bare binary COPY": trial(orders, lambda db: timed(lambda: copy(db, streams))),
            "oncesink, with dedup": trial(orders, worker(setup, publish(kafka, orders))),
        },
    )
    fast = target("ratio of 0.85 or more", bare.seconds / ours.seconds >= 0.85)
    return target("under 256 MiB", ours.peak_memory < 256 * MIB) and fast


def make_updates(count: int) -> tuple[list[bytes], list[Order]]:
    """The rows that exist, as COPY streams, and an update of each in another order."""
    before = [order._replace(customer_id=-1) for order in make_orders(count, seed=1)]
    after = [
        new._replace(order_id=old.order_id)
        for old, new in zip(before, make_orders(count, seed=2), strict=True)
    ]
    random.Random(3).shuffle(after)
    return [copy_stream(commit) for commit in commits(before)], after


def updates(setup: Setup, kafka: Kafka) -> bool:
    print(f"Postgres, {setup.rows:,} updates of existing rows and 10% duplicates", flush=True)
    existing, after = make_updates(setup.rows)
    batches = [arrays(commit) for commit in commits(after)]
    bare, ours = take_turns(
        setup,
        {
            "bare set-based upsert": trial(
                after, lambda db: timed(lambda: upsert(db, batches)), existing
            ),
            "oncesink, with dedup": trial(after, worker(setup, publish(kafka, after)), existing),
        },
    )
    return target("ratio of 0.8 or more", bare.seconds / ours.seconds >= 0.8)


def bad_records(setup: Setup, kafka: Kafka) -> bool:
    print(f"Postgres, {setup.rows:,} new rows and 10% duplicates, 1% of them bad", flush=True)
    orders = make_orders(setup.rows, seed=1)
    bad = set(random.Random(4).sample(range(setup.rows), setup.rows // 100))
    good = [order for i, order in enumerate(orders) if i not in bad]

    def spoiled(cents: int) -> Callable[[], Run]:
        topic = publish(
            kafka, (o._replace(cents=cents) if i in bad else o for i, o in enumerate(orders))
        )
        return trial(good, worker(setup, topic))

    clean, *others = take_turns(
        setup,
        {
            "none bad": trial(orders, worker(setup, publish(kafka, orders))),
            "out of range, which the worker sees": spoiled(2**40),
            "against a CHECK, which only the server sees": spoiled(-1),
        },
    )
    return target("ratios of 1/3 or more", all(clean.seconds / o.seconds >= 1 / 3 for o in others))

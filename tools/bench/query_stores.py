"""ClickHouse and OpenSearch, beside bare requests that carry the same rows."""

import contextlib
import dataclasses
import http.client
import itertools
import struct
import time
from collections.abc import Callable, Iterable, Sequence
from urllib.parse import urlencode, urlsplit

from tests.harness import unique
from tests.harness.kafka import Kafka
from tests.harness.query_stores import ClickHouse, OpenSearch
from tests.harness.servers import Server
from tools.bench.events import PARTITIONS, Order, make_orders, publish
from tools.bench.measure import (
    MIB,
    Run,
    Setup,
    expect,
    ratio_target,
    run_worker,
    take_turns,
    target,
    timed,
)

# These two are the sinks' defaults.
ROWS_PER_INSERT = 100_000
BYTES_PER_BULK = 5 * MIB

FIRST_SECOND = 1728047100
COLUMNS = {
    "event_id": "UUID",
    "order_id": "UUID",
    "customer_id": "Int64",
    "cents": "Int64",
    "status": "String",
    "placed_at": "DateTime('UTC')",
    "note": "String",
}
DEFINITION = ", ".join(f"{name} {type}" for name, type in COLUMNS.items())


def post_each(url: str, requests: Iterable[tuple[str, bytes]], content_type: str) -> None:
    with contextlib.closing(http.client.HTTPConnection(urlsplit(url).netloc)) as connection:
        for path, body in requests:
            connection.request("POST", path, body, {"Content-Type": content_type})
            answer = connection.getresponse()
            expect(
                "a request's failure", (answer.status, b'"error"' in answer.read()), (200, False)
            )


def varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def sized(text: str) -> bytes:
    return varint(len(text)) + text.encode()


def native_block(orders: Sequence[Order]) -> bytes:
    cells = [
        (
            struct.pack("<QQ", *divmod(order.event_id.int, 1 << 64)),
            struct.pack("<QQ", *divmod(order.order_id.int, 1 << 64)),
            struct.pack("<q", order.customer_id),
            struct.pack("<q", order.cents),
            sized(order.status),
            struct.pack("<I", FIRST_SECOND + order.second),
            sized(order.note),
        )
        for order in orders
    ]
    columns = zip(COLUMNS.items(), zip(*cells, strict=True), strict=True)
    data = [sized(name) + sized(type) + b"".join(values) for (name, type), values in columns]
    return varint(len(COLUMNS)) + varint(len(orders)) + b"".join(data)


def kafka_engine(db: ClickHouse, setup: Setup, topic: str, records: int) -> Run:
    """Its start and its wait for the last block are left out, and the rest is scaled."""
    try:
        db.run(
            f"CREATE TABLE queue ({DEFINITION}) ENGINE = Kafka('{setup.bootstrap}', '{topic}', "
            f"'{unique('engine')}', 'JSONEachRow') SETTINGS kafka_flush_interval_ms = 1000, "
            f"kafka_max_block_size = {ROWS_PER_INSERT}, date_time_input_format = 'best_effort'"
        )
    except RuntimeError as error:
        # As a library, the engine reports this, though the table is made and works.
        if "Shutdown was called" not in str(error):
            raise
    db.run("CREATE MATERIALIZED VIEW pump TO orders AS SELECT * FROM queue")

    def reach(share: float) -> tuple[int, float]:
        while (rows := db.one("SELECT count() FROM orders")) < share * records:
            expect("the Kafka engine's being in time", time.perf_counter() < deadline, True)
            time.sleep(0.03)
        return rows, time.perf_counter()

    deadline = time.perf_counter() + 600
    (first, start), (last, end), _ = reach(0.25), reach(0.8), reach(1)
    return Run((end - start) * records / (last - first))


def clickhouse(setup: Setup, kafka: Kafka) -> bool:
    print(f"ClickHouse, {setup.rows:,} new rows and 10% duplicates", flush=True)
    orders = make_orders(setup.rows, seed=1)
    topic = publish(kafka, orders)
    records = sum(kafka.end(topic, partition) for partition in range(PARTITIONS))
    blocks = [native_block(part) for part in itertools.batched(orders, ROWS_PER_INSERT)]
    prefix = unique("bench")
    with Server("clickhouse") as server:
        url = server.start()

        def trial(work: Callable[[ClickHouse], Run], rows: int) -> Callable[[], Run]:
            def run() -> Run:
                with ClickHouse(url) as db:
                    db.run(
                        f"CREATE TABLE orders ({DEFINITION}) ENGINE = MergeTree "
                        "ORDER BY (customer_id, placed_at) SETTINGS fsync_after_insert = 1, "
                        "fsync_part_directory = 1, non_replicated_deduplication_window = 10000"
                    )
                    result = work(db)
                    expect("the number of rows", db.one("SELECT count() FROM orders"), rows)
                    cents = "SELECT sum(cents) FROM (SELECT DISTINCT order_id, cents FROM orders)"
                    expect("their sum", db.one(cents), sum(order.cents for order in orders[:rows]))
                    return result

            return run

        def bare(db: ClickHouse) -> Run:
            insert = {"query": f"INSERT INTO {db.database}.orders FORMAT Native", "async_insert": 0}
            requests = [
                ("/?" + urlencode(insert | {"insert_deduplication_token": number}), block)
                for number, block in enumerate(blocks)
            ]
            return timed(lambda: post_each(url, requests, "application/octet-stream"))

        def worker(db: ClickHouse, **more: object) -> Run:
            sink = {"type": "clickhouse", "url": url, "table": f"{db.database}.orders"}
            return run_worker(setup, topic, sink, ledger={"prefix": prefix}, **more)

        def only_reading(db: ClickHouse) -> Run:
            return worker(db, filter=[{"field": "value.status", "equals": "none"}])

        def engine(db: ClickHouse) -> Run:
            return kafka_engine(db, setup, topic, records)

        contenders = {
            "bare Native inserts": trial(bare, setup.rows),
            "oncesink, with dedup": trial(worker, setup.rows),
            "oncesink, with a filter that passes nothing": trial(only_reading, 0),
        }
        if setup.with_peers:
            contenders["its Kafka engine, which keeps duplicates"] = trial(engine, records)
        baseline, ours, *_ = take_turns(setup, contenders)
    kafka.delete_matching(prefix)
    return ratio_target("bare inserts", baseline, ours, 0.7) & is_small(ours)


def is_small(run: Run) -> bool:
    return target("under 512 MiB", run.peak_memory < 512 * MIB)


def bulks_of(orders: Sequence[Order]) -> list[bytes]:
    items = [
        b'{"index":{"_id":"%b","version":%d,"version_type":"external_gte"}}\n%b\n'
        % (str(order.order_id).encode(), version, order.json())
        for version, order in enumerate(orders)
    ]
    return [b"".join(part) for part in itertools.batched(items, BYTES_PER_BULK // len(items[-1]))]


def opensearch(setup: Setup, kafka: Kafka) -> bool:
    setup = dataclasses.replace(setup, rows=setup.rows // 2)
    print(f"OpenSearch, {setup.rows:,} new documents and 10% duplicates", flush=True)
    orders = make_orders(setup.rows, seed=1)
    topic = publish(kafka, orders)
    bulks = bulks_of(orders)
    prefix = unique("bench")
    with Server("opensearch") as server:
        url = server.start()

        def trial(work: Callable[[str], Run]) -> Callable[[], Run]:
            def run() -> Run:
                with OpenSearch(url) as search:
                    result = work(search.create())
                    expect("the number of documents", search.count(), setup.rows)
                    return result

            return run

        def bare(index: str) -> Run:
            path = f"/{index}/_bulk?filter_path=items.*.status,items.*.error"
            return timed(lambda: post_each(url, [(path, b) for b in bulks], "application/x-ndjson"))

        def worker(index: str, on_reject: str = "dead_letter") -> Run:
            sink = {"type": "opensearch", "url": url, "index": index}
            errors = {"on_reject": on_reject}
            return run_worker(setup, topic, sink, ledger={"prefix": prefix}, errors=errors)

        # Its first documents take the server three times as long.
        trial(bare)()
        baseline, ours, _ = take_turns(
            setup,
            {
                "bare bulk requests": trial(bare),
                "oncesink, with dedup": trial(worker),
                "the same, with on_reject: stop": trial(lambda index: worker(index, "stop")),
            },
        )
    kafka.delete_matching(prefix)
    return ratio_target("bare bulk requests", baseline, ours, 0.9) & is_small(ours)

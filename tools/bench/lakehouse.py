"""Iceberg and Delta Lake on MinIO, beside their peers and beside bare Parquet writing."""

import dataclasses
import json
import re
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tests.harness import unique
from tests.harness.kafka import Kafka
from tests.harness.lakehouse import (
    AWS,
    BUCKET,
    DeltaTable,
    IcebergTable,
    Lakehouse,
    OwnLakehouse,
    library,
)
from tests.harness.process import Process
from tests.harness.servers import Server
from tools.bench.events import PARTITIONS, make_orders, publish
from tools.bench.measure import Run, Setup, expect, ratio_target, run_worker, take_turns, timed
from tools.bench.peers import programs
from tools.bench.query_stores import FIRST_SECOND, is_small
from tools.bench.race import WARM_UP, watch

# The peer that is timed by its commits needs several of them.
ROWS_FACTOR = 2
CONNECT_COMMIT_SECONDS = 2


def schema() -> Any:
    arrow = library("pyarrow")
    return arrow.schema(
        {
            "event_id": arrow.string(),
            "order_id": arrow.string(),
            "customer_id": arrow.int64(),
            "cents": arrow.int64(),
            "status": arrow.string(),
            "placed_at": arrow.timestamp("us", "UTC"),
            "note": arrow.string(),
        }
    )


class Load:
    """The orders, in a topic and as ready columns."""

    def __init__(self, setup: Setup, kafka: Kafka, title: str) -> None:
        self.setup = dataclasses.replace(setup, rows=setup.rows * ROWS_FACTOR)
        print(f"{title}, {self.setup.rows:,} new rows and 10% duplicates", flush=True)
        orders = make_orders(self.setup.rows, seed=1)
        self.topic = publish(kafka, orders)
        self.records = sum(kafka.end(self.topic, partition) for partition in range(PARTITIONS))
        columns = {
            "event_id": [str(order.event_id) for order in orders],
            "order_id": [str(order.order_id) for order in orders],
            "customer_id": [order.customer_id for order in orders],
            "cents": [order.cents for order in orders],
            "status": [order.status for order in orders],
            "placed_at": [(FIRST_SECOND + order.second) * 1_000_000 for order in orders],
            "note": [order.note for order in orders],
        }
        self.columns = library("pyarrow").table(columns, schema())
        self.cents = sum(order.cents for order in orders)

    def write_bare(self) -> Run:
        """pyarrow calls libparquet, on one thread. The file is thrown away as it is written."""
        nowhere, parquet = library("pyarrow").MockOutputStream(), library("pyarrow.parquet")
        options = {"compression": "zstd", "compression_level": 1, "use_dictionary": ["status"]}
        return timed(lambda: parquet.write_table(self.columns, nowhere, **options))

    def write_by_worker(self, table: IcebergTable | DeltaTable) -> Run:
        return run_worker(self.setup, self.topic, table.sink(), aws=AWS)

    def check(self, table: IcebergTable | DeltaTable, rows: int) -> None:
        found = table.arrow("order_id", "cents")
        expect("the number of rows", found.num_rows, rows)
        distinct = found.group_by(["order_id", "cents"]).aggregate([])
        expect("their sum", library("pyarrow.compute").sum(distinct["cents"]).as_py(), self.cents)


def connect_sink(load: Load, kafka: Kafka, table: IcebergTable) -> Run:
    """It is timed between two snapshots, after its warm-up and before its wait for the last."""

    def progress() -> list[tuple[int, float]]:
        return sorted(
            (int(snapshot.summary["total-records"]), snapshot.timestamp_ms / 1000)
            for snapshot in table.load().snapshots()
        )

    control_topic = kafka.create_topic(unique("control"))
    with programs.iceberg_connect(
        load.setup, load.topic, table, control_topic, CONNECT_COMMIT_SECONDS
    ) as process:
        watch(process, lambda: any(rows >= load.records for rows, _ in progress()), pause=1)
        peak_memory = process.peak_memory()
    busy = [point for point in progress() if WARM_UP <= point[0] / load.records <= 0.9]
    if len(busy) < 2:
        raise RuntimeError("Connect has committed too seldom to be timed; raise --rows")
    (first, start), (last, end) = busy[0], busy[-1]
    return Run((end - start) * load.records / (last - first), peak_memory)


def delta_loop(load: Load, table: DeltaTable) -> Run:
    """It times itself, from its first records to its last commit."""
    call: list[str | Path] = [sys.executable, programs.HERE / "delta_loop.py", load.setup.bootstrap]
    call += [load.topic, table.path, json.dumps(table.storage_options)]
    with tempfile.TemporaryDirectory() as folder, Process(call, Path(folder, "log")) as process:
        peak_memory = 0
        while process.process.poll() is None:
            peak_memory = max(peak_memory, process.peak_memory())
            time.sleep(0.05)
        if not (took := re.search(r"took (\S+) s", process.log)):
            raise RuntimeError(f"a contender has failed:\n{process.log[-4000:]}")
        return Run(float(took[1]), peak_memory)


def compare[Table: (IcebergTable, DeltaTable)](
    load: Load,
    lake: Lakehouse,
    new_table: Callable[[Lakehouse], Table],
    peer_name: str,
    peer: Callable[[Table], Run],
) -> bool:
    def trial(work: Callable[[Table], Run], rows: int) -> Callable[[], Run]:
        def run() -> Run:
            table = new_table(lake)
            table.create(schema())
            result = work(table)
            load.check(table, rows)
            lake.files.delete_dir_contents(BUCKET)
            return result

        return run

    contenders = {
        "bare Parquet writing": load.write_bare,
        "oncesink, with dedup": trial(load.write_by_worker, load.setup.rows),
    }
    if load.setup.with_peers:
        contenders[f"{peer_name}, which keeps duplicates"] = trial(peer, load.records)
    runs = take_turns(load.setup, contenders)
    is_fast = not load.setup.with_peers or ratio_target(peer_name, runs[2], runs[1], 3)
    return is_fast & is_small(runs[1])


def iceberg(setup: Setup, kafka: Kafka) -> bool:
    load = Load(setup, kafka, "Iceberg")
    with OwnLakehouse() as lake:
        return compare(
            load, lake, IcebergTable, "Connect", lambda table: connect_sink(load, kafka, table)
        )


def delta(setup: Setup, kafka: Kafka) -> bool:
    load = Load(setup, kafka, "Delta Lake")
    with Server("minio") as server:
        lake = Lakehouse(server.start(), catalog_url="")
        return compare(
            load, lake, DeltaTable, "a delta-rs loop", lambda table: delta_loop(load, table)
        )

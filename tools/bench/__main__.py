"""Runs the benchmarks. Exits 1 if a target is missed."""

import argparse
import os
import sys

from tests.harness.kafka import Kafka
from tools.bench import (
    avro,
    beside_peers,
    cpu,
    distant,
    endpoints,
    hot_keys,
    idle,
    lakehouse,
    latency,
    memory,
    postgres,
    query_stores,
    redis,
    redis_cluster,
    scale_out,
    scaling,
    shaping,
    slow_table,
    snapshot,
    topics,
    verify,
    window,
)
from tools.bench.measure import Setup

BENCHMARKS = {
    "peers-new": beside_peers.new_rows,
    "peers-update": beside_peers.updates,
    "peers-topic": beside_peers.topic_to_topic,
    "peers-latency": latency.beside_peers,
    "cpu": cpu.cpu_per_row,
    "scaling": scaling.cpu_per_record,
    "takeover": window.takeover,
    "on-disk": window.on_disk,
    "postgres-new": postgres.new_rows,
    "postgres-update": postgres.updates,
    "postgres-bad": postgres.bad_records,
    "postgres-slow": slow_table.more_tasks,
    "scale-out": scale_out.more_workers,
    "postgres-refused": distant.refused_records,
    "hot-keys": hot_keys.one_row,
    "snapshot": snapshot.held_open,
    "distant": distant.clean_records,
    "transforms": shaping.transforms,
    "children": shaping.children,
    "verify": verify.beside_worker,
    "verify-large": verify.large_table,
    "avro": avro.beside_json,
    "redis": redis.sets_and_counters,
    "redis-cluster": redis_cluster.scattered_counters,
    "clickhouse": query_stores.clickhouse,
    "opensearch": query_stores.opensearch,
    "iceberg": lakehouse.iceberg,
    "delta": lakehouse.delta,
    "kafka": topics.topic_to_topic,
    "http": endpoints.against_nginx,
    "http-slow": endpoints.against_slow_endpoint,
    "idle": idle.idle_connectors,
    "compressed": memory.compressed_records,
    "stalled": memory.stalled_sink,
    "soak": memory.soak,
}
# These have nothing else to be compared with.
NEED_PEERS = {"peers-update", "peers-topic"}


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("names", nargs="*", choices=BENCHMARKS, help="all, if none is named")
    parser.add_argument(
        "--rows", type=int, default=1_000_000, help="slow loads take a fixed share of them"
    )
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--minutes", type=float, default=10, help="how long `snapshot` lasts")
    parser.add_argument(
        "--no-peers", action="store_true", help="leave out other programs, such as Connect"
    )
    arguments = parser.parse_args()

    setup = Setup(
        os.environ["KAFKA_BOOTSTRAP"],
        arguments.rows,
        arguments.runs,
        with_peers=not arguments.no_peers,
        snapshot_minutes=arguments.minutes,
    )
    kafka = Kafka(setup.bootstrap)
    met = True
    for name in arguments.names or BENCHMARKS:
        if name in NEED_PEERS and not setup.with_peers:
            print(f"{name} is left out, since it needs the peers", flush=True)
            continue
        try:
            met &= BENCHMARKS[name](setup, kafka)
        finally:
            kafka.delete_created()
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())

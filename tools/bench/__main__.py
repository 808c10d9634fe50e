"""Runs the benchmarks. Exits 1 if a target is missed."""

import argparse
import os
import sys

from tests.harness.kafka import Kafka
from tools.bench import (
    avro,
    beside_peers,
    endpoints,
    latency,
    memory,
    postgres,
    redis,
    scaling,
    topics,
    window,
)
from tools.bench.measure import Setup

BENCHMARKS = {
    "peers-new": beside_peers.new_rows,
    "peers-update": beside_peers.updates,
    "peers-topic": beside_peers.topic_to_topic,
    "peers-latency": latency.beside_peers,
    "scaling": scaling.cpu_per_record,
    "takeover": window.takeover,
    "on-disk": window.on_disk,
    "postgres-new": postgres.new_rows,
    "postgres-update": postgres.updates,
    "postgres-bad": postgres.bad_records,
    "avro": avro.beside_json,
    "redis": redis.sets,
    "kafka": topics.topic_to_topic,
    "http": endpoints.against_nginx,
    "http-slow": endpoints.against_slow_endpoint,
    "stalled": memory.stalled_sink,
    "soak": memory.soak,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("names", nargs="*", choices=BENCHMARKS, help="all, if none is named")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()

    setup = Setup(os.environ["KAFKA_BOOTSTRAP"], arguments.rows, arguments.runs)
    kafka = Kafka(setup.bootstrap)
    met = True
    for name in arguments.names or BENCHMARKS:
        try:
            met &= BENCHMARKS[name](setup, kafka)
        finally:
            kafka.delete_created()
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())

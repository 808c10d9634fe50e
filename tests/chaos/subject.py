"""One connector under chaos: its topic, its sink and its workers."""

import contextlib
import json
import random
import re
import signal
import subprocess
from pathlib import Path
from typing import Any

from tests.chaos.brokers import Brokers
from tests.chaos.lake_sinks import DeltaSink, IcebergSink
from tests.chaos.query_sinks import ClickHouseSink, ClickHouseViewSink, OpenSearchSink
from tests.chaos.redis_sinks import RedisClusterSink, RedisSentinelSink
from tests.chaos.sinks import HotPostgresSink, HttpSink, KafkaSink, PostgresSink, RedisSink, Sink
from tests.chaos.variant import Variant
from tests.harness import BINARY, unique
from tests.harness.worker import Worker

SINKS: dict[str, type[Sink]] = {
    "postgres": PostgresSink,
    "redis": RedisSink,
    "kafka": KafkaSink,
    "http": HttpSink,
    "redis-cluster": RedisClusterSink,
    "redis-sentinel": RedisSentinelSink,
    "clickhouse": ClickHouseSink,
    "clickhouse-view": ClickHouseViewSink,
    "opensearch": OpenSearchSink,
    "iceberg": IcebergSink,
    "delta": DeltaSink,
}


class Subject:
    def __init__(
        self,
        kind: str,
        topic: str,
        brokers: Brokers,
        stack: contextlib.ExitStack,
        folder: Path,
        program: Path,
        variant: Variant,
        rng: random.Random,
    ) -> None:
        self.kind, self.topic, self.kafka, self.program = kind, topic, brokers.kafka, program
        self.variant = variant
        make_sink = HotPostgresSink if variant.hot_rows and kind == "postgres" else SINKS[kind]
        self.sink = make_sink(stack, brokers, rng)
        self.scope = variant.scope or rng.choice(["topic", "partition"])
        self.workers: list[Worker] = []
        self.problems: list[str] = []
        self._stack = stack
        self._all_workers: list[Worker] = []
        name = unique(kind)
        dedup = {"id": "value.id", "ttl": f"{variant.ttl_seconds}s", "scope": self.scope}
        if variant.on_disk:
            dedup |= {"max_memory": "1MiB", "dir": str(folder / name / "windows")}
        connector = {
            "name": name,
            "topics": [topic],
            # Redis may lose even its first claim.
            "start": "earliest",
            "filter": [{"field": "value.kind", "equals": "wanted"}],
            "dedup": dedup,
            "tasks": variant.tasks,
            "batch.max_records": rng.choice(variant.batch_sizes),
            "sink": self.sink.config,
        } | self.sink.connector_keys
        if self.sink.transform:
            connector["transform"] = self.sink.transform
        properties = {"bootstrap.servers": brokers.proxied, "session.timeout.ms": 3000}
        self.config = folder / name / "worker.json"
        self.config.parent.mkdir()
        # With an API, a worker also watches the ledger and the group through the faults.
        worker = {"kafka": properties, "api": {"listen": "127.0.0.1:0"}, "connectors": [connector]}
        self.config.write_text(json.dumps(worker))

    def start_worker(self) -> Worker:
        worker = self._stack.enter_context(Worker(self.config, program=[self.program]))
        self.workers.append(worker)
        self._all_workers.append(worker)
        return worker

    def stop(self, worker: Worker) -> None:
        status = worker.terminate()
        # One that has only just started has no handler yet, and a broker may be frozen.
        if status not in (0, -signal.SIGTERM) and "leaving without waiting" not in worker.log:
            self.problems.append(f"SIGTERM ended a worker with {status}, in {worker.log_path}")

    def replace(self, worker: Worker) -> None:
        if worker.has_crashed():
            self.problems.append(f"a worker crashed, in {worker.log_path}")
        self.workers.remove(worker)
        self.start_worker()

    def replace_the_dead(self) -> None:
        for worker in [w for w in self.workers if w.process.poll() is not None]:
            last_words = "\n".join(worker.log.splitlines()[-2:])
            self.problems.append(f"a worker ended by itself, in {worker.log_path}:\n{last_words}")
            self.replace(worker)

    def count_in_logs(self, pattern: str) -> int:
        return sum(len(re.findall(pattern, worker.log)) for worker in self._all_workers)

    def _ask(self, *command: str) -> str:
        call = [str(BINARY), *command, str(self.config), "--json"]
        return subprocess.run(call, capture_output=True, text=True, check=True, timeout=180).stdout

    def positions(self) -> list[dict[str, Any]]:
        return list(json.loads(self._ask("status"))["partitions"])

    def letters(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self._ask("dead-letters", "list").splitlines()]

    def verify(self) -> dict[str, Any]:
        call = [str(BINARY), "verify", str(self.config), "--json"]
        result = subprocess.run(call, capture_output=True, text=True, timeout=600)
        if not result.stdout:
            raise RuntimeError(f"verify has failed: {result.stderr}")
        return dict(json.loads(result.stdout))

    def is_caught_up(self) -> bool:
        try:
            positions = self.positions()
        except subprocess.CalledProcessError:
            return False
        ends = [self.kafka.end(self.topic, p["partition"]) for p in positions]
        return bool(positions) and [p["position"] for p in positions] == ends

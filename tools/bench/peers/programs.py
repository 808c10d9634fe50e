"""Starts each peer, with its settings."""

import contextlib
import functools
import json
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from tests.harness.lakehouse import ACCESS_KEY, REGION, SECRET_KEY, IcebergTable
from tests.harness.postgres import Database
from tests.harness.process import Process
from tools.bench.measure import Setup

HERE = Path(__file__).parent
# On two cores this beats the G1 collector of Kafka's own scripts, in under half the memory.
JAVA = ["java", "-Xms512m", "-Xmx512m", "-XX:+UseParallelGC"]
QUIET = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
ORDER_FIELDS = [
    {"field": "event_id", "type": "string", "name": "io.debezium.data.Uuid"},
    {"field": "order_id", "type": "string", "name": "io.debezium.data.Uuid"},
    {"field": "customer_id", "type": "int64"},
    {"field": "cents", "type": "int32"},
    {"field": "status", "type": "string"},
    {"field": "placed_at", "type": "string", "name": "io.debezium.time.ZonedTimestamp"},
    {"field": "note", "type": "string"},
]


class Pair(Process):
    """Two of a program that uses only one core."""

    def __init__(self, call: Sequence[str | Path], log_path: Path) -> None:
        super().__init__(call, log_path)
        self.twin = Process(call, log_path.with_suffix(".twin"))

    def memory(self, field: str = "VmRSS") -> int:
        if self.twin.process.poll() is not None:
            raise RuntimeError(f"a contender has failed:\n{self.twin.log[-4000:]}")
        return super().memory(field) + self.twin.memory(field)

    def kill(self) -> None:
        super().kill()
        self.twin.kill()


@functools.cache
def installed(peer: str) -> str:
    return subprocess.check_output([HERE / "install.sh", peer], text=True).strip()


def write_properties(path: Path, properties: dict[str, object]) -> Path:
    path.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
    return path


@contextlib.contextmanager
def standalone_connect(
    setup: Setup, peer: str, worker: dict[str, object], connector: dict[str, object]
) -> Iterator[Process]:
    with tempfile.TemporaryDirectory() as folder:
        common: dict[str, object] = {
            "bootstrap.servers": setup.bootstrap,
            "listeners": "http://127.0.0.1:0",
            "plugin.discovery": "service_load",
            "offset.storage.file.filename": f"{folder}/offsets",
            "key.converter": "org.apache.kafka.connect.storage.StringConverter",
            "value.converter": "org.apache.kafka.connect.json.JsonConverter",
            "consumer.max.partition.fetch.bytes": 4 << 20,
        }
        call: list[str | Path] = [
            *JAVA,
            QUIET,
            *("-cp", installed(peer) + "/*", "org.apache.kafka.connect.cli.ConnectStandalone"),
            write_properties(Path(folder, "worker.properties"), common | worker),
            write_properties(Path(folder, "connector.properties"), connector),
        ]
        with Process(call, Path(folder, "log")) as process:
            yield process


def connect(
    setup: Setup, topic: str, db: Database, tasks: int = 2, batch: int = 2000
) -> contextlib.AbstractContextManager[Process]:
    worker: dict[str, object] = {
        "value.converter.schema.content": json.dumps(
            {"type": "struct", "name": "Order", "fields": ORDER_FIELDS}
        ),
        "consumer.max.poll.records": batch,
    }
    connector: dict[str, object] = {
        "name": db.name,
        "connector.class": "io.debezium.connector.jdbc.JdbcSinkConnector",
        "topics": topic,
        "tasks.max": tasks,
        "connection.url": f"jdbc:postgresql://127.0.0.1:{db.port}/{db.name}",
        "connection.username": "postgres",
        "connection.password": "unused",
        "collection.name.format": "orders",
        "insert.mode": "upsert",
        "primary.key.mode": "record_value",
        "primary.key.fields": "order_id",
        "batch.size": batch,
        "use.reduction.buffer": "true",
        "dialect.postgres.unnest.insert.enabled": "true",
    }
    return standalone_connect(setup, "connect", worker, connector)


def iceberg_connect(
    setup: Setup, topic: str, table: IcebergTable, control_topic: str, commit_seconds: int
) -> contextlib.AbstractContextManager[Process]:
    worker: dict[str, object] = {
        "value.converter.schemas.enable": "false",
        "consumer.max.poll.records": 10_000,
        # An idle task hears of a commit only when its poll ends.
        "offset.flush.interval.ms": 1000,
    }
    connector: dict[str, object] = {
        "name": table.namespace,
        "connector.class": "org.apache.iceberg.connect.IcebergSinkConnector",
        "topics": topic,
        "tasks.max": 2,
        "iceberg.tables": table.name,
        # This is our level. Its own default is slower.
        "iceberg.tables.write-props.write.parquet.compression-codec": "zstd",
        "iceberg.tables.write-props.write.parquet.compression-level": 1,
        "iceberg.control.topic": control_topic,
        "iceberg.control.commit.interval-ms": commit_seconds * 1000,
        # A task that has only just started may miss the first commit's call.
        "iceberg.control.commit.timeout-ms": commit_seconds * 1000,
        "iceberg.catalog.type": "rest",
        "iceberg.catalog.uri": table.lake.catalog_url,
        "iceberg.catalog.io-impl": "org.apache.iceberg.aws.s3.S3FileIO",
        "iceberg.catalog.client.region": REGION,
        "iceberg.catalog.s3.endpoint": table.lake.s3_url,
        "iceberg.catalog.s3.path-style-access": "true",
        "iceberg.catalog.s3.access-key-id": ACCESS_KEY,
        "iceberg.catalog.s3.secret-access-key": SECRET_KEY,
    }
    return standalone_connect(setup, "iceberg", worker, connector)


@contextlib.contextmanager
def quix(setup: Setup, topic: str, db: Database, commit_seconds: float = 0.5) -> Iterator[Process]:
    arguments = map(str, (setup.bootstrap, topic, db.port, db.name, commit_seconds))
    call: list[str | Path] = [installed("quix") + "/bin/python", HERE / "quix_sink.py", *arguments]
    with (
        tempfile.TemporaryDirectory() as folder,
        Pair([*call, folder], Path(folder, "log")) as pair,
    ):
        yield pair


@contextlib.contextmanager
def streams(setup: Setup, source: str, output: str, store: str) -> Iterator[Process]:
    jars = installed("streams")
    with tempfile.TemporaryDirectory() as folder:
        call = [*JAVA, QUIET, "-cp", f"{jars}:{jars}/*", "Dedup", setup.bootstrap]
        with Process([*call, source, output, folder, store], Path(folder, "log")) as java:
            yield java

"""Iceberg and Delta Lake on MinIO, with another engine's maintenance beside the workers."""

import contextlib
import random
import re
import socket
import threading
import time
import uuid
from collections.abc import Callable
from typing import Any, ClassVar

from tests.chaos.brokers import Brokers
from tests.chaos.sinks import PLACE, Faults, HoldingSink
from tests.harness import wait_for
from tests.harness.lakehouse import AWS, DeltaTable, IcebergTable, Lakehouse, OwnLakehouse, library
from tests.harness.proxy import Link, Proxy
from tests.harness.servers import Server

COLUMNS = {name: name for name in PLACE} | {"at": "timestamp"}
# It outlasts a freeze, so that a thawed worker reads the answer to its commit and must act on it.
COMMIT_TIMEOUT = "60s"


def schema() -> Any:
    arrow = library("pyarrow")
    return arrow.schema(
        [
            ("partition", arrow.int32()),
            ("offset", arrow.int64()),
            ("id", arrow.string()),
            ("kind", arrow.string()),
            arrow.field("n", arrow.int32(), nullable=False),
            ("at", arrow.timestamp("us", "UTC")),
        ]
    )


class CommitProxy(Proxy):
    """Tells the requests that commit to the table from the rest, by a pattern."""

    def __init__(self, port: int, pattern: bytes) -> None:
        self.commits = 0
        self._pattern = re.compile(pattern)
        self._on_next_commit: list[Callable[[Link], None]] = []
        self._abandoned: set[Link] = set()
        super().__init__(port)

    def catch_commit(self, act: Callable[[Link], None] = lambda _: None) -> Link | None:
        """Runs `act` before the next commit is passed on. Returns once it has begun."""
        caught: list[Link] = []

        def catch(link: Link) -> None:
            caught.append(link)
            act(link)

        self._on_next_commit.append(catch)
        with contextlib.suppress(TimeoutError):
            wait_for(lambda: caught, "a commit", timeout=6)
        self._on_next_commit.clear()
        return caught[0] if caught else None

    def abandon(self, link: Link) -> None:
        """The worker loses its connection, but what it has sent is still on its way."""
        self._abandoned.add(link)
        with contextlib.suppress(OSError):
            link.client.shutdown(socket.SHUT_WR)

    def _receive(self, link: Link, source: socket.socket) -> bytes:
        data = super()._receive(link, source)
        if source is link.server:
            return data
        if self._pattern.search(data):
            self.commits += 1
            with contextlib.suppress(IndexError):
                self._on_next_commit.pop()(link)
        if not data and link in self._abandoned:
            # A server may drop a request whose sender has gone.
            time.sleep(1)
        return data


class LakeSink(HoldingSink):
    """A commit takes several batches, and has a file for each of Kafka's partitions."""

    # Any reply may be lost. Those to commits have a fault of their own.
    commit_mark = b" HTTP/1.1"
    # Compaction mixes the rows.
    keeps_order = False
    calm_seconds = 0.8
    writes_to_forget = 3
    connector_keys: ClassVar = {"aws": AWS, "batch.max_records": 10, "batch.linger": "400ms"}

    table: IcebergTable | DeltaTable
    committing: CommitProxy

    def configure(self, s3: Proxy, timeout: str) -> None:
        access = {"endpoint": f"http://127.0.0.1:{s3.port}", "path_style": True, "timeout": timeout}
        self.config = self.table.sink() | {"columns": COLUMNS, "s3": access}

    def compact(self) -> bool:
        """Returns whether any files were replaced."""
        raise NotImplementedError

    def remove_history(self) -> bool:
        """Deletes old versions of the table, and the files that only they need."""
        raise NotImplementedError

    def forget(self) -> None:
        self.compact()
        self.remove_history()

    def count_writes(self) -> int:
        return self.committing.commits

    def hold_next_write(self) -> Callable[[], object] | None:
        released = threading.Event()

        def hold(_: Link) -> None:
            released.wait()

        if self.committing.catch_commit(hold):
            return released.set
        released.set()
        return None

    def lose_reply_to_commit(self) -> bool:
        def lose_reply(link: Link) -> None:
            link.loses_reply = True

        return self.committing.catch_commit(lose_reply) is not None

    def delay_commit(self, seconds: float) -> bool:
        """It races with whatever its worker does to learn the outcome."""

        def delay(link: Link) -> None:
            self.committing.abandon(link)
            time.sleep(seconds)

        return self.committing.catch_commit(delay) is not None

    def own_faults(self, rng: random.Random) -> Faults:
        return {
            "commit's reply lost": self.lose_reply_to_commit,
            "commit arrives late": lambda: self.delay_commit(rng.choice([0.05, 0.2, 0.5, 2])),
            "table compacted": self.compact,
            "table's history removed": self.remove_history,
        }

    def effects(self) -> list[dict[str, int]]:
        rows = sorted(self.table.rows(), key=lambda row: (row["at"], row["offset"]))
        return [{name: row[name] for name in PLACE} for row in rows]


class IcebergSink(LakeSink):
    """pyiceberg has no procedures for maintenance, so they are put together from its parts."""

    table: IcebergTable

    def __init__(self, stack: contextlib.ExitStack, brokers: Brokers, rng: random.Random) -> None:
        self.lake = stack.enter_context(OwnLakehouse())
        self.table = IcebergTable(self.lake)
        # Or pyiceberg would take a worker's new files for a conflict with its compaction.
        isolation = {f"write.{kind}.isolation-level": "snapshot" for kind in ("delete", "update")}
        with self.table.create(schema(), properties=isolation).update_spec() as partitioning:
            partitioning.add_identity("partition")
        s3 = stack.enter_context(Proxy(self.lake.s3_server.port))
        self.committing = stack.enter_context(CommitProxy(self.lake.catalog_server.port, b"^POST "))
        self.proxies = [s3, self.committing]
        self.restart = self.lake.s3_server.restart
        self.configure(s3, timeout="5s")
        catalog = f"http://127.0.0.1:{self.committing.port}"
        self.config["catalog"] = {"url": catalog, "timeout": COMMIT_TIMEOUT}
        self.replaced_files: list[str] = []

    def restart_catalog(self) -> None:
        self.lake.catalog_server.restart(self.lake.s3_url)

    def own_faults(self, rng: random.Random) -> Faults:
        return super().own_faults(rng) | {"catalog restarted": self.restart_catalog}

    def compact(self) -> bool:
        table, files = self.table.load(), library("pyiceberg.io.pyarrow")
        tasks = list(table.scan().plan_files())
        if not tasks:
            return False
        everything = library("pyiceberg.expressions").AlwaysTrue()
        rows = files.ArrowScan(table.metadata, table.io, table.schema(), everything).to_table(tasks)
        merged = list(files._dataframe_to_data_files(table.metadata, rows, table.io, uuid.uuid4()))
        # Commits this frequent would starve it. A worker's that has waited then meets a conflict.
        try:
            with (
                self.committing.stalled(),
                self.table.load().transaction() as change,
                change.update_snapshot().overwrite() as snapshot,
            ):
                for task in tasks:
                    snapshot.delete_data_file(task.file)
                for file in merged:
                    snapshot.append_data_file(file)
        except library("pyiceberg.exceptions").CommitFailedException:
            return False
        self.replaced_files += [task.file.file_path for task in tasks]
        return True

    def remove_history(self) -> bool:
        table = self.table.load()
        newest = table.current_snapshot()
        old = [s for s in table.snapshots() if s.snapshot_id != newest.snapshot_id]
        if not old:
            return False
        try:
            table.maintenance.expire_snapshots().by_ids([s.snapshot_id for s in old]).commit()
        except library("pyiceberg.exceptions").CommitFailedException:
            return False

        def files_of(snapshot: Any) -> set[str]:
            manifests = snapshot.manifests(table.io)
            return {snapshot.manifest_list} | {manifest.manifest_path for manifest in manifests}

        unused = set(self.replaced_files).union(*map(files_of, old)) - files_of(newest)
        for url in unused:
            self.lake.files.delete_file(url.removeprefix("s3://"))
        self.replaced_files.clear()
        return True


class DeltaSink(LakeSink):
    table: DeltaTable

    def __init__(self, stack: contextlib.ExitStack, brokers: Brokers, rng: random.Random) -> None:
        server = stack.enter_context(Server("minio"))
        self.table = DeltaTable(Lakehouse(server.start(), catalog_url=""))
        # The version that a frozen worker is about to write may then be free again.
        retention = {"delta.logRetentionDuration": "interval 1 seconds"}
        self.table.create(schema(), partition_by=["partition"], configuration=retention)
        self.committing = stack.enter_context(
            CommitProxy(server.port, rb"^PUT \S*/_delta_log/\d+\.json")
        )
        self.proxies = [self.committing]
        self.restart = server.restart
        self.configure(self.committing, COMMIT_TIMEOUT)

    def compact(self) -> bool:
        try:
            return bool(self.table.load().optimize.compact()["numFilesRemoved"])
        except library("deltalake.exceptions").CommitFailedError:
            return False

    def remove_history(self) -> bool:
        table = self.table.load()
        # A full vacuum with no retention would also take the files that await their commit.
        table.vacuum(retention_hours=0, enforce_retention_duration=False, dry_run=False, full=False)
        table.create_checkpoint()
        table.cleanup_metadata()
        return True

"""Long windows, preloaded as chunks: their memory, takeovers, and life on disk."""

import functools
import itertools
import os
import random
import re
import statistics
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from tests.harness import unique, wait_for
from tests.harness.kafka import Kafka
from tests.harness.postgres import Database
from tests.harness.worker import Worker
from tools.bench.events import PARTITIONS, Order, make_orders, publish
from tools.bench.measure import (
    MIB,
    Run,
    Setup,
    expect,
    ratio_target,
    started_worker,
    take_turns,
    target,
    timed,
)
from tools.bench.postgres import TABLE, check_table, checksum, sink_for
from tools.bench.race import add_finish_line, into_table, watch

IDS_PER_CHUNK = 20_000 // PARTITIONS  # What a full batch leaves.
REAL_IDS = 10_000
MOST_RUNS = 7
TAKEOVER = "taking over took"


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def random_chunk(rng: random.Random, time_ms: int) -> bytes:
    """As in docs/ledger.md. The entries share a time, and their offsets go up by one."""
    entries = bytearray(rng.randbytes(14 * IDS_PER_CHUNK))
    entries[12::14], entries[13::14] = bytes(IDS_PER_CHUNK), b"\2" * IDS_PER_CHUNK
    return b"\1" + varint(IDS_PER_CHUNK) + entries[:12] + varint(time_ms * 2) + entries[13:]


class Connector:
    """One that has delivered what the topic holds, and so has a ledger."""

    def __init__(self, setup: Setup, stack: ExitStack, topic: str, **dedup: object) -> None:
        self.setup, self.topic, self.name = setup, topic, unique("bench")
        self.dedup = {"id": "value.event_id", "ttl": "24h", **dedup}
        self.db = stack.enter_context(Database(os.environ["POSTGRES_URL"]))
        self.db.run(TABLE)
        with self.start("--until-idle") as worker:
            expect("the worker's status", worker.wait(), 0)

    def start(self, *flags: str, client_id: str = "a") -> AbstractContextManager[Worker]:
        sink = sink_for(self.db)
        return started_worker(
            self.setup,
            self.topic,
            sink,
            *flags,
            api={"listen": "127.0.0.1:0"},
            name=self.name,
            dedup=self.dedup,
            kafka={"client.id": client_id},
        )

    def preload(self, ids: int) -> None:
        rng, now_ms = random.Random(5), int(time.time() * 1000)
        columns = "ledger, topic, partition, id, committed_ms, entries"
        sql = f"COPY oncesink.chunks ({columns}) FROM STDIN (FORMAT binary)"
        with self.db.connection().cursor().copy(sql.encode()) as rows:
            rows.set_types(["text", "text", "int4", "int8", "int8", "bytea"])
            for id in range(-(-ids // IDS_PER_CHUNK)):
                chunk = random_chunk(rng, now_ms)
                rows.write_row((self.name, self.topic, id % PARTITIONS, id, now_ms, chunk))
        self.db.run("VACUUM ANALYZE oncesink.chunks")
        self.db.run("CHECKPOINT")

    def read_chunks(self) -> None:
        sql = "COPY (SELECT entries FROM oncesink.chunks) TO STDOUT (FORMAT binary)"
        with self.db.connection().cursor().copy(sql) as rows:
            for _ in rows:
                pass

    def has_written(self, records: int) -> bool:
        return self.count("written") >= records

    def count(self, what: str) -> int:
        return int(self.db.one(f"SELECT sum({what}) FROM oncesink.partitions"))


def await_takeover(worker: Worker) -> float:
    """By the worker's own account: from being given the scope, to reading."""
    watch(worker, lambda: TAKEOVER in worker.log)
    took = re.findall(rf"{TAKEOVER} (\S+)", worker.log)[0]
    units = {"ms": 0.001, "s": 1, "m": 60}
    return sum(float(n) * units[unit] for n, unit in re.findall(r"([\d.]+)(ms|s|m)", took))


def gauge(worker: Worker, name: str) -> float:
    url = re.findall(r"listens on (\S+),", worker.log)[0]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    metrics = opener.open(url + "/metrics", timeout=60).read().decode()
    return float(re.findall(rf"^oncesink_{name}\S* (\S+)", metrics, re.MULTILINE)[0])


def expect_window(worker: Worker, ids: int) -> None:
    wait_for(lambda: gauge(worker, "window_ids") >= ids, f"a window of {ids} IDs")


def has_merged(worker: Worker) -> bool:
    """A merge may still be under way among few runs, so the worker must be idle as well."""

    def cpu_seconds() -> float:
        fields = Path(f"/proc/{worker.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    before = cpu_seconds()
    time.sleep(2)
    return cpu_seconds() - before < 0.2 and gauge(worker, "window_disk_runs") <= MOST_RUNS


def takeover(setup: Setup, kafka: Kafka) -> bool:
    ids = 20 * setup.rows
    print(f"A takeover of {ids:,} IDs from Postgres", flush=True)
    orders = make_orders(REAL_IDS, seed=1)
    topic = publish(kafka, orders)
    with ExitStack() as stack:
        connector = Connector(setup, stack, topic)
        with connector.start() as worker:
            await_takeover(worker)
            empty = worker.memory()
            worker.terminate()
        connector.preload(ids)

        seeds = itertools.count(2)

        def send_and_await(orders: list[Order], count: str, worker: Worker) -> None:
            wanted = connector.count(count) + len(orders)
            kafka.send(topic, [order.json() for order in orders])
            watch(worker, lambda: connector.count(count) == wanted)

        def hand_over(owner: Worker, standby: Worker) -> tuple[float, float]:
            standby.await_log("another has it")
            expect_window(standby, ids)
            # The standby has had no time to load these.
            newest = make_orders(REAL_IDS, seed=next(seeds))
            send_and_await(newest, "written", owner)
            start = time.perf_counter()
            owner.terminate()
            times = await_takeover(standby), time.perf_counter() - start
            send_and_await(orders + newest, "duplicates", standby)
            return times

        def join(owner: Worker) -> float:
            """Returns the longest that a record waits while a new worker takes the scope."""
            longest, sender = 0.0, kafka.sender(topic)
            with connector.start(client_id="0") as joiner:
                while TAKEOVER not in joiner.log or "handed over" not in owner.log:
                    wanted, start = connector.count("written") + 1, time.perf_counter()
                    sender.send(topic, make_orders(1, seed=next(seeds))[0].json())
                    sender.flush()
                    watch(joiner, functools.partial(connector.has_written, wanted), pause=0.005)
                    longest = max(longest, time.perf_counter() - start)
                owner.terminate()
                joiner.terminate()
            return longest

        def turn() -> tuple[float, ...]:
            bare = timed(connector.read_chunks).seconds
            with connector.start() as first:
                cold, memory = await_takeover(first), first.memory()
                expect_window(first, ids)
                # The group gives the scope to the first in the alphabet.
                with connector.start(client_id="b") as second:
                    warm, whole = hand_over(first, second)
                    return bare, cold, warm, whole, join(second), (memory - empty) / ids

        turns = [turn() for _ in range(setup.runs)]

    bare, cold, warm, whole, wait, per_id = map(statistics.median, zip(*turns, strict=True))
    print(f"  a bare read of the chunks: {bare:.2f} s")
    print(f"  cold: {cold:.2f} s, which is {ids / cold:,.0f} IDs a second")
    print(f"  warm: {warm:.3f} s, and {whole:.2f} s from the owner's SIGTERM")
    print(f"  a worker joins and is given the scope: a record waits up to {wait:.2f} s")
    print(f"  resident memory: {per_id:.1f} bytes an ID")
    return all(
        [
            target("cold, a third of bare or 3 million a second", cold <= max(3 * bare, ids / 3e6)),
            target("warm, a tenth of cold", warm <= cold / 10),
            target("a join, a fifth of cold", wait <= cold / 5),
            target("40 bytes an ID or less", per_id <= 40),
        ]
    )


def on_disk(setup: Setup, kafka: Kafka) -> bool:
    ids = 200 * setup.rows
    print(f"{setup.rows:,} new rows beside {ids:,} IDs, with max_memory at 512MiB", flush=True)
    oldest = make_orders(REAL_IDS, seed=0)
    topic = publish(kafka, oldest)
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(dir="build"))
        small = Connector(setup, stack, topic)
        large = Connector(setup, stack, topic, max_memory="512MiB", dir=os.path.abspath(folder))
        large.preload(ids)

        orders: list[Order] = []
        seeds = itertools.count(1)
        starts: list[float] = []
        peaks: list[int] = []

        def race(connector: Connector, started: AbstractContextManager[Worker]) -> Run:
            connector.db.run("TRUNCATE orders")
            connector.db.run("CHECKPOINT")
            run = into_table(connector.db, started, orders)
            check_table(connector.db, len(orders), checksum(orders))
            return run

        def in_memory() -> Run:
            """It sends the orders that the next run on disk reads too."""
            orders[:] = make_orders(setup.rows, seed=next(seeds))
            publish(kafka, oldest + orders[:-PARTITIONS], topic=topic)
            add_finish_line(kafka, topic, orders)
            return race(small, stopping(small))

        @contextmanager
        def stopping(connector: Connector) -> Iterator[Worker]:
            """A stop would discard an unfinished merge, and leave it to the next run."""
            with connector.start() as worker:
                yield worker
                if connector is large:
                    starts.append(await_takeover(worker))
                    expect_window(worker, ids)
                    watch(worker, lambda: has_merged(worker))
                    peaks.append(worker.peak_memory())
                worker.terminate()

        in_memory()
        first = race(large, stopping(large))
        print(f"  a cold start: {starts[0]:.0f} s until it reads, in {peaks[0] // MIB} MiB")
        print(f"  right after that: {setup.rows / first.seconds:,.0f} rows/s")
        fast, spilled = take_turns(
            setup, {"in memory": in_memory, "on disk": lambda: race(large, stopping(large))}
        )
        size = sum(file.stat().st_size for file in Path(folder).rglob("*"))
    print(f"  a restart: {statistics.median(starts[1:]):.1f} s; disk: {size / ids:.1f} bytes an ID")
    frugal = target("under 1 GiB", max(peaks) < 1024 * MIB)
    ready = ratio_target("later runs, right after a cold start", spilled, first, 0.7)
    return ratio_target("a window in memory", fast, spilled, 0.5) and frugal and ready

"""Memory under a stalled sink and with compressed records, and memory and the ledger over time."""

import itertools
import os
import statistics
import time
import uuid

from tests.harness import unique, wait_for
from tests.harness.kafka import Kafka, Sender
from tests.harness.postgres import Database
from tools.bench.measure import MIB, Run, Setup, expect, run_worker, started_worker, target

STALL_SECONDS = 30
SMALL_FETCH_BYTES = 32 << 10
SOAK_MINUTES = 20
SOAK_RATE = 2000
SOAK_TTL_SECONDS = 10


def stalled_sink(setup: Setup, kafka: Kafka) -> bool:
    print("A stalled sink, and 5 GB of zstd records of 100 KB on 100 partitions", flush=True)
    topic, count = kafka.create_topic(unique("bench"), 100), 50_000
    sender = Sender(kafka.bootstrap, compression_type="zstd", linger_ms=50)
    filler = "x" * 100_000
    for id in range(count):
        value = f'{{"event_id":"{id}","filler":"{filler}"}}'
        sender.send(topic, value, partition=id * 100 // count)
    sender.flush()

    with Database(os.environ["POSTGRES_URL"]) as db:
        db.run("CREATE TABLE events (event_id text PRIMARY KEY)")
        sink = {"type": "postgres", "url": db.url, "table": "events"}

        def rows() -> int:
            return int(db.one("SELECT count(*) FROM events"))

        with started_worker(setup, topic, sink) as worker:
            # By then fetches have grown to their size.
            wait_for(lambda: rows() > count // 10, "the first rows")
            with db.connection().transaction():
                db.run("LOCK events")
                if rows() == count:
                    raise RuntimeError("the stall came too late")
                samples = []
                for _ in range(6):
                    time.sleep(STALL_SECONDS / 6)
                    samples.append(worker.memory())
            wait_for(lambda: rows() == count, "all rows", timeout=600)
            peak = worker.peak_memory()
    print("  MiB during the stall:", *(sample // MIB for sample in samples), "; peak", peak // MIB)
    level = target("level", samples[-1] <= samples[1] * 1.02)
    return target("under 256 MiB", peak < 256 * MIB) and level


def compressed_records(setup: Setup, kafka: Kafka) -> bool:
    plain, large = 100_000, 2500
    print(f"{plain:,} plain records, then {large:,} of 900 KB that zstd shrinks", flush=True)
    topic = kafka.create_topic(unique("bench"))
    kafka.send(topic, ({"event_id": str(id), "filler": uuid.uuid4().hex} for id in range(plain)))
    sender = Sender(kafka.bootstrap, compression_type="zstd")
    filler = "x" * 900_000
    for id in range(plain, plain + large):
        sender.send(topic, f'{{"event_id":"{id}","filler":"{filler}"}}')
    sender.flush()

    def drain(properties: dict[str, int]) -> Run:
        with Database(os.environ["POSTGRES_URL"]) as db:
            db.run("CREATE TABLE events (event_id text PRIMARY KEY)")
            sink = {"type": "postgres", "url": db.url, "table": "events"}
            run = run_worker(setup, topic, sink, kafka=properties)
            expect("the number of rows", db.one("SELECT count(*) FROM events"), plain + large)
            return run

    def peak(name: str, properties: dict[str, int]) -> int:
        peaks = [drain(properties).peak_memory for _ in range(setup.runs)]
        print(f"  {name:28}MiB, each run:", *(peak // MIB for peak in peaks), flush=True)
        return max(peaks)

    peak("the defaults", {})
    bounded = peak(f"fetch.max.bytes {SMALL_FETCH_BYTES}", {"fetch.max.bytes": SMALL_FETCH_BYTES})
    return target("under 512 MiB with that key", bounded < 512 * MIB)


def soak(setup: Setup, kafka: Kafka) -> bool:
    print(
        f"{SOAK_MINUTES} minutes of {SOAK_RATE:,} IDs a second and 10% duplicates, "
        f"with a TTL of {SOAK_TTL_SECONDS} s",
        flush=True,
    )
    topic = kafka.create_topic(unique("bench"), 6)
    sender = kafka.sender(topic)
    numbers = itertools.count()

    def send_for_a_second() -> None:
        for _ in range(10):
            for number in itertools.islice(numbers, SOAK_RATE // 10):
                value = {"event_id": str(uuid.uuid4()), "account": number % 10_000}
                for _ in range(1 if number % 10 else 2):
                    sender.send(topic, value)
            time.sleep(0.1 - time.monotonic() % 0.1)

    with Database(os.environ["POSTGRES_URL"]) as db:
        db.run("CREATE TABLE accounts (account int PRIMARY KEY, event_id uuid)")
        sink = {"type": "postgres", "url": db.url, "table": "accounts"}
        dedup = {"id": "value.event_id", "ttl": f"{SOAK_TTL_SECONDS}s"}
        with started_worker(setup, topic, sink, dedup=dedup) as worker:
            worker.await_log("reading")
            samples = []
            end = time.monotonic() + SOAK_MINUTES * 60
            while time.monotonic() < end:
                send_for_a_second()
                (ledger,) = db.rows(
                    "SELECT count(*), coalesce(sum(length(entries)), 0),"
                    " pg_total_relation_size('oncesink.chunks') FROM oncesink.chunks"
                )
                samples.append((worker.memory(), *ledger))
            sender.flush()
            sent = next(numbers)
            counts = "SELECT sum(written), sum(duplicates) FROM oncesink.partitions"
            wait_for(lambda: sum(db.rows(counts)[0]) >= sent + sent // 10, "the last records")
            expect("written and duplicates", db.rows(counts), [(sent, sent // 10)])

    print(f"  {'medians, by quarter':28}" + "".join(f"{n:>10}" for n in range(1, 5)))
    quarters = list(itertools.batched(samples, len(samples) // 4))[:4]
    units = {"worker, MiB": MIB, "chunks": 1, "live chunks, KiB": 1024, "their table, KiB": 1024}
    flat = True
    for column, (name, unit) in enumerate(units.items()):
        medians = [statistics.median(s[column] for s in quarter) / unit for quarter in quarters]
        print(f"  {name:28}" + "".join(f"{median:>10,.1f}" for median in medians))
        flat &= medians[3] <= medians[1] * 1.1
    return target("the last quarter within 1.1 times the second", flat)

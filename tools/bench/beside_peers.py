"""Throughput beside Kafka Connect, Quix Streams and Kafka Streams."""

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

from tests.harness.kafka import Kafka
from tests.harness.postgres import Database
from tests.harness.process import Process
from tools.bench import postgres, topics
from tools.bench.events import PARTITIONS, Order, make_orders, publish
from tools.bench.measure import (
    MIB,
    Run,
    Setup,
    ratio_target,
    started_worker,
    take_turns,
    target,
    timed,
)
from tools.bench.peers import programs
from tools.bench.race import WARM_UP, add_finish_line, into_table, watch

type Start = Callable[[Setup, str, Database], AbstractContextManager[Process]]


def postgres_sinks(setup: Setup, quix: Start = programs.quix) -> dict[str, Start]:
    sinks: dict[str, Start] = {
        "oncesink, with dedup": lambda setup, topic, db: started_worker(
            setup, topic, postgres.sink_for(db)
        )
    }
    if setup.with_peers:
        sinks |= {"Kafka Connect, Debezium's JDBC sink": programs.connect, "Quix Streams": quix}
    return sinks


def contenders(
    setup: Setup, kafka: Kafka, orders: Sequence[Order], existing: Sequence[bytes] = ()
) -> dict[str, Callable[[], Run]]:
    # Otherwise a peer's tasks would contend for rows.
    topic = publish(kafka, orders[:-PARTITIONS], copies_share_key=True)
    add_finish_line(kafka, topic, orders)

    def race(start: Start) -> Callable[[Database], Run]:
        return lambda db: into_table(db, start(setup, topic, db), orders)

    return {
        name: postgres.trial(orders, race(start), existing)
        for name, start in postgres_sinks(setup).items()
    }


def fastest(peers: Sequence[Run]) -> Run:
    return min(peers, key=lambda run: run.seconds)


def new_rows(setup: Setup, kafka: Kafka) -> bool:
    print(f"Beside peers, {setup.rows:,} new rows and 10% duplicates", flush=True)
    orders = make_orders(setup.rows, seed=1)
    streams = [postgres.copy_stream(commit) for commit in postgres.commits(orders)]

    def bare(db: Database) -> Run:
        first = int(len(streams) * WARM_UP)
        postgres.copy(db, streams[:first])
        rest = timed(lambda: postgres.copy(db, streams[first:]))
        return Run(rest.seconds * len(streams) / (len(streams) - first))

    copy, ours, *peers = take_turns(
        setup, {"bare binary COPY": postgres.trial(orders, bare)} | contenders(setup, kafka, orders)
    )
    met = ratio_target("COPY", copy, ours, 0.85)
    if peers:
        met &= ratio_target("Connect", peers[0], ours, 4)
    return target("under 256 MiB", ours.peak_memory < 256 * MIB) and met


def updates(setup: Setup, kafka: Kafka) -> bool:
    print(f"Beside peers, {setup.rows:,} updates and 10% duplicates", flush=True)
    existing, orders = postgres.make_updates(setup.rows)
    ours, *peers = take_turns(setup, contenders(setup, kafka, orders, existing))
    return target("1.5 times the fastest peer", fastest(peers).seconds / ours.seconds >= 1.5)


def topic_to_topic(setup: Setup, kafka: Kafka) -> bool:
    print(f"Beside Kafka Streams, {setup.rows:,} records and 10% duplicates", flush=True)
    orders = make_orders(setup.rows, seed=1)
    # Otherwise Kafka Streams would have to send every record through a second topic.
    source = publish(kafka, orders, copies_share_key=True)

    def race(started: AbstractContextManager[Process], output: str) -> Run:
        with started as process:

            def reach(count: float) -> tuple[int, float]:
                watch(process, lambda: sum(kafka.stable_ends(output, PARTITIONS)) >= count)
                return sum(kafka.stable_ends(output, PARTITIONS)), time.perf_counter()

            (first, start), (last, end) = reach(setup.rows * WARM_UP), reach(setup.rows)
            time.sleep(2)  # Markers take up offsets too, so a few records may be still to come.
            return Run((end - start) * setup.rows / (last - first), process.peak_memory())

    def peer(store: str) -> Callable[[str], Run]:
        return lambda output: race(programs.streams(setup, source, output, store), output)

    def worker(output: str) -> Run:
        return race(started_worker(setup, source, {"type": "kafka", "topic": output}), output)

    programs_by_name = {
        "oncesink, with dedup": worker,
        "Kafka Streams, store in RocksDB": peer("RocksDB"),
        "Kafka Streams, store in memory": peer("memory"),
    }
    ours, *peers = take_turns(
        setup,
        {
            name: topics.trial(kafka, orders, work, setup.rows)
            for name, work in programs_by_name.items()
        },
    )
    return target("4 times the faster of them", fastest(peers).seconds / ours.seconds >= 4)

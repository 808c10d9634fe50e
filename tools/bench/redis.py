"""The Redis sink beside bare pipelined SETs that are encoded beforehand."""

import socket
from collections.abc import Callable, Sequence
from typing import Any

from redis import Redis

from tests.harness.kafka import Kafka
from tests.harness.servers import Server
from tools.bench.events import PARTITIONS, Order, make_orders, publish
from tools.bench.measure import Run, Setup, expect, run_worker, take_turns, target, timed

SETS_PER_PIPELINE = 2000  # The sink's default batch.
OK = b"+OK\r\n"


def encode_set(order: Order) -> bytes:
    words = (b"SET", f"order:{order.order_id}".encode(), order.json())
    return b"*3\r\n" + b"".join(b"$%d\r\n%s\r\n" % (len(word), word) for word in words)


def pipeline(port: int, batches: Sequence[tuple[bytes, int]]) -> None:
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for commands, count in batches:
            connection.sendall(commands)
            expect("a reply", connection.recv(count * len(OK), socket.MSG_WAITALL), OK * count)


def longest_steps(client: Any) -> str:
    """From the server's own histogram, whose buckets are about 1% wide."""
    stats = client.info("latencystats")
    step = (
        stats.get("latency_percentiles_usec_exec", {}),
        stats.get("latency_percentiles_usec_eval", {}),
    )
    return ", ".join(f"{p} {max(s.get(p, 0) for s in step) / 1000:.1f} ms" for p in ("p50", "p99"))


def sets(setup: Setup, kafka: Kafka) -> bool:
    print(f"Redis, {setup.rows:,} new keys and 10% duplicates", flush=True)
    orders = make_orders(setup.rows, seed=1)
    topic = publish(kafka, orders)
    slices = [orders[i : i + SETS_PER_PIPELINE] for i in range(0, setup.rows, SETS_PER_PIPELINE)]
    batches = [(b"".join(map(encode_set, part)), len(part)) for part in slices]
    ledger_bytes: list[int] = []
    steps: dict[str, str] = {}

    def trial(work: Callable[[Server], Run], verify: Callable[[Any], None]) -> Callable[[], Run]:
        def run() -> Run:
            with Server("redis") as server, Redis.from_url(server.start()) as client:
                result = work(server)
                verify(client)
                return result

        return run

    def verify_sets(client: Any) -> None:
        ledger = client.keys("*:~ledger:*")
        expect("the number of keys", client.dbsize() - len(ledger), setup.rows)
        for order in orders[::1000]:
            expect("a value", client.get(f"order:{order.order_id}"), order.json())
        if ledger:
            ledger_bytes.append(sum(client.memory_usage(key, samples=0) for key in ledger))
            steps["set"] = longest_steps(client)

    def verify_counters(client: Any) -> None:
        total = sum(map(int, client.mget([f"cents:{p}" for p in range(PARTITIONS)])))
        expect("the total", total, sum(order.cents for order in orders))
        steps["incrby"] = longest_steps(client)

    def worker(**sink: str) -> Callable[[Server], Run]:
        return lambda s: run_worker(setup, topic, {"type": "redis", "url": s.address, **sink})

    counters = worker(command="incrby", key="cents:{{partition}}", value="{{value.cents}}")
    bare, ours, _ = take_turns(
        setup,
        {
            "bare pipelined SET": trial(
                lambda s: timed(lambda: pipeline(s.port, batches)), verify_sets
            ),
            "oncesink set, with dedup": trial(worker(key="order:{{value.order_id}}"), verify_sets),
            "oncesink incrby, with dedup": trial(counters, verify_counters),
        },
    )
    for command, times in steps.items():
        print(f"  one step of {command} holds Redis for: {times}")
    per_id = max(ledger_bytes) / setup.rows
    print(f"  Redis memory for each remembered ID: {per_id:.1f} bytes")
    fast = target("ratio of 0.8 or more for set", bare.seconds / ours.seconds >= 0.8)
    return target("at most 24 bytes an ID", per_id <= 24) and fast

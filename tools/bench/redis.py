"""The Redis sink beside bare pipelined commands that are encoded beforehand."""

import itertools
import socket
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from redis import Redis

from tests.harness.kafka import Kafka
from tests.harness.servers import Server
from tools.bench.events import PARTITIONS, Order, make_orders, publish
from tools.bench.measure import (
    Run,
    Setup,
    expect,
    ratio_target,
    run_worker,
    take_turns,
    target,
    timed,
)

COMMANDS_PER_PIPELINE = 2000  # The sink's default batch.
SET_KEY = "order:{{value.order_id}}"
LEDGER_KEYS = "*:~ledger:*"

type Command = tuple[bytes, ...]


def encode(command: Command) -> bytes:
    words = (b"$%d\r\n%s\r\n" % (len(word), word) for word in command)
    return b"*%d\r\n" % len(command) + b"".join(words)


def bare_pipeline(commands: Iterable[Command]) -> Callable[[Server], Run]:
    """For commands whose reply is one line."""
    parts = itertools.batched(map(encode, commands), COMMANDS_PER_PIPELINE)
    batches = [(b"".join(part), len(part)) for part in parts]

    def send(port: int) -> None:
        with socket.create_connection(("127.0.0.1", port)) as connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for batch, unanswered in batches:
                connection.sendall(batch)
                while unanswered:
                    replies = connection.recv(1 << 16)
                    if not replies or b"-" in replies:
                        raise RuntimeError(f"Redis has failed: {replies[:200]!r}")
                    unanswered -= replies.count(b"\n")

    return lambda server: timed(lambda: send(server.port))


def longest_steps(client: Any) -> str:
    """From the server's own histogram, whose buckets are about 1% wide."""
    stats = client.info("latencystats")
    step = (
        stats.get("latency_percentiles_usec_exec", {}),
        stats.get("latency_percentiles_usec_eval", {}),
    )
    return ", ".join(f"{p} {max(s.get(p, 0) for s in step) / 1000:.1f} ms" for p in ("p50", "p99"))


def trial(work: Callable[[Server], Run], check: Callable[[Any], None]) -> Callable[[], Run]:
    """Runs `work` on a new server, and gives `check` a client of it."""

    def run() -> Run:
        with Server("redis") as server, Redis.from_url(server.start()) as client:
            result = work(server)
            check(client)
            return result

    return run


def worker(setup: Setup, topic: str, **sink: str) -> Callable[[Server], Run]:
    return lambda server: run_worker(setup, topic, {"type": "redis", "url": server.address, **sink})


def count_own_keys(client: Any) -> int:
    """Leaves out the ledger's."""
    total, ledger = client.pipeline().dbsize().keys(LEDGER_KEYS).execute()
    return int(total) - len(ledger)


def check_sets(client: Any, orders: Sequence[Order]) -> None:
    expect("the number of keys", count_own_keys(client), len(orders))
    for order in orders[::1000]:
        expect("a value", client.get(f"order:{order.order_id}"), order.json())


def sets(setup: Setup, topic: str, orders: Sequence[Order]) -> bool:
    print(f"Redis, {setup.rows:,} new keys and 10% duplicates", flush=True)
    commands = ((b"SET", f"order:{order.order_id}".encode(), order.json()) for order in orders)
    ledger_bytes: list[int] = []
    steps: list[str] = []

    def check(client: Any) -> None:
        # The check's own transaction would count as a step.
        if ledger := client.keys(LEDGER_KEYS):
            steps.append(longest_steps(client))
            ledger_bytes.append(sum(client.memory_usage(key, samples=0) for key in ledger))
        check_sets(client, orders)

    bare, ours = take_turns(
        setup,
        {
            "bare pipelined SET": trial(bare_pipeline(commands), check),
            "oncesink set, with dedup": trial(worker(setup, topic, key=SET_KEY), check),
        },
    )
    per_id = max(ledger_bytes) / setup.rows
    print(f"  one step holds Redis for: {steps[-1]}")
    print(f"  Redis memory for each remembered ID: {per_id:.1f} bytes")
    fast = ratio_target("bare SET", bare, ours, 0.9)
    return target("at most 24 bytes an ID", per_id <= 24) and fast


def counters(setup: Setup, topic: str, orders: Sequence[Order]) -> bool:
    print(
        f"Redis, {setup.rows:,} additions to {PARTITIONS} counters and 10% duplicates", flush=True
    )
    keys = [b"cents:%d" % partition for partition in range(PARTITIONS)]
    commands = ((b"INCRBY", key, b"%d" % o.cents) for key, o in zip(itertools.cycle(keys), orders))
    sink = {"command": "incrby", "key": "cents:{{partition}}", "value": "{{value.cents}}"}
    steps: list[str] = []

    def check(client: Any) -> None:
        expect("the total", sum(map(int, client.mget(keys))), sum(order.cents for order in orders))
        steps.append(longest_steps(client))

    bare, ours = take_turns(
        setup,
        {
            "bare pipelined INCRBY": trial(bare_pipeline(commands), check),
            "oncesink incrby, with dedup": trial(worker(setup, topic, **sink), check),
        },
    )
    print(f"  one step holds Redis for: {steps[-1]}")
    return ratio_target("bare INCRBY", bare, ours, 0.4)


def sets_and_counters(setup: Setup, kafka: Kafka) -> bool:
    orders = make_orders(setup.rows, seed=1)
    topic = publish(kafka, orders)
    return all([sets(setup, topic, orders), counters(setup, topic, orders)])

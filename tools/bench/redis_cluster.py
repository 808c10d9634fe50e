"""Counters on scattered keys in a Redis Cluster, beside bare pipelines."""

import hashlib
import itertools
import re
import socket
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import redis
from redis.crc import key_slot

from tests.harness import ROOT, unique
from tests.harness.kafka import Kafka
from tests.harness.redis_nodes import RedisCluster
from tools.bench.events import PARTITIONS, Order, make_orders, publish
from tools.bench.measure import Run, Setup, expect, ratio_target, run_worker, take_turns, timed
from tools.bench.redis import Command, encode

SLOTS = 16384
RECORDS_PER_STEP = 20_000  # The sink's default batch.

type Step = list[tuple[int, Command]]


def key_of(order: Order) -> bytes:
    return f"cents:{order.order_id}".encode()


def slot_script() -> bytes:
    def parts(header: str) -> list[str]:
        text = (ROOT / "sinks/redis" / header).read_text()
        return re.findall(r'R"lua\((.*?)\)lua"', text, re.DOTALL)

    (before, after), (rehearsal,) = parts("slot_script.h"), parts("rehearsal.h")
    return (before + rehearsal + after).encode()


def plain_steps(orders: Sequence[Order]) -> Iterator[Step]:
    for part in itertools.batched(orders, RECORDS_PER_STEP):
        yield [(key_slot(key_of(o)), (b"INCRBY", key_of(o), b"%d" % o.cents)) for o in part]


def script_steps(orders: Sequence[Order]) -> Iterator[Step]:
    """As the sink makes them of a backlog, which it reads one partition's fetch at a time."""
    sha = hashlib.sha1(slot_script()).hexdigest().encode()
    tags = {key_slot(b"%d" % n): n for n in reversed(range(110_000))}
    counts: Counter[tuple[int, int]] = Counter()
    for step, commands in enumerate(plain_steps(orders), start=1):
        shares = defaultdict(list)
        for offset, (slot, command) in enumerate(commands):
            shares[offset * PARTITIONS // len(commands), slot].append((offset, command))
        calls: Step = []
        for (partition, slot), share in sorted(shares.items()):
            keys = [b"oncesink:~ledger:bench_0123456789:marker:{%d}" % tags[slot]]
            keys += [command[1] for _, command in share]
            words = [b"%016d" % partition, b"%d" % step, b"%d" % counts[partition, slot], b"plain"]
            words += [word for at, command in share for word in (b"%d" % at, b"3", *command)]
            counts[partition, slot] += 1
            calls.append((slot, (b"EVALSHA", sha, b"%d" % len(keys), *keys, *words)))
        yield calls


def bare_pipelines(cluster: RedisCluster, steps: Iterator[Step]) -> Callable[[], Run]:
    """Each step goes to all nodes at once, as the sink's do."""
    ranges = cluster.nodes[0].run("CLUSTER", "SLOTS")
    port_of = {slot: r[2][1] for r in ranges for slot in range(r[0], r[1] + 1)}
    ports = sorted(set(port_of.values()))
    encoded = []
    for step in steps:
        shares = [[encode(c) for slot, c in step if port_of[slot] == port] for port in ports]
        encoded.append([(b"".join(share), len(share)) for share in shares])

    def exchange(connection: socket.socket, share: tuple[bytes, int]) -> None:
        request, unanswered = share
        connection.sendall(request)
        while unanswered:
            replies = connection.recv(1 << 16)
            if not replies or b"-" in replies:
                raise RuntimeError(f"Redis has failed: {replies[:200]!r}")
            unanswered -= replies.count(b"\n")

    def send() -> None:
        connections = [socket.create_connection(("127.0.0.1", port)) for port in ports]
        with ThreadPoolExecutor(len(ports)) as pool:
            for shares in encoded:
                list(pool.map(exchange, connections, shares))
        for connection in connections:
            connection.close()

    return lambda: timed(send)


def scattered_counters(setup: Setup, kafka: Kafka) -> bool:
    print(f"Redis Cluster, {setup.rows:,} new counters and 10% duplicates", flush=True)
    orders = make_orders(setup.rows, seed=1)
    topic = publish(kafka, orders)
    with RedisCluster() as cluster:
        sink = {"type": "redis", "url": cluster.start(), "cluster": True, "command": "incrby"}
        sink |= {"key": "cents:{{value.order_id}}", "value": "{{value.cents}}"}
        client = redis.RedisCluster("127.0.0.1", cluster.port)
        prefix = unique("bench")

        def trial(work: Callable[[], Run], markers: int) -> Callable[[], Run]:
            def run() -> Run:
                for node in cluster.primaries():
                    node.run("FLUSHALL", "SYNC")
                    node.run("SCRIPT", "LOAD", slot_script())
                    node.run("WAIT", 1, 0)
                result = work()
                keys = sum(node.run("DBSIZE") for node in cluster.primaries())
                expect("the number of counters", 0 <= keys - len(orders) <= markers, True)
                for order in orders[::1000]:
                    expect("a counter", client.get(key_of(order)), b"%d" % order.cents)
                return result

            return run

        def worker() -> Run:
            return run_worker(setup, topic, sink, ledger={"prefix": prefix})

        scripts, plain, ours = take_turns(
            setup,
            {
                "bare pipelines of the same scripts": trial(
                    bare_pipelines(cluster, script_steps(orders)), SLOTS
                ),
                "bare pipelines of INCRBY": trial(bare_pipelines(cluster, plain_steps(orders)), 0),
                "oncesink incrby, with dedup": trial(worker, SLOTS),
            },
        )
    kafka.delete_matching(prefix)
    print(f"  its ratio to plain INCRBY: {plain.seconds / ours.seconds:.2f}")
    return ratio_target("the bare scripts", scripts, ours, 0.7)

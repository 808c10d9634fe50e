"""Redis behind Sentinels, and Redis Cluster. Nodes name each other, so no proxy fits."""

import contextlib
import random
import signal
import time
from typing import Any

import redis

from tests.chaos.brokers import Brokers
from tests.chaos.sinks import PLACE, Faults, RedisSink, Sink
from tests.harness.redis_nodes import RedisCluster, RedisSentinels

COUNTERS = [
    {"command": "incrby", "key": "seen:{{partition}}:{{offset}}"},
    {"command": "incrby", "key": "total", "value": "{{value.n}}"},
]


class CountingSink(Sink):
    """Each record also adds to a counter of its own, and to one that all share."""

    def client(self) -> Any:
        raise NotImplementedError

    def configure(self, **server: object) -> None:
        self.proxies = []
        commands = RedisSink.COMMANDS + COUNTERS
        self.config = {"type": "redis", "commands": commands, "wait_replicas": 1, "timeout": "3s"}
        self.config |= server

    def entries(self) -> list[list[int]]:
        return [list(map(int, item.split())) for item in self.client().lrange("events", 0, -1)]

    def effects(self) -> list[dict[str, int]]:
        return [dict(zip(PLACE, entry, strict=False)) for entry in self.entries()]

    def problems(self) -> list[str]:
        """The auditor checks the effects, so the counters are exact if they agree with those."""
        client, entries = self.client(), self.entries()
        wanted = {f"seen:{partition}:{offset}": 1 for partition, offset, _ in entries}
        wanted["total"] = sum(n for *_, n in entries)
        keys = [*client.scan_iter("seen:*", count=5000), "total"]
        found = {key: int(client.get(key) or 0) for key in keys}
        return [
            f"counter {key} is {found.get(key, 0)}, not {wanted.get(key, 0)}"
            for key in found.keys() | wanted.keys()
            if found.get(key) != wanted.get(key)
        ]


class RedisClusterSink(CountingSink):
    def __init__(self, stack: contextlib.ExitStack, brokers: Brokers, rng: random.Random) -> None:
        self.cluster = stack.enter_context(RedisCluster())
        self.configure(url=self.cluster.start(), cluster=True)

    def client(self) -> Any:
        port = self.cluster.primaries()[0].port
        return redis.RedisCluster("127.0.0.1", port, decode_responses=True)

    def own_faults(self, rng: random.Random) -> Faults:
        cluster = self.cluster

        def some_slot() -> int:
            return cluster.slot_of(rng.choice(["events", "total", str(rng.random())]))

        def move_slowly() -> None:
            slot = some_slot()
            move = cluster.begin_move(slot)
            cluster.move_keys(slot, *move, most=rng.randrange(3))
            time.sleep(rng.uniform(0, 2))
            cluster.end_move(slot, *move)

        def fail_over(how: signal.Signals | None) -> None:
            cluster.fail_over(rng.choice(cluster.primaries()), how)
            cluster.start()

        return {
            "slot moved key by key": move_slowly,
            "slot moved atomically": lambda: cluster.move_atomically(some_slot()),
            "primary killed": lambda: fail_over(signal.SIGKILL),
            "primary frozen": lambda: fail_over(signal.SIGSTOP),
            "failover on request": lambda: fail_over(None),
            "sink's connections cut": lambda: rng.choice(cluster.primaries()).cut_clients(),
        }


class RedisSentinelSink(CountingSink):
    def __init__(self, stack: contextlib.ExitStack, brokers: Brokers, rng: random.Random) -> None:
        self.sentinels = stack.enter_context(RedisSentinels())
        self.configure(sentinel={"master": "dev", "addresses": self.sentinels.start()})

    def client(self) -> Any:
        return self.sentinels.primary().client

    def own_faults(self, rng: random.Random) -> Faults:
        sentinels = self.sentinels

        def fail_over(how: signal.Signals | None, with_sentinel: bool = False) -> None:
            if with_sentinel:
                sentinels.sentinels[0].signal(signal.SIGKILL)
            sentinels.fail_over(how)
            sentinels.await_agreement()
            sentinels.start()

        return {
            "primary killed": lambda: fail_over(signal.SIGKILL, rng.random() < 0.5),
            "primary frozen": lambda: fail_over(signal.SIGSTOP),
            "failover on request": lambda: fail_over(None),
            "sink's connections cut": lambda: sentinels.primary().cut_clients(),
        }

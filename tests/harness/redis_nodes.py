"""A Redis Cluster and a set of Sentinels of one's own, with the faults that they have."""

import contextlib
import os
import signal
from typing import Any

from redis import Redis, RedisError
from redis.backoff import NoBackoff
from redis.retry import Retry

from tests.harness import wait_for
from tests.harness.servers import Server


class Node:
    def __init__(self, server: Server, index: int) -> None:
        self.dir = server.dir / str(index)
        self.port = int((self.dir / "port").read_text())
        self.client: Any = Redis(
            "127.0.0.1",
            self.port,
            decode_responses=True,
            socket_timeout=20,
            retry=Retry(NoBackoff(), 0),
        )

    def run(self, *words: object) -> Any:
        """Gives the reply as the server sends it."""
        connection = self.client.connection_pool.get_connection()
        try:
            connection.send_command(*words)
            return connection.read_response()
        finally:
            self.client.connection_pool.release(connection)

    def signal(self, number: signal.Signals) -> None:
        os.kill(int((self.dir / "pid").read_text()), number)

    def is_primary(self) -> bool:
        try:
            return bool(self.run("ROLE")[0] == "master")
        except RedisError:
            return False

    def cut_clients(self) -> None:
        self.run("CLIENT", "KILL", "TYPE", "normal")


class RedisCluster(Server):
    def __init__(self) -> None:
        super().__init__("redis-cluster")
        self.nodes: list[Node] = []

    def start(self, *options: str) -> str:
        """Also brings back the nodes that are down, and waits until each primary has a replica."""
        super().start(*options)
        self.nodes = [Node(self, index) for index in range(6)]
        return self.address

    @property
    def port(self) -> int:
        return self.nodes[0].port

    def primaries(self) -> list[Node]:
        return [node for node in self.nodes if node.is_primary()]

    def slot_of(self, key: str) -> int:
        return int(self.primaries()[0].run("CLUSTER", "KEYSLOT", key))

    def owner_seen_by(self, node: Node, slot: int) -> Node:
        ranges = node.run("CLUSTER", "SLOTS")
        (port,) = (owner[1] for first, last, owner, *_ in ranges if first <= slot <= last)
        return next(node for node in self.nodes if node.port == port)

    def owner_of(self, slot: int) -> Node:
        return self.owner_seen_by(self.primaries()[0], slot)

    def replica_of(self, primary: Node) -> Node:
        port = primary.client.info("replication")["slave0"]["port"]
        return next(node for node in self.nodes if node.port == port)

    def await_owner(self, slot: int, owner: Node) -> None:
        def all_agree() -> bool:
            return all(self.owner_seen_by(node, slot) is owner for node in self.nodes)

        wait_for(all_agree, f"the new owner of slot {slot}")

    def begin_move(self, slot: int) -> tuple[Node, Node]:
        """Returns the source and the target."""
        source = self.owner_of(slot)
        target = next(node for node in self.primaries() if node is not source)
        target.run("CLUSTER", "SETSLOT", slot, "IMPORTING", source.run("CLUSTER", "MYID"))
        source.run("CLUSTER", "SETSLOT", slot, "MIGRATING", target.run("CLUSTER", "MYID"))
        return source, target

    @staticmethod
    def move_keys(slot: int, source: Node, target: Node, most: int = 1_000_000) -> None:
        for _ in range(most):
            if not (keys := source.run("CLUSTER", "GETKEYSINSLOT", slot, 1)):
                return
            source.run("MIGRATE", "127.0.0.1", target.port, keys[0], 0, 5000)

    def end_move(self, slot: int, source: Node, target: Node) -> None:
        self.move_keys(slot, source, target)
        for node in target, source:
            node.run("CLUSTER", "SETSLOT", slot, "NODE", target.run("CLUSTER", "MYID"))
        self.await_owner(slot, target)

    def move_key_by_key(self, slot: int) -> None:
        self.end_move(slot, *self.begin_move(slot))

    def has_atomic_moves(self) -> bool:
        version = self.primaries()[0].client.info("server")["redis_version"]
        return tuple(map(int, version.split("."))) >= (8, 4)

    def move_atomically(self, slot: int) -> None:
        source = self.owner_of(slot)
        target = next(node for node in self.primaries() if node is not source)
        target.run("CLUSTER", "MIGRATION", "IMPORT", slot, slot)
        self.await_owner(slot, target)

    def fail_over(self, primary: Node, how: signal.Signals | None) -> None:
        """With no signal, the primary steps down in good order."""
        replica = self.replica_of(primary)
        if how is None:
            replica.run("CLUSTER", "FAILOVER")
        else:
            primary.signal(how)
        wait_for(replica.is_primary, "the replica to take over")
        if how == signal.SIGSTOP:
            primary.signal(signal.SIGCONT)


class RedisSentinels(Server):
    def __init__(self) -> None:
        super().__init__("redis-sentinel")
        self.servers: list[Node] = []
        self.sentinels: list[Node] = []

    def start(self, *options: str) -> str:
        """Also brings back whatever is down, and waits until the primary has its replica."""
        super().start(*options)
        nodes = [Node(self, index) for index in range(5)]
        self.servers, self.sentinels = nodes[:2], nodes[2:]
        return self.address

    def primary(self) -> Node:
        """The last Sentinel is asked, so that one must be up."""
        _, port = self.sentinels[-1].run("SENTINEL", "GET-MASTER-ADDR-BY-NAME", "dev")
        return next(node for node in self.servers if node.port == int(port))

    def await_agreement(self) -> None:
        """Among the Sentinels that are up."""

        def agrees(sentinel: Node) -> bool:
            try:
                _, port = sentinel.run("SENTINEL", "GET-MASTER-ADDR-BY-NAME", "dev")
            except RedisError:
                return True
            return int(port) == self.primary().port

        wait_for(lambda: all(map(agrees, self.sentinels)), "the Sentinels to agree")

    def fail_over(self, how: signal.Signals | None) -> None:
        """With no signal it is forced, and the old primary goes on taking writes."""
        old = self.primary()

        def has_failed_over() -> bool:
            if self.primary() is not old:
                return True
            if how is None:
                # A Sentinel refuses while it is at work, and gives up if the replica is slow.
                with contextlib.suppress(RedisError):
                    self.sentinels[-1].run("SENTINEL", "FAILOVER", "dev")
            return False

        if how is not None:
            old.signal(how)
        wait_for(has_failed_over, "the failover")
        if how == signal.SIGSTOP:
            old.signal(signal.SIGCONT)

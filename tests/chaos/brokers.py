"""Three brokers, which workers reach only through proxies."""

import contextlib
import random
import socket
import uuid
from concurrent.futures import ThreadPoolExecutor

from tests.harness.kafka import Kafka
from tests.harness.proxy import Proxy
from tests.harness.servers import Server

PROPERTIES = """
node.id={node}
controller.quorum.voters={voters}
listeners=DIRECT://127.0.0.1:@PORT@,PROXIED://127.0.0.1:{target},CONTROLLER://127.0.0.1:@CONTROLLER@
advertised.listeners=DIRECT://127.0.0.1:@PORT@,PROXIED://127.0.0.1:{proxy}
listener.security.protocol.map=DIRECT:PLAINTEXT,PROXIED:PLAINTEXT,CONTROLLER:PLAINTEXT
inter.broker.listener.name=DIRECT
default.replication.factor=3
min.insync.replicas=2
offsets.topic.replication.factor=3
offsets.topic.num.partitions=3
transaction.state.log.replication.factor=3
transaction.state.log.min.isr=2
transaction.state.log.num.partitions=3
broker.heartbeat.interval.ms=1000
broker.session.timeout.ms=5000
replica.lag.time.max.ms=8000
unclean.leader.election.interval.ms=2000
"""


def free_ports(count: int) -> list[int]:
    """Below the ephemeral range, so that no client takes one while its server restarts."""
    ports: set[int] = set()
    while len(ports) < count:
        port = random.randrange(15000, 32000)
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            ports.add(port)
    return list(ports)


class Brokers:
    """Node n is `servers[n]`. They last as long as `stack`."""

    def __init__(self, stack: contextlib.ExitStack) -> None:
        ports = free_ports(9)
        direct, controllers, targets = ports[:3], ports[3:6], ports[6:]
        self.servers = [stack.enter_context(Server("kafka")) for _ in direct]
        self.proxies = [stack.enter_context(Proxy(port)) for port in targets]
        voters = ",".join(f"{node}@127.0.0.1:{port}" for node, port in enumerate(controllers))
        cluster_id = uuid.uuid4().hex[:21] + "A"
        for node, (server, proxy) in enumerate(zip(self.servers, self.proxies, strict=True)):
            (server.dir / "cluster-id").write_text(cluster_id)
            (server.dir / "port").write_text(str(direct[node]))
            (server.dir / "controller-port").write_text(str(controllers[node]))
            (server.dir / "extra.properties").write_text(
                PROPERTIES.format(node=node, voters=voters, target=proxy.target, proxy=proxy.port)
            )
        # None is ready before it has a quorum.
        with ThreadPoolExecutor() as pool:
            self.kafka = Kafka(",".join(pool.map(Server.start, self.servers)))
        self.proxied = ",".join(f"127.0.0.1:{proxy.port}" for proxy in self.proxies)

    def are_in_sync(self) -> bool:
        topics = self.kafka.admin.list_topics(timeout=60).topics.values()
        return all(len(p.isrs) == len(p.replicas) for t in topics for p in t.partitions.values())

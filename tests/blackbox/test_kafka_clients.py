"""The worker's own producers and topics: their properties, late requests and replicas."""

import contextlib
import uuid

import pytest
from job import events

from tests.chaos.brokers import free_ports
from tests.harness import wait_for
from tests.harness.kafka import Kafka
from tests.harness.proxy import LateEndProxy
from tests.harness.servers import Server

# Each of these alone is too much for a transaction of 10 s, or for idempotence.
UNFIT = {
    "socket.timeout.ms": 60_000,
    "delivery.timeout.ms": 120_000,
    "topic.message.timeout.ms": 300_000,
    "linger.ms": 20_000,
    "max.in.flight.requests.per.connection": 100,
    "retries": 0,
    "queue.buffering.backpressure.threshold": 10,
}


@pytest.mark.parametrize("sink", ["kafka", "http"])
def test_properties_that_a_transactional_producer_cannot_have(request, sink):
    job = request.getfixturevalue(f"{sink}_job")
    job.sink.pop("kafka", None)
    job.properties |= UNFIT
    job.connector["errors.topic"] = f"{job.name}-errors"
    job.send(*events("a"), b"\xff")
    job.drain()
    assert job.ids() == ["a"]
    assert [record.value() for record in job.kafka.read(f"{job.name}-errors")] == [b"\xff"]


def test_long_reconnect_backoff(job):
    job.properties["reconnect.backoff.ms"] = 2001
    assert "FAILED" not in job.command("check").stdout


@pytest.fixture(scope="module")
def proxied_broker():
    (port,) = free_ports(1)
    with Server("kafka") as server, LateEndProxy(port) as proxy:
        (server.dir / "port").write_text(str(port))
        listener = f"advertised.listeners=PLAINTEXT://127.0.0.1:{proxy.port}\n"
        (server.dir / "extra.properties").write_text(listener)
        server.start()
        yield Kafka(f"127.0.0.1:{proxy.port}"), proxy


@pytest.mark.slow
def test_late_end_does_not_commit_half_of_the_next_transaction(make_kafka_job, proxied_broker):
    broker, proxy = proxied_broker
    job = make_kafka_job(destination=broker)
    job.sink["kafka"]["transaction.timeout.ms"] = 60_000
    # A claim takes two transactions, and the third has the first record.
    proxy.delay_end(job.ledger, after=2)
    job.send(*events([0]))
    job.start()
    job.await_rows(1)
    job.send(*events([1]))
    wait_for(lambda: len(broker.read(job.output, "read_uncommitted")) == 2, "the second record")
    proxy.deliver()
    job.await_read()
    job.assert_each_once(2)


@pytest.mark.slow
@pytest.mark.parametrize("after", [0, 1, 2])
@pytest.mark.parametrize("sink", ["kafka", "http"])
def test_producer_is_not_used_after_an_unanswered_end(request, proxied_broker, sink, after):
    broker, proxy = proxied_broker
    job = request.getfixturevalue(f"make_{sink}_job")(broker)
    proxy.delay_end(f"oncesink-ledger-{job.name}", after)
    job.start()
    for id in range(2):
        job.send(*events([id]))
        wait_for(lambda: proxy.was_reused or job.rows() == job.sent, "the record")
    assert proxy.late_request and not proxy.was_reused
    job.await_read()
    job.assert_each_once(2)


@pytest.fixture
def three_brokers(kafka):
    """They keep Kafka's defaults of one replica, and one in sync."""
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(Server("kafka")) for _ in range(3)]
        cluster_id = uuid.uuid4().hex[:21] + "A"
        for node, server in enumerate(servers, 1):
            (server.dir / "cluster-id").write_text(cluster_id)
            if node > 1:
                controller = (servers[0].dir / "controller-port").read_text().strip()
                (server.dir / "extra.properties").write_text(
                    f"node.id={node}\nprocess.roles=broker\n"
                    f"controller.quorum.voters=1@127.0.0.1:{controller}\n"
                    "listeners=PLAINTEXT://127.0.0.1:@PORT@\n"
                )
            server.start()
        yield servers


@pytest.mark.slow
def test_new_topics_have_three_replicas_while_a_broker_is_down(make_kafka_job, three_brokers):
    three_brokers[2].stop()
    kafka = Kafka(three_brokers[0].address)
    wait_for(lambda: len(kafka.admin.list_topics(timeout=30).brokers) == 2, "two brokers")
    job = make_kafka_job(kafka)
    job.output = f"{job.name}-out"
    job.sink.update(topic=job.output, create=True)
    job.connector["errors.topic"] = f"{job.name}-errors"
    job.worker_keys |= {"cluster": {"name": job.name}, "api": {"listen": "127.0.0.1:0"}}
    job.send(*events("a"), b"\xff")
    job.start()

    def made():
        topics = kafka.admin.list_topics(timeout=30).topics
        ours = [topic for name, topic in topics.items() if job.name in name]
        return len(ours) == 4 and ours

    for topic in wait_for(made, "the ledger, destination, error and cluster topics"):
        assert {len(partition.replicas) for partition in topic.partitions.values()} == {3}
        assert kafka.setting(topic.topic, "min.insync.replicas") == "2"
    job.await_rows(1)

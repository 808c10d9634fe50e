"""Readers see each ID once and in order, whatever happens to workers and brokers."""

import contextlib

import pytest
from job import events

from tests.harness import wait_for
from tests.harness.kafka import Kafka
from tests.harness.servers import Server


@pytest.fixture(scope="module")
def second_broker():
    with Server("kafka") as server:
        server.start()
        yield server


@pytest.fixture(params=["one cluster", pytest.param("two clusters", marks=pytest.mark.slow)])
def job(request, make_kafka_job):
    other = request.param == "two clusters" and request.getfixturevalue("second_broker")
    return make_kafka_job(partitions=2, destination=other and Kafka(other.address))


def assert_each_once(job, count):
    job.assert_each_once(count)
    assert job.ids_by_java(count) == sorted(map(str, range(count)))


def freeze_in_a_transaction(job, worker, send):
    """Returns once the worker is frozen with records in the output that are not committed."""

    def caught():
        worker.thaw()
        send()
        if not job.has_open_transaction():
            return False
        worker.freeze()
        # A commit that was already on its way would end it within these round trips.
        return all(job.has_open_transaction() for _ in range(40))

    wait_for(caught, "a freeze inside a transaction")


class Feed:
    def __init__(self, job, **options):
        self.job, self.options, self.count = job, options, 0

    def __call__(self, size=3000):
        self.job.send_with_copies(range(self.count, self.count + size), **self.options)
        self.count += size


def test_repeated_kill(job):
    job.connector["batch"] = {"max_records": 100}
    count = job.kill_in_mid_stream(3, 20_000)
    del job.connector["batch"]
    job.drain()
    assert_each_once(job, count)


def test_frozen_and_thawed_worker(job):
    # So long that only the successor can have ended the transaction.
    job.sink["kafka"]["transaction.timeout.ms"] = 600_000
    job.connector["batch"] = {"max_records": 500}
    feed = Feed(job)
    frozen = job.start()
    freeze_in_a_transaction(job, frozen, feed)
    successor = job.start()
    job.await_read()

    frozen.thaw()
    frozen.await_log("fenced|standing by|reading (.|\n)*reading ")
    feed()
    job.await_read()
    assert frozen.terminate() == successor.terminate() == 0
    assert len(job.destination.read(job.output, "read_uncommitted")) > feed.count
    assert_each_once(job, feed.count)


@pytest.mark.parametrize("then", ["thaw", "kill"])
def test_downtime_longer_than_the_transaction_timeout(job, then):
    job.connector["batch"] = {"max_records": 500}
    feed = Feed(job)
    worker = job.start()
    freeze_in_a_transaction(job, worker, feed)
    job.await_markers()
    feed()
    if then == "thaw":
        worker.thaw()
        job.await_read()
    else:
        worker.kill()
        job.drain()
    assert_each_once(job, feed.count)


def test_deleted_group_offsets(job):
    feed = Feed(job)
    feed()
    job.drain()
    assert job.kafka.group_offsets(job.group)
    job.kafka.admin.delete_consumer_groups([job.group])[job.group].result(30)
    assert not job.kafka.group_offsets(job.group)
    feed()
    job.drain()
    assert_each_once(job, feed.count)


def test_takeover_while_another_scopes_transaction_is_open(job):
    job.dedup["scope"] = "partition"
    feed = Feed(job, same_partition=True)
    first = job.start()
    feed()
    job.await_read()

    # As the owner of another scope would leave it, frozen in its commit.
    other = job.destination.transactional(transaction_timeout_ms=600_000)
    other.producer.begin_transaction()
    for partition in range(3):
        other.send(job.ledger, None, "other#0", partition=partition)
    other.flush()
    # These commits are hidden behind it, so a successor that did not wait would repeat them.
    feed()
    wait_for(lambda: job.rows() == feed.count, "the owner to go on")
    first.kill()

    successor = job.start()
    successor.await_log("waiting for another worker's open transaction")
    feed()
    other.producer.abort_transaction(30)
    job.await_read()
    assert_each_once(job, feed.count)


@pytest.mark.slow
@pytest.mark.parametrize("how", ["stop", "crash"])
@pytest.mark.parametrize("whose", ["both", "source", "destination"])
def test_broker_restart(make_kafka_job, kafka, own_kafka, whose, how):
    own = Kafka(own_kafka.address)
    clusters = {"both": (own, None), "source": (own, kafka), "destination": (kafka, own)}[whose]
    job = make_kafka_job(clusters[0], destination=clusters[1], partitions=2)
    job.connector["batch"] = {"max_records": 200}
    feed = Feed(job)
    feed(60_000)
    worker = job.start()
    job.await_rows(1000)
    getattr(own_kafka, how)()
    worker.await_log("retrying|waiting")
    own_kafka.start()
    feed()

    def all_read():
        with contextlib.suppress(AssertionError):
            return job.counts()["read"] == job.sent

    wait_for(all_read, "all records to be committed", timeout=120)
    assert worker.terminate() == 0
    assert_each_once(job, feed.count)


def test_workers_that_start_together_agree_on_one_ledger(make_kafka_job):
    job = make_kafka_job(partitions=6)
    job.dedup["scope"] = "partition"
    job.connector["tasks"] = 2
    feed = Feed(job, same_partition=True)
    feed()
    workers = [job.start() for _ in range(3)]
    wait_for(lambda: feed(300) or len(set(job.owners()) - {None}) == 3, "every worker to own some")
    job.await_read()
    assert [worker.terminate() for worker in workers] == [0, 0, 0]
    job.assert_each_once(feed.count)


def test_sigterm_does_not_wait_for_a_dead_destination(make_kafka_job, own_kafka):
    job = make_kafka_job(destination=Kafka(own_kafka.address))
    del job.sink["kafka"]["transaction.timeout.ms"]
    worker = job.start()
    job.send(*events(range(5)))
    job.await_rows(5)
    own_kafka.crash()
    job.send(*events(range(5, 10)))
    assert worker.terminate() == 0

"""Upstream transactions, rebalances, and the client library."""

import os

import pytest
from job import Gate, events

from tests.harness import unique, wait_for
from tests.harness.kafka import Kafka, Sender


def transact(sender, topic, values, end="commit"):
    sender.producer.begin_transaction()
    for value in values:
        sender.send(topic, value, partition=0)
    sender.flush()
    if end:
        getattr(sender.producer, f"{end}_transaction")(60)


def await_markers(job, end):
    wait_for(lambda: job.kafka.end(job.topic) == end, "the transaction's marker")


def test_trailing_marker_leaves_no_lag_and_an_open_transaction_shows(job):
    sender = job.kafka.transactional()
    transact(sender, job.topic, events(range(3)))
    await_markers(job, 4)
    assert "read 3, written 3" in job.drain().stdout
    assert [(p["position"], p["lag"], p["note"]) for p in job.status()] == [(4, 0, None)]

    transact(sender, job.topic, events([3]), end=None)
    job.drain()
    assert job.rows() == 3
    assert "blocked by open transaction" in job.command("status").stdout
    sender.producer.commit_transaction(60)
    await_markers(job, 6)
    job.drain()
    assert job.ids() == ["0", "1", "2", "3"]


def test_aborted_records_neither_land_nor_spend_their_ids(job):
    sender = job.kafka.transactional()
    transact(sender, job.topic, [{"id": "a", "n": 1}, {"id": "b", "n": 1}], end="abort")
    transact(sender, job.topic, [{"id": "a", "n": 2}])
    transact(sender, job.topic, [{"id": "c", "n": 3}], end="abort")
    await_markers(job, 7)
    job.drain()
    assert job.db.rows("SELECT id, n FROM events") == [("a", 2)]
    assert [(p["position"], p["read"]) for p in job.status()] == [(7, 1)]


def test_only_a_killed_producers_successor_counts(job):
    name = unique("tx")
    worker = job.start()
    killed = job.kafka.transactional(name)
    transact(killed, job.topic, [{"id": "a", "n": 1}], end=None)
    transact(job.kafka.transactional(name), job.topic, [{"id": "a", "n": 2}])
    job.await_rows(1)
    worker.terminate()
    assert job.db.rows("SELECT id, n FROM events") == [("a", 2)]


def test_long_run_of_aborted_records_with_a_restart(job):
    sender = job.kafka.transactional()
    transact(sender, job.topic, events(range(6000), pad="x" * 1000), end="abort")
    worker = job.start()
    wait_for(
        lambda: [p["position"] for p in job.status()] == [6001], "progress past the aborted span"
    )
    worker.kill()
    transact(sender, job.topic, events(range(6000), pad="x" * 1000), end="abort")
    transact(sender, job.topic, events([0]))
    await_markers(job, 12_004)
    job.drain()
    assert job.ids() == ["0"]
    assert job.status()[0]["position"] == 12_004


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_rebalances_while_the_sink_is_stalled(make_job, protocol):
    job = make_job(partitions=4)
    job.use_protocol(protocol)
    job.dedup["scope"] = "partition"
    job.connector["batch.max_records"] = 100
    job.send_with_copies(range(3000), same_partition=True)
    gate = Gate(job.db)
    job.start()
    gate.await_writer()

    second = job.start()
    second.await_log("reading")
    second.kill()
    wait_for(lambda: len(job.kafka.group_members(job.group)) == 1, "the second worker to go")
    gate.open()
    job.send_with_copies(range(3000, 4000), same_partition=True)
    job.await_read()
    job.assert_each_once(4000)


def test_slow_sink_causes_no_rebalance(job):
    job.properties["max.poll.interval.ms"] = 3000
    job.db.run("""
        CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.3); RETURN NEW; END';
        CREATE TRIGGER slow BEFORE INSERT ON events FOR EACH ROW EXECUTE FUNCTION slow()""")
    job.send(*events(range(20)))
    worker = job.start()
    worker.await_log("reading")
    members = job.kafka.group_members(job.group)
    job.await_rows(20)
    assert job.kafka.group_members(job.group) == members
    assert worker.log.count("reading") == 1
    job.assert_each_once(20)


def test_every_compression_codec(job):
    for i, codec in enumerate(["gzip", "snappy", "lz4", "zstd"]):
        sender = Sender(job.kafka.bootstrap, compression_type=codec, linger_ms=100)
        for event in events(range(i * 100, (i + 1) * 100), pad="x" * 5000):
            sender.send(job.topic, event)
        sender.flush()
    job.sent = 400
    job.drain()
    job.assert_each_once(400)


def test_undecodable_batch_halts_before_it(make_job, own_kafka):
    job = make_job(kafka=Kafka(own_kafka.address))
    sender = Sender(own_kafka.address, compression_type="gzip")
    segment = own_kafka.dir / f"data/{job.topic}-0/{0:020}.log"
    ends = []
    for event in events(range(3), pad="x" * 5000):
        sender.send(job.topic, event)
        sender.flush()
        ends.append(segment.stat().st_size)
    with segment.open("r+b") as log:
        os.pwrite(log.fileno(), bytes(8), ends[1] - 30)

    # The checksum finds it first; without one, the decompressor does.
    for check_crcs in True, False:
        job.properties["check.crcs"] = check_crcs
        assert "has a batch that cannot be read" in job.refusal()
        assert job.ids() == ["0"]
        assert job.status()[0]["position"] == 1


def test_prefetch_of_highly_compressed_records_is_bounded(make_job):
    job = make_job(partitions=100)
    job.sink["timeout"] = "1s"
    sender = Sender(job.kafka.bootstrap, compression_type="zstd", linger_ms=50)
    filler = "x" * 100_000
    for id in range(10_000):
        sender.send(job.topic, f'{{"id": "{id}", "filler": "{filler}"}}', partition=id // 100)
    sender.flush()
    job.sent = 10_000

    gate = Gate(job.db)
    worker = job.start()
    worker.await_log("no answer for 1s")
    gate.open()
    job.await_read()
    assert worker.peak_memory() < 256 << 20, "a gigabyte of records went through"
    job.assert_each_once(10_000)

"""How a worker fetches from quiet topics, and in small pieces."""

from job import events

from tests.harness import wait_for
from tests.harness.kafka import Sender

QUIET = "the topics are quiet"


def test_a_quiet_connector_delivers_a_trickle_and_then_a_flood(make_job):
    job = make_job(partitions=3)
    job.send(*events([0]))
    worker = job.start("--verbose")
    worker.await_log(QUIET)

    for partition in range(3):
        job.send(*events([1 + partition]), partition=partition)
        # A record that waited for the end of a fetch would take up to 5 s.
        wait_for(lambda rows=2 + partition: job.rows() == rows, "the row", timeout=3)
    assert "busy again" not in worker.log

    job.send_with_copies(range(4, 5000))
    worker.await_log("busy again")
    job.await_read()
    job.assert_each_once(5000)


def test_a_quiet_connector_notices_a_reset_a_new_partition_and_a_deleted_topic(job):
    job.send(*events([0]))
    worker = job.start("--verbose")
    worker.await_log(QUIET)
    job.command("offsets reset", "--to", "earliest", "--redeliver", "--yes")
    job.await_rows(2)

    job.kafka.grow(job.topic, 2)
    job.send(*events([1]), partition=1)
    job.await_rows(3)
    assert job.ids() == ["0", "0", "1"]

    job.kafka.delete_topic(job.topic)
    worker.await_log(f"topic {job.topic} does not exist")


def test_small_fetches_bound_memory_when_records_begin_to_compress(job):
    job.properties["fetch.max.bytes"] = 8192
    job.send(*events(range(50_000)))
    sender = Sender(job.kafka.bootstrap, compression_type="zstd")
    filler = "x" * 900_000
    for id in range(50_000, 50_800):
        sender.send(job.topic, f'{{"id": "{id}", "filler": "{filler}"}}')
    sender.flush()
    job.sent += 800

    worker = job.start()
    job.await_read()
    assert worker.peak_memory() < 384 << 20, "720 MB of records went through"
    job.assert_each_once(50_800)

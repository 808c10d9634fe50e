"""Records that are held, and released on a timer."""

import pytest
from job import events

from tests.harness import wait_for

ACCOUNTS = 5000


@pytest.fixture
def job(make_kafka_job):
    job = make_kafka_job()
    job.connector["compact"] = {"every": "2s", "by": "value.account"}
    return job


def send_versions(job, versions=3):
    for version in range(versions):
        job.send(*({"id": f"{a}.{version}", "account": a} for a in range(ACCOUNTS)))


def assert_newest_once(job):
    assert job.ids() == sorted(f"{account}.2" for account in range(ACCOUNTS))
    counts = job.counts()
    assert (counts["written"], counts["filtered"]) == (ACCOUNTS, 2 * ACCOUNTS)


def test_holding_outlasts_the_transaction_timeout(job):
    job.sink["kafka"]["transaction.timeout.ms"] = 1000
    job.connector["compact"]["every"] = "4s"
    send_versions(job)
    worker = job.start()
    job.await_rows(ACCOUNTS)
    assert len(job.kafka.read(job.output, "read_uncommitted")) == ACCOUNTS
    assert "warning" not in worker.log
    assert_newest_once(job)


@pytest.mark.parametrize("when", ["before", "during", "after"])
def test_kill(job, when):
    send_versions(job)
    if when == "before":
        job.connector["compact"]["every"] = "1h"
    if when == "during":
        # One record a request makes the release last long enough to be caught.
        job.sink["kafka"] |= {"batch.num.messages": 1, "transaction.timeout.ms": 60_000}
    worker = job.start()
    worker.await_log("reading")
    if when == "during":
        wait_for(job.has_open_transaction, "the release to begin")
    if when == "after":
        job.await_rows(ACCOUNTS)
    worker.kill()
    assert job.rows() == (ACCOUNTS if when == "after" else 0)

    job.connector["compact"]["every"] = "1s"
    job.sink["kafka"].pop("batch.num.messages", None)
    successor = job.start()
    successor.await_log("reading")
    job.await_read()
    assert successor.terminate() == 0
    assert_newest_once(job)


def test_until_idle_releases(job):
    job.connector["compact"]["every"] = "1h"
    send_versions(job)
    job.drain()
    assert_newest_once(job)


def test_memory_releases_early(job):
    job.connector["compact"]["every"] = "1h"
    job.connector["batch.max_bytes"] = "100KiB"
    send_versions(job, 1)
    worker = job.start()
    job.await_rows(ACCOUNTS - 500)
    assert worker.terminate() == 0
    assert job.rows() == ACCOUNTS


def test_postgres_gets_the_newest_by_key_and_a_tombstone_replaces_a_write(make_job):
    job = make_job()
    job.use_table("(k int PRIMARY KEY, v text)")
    job.connector["compact"] = {"every": "1h", "by": "key"}
    job.send_keyed((1, {"v": "a"}), (2, {"v": "b"}), (1, {"v": "c"}), (2, None))
    job.drain()
    assert job.db.rows("SELECT * FROM t") == [(1, "c")]
    assert job.counts()["filtered"] == 2


def test_redis_gets_a_release_that_takes_several_steps(redis_job):
    job = redis_job
    job.connector["compact"] = {"every": "1h", "by": "value.account"}
    send_versions(job)
    job.drain()
    assert_newest_once(job)


def test_redis_compares_all_of_a_later_release_too(redis_job):
    job = redis_job
    job.connector["compact"] = {"every": "1h", "by": "value.account"}
    job.connector["batch.max_records"] = 3 * ACCOUNTS
    job.send(*events(range(3 * ACCOUNTS)))
    send_versions(job)
    job.drain()
    assert job.counts()["filtered"] == 2 * ACCOUNTS


def test_config_problems(job):
    job.connector["batch.linger"] = "1s"
    assert "compact.every takes its place" in job.command("check", status=2).stderr
    job.connector["compact"] = {"by": "key"}
    assert "compact.every: is required" in job.command("check", status=2).stderr


def test_without_by_every_record_is_released(job):
    job.connector["compact"] = {"every": "200ms"}
    job.send(*events("abca"))
    job.start()
    job.await_read()
    assert job.ids() == ["a", "b", "c"]

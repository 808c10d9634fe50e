"""Each ID lands once in a table with no key, whatever happens to workers and servers."""

import time

import pytest
from job import Gate, events

from tests.harness import wait_for
from tests.harness.kafka import Kafka
from tests.harness.postgres import Database
from tests.harness.proxy import Proxy

PROTOCOLS = pytest.mark.parametrize("protocol", ["classic", "consumer"])


def test_repeated_kill(make_job):
    job = make_job(partitions=3)
    job.connector["batch"] = {"max_records": 50}
    job.kill_in_mid_stream(5, 20_000)
    del job.connector["batch"]
    job.drain()
    job.assert_each_once(100_000)


@PROTOCOLS
@pytest.mark.parametrize("scope", ["topic", "partition"])
def test_second_worker_joins_and_leaves(make_job, protocol, scope):
    job = make_job(partitions=4)
    job.use_protocol(protocol)
    job.dedup["scope"] = scope
    count = 0

    def send_until(condition, what):
        def step():
            nonlocal count
            job.send_with_copies(range(count, count + 300), same_partition=scope == "partition")
            count += 300
            return condition()

        wait_for(step, what)

    first = job.start()
    send_until(lambda: job.owners() == [first.process.pid] * 4, "the first claim")
    second = job.start()
    if scope == "partition":
        send_until(lambda: job.owners().count(second.process.pid) == 2, "an even split")
    else:
        send_until(lambda: "another has it" in first.log + second.log, "a standby")
    assert first.terminate() == 0
    send_until(lambda: job.owners() == [second.process.pid] * 4, "the takeover")
    job.await_read()
    assert second.terminate() == 0
    job.assert_each_once(count)


@PROTOCOLS
def test_worker_frozen_in_the_middle_of_a_copy(make_job, protocol):
    job = make_job(partitions=2)
    job.use_protocol(protocol)
    job.connector["batch"] = {"max_records": 10_000, "max_bytes": "100MiB", "linger": "3s"}
    # The first batch is far more than the sockets hold, so that the worker cannot finish sending.
    job.send_with_copies(range(400), pad="x" * 100_000)
    job.send_with_copies(range(400, 9000))
    gate = Gate(job.db)
    frozen = job.start()
    backend = gate.await_writer(statement="%COPY%")
    frozen.freeze()
    gate.open()
    assert gate.await_writer("ClientRead", "%COPY%") == backend

    del job.connector["batch"]
    successor = job.start()
    # Its assignment comes only once the frozen worker's session has run out, so this is stricter.
    wait_for(lambda: job.rows() == 9000, "the successor to go on", timeout=30)

    frozen.thaw()
    wait_for(lambda: len(job.kafka.group_members(job.group)) == 2, "the zombie to join again")
    job.send_with_copies(range(9000, 12_000))
    job.await_read()
    assert frozen.terminate() == successor.terminate() == 0
    job.assert_each_once(12_000)


def test_stale_worker_cannot_overwrite_a_newer_value(job):
    job.use_table("(k int PRIMARY KEY, v text)")
    job.connector["batch.linger"] = "3s"
    job.send({"k": 1, "v": "old"})
    stale = job.start()
    stale.await_log("reading")
    stale.freeze()

    del job.connector["batch.linger"]
    job.send({"k": 1, "v": "new"})
    job.drain()
    stale.thaw()
    stale.await_log("reading", count=2)
    assert stale.terminate() == 0
    assert job.db.rows("SELECT * FROM t") == [(1, "new")]
    assert [(p["position"], p["written"]) for p in job.status()] == [(2, 2)]


@pytest.mark.parametrize("how", ["stop", "crash"])
def test_postgres_restart(make_job, own_postgres, how):
    job = make_job(db=Database(own_postgres.address), partitions=3)
    job.connector["batch"] = {"max_records": 200}
    job.send_with_copies(range(60_000))
    worker = job.start()
    job.await_rows(1000)
    job.db.disconnect()
    getattr(own_postgres, how)()
    worker.await_log("retrying")
    job.send_with_copies(range(60_000, 61_000))
    own_postgres.start()
    job.await_read()
    worker.await_log("recovered")
    job.assert_each_once(61_000)


def test_lost_commit_reply(make_job):
    job = make_job(partitions=2)
    with Proxy(job.db.port) as proxy:
        job.sink["url"] = job.db.url_at(proxy.port)
        worker = job.start()
        for round in range(3):
            proxy.lose_reply_after(b'"public"."events"', b"\0COMMIT\0")
            job.send_with_copies(range(round * 1000, (round + 1) * 1000))
            job.await_read()
            wait_for(lambda lost=round + 1: proxy.lost_replies == lost, "the reply to be lost")
        worker.await_log("the ledger will tell what was stored")
        assert worker.terminate() == 0
        job.assert_each_once(3000)


def test_downtime_longer_than_the_ttl(make_job):
    job = make_job(partitions=2)
    job.dedup["ttl"] = "2s"
    now = int(time.time() * 1000)
    job.send(*events(range(100)), timestamp=now)
    worker = job.start()
    job.await_rows(100)
    worker.kill()
    job.send(*events(range(101)), partition=1, timestamp=now + 1)
    assert job.db.one("SELECT count(*) FROM oncesink.chunks") > 0

    long_expired = (
        "SELECT max(committed_ms) + 5000 < extract(epoch FROM now()) * 1000 FROM oncesink.chunks"
    )
    wait_for(lambda: job.db.one(long_expired), "the TTL to pass twice over")
    job.drain()
    job.assert_each_once(101)


def test_sigterm_commits_what_was_read_and_leaves(job):
    job.connector["batch"] = {"max_records": 10, "linger": "1h"}
    job.send(*events(range(15)))
    worker = job.start()
    job.await_rows(10)
    assert worker.terminate() == 0
    job.assert_each_once(15)
    assert job.kafka.group_members(job.group) == []
    assert job.kafka.group_offsets(job.group) == {0: 15}


def test_sigterm_does_not_wait_for_a_hung_sink(job):
    gate = Gate(job.db)
    job.send(*events(range(5)))
    worker = job.start()
    gate.await_writer()
    assert worker.terminate() == 0
    gate.open()
    job.drain()
    job.assert_each_once(5)


def test_retry_timeout_stops_the_connector(job):
    job.connector["errors.retry_timeout"] = "1s"
    worker = job.start()
    worker.await_log("reading")
    job.db.on_server(f"ALTER DATABASE {job.db.name} ALLOW_CONNECTIONS false")
    job.db.run(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
    )
    assert worker.wait() == 1
    assert "gave up after errors.retry_timeout" in worker.log


def test_sigterm_does_not_wait_for_a_dead_broker(make_job, own_kafka):
    job = make_job(kafka=Kafka(own_kafka.address))
    job.use_protocol("consumer")
    job.connector["batch"] = {"max_records": 10, "linger": "1h"}
    job.send(*events(range(15)))
    worker = job.start()
    job.await_rows(10)
    own_kafka.crash()
    assert worker.terminate() == 0
    assert job.rows() == 15

"""Redis behind Sentinels, where the data and the ledger fail over together."""

import signal

import pytest
from job import events
from redis_job import RedisSentinelJob

from tests.harness import wait_for
from tests.harness.redis_nodes import RedisSentinels


@pytest.fixture
def job(kafka, tmp_path):
    with RedisSentinels() as server:
        server.start()
        job = RedisSentinelJob(kafka, server, tmp_path, partitions=3)
        yield job
        job.close()


def test_the_first_sentinel_dies_with_the_primary(job):
    job.start()
    with job.under_load() as sent:
        job.await_rows(1)
        job.server.sentinels[0].signal(signal.SIGKILL)
        job.server.fail_over(signal.SIGKILL)
        job.await_rows(job.rows() + 1)
    job.await_read()
    job.assert_each_once(sent[0])


def test_a_replaced_primary_is_left_though_it_takes_writes_and_a_sentinel_still_names_it(job):
    old, stale = job.server.primary(), job.server.sentinels[0]
    stale.run("SENTINEL", "REMOVE", "dev")
    stale.run("SENTINEL", "MONITOR", "dev", "127.0.0.1", old.port, 2)
    # With a wrong password it hears nothing from the servers, and so nothing of the failover.
    stale.run("SENTINEL", "SET", "dev", "auth-user", "nobody", "auth-pass", "wrong")
    worker = job.start()
    with job.under_load() as sent:
        job.await_rows(1)
        job.server.fail_over(None)
        worker.await_log(f"have made 127.0.0.1:{job.server.primary().port} the primary")
        assert old.is_primary()
    job.await_read()
    job.assert_each_once(sent[0])


def test_logins_databases_and_mistakes(job):
    for node in job.server.sentinels:
        node.run("ACL", "SETUSER", "watcher", "on", ">theirs", "+sentinel")
    job.redis.execute_command("ACL SETUSER writer on >ours ~* +@all")
    job.sink["url"] = "redis://writer:ours@/3"
    job.sink["sentinel"] |= {"user": "watcher", "password": "theirs"}
    job.send(*events("aab"))
    worker = job.start()
    job.await_read()
    assert job.redis.info("keyspace").keys() == {"db3"}

    job.sink["sentinel"]["master"] = "typo"
    assert 'no master named "typo"' in job.refusal()
    job.sink["sentinel"] = {"master": "dev", "addresses": f"127.0.0.1:{job.server.primary().port}"}
    assert "is no Sentinel" in job.command("check", status=1).stdout

    primary = job.server.primary().client
    for node in job.server.sentinels:
        node.signal(signal.SIGKILL)
    job.send(*events("c"))
    primary.execute_command("SELECT 3")
    wait_for(lambda: primary.llen("list") == 3, "a write with no Sentinel left")
    assert "ours" not in worker.log and "theirs" not in worker.log

"""A scope is what the ledger says, whichever topics a worker has in its list."""

import json

import pytest
from job import events

from tests.harness import unique, wait_for


def two_topics(job, scope="connector"):
    """Returns them in order, since the first is the anchor of both."""
    job.dedup["scope"] = scope
    first = job.kafka.create_topic(unique("a_topic"), job.partitions)
    job.connector["topics"] = [first, job.topic]
    return first, job.topic


def chunks(job, topic):
    return job.db.one("SELECT count(*) FROM oncesink.chunks WHERE topic = %s", [topic])


def tokens(job):
    return job.db.column("SELECT token FROM oncesink.partitions ORDER BY topic, partition")


def test_ids_of_a_topic_that_is_taken_out_still_count(any_job):
    job = any_job
    old, new = two_topics(job)
    job.send(*events([1]), topic=old)
    job.drain()
    job.connector["topics"] = [new]
    job.send(*events([1, 2]))
    preview = [json.loads(line) for line in job.command("preview", "--json").stdout.splitlines()]
    assert [line["verdict"] for line in preview] == ["duplicate", "write"]
    job.drain()
    assert job.ids() == ["1", "2"]

    job.command("ledger delete", "--topic", old, "--yes")
    assert {partition["topic"] for partition in job.status()} == {new}
    job.send(*events([1, 3]))
    job.drain()
    assert job.ids() == ["1", "2", "3"]

    # It goes on where it stood.
    job.connector["topics"] = [old, new]
    job.send(*events([1, 2, 3, 4]), topic=old)
    job.drain()
    assert job.ids() == ["1", "2", "3", "4"]
    assert job.counts()["read"] == job.sent


@pytest.mark.parametrize("way_on", ["retire", "delete"])
def test_a_backlog_holds_expiry_back(job, way_on):
    old, new = two_topics(job)
    job.send(*events([1]), topic=old)
    job.drain()
    job.connector["topics"] = [new]
    job.dedup["ttl"] = "1ms"
    job.send(*events([2]), topic=old)
    assert f"ledger delete {job.path} --topic {old}" in job.command("check").stdout
    worker = job.start()
    worker.await_log(f"no ID expires while topic {old} has unread records")
    job.send(*events([3]))
    job.await_rows(2)
    assert chunks(job, old) == 1

    if way_on == "retire":
        job.command("ledger delete", "--topic", old, "--yes")
    else:
        job.kafka.delete_topic(old)
    wait_for(lambda: chunks(job, old) + chunks(job, new) == 0, "the IDs to expire")


def test_ids_of_a_drained_topic_expire_by_the_progress_of_the_others(job):
    old, new = two_topics(job)
    job.send(*events([1]), topic=old)
    job.drain()
    job.connector["topics"] = [new]
    job.dedup["ttl"] = "1ms"
    worker = job.start()
    wait_for(lambda: chunks(job, old) == 0, "the IDs to expire")
    assert "warning" not in worker.log


def test_rolling_restart_that_adds_a_topic(job):
    a, b = two_topics(job)
    job.connector["topics"] = [b]
    old = job.start()
    old.await_log("reading")
    job.connector["topics"] = [a, b]
    job.send(*events(range(550)), topic=a)
    new = job.start()
    job.await_rows(550)
    new.kill()
    job.send(*events(range(550)), topic=b)
    job.await_read()
    job.assert_each_once(550)


@pytest.mark.parametrize("scope", ["connector", "topic"])
def test_workers_with_different_lists_settle(make_job, scope):
    job = make_job(partitions=2)
    a, b = two_topics(job, scope)
    job.dedup["ttl"] = "1ms"
    for topics in [b], [a, b], [b]:
        job.connector["topics"] = topics
        job.start().await_log("reading|standing by")

    # At each tending, a rival would find that it is fenced, and claim again.
    history = []

    def has_settled():
        job.send(*events([len(history)]), topic=b)
        job.await_rows(len(history) + 1)
        wait_for(lambda: chunks(job, b) == 0, "a tending to drop the ID")
        history.append(tokens(job))
        return history[-4:] == [history[-1]] * 4

    wait_for(has_settled, "one owner for each scope", timeout=40)


def test_letters_marked_in_a_topic_that_is_taken_out_stop_the_connector(job):
    old, new = two_topics(job)
    job.send(*events([1], n=-1), topic=old)
    job.drain()
    job.command("dead-letters replay")
    job.connector["topics"] = [new]
    job.send(*events([1]))
    assert f"topic {old} is not in topics, but it has dead letters marked" in job.refusal()
    assert job.rows() == 0
    assert "nobody will finish" in job.command("ledger delete", "--topic", old, "--yes").stdout
    job.drain()
    assert job.ids() == ["1"]
    assert len(job.letters()) == 1


def test_ids_of_partitions_that_a_recreated_topic_has_lost_still_count(make_job):
    job = make_job(partitions=2)
    job.send(*events([1]), partition=1)
    job.drain()
    job.kafka.delete_topic(job.topic)
    job.kafka.create_topic(job.topic, 1)
    job.command("offsets reset", "--topic", job.topic, "--to", "earliest", "--yes")
    job.send(*events([1, 2]))
    job.drain()
    assert job.ids() == ["1", "2"]


def test_retiring_a_topic_with_a_scope_of_its_own(job):
    old, new = two_topics(job, "topic")
    job.send(*events([1]), topic=old)
    job.send(*events([2]))
    job.drain()

    def retire(topic, *flags, status=0):
        return job.command("ledger delete", "--topic", topic, *flags, status=status)

    assert "still reads topic" in retire(old, "--yes", status=2).stderr
    job.connector["topics"] = [new]
    assert f'did you mean "{old}"' in retire(old + "x", "--yes", status=2).stderr
    retire("", "--yes", status=2)
    retire(old, "--dry-run")
    assert (chunks(job, old), chunks(job, new)) == (1, 1)
    retire(old, "--yes")
    assert (chunks(job, old), chunks(job, new)) == (0, 1)


def test_a_deleted_topic_names_the_safe_way_on(job):
    old, _ = two_topics(job)
    job.kafka.delete_topic(old)
    job.start().await_log("does not exist; if it is gone for good, take it out of topics")

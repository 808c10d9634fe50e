"""Copies of dead letters, as Kafka Connect's tools expect them."""

import pytest
from job import events

from tests.harness import unique

PREFIX = "__connect.errors."


@pytest.fixture
def errors(kafka):
    name = unique("errors")
    yield name
    kafka.delete_matching(name)


def context(record):
    return {name.removeprefix(PREFIX): value.decode() for name, value in record.headers()}


def test_copy_has_the_record_and_connects_headers(job, errors):
    job.connector |= {"errors.topic": errors, "format.key": "json"}
    assert "will create" in job.command("check").stdout
    job.send(*events("a"), b"\xff", key="1", headers=[("trace", b"t")], timestamp=1234)
    job.send(*events("b", n=-1))
    job.send(*events("c"), key="{")
    job.drain()

    broken, refused, bad_key = job.kafka.read(errors)
    assert (broken.key(), broken.value(), broken.timestamp()[1]) == (b"1", b"\xff", 1234)
    assert context(broken) == {
        "trace": "t",
        "topic": job.topic,
        "partition": "0",
        "offset": "1",
        "connector.name": job.name,
        "task.id": "0",
        "stage": "VALUE_CONVERTER",
        "class.name": "oncesink",
        "exception.class.name": "oncesink.Rejected",
        "exception.message": job.reasons()[1],
        "exception.stacktrace": job.reasons()[1],
    }
    assert [context(r)["stage"] for r in (refused, bad_key)] == ["TASK_PUT", "KEY_CONVERTER"]

    job.drain()
    assert len(job.kafka.read(errors)) == 3


@pytest.mark.parametrize("sink", ["job", "redis_job", "kafka_job"])
def test_no_copy_is_lost_to_kills(request, sink, errors):
    job = request.getfixturevalue(sink)
    job.connector |= {"errors.topic": errors, "batch.max_records": 20}
    job.send(*(value for i in range(3000) for value in (*events([i]), "bad")))
    for _ in range(2):
        before = job.rows()
        worker = job.start()
        job.await_rows(before + 50)
        worker.kill()
    del job.connector["batch.max_records"]
    job.drain()
    assert {int(context(r)["offset"]) for r in job.kafka.read(errors)} == set(range(1, 6000, 2))


def test_letter_that_the_topic_refuses_is_copied_without_its_bytes(job, errors):
    job.kafka.create_topic(errors, max_message_bytes=5000)
    job.connector["errors.topic"] = errors
    job.send("bad", "x" * 20_000, "worse", *events("a"))
    job.drain()
    copies = {context(record)["offset"]: record for record in job.kafka.read(errors)}
    assert [copies[offset].value() for offset in "012"] == [b"bad", b"", b"worse"]
    assert "too large" in context(copies["1"])["__oncesink.omitted"]
    assert job.letters()[1]["value"] == "x" * 20_000


def test_skipped_record_is_copied(job, errors):
    job.connector["errors"] = {"topic": errors, "on_reject": "stop"}
    job.send("bad")
    job.refusal()
    job.command("offsets skip", "--record", f"{job.topic}:0:0")
    job.drain()
    assert [record.value() for record in job.kafka.read(errors)] == [b"bad"]


def test_own_topic_is_refused(job):
    job.connector["errors.topic"] = job.topic
    assert "without end" in job.command("check", status=2).stderr

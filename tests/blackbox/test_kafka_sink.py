"""What the Kafka sink writes, what it refuses, and its ledger topic."""

import json
import random
import subprocess
import time

import pytest
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource
from job import events

from tests.harness import ROOT, unique, wait_for


def noise(size):
    return random.Random(size).randbytes(size)


def set_topic(kafka, topic, **settings):
    entries = [
        ConfigEntry(name.replace("_", "."), str(value), incremental_operation=AlterConfigOpType.SET)
        for name, value in settings.items()
    ]
    resource = ConfigResource("topic", topic, incremental_configs=entries)
    kafka.admin.incremental_alter_configs([resource])[resource].result(30)


def test_bytes_headers_and_timestamps_carry_over(kafka_job):
    job = kafka_job
    job.copy_bytes()
    headers = [("a", b"\0\xff"), ("empty", b""), ("null", None), ("a", b"again")]
    job.send(b"\0\xff", key=b"\xfe", headers=headers, timestamp=1234)
    job.send(b"", key=b"", timestamp=5678)
    job.send(None, key=b"gone", timestamp=9)
    job.drain()
    assert [(r.key(), r.value(), r.headers(), r.timestamp()[1]) for r in job.records()] == [
        (b"\xfe", b"\0\xff", headers, 1234),
        (b"", b"", None, 5678),
        (b"gone", None, None, 9),
    ]


def test_keys_partition_as_javas_producer_does(make_kafka_job):
    job = make_kafka_job(partitions=7)
    job.sink["key"] = "{{value.id}}"
    keys = [f"key-{i}" for i in range(50)] + ["é"]
    job.send(*events(keys))
    job.drain()

    by_java = job.kafka.create_topic(unique("java"), 7)
    flags = f"""--bootstrap-server {job.kafka.bootstrap} --topic {by_java}
        --reader-property parse.key=true"""
    tool = [ROOT / "tools/dev/kafka.sh", "tool", "ConsoleProducer", *flags.split()]
    subprocess.run(tool, input="".join(f"{key}\tv\n" for key in keys).encode(), check=True)
    ours, theirs = (
        {r.key(): r.partition() for r in job.kafka.read(topic)} for topic in (job.output, by_java)
    )
    assert len(ours) == len(keys)
    assert ours == theirs


def test_templates(kafka_job):
    job = kafka_job
    job.sink.update(key="{{value.user?}}", value={"n": "{{value.n}}", "say": "hi {{value.id}}"})
    job.send('{"id": "a\\"", "n": 9007199254740993, "user": 7}', {"id": "b", "n": [1]}, {"id": "c"})
    job.send(None)
    job.drain()
    assert [(r.key(), r.value()) for r in job.records()] == [
        (b"7", b'{"n":9007199254740993,"say":"hi a\\""}'),
        (None, b'{"n":[1],"say":"hi b"}'),
        (None, None),
    ]
    assert "sink.value: value.n is absent" in job.reasons()[2]


def test_a_list_in_a_string_stays_json_whatever_it_starts_with(kafka_job):
    kafka_job.sink["value"] = '[1, "{{value.id}}"]'
    kafka_job.send({"id": 'a", "b'})
    kafka_job.drain()
    assert kafka_job.values() == [[1, 'a", "b']]


def test_a_record_may_name_its_topic_but_not_any(kafka_job):
    job = kafka_job
    job.sink["topic"] = "{{value.to}}"
    names = [job.output, "absent", "no spaces", job.ledger, "__consumer_offsets", job.topic]
    job.send(*({"id": str(i), "to": name} for i, name in enumerate([*names, job.output])))
    job.drain()
    assert job.ids() == ["0", "6"]
    causes = ["does not exist", "is not a name", "is kept for", "is kept for", "without end"]
    assert all(
        cause in reason for cause, reason in zip(causes, job.reasons().values(), strict=True)
    )


@pytest.mark.parametrize("compression", ["none", "zstd"])
def test_record_too_large_is_a_letter_and_its_neighbours_land(make_kafka_job, compression):
    job = make_kafka_job(max_message_bytes=10_000)
    job.copy_bytes()
    job.sink["kafka"]["compression.type"] = compression
    small = [noise(3000 + i) for i in range(20)]
    job.send(*small[:10], noise(900_000), *small[10:])
    job.drain()
    assert [record.value() for record in job.records()] == small
    assert "too large" in job.reasons()[10]


def test_the_largest_record_that_fits_is_written(make_kafka_job):
    job = make_kafka_job(max_message_bytes=10_000)
    job.copy_bytes()
    job.send(*(b"x" * size for size in range(9920, 9940)))
    job.drain()
    largest = max(len(record.value()) for record in job.records())
    assert all("it takes" in reason for reason in job.reasons().values())
    with pytest.raises(RuntimeError, match="too large"):
        job.kafka.send(job.output, [b"x" * (largest + 1)])


def test_limit_that_is_lowered_while_running_rejects_only_what_is_too_large(kafka_job):
    job = kafka_job
    job.copy_bytes()
    job.start()
    job.send(b"first")
    job.await_rows(1)
    set_topic(job.kafka, job.output, max_message_bytes=10_000)
    small = [noise(3000 + i) for i in range(20)]
    job.send(*small, noise(20_000))
    job.await_read()
    job.await_markers()
    assert [record.value() for record in job.records()] == [b"first", *small]
    assert list(job.reasons()) == [21]


def test_what_the_broker_finds_invalid_is_a_letter(make_kafka_job, kafka):
    side = "difference" if kafka.is_before_4() else "after"
    job = make_kafka_job(cleanup_policy="compact", **{f"message.timestamp.{side}.max.ms": 60_000})
    future = int(time.time() * 1000) + 3_600_000
    job.send(*events("a"), key="k")
    job.send(*events("bc"), key="k", timestamp=future)
    job.send(*events("d"))
    job.send(*events("eb"), key="k")
    job.drain()
    assert [value["id"] for value in job.values()] == ["a", "e", "b"]
    reasons = job.reasons()
    assert "timestamp" in reasons[1] and "timestamp" in reasons[2]
    assert "has no key" in reasons[3]


def test_destination_is_checked_created_or_waited_for(kafka_job):
    job = kafka_job
    job.sink["topic"] = job.topic
    assert "without end" in job.refusal()
    job.sink["kafka"]["bootstrap.servers"] = job.kafka.bootstrap.replace("127.0.0.1", "127.1")
    assert "without end" in job.refusal()
    del job.sink["kafka"]["bootstrap.servers"]

    job.sink["topic"] = job.output = f"{job.name}-new"
    assert "create it, or set sink.create" in job.command("check", status=1).stdout
    job.sink.update(create=True, partitions=4)
    assert "will create" in job.command("check").stdout
    assert not any(job.name in name for name in job.kafka.admin.list_topics(timeout=30).topics)
    job.send(*events("a"))
    job.drain()
    assert len(job.kafka.admin.list_topics(timeout=30).topics[job.output].partitions) == 4

    del job.sink["create"], job.sink["partitions"]
    worker = job.start()
    worker.await_log("reading")
    job.kafka.delete_topic(job.output)
    job.send(*events("b"))
    worker.await_log("does not exist; retrying")
    job.kafka.create_topic(job.output)
    job.await_read()
    assert job.ids() == ["b"]
    assert job.letters() == []


@pytest.mark.parametrize(
    ("partitions", "policy", "cause"),
    [
        (3, "delete", "has cleanup.policy=delete"),
        (1, "compact,delete", "has cleanup.policy=compact,delete"),
        (1, "compact", "has too few partitions"),
    ],
)
def test_wrong_ledger_topic_is_refused(kafka_job, partitions, policy, cause):
    job = kafka_job
    job.kafka.create_topic(job.ledger, partitions, cleanup_policy=policy)
    job.send(*events("a"))
    assert cause in job.command("check", status=1).stdout
    assert cause in job.refusal()
    assert job.records() == []


def test_ledger_topic_that_is_missing_foreign_newer_or_cut(kafka_job):
    job = kafka_job
    job.connector["ledger.create"] = False
    assert "ledger.create is false" in job.refusal()
    job.kafka.create_topic(job.ledger, 3, cleanup_policy="compact")
    job.send(*events("a"))
    job.drain()

    job.kafka.send(job.ledger, [b"\x02\x00"], key="recipe#0", partition=0)
    assert "the ledger has format 2" in job.refusal()
    set_topic(job.kafka, job.ledger, cleanup_policy="delete")
    job.kafka.delete_records(job.ledger, 0, job.kafka.end(job.ledger))
    set_topic(job.kafka, job.ledger, cleanup_policy="compact")
    assert "has offsets, but the sink has no ledger" in job.refusal()
    job.kafka.send(job.ledger, ["text"], key="someone else's", partition=0)
    assert "is not a ledger's" in job.refusal()


def test_chunks_and_letters_are_split_to_fit_the_ledger_topic(kafka_job):
    job = kafka_job
    job.kafka.create_topic(job.ledger, 3, cleanup_policy="compact", max_message_bytes=5000)
    bad = "not JSON " + noise(30_000).hex()
    job.send(*events(range(5000)), bad)
    job.drain()
    job.send(*events(range(5001)))
    job.drain()
    assert job.ids() == sorted(map(str, range(5001)))
    assert [letter["value"] for letter in job.letters()] == [bad]

    job.command("ledger forget-ids", "--yes")
    newest = {r.key(): r.value() for r in job.kafka.read(job.ledger) if r.partition() == 1}
    assert len(newest) > 10
    assert set(newest.values()) == {None}


def test_compaction_removes_expired_chunks_and_keeps_the_positions(kafka_job):
    job = kafka_job
    job.dedup["ttl"] = "1s"
    worker = job.start()
    for round in range(5):
        job.send(*events(range(round * 1000, (round + 1) * 1000)))
        job.await_read()
    set_topic(job.kafka, job.ledger, max_compaction_lag_ms=200, delete_retention_ms=200)

    def chunk_bytes():
        # Only a segment that is no longer the newest is compacted.
        for partition in 0, 1:
            job.kafka.send(job.ledger, [None], key="other#0", partition=partition)
        return sum(len(r.value() or "") for r in job.kafka.read(job.ledger) if r.partition() == 1)

    wait_for(lambda: chunk_bytes() == 0, "the chunks to be compacted away")
    assert worker.terminate() == 0
    job.send(*events([5000]))
    job.drain()
    job.assert_each_once(5001)


def test_repairs_fence_a_running_worker(kafka_job):
    job = kafka_job
    job.start()
    job.send(*events("ab"))
    job.await_read()
    job.command("offsets reset", "--to", "1", "--redeliver", "--yes")
    job.await_rows(3)
    job.command("ledger forget-ids", "--yes")
    job.send(*events("a"))
    job.await_rows(4)
    assert [value["id"] for value in job.values()] == ["a", "b", "b", "a"]


def test_output_that_would_come_back_or_mix_with_letters_is_refused(kafka_job):
    job = kafka_job
    job.connector["errors.topic"] = job.output
    assert "is errors.topic too" in job.refusal()
    job.connector["errors.topic"] = job.ledger
    assert "kept for" in job.command("check", status=2).stderr
    del job.connector["errors.topic"], job.connector["topics"]
    job.connector["topics_regex"] = job.topic + ".*"
    job.sink.update(topic="{{topic}}.clean", create=True)
    assert "matches topics_regex" in job.refusal()


def test_a_regex_passes_over_the_ledger_and_the_error_topic(kafka_job):
    job = kafka_job
    del job.connector["topics"]
    job.connector.update(topics_regex=f"{job.topic}|.*{job.name}.*", errors={"topic": job.name})
    job.send(*events("a"), "bad")
    job.drain()
    job.drain()
    assert {partition["topic"] for partition in job.status()} == {job.topic}


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"topic": "a b"}, 'sink.topic: "a b" is not a name'),
        ({"key": "value.id"}, "write {{value.id}}"),
        ({"partitions": 3}, "sink.partitions: has no effect unless create"),
        ({"topic": "{{key}}", "create": True}, "sink.create: would let records"),
        ({"kafka": {"acks": 1}}, "sink.kafka.acks: must be all"),
        ({"kafka": {"enable.idempotence": False}}, "enable.idempotence: cannot be set"),
        ({"value": '{"a": {{value.a}}'}, "sink.value: with its holes filled"),
    ],
)
def test_config_problems(kafka_job, change, problem):
    kafka_job.sink.update(change)
    assert problem in kafka_job.command("check", "--offline", status=2).stderr


def test_status_needs_no_worker(kafka_job):
    job = kafka_job
    assert json.loads(job.command("status", "--json").stdout)["partitions"] == []
    job.send(*events("aab"))
    job.drain()
    assert [(p["position"], p["lag"], p["duplicates"]) for p in job.status()] == [(3, 0, 1)]

"""`verify` on Redis and Kafka, on sinks that cannot be read back, and beside a busy worker."""

import pytest
from job import events

from tests.harness import wait_for


def test_redis_strings(redis_job):
    job = redis_job
    job.use(command="set", key="a*[{{value.k}}]")
    job.redis.set("another", "application's")
    job.send(*[{"id": str(i), "k": i % 5} for i in range(10)], {"id": "1", "k": 1})
    job.drain()
    assert job.findings() == {}
    job.redis.delete("a*[1]")
    job.redis.mset({"a*[2]": "changed", "a*[77]": "extra"})
    assert job.findings(1) == {"missing": 1, "different": 1, "unexplained": 1}


def test_redis_hashes_with_versions_and_deletes(redis_job):
    job = redis_job
    job.use_without_dedup(command="hset", key="user:{{key}}", version="v")
    job.send_keyed(
        *[(k, {"v": 10, "name": "new", "city": "x"}) for k in "abcd"],
        ("a", {"v": 9, "name": "old"}),
        ("b", {"v": 11, "city": None}),
        ("d", None),
    )
    job.drain()
    assert job.findings() == {}
    job.redis.hset("user:a", "name", "old")
    job.redis.hset("user:b", "city", "x")
    job.redis.delete("user:c")
    job.redis.hset("user:d", "v", 1)
    assert job.findings(1) == {"missing": 1, "different": 3}
    assert "another value in name" in job.command("verify", status=1).stdout


def test_redis_fields_of_one_hash_beside_a_counter(redis_job):
    job = redis_job
    job.use(
        commands=[
            {"command": "hset", "key": "all", "field": "{{value.id}}"},
            {"command": "incrby", "key": "n"},
        ]
    )
    job.send(*events(range(1000)))
    job.drain()
    assert job.findings() == {}
    job.redis.hdel("all", "5")
    job.redis.hset("all", "6", "changed")
    assert job.findings(1) == {"missing": 1, "different": 1}


def test_a_hash_may_be_gone_by_the_ttl_of_another_command(redis_job):
    job = redis_job
    hset = {"command": "hset", "key": "k:{{value.id}}"}
    job.use(commands=[hset | {"ttl": "10ms"}, hset])
    job.send(*events("a"))
    job.drain()
    wait_for(lambda: not job.redis.exists("k:a"), "the key to expire")
    assert job.findings() == {"undecided": 1}


def test_a_redis_key_may_be_gone_once_its_ttl_has_passed(redis_job):
    job = redis_job
    job.use(command="set", key="k:{{value.id}}", ttl="{{value.ttl}}")
    job.send({"id": "short", "ttl": "10ms"}, {"id": "long", "ttl": "1h"})
    job.drain()
    wait_for(lambda: job.data_keys() == ["k:long"], "the key to expire")
    assert job.findings() == {"undecided": 1}
    job.redis.delete("k:long")
    assert job.findings(1) == {"missing": 1, "undecided": 1}


def test_kafka_records_are_counted(kafka_job):
    job = kafka_job
    job.send(*events([0, 1, 2, 1]), headers={"h": "1"})
    job.drain()
    assert job.findings() == {}
    second = job.records()[1]
    job.kafka.send(job.output, [second.value()], headers=second.headers())
    assert job.findings(1) == {"doubled": 1}
    job.kafka.delete_records(job.output, 0, 1)
    assert job.findings(1) == {"missing": 1, "doubled": 1}
    # A record cannot be changed in place, so one that differs takes the place of the deleted one.
    job.kafka.send(job.output, [{"id": "0", "partition": 0, "offset": 99}])
    assert job.findings(1) == {"missing": 1, "doubled": 1, "unexplained": 1}


def test_what_retention_may_have_taken_from_the_destination_is_undecided(make_kafka_job):
    job = make_kafka_job(retention_bytes="1000000000")
    job.send(*events(range(3)))
    job.drain()
    job.kafka.delete_records(job.output, 0, 2)
    assert job.findings() == {"undecided": 2}


def test_a_compacted_destination_is_compared_by_key(make_kafka_job):
    job = make_kafka_job(cleanup_policy="compact")
    job.copy_bytes()
    job.send_keyed(("a", "1"), ("a", "2"), ("b", "1"), ("c", "1"), ("c", None))
    job.drain()
    assert job.findings() == {}
    job.kafka.send(job.output, ["1"], key="a")
    job.kafka.send(job.output, [None], key="b")
    assert job.findings(1) == {"missing": 1, "different": 1}


def test_every_sink_has_its_counts_checked_and_its_messages_traced(any_job):
    job = any_job
    job.send(*events([1, 2, 1]), "not json")
    job.drain()
    report = job.verify()
    assert job.findings() == {} and report["checked"] == 4
    is_read_back = job.sink["type"] in (
        "postgres",
        "kafka",
        "clickhouse",
        "opensearch",
        "iceberg",
        "delta",
    )
    assert any("cannot be read back" in note for note in report["notes"]) != is_read_back
    assert [copy["outcome"] for copy in job.trace("--id", "1")] == ["written", "duplicate"]
    job.send(*events([3]))
    job.reset("--to", "latest")
    assert job.findings() == {"undecided": 1}


@pytest.mark.parametrize("kind", ["job", "redis_job", "kafka_job"])
def test_it_finds_nothing_while_a_busy_worker_writes(kind, request):
    job = request.getfixturevalue(kind)
    if kind == "redis_job":
        job.use(
            commands=[
                {"command": "set", "key": "last:{{partition}}", "value": "{{offset}}"},
                {"command": "hset", "key": "message:{{value.id}}"},
            ]
        )
    job.start().await_log("reading")
    checked = []
    with job.under_load():
        while len(set(checked)) < 4:
            report = job.verify()
            assert report["examples"] == []
            checked.append(report["checked"])

"""Which records are duplicates, and when IDs are forgotten."""

import time
from collections import Counter

import pytest
from job import events

from tests.harness import unique, wait_for

T0 = 1_700_000_000_000


def chunks(job):
    return job.db.one("SELECT count(*) FROM oncesink.chunks")


def test_failed_write_does_not_spend_the_id(job):
    job.db.run("""
        CREATE SEQUENCE attempts;
        CREATE FUNCTION fail_once() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            IF nextval('attempts') = 1 THEN RAISE 'disk full' USING ERRCODE = '53100'; END IF;
            RETURN NEW;
        END $$;
        CREATE TRIGGER fail_once BEFORE INSERT ON events FOR EACH ROW EXECUTE FUNCTION fail_once()""")
    job.send(*events([0, 0]))
    assert "disk full" in job.drain().stderr
    job.assert_each_once(1)


def test_rejected_record_does_not_spend_the_id(job):
    job.send({"id": "a", "n": -1}, {"id": "a", "n": 1}, {"id": "a", "n": 2}, {"id": "b", "n": -1})
    job.drain()
    job.send({"id": "b", "n": 3})
    job.drain()
    assert sorted(job.db.rows("SELECT id, n FROM events")) == [("a", 1), ("b", 3)]
    assert job.counts() == {"read": 5, "written": 2, "duplicates": 1, "filtered": 0, "rejected": 2}


@pytest.mark.parametrize(("policy", "outcome"), [("reject", "rejected"), ("pass", "written")])
def test_missing_ids_are_never_duplicates(job, policy, outcome):
    job.dedup["on_missing_id"] = policy
    job.send({"id": None, "n": 1}, {"id": None, "n": 2}, {"n": 3}, {"id": "", "n": 4})
    job.drain()
    assert job.counts()[outcome] == job.counts()["read"] == 4


def test_duplicates_do_not_extend_the_window(job):
    job.dedup["ttl"] = "10s"
    for second in 0, 6, 12:
        job.send({"id": "x", "n": second}, timestamp=T0 + second * 1000)
    job.drain()
    assert sorted(job.db.column("SELECT n FROM events")) == [0, 12]


def test_ids_keep_every_digit_and_ignore_quotes(job):
    job.send('{"id": 9007199254740992}', '{"id": 9007199254740993}', '{"id": "9007199254740993"}')
    job.drain()
    assert job.ids() == ["9007199254740992", "9007199254740993"]


def test_id_from_the_key_and_a_header(job):
    job.dedup["id"] = ["key.order", "headers.event-type"]
    for n, (order, kind) in enumerate([(1, "paid"), (1, "sent"), (2, "paid"), (1, "paid")]):
        job.send({"n": n}, key={"order": order}, headers={"event-type": kind})
    job.drain()
    assert sorted(job.db.column("SELECT n FROM events")) == [0, 1, 2]


@pytest.mark.parametrize(("scope", "rows"), [("partition", 4), ("topic", 2), ("connector", 1)])
def test_scopes(make_job, scope, rows):
    job = make_job(partitions=2)
    job.dedup["scope"] = scope
    job.connector["topics"].append(job.kafka.create_topic(unique("topic"), 2))
    for _ in range(2):
        for topic in job.connector["topics"]:
            for partition in 0, 1:
                job.send({"id": "x"}, topic=topic, partition=partition)
        job.drain()
        assert job.rows() == rows


@pytest.mark.parametrize("change", [{"id": "value.n"}, {"scope": "partition"}])
def test_changed_recipe_stops_until_the_ids_are_forgotten(job, change):
    job.send({"id": "a", "n": 1})
    job.drain()
    job.dedup.update(change)
    assert "oncesink ledger forget-ids" in job.refusal()
    job.command("ledger forget-ids", "--yes")
    job.send({"id": "a", "n": 1})
    job.drain()
    assert job.ids() == ["a", "a"]


def test_idle_topic_frees_its_state(job):
    job.dedup["ttl"] = "1s"
    job.send({"id": "x"}, timestamp=T0)
    job.start()
    job.await_rows(1)
    wait_for(lambda: chunks(job) == 0, "the chunk to expire")
    job.send({"id": "x"}, timestamp=T0)
    job.await_rows(2)
    assert job.counts()["duplicates"] == 0


def test_open_upstream_transaction_holds_expiry_back(make_job):
    job = make_job(partitions=2)
    job.dedup["ttl"] = "1s"
    sender = job.kafka.transactional()
    sender.producer.begin_transaction()
    sender.send(job.topic, {"id": "0"}, partition=1, timestamp=T0)
    sender.flush()
    job.send({"id": "0"}, timestamp=T0)
    job.sent += 1
    job.start()
    job.await_rows(1)
    overdue = time.time() + 5
    wait_for(lambda: chunks(job) == 0 or time.time() > overdue, "the TTL to pass several times")
    sender.producer.commit_transaction(60)
    job.await_read()
    job.assert_each_once(1)


def test_a_million_ids_expire_while_two_workers_write(make_job):
    job = make_job(partitions=2)
    job.dedup["scope"] = "partition"
    sender = job.kafka.sender(job.topic)
    for id in range(1_000_000):
        sender.send(job.topic, b'{"id":"%d"}' % id, partition=id % 2, timestamp=T0)
    sender.flush()
    job.sent = 1_000_000
    job.drain()
    old = job.db.column("SELECT id FROM oncesink.chunks")

    job.dedup["ttl"] = "3s"
    workers = [job.start(), job.start()]
    fresh = 0

    def write_and_see_expiry():
        nonlocal fresh
        for partition in 0, 1:
            job.send({"id": f"fresh-{fresh}"}, partition=partition)
        fresh += 1
        job.await_read()
        gone = not job.db.column("SELECT id FROM oncesink.chunks WHERE id = ANY(%s)", [old])
        return gone and len(set(job.owners())) == len(workers)

    wait_for(write_and_see_expiry, "the old chunks to go")
    job.send({"id": "0"}, timestamp=T0)
    job.await_read()
    assert job.counts()["written"] == job.rows() == 1_000_000 + 2 * fresh + 1


def test_small_chunks_are_merged_and_still_count(job):
    worker = job.start()
    for id in range(40):
        job.send({"id": str(id)})
        job.await_rows(id + 1)
    wait_for(lambda: chunks(job) < 8, "the merge")
    worker.kill()
    job.send(*events(range(40)))
    job.drain()
    job.assert_each_once(40)


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_many_topics_spread_over_workers(job, protocol):
    job.use_protocol(protocol)
    prefix = unique("spread")
    topics = [job.kafka.create_topic(f"{prefix}.{i}", 4) for i in range(6)]
    del job.connector["topics"]
    job.connector["topics_regex"] = prefix + r"\..*"
    workers = [job.start() for _ in range(2)]
    even = {worker.process.pid: 12 for worker in workers}
    wait_for(lambda: Counter(job.owners()) == even, "three topics each")
    for topic in topics:
        job.send({"id": topic}, topic=topic, partition=3)
    job.await_read()
    assert job.ids() == topics

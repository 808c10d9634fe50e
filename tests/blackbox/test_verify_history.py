"""`verify` raises no false alarm, whatever has happened to the topic and the ledger."""

import json
import random
import time

import pytest
from job import events, expire_ids


def mend(job, offset, value, *flags, partition=0):
    path = job.path.with_suffix(".value")
    path.write_text(json.dumps(value))
    job.command(
        "dead-letters replay",
        "--record",
        f"{job.topic}:{partition}:{offset}",
        "--value",
        path,
        *flags,
    )


@pytest.mark.parametrize("has_dedup", [True, False])
def test_a_later_start_is_undecided(job, has_dedup):
    if not has_dedup:
        del job.connector["dedup"]
    job.connector["start"] = "latest"
    job.send(*events(range(4)))
    job.drain()
    job.send(*events(range(4, 8)))
    job.drain()
    assert job.findings() == {"undecided": 4}
    assert "4 records were never read" in job.verify()["notes"][0]
    # Only a remembered ID proves that its record was in the part that was read.
    job.db.run("DELETE FROM events WHERE id = '6'")
    assert job.findings(int(has_dedup)) == (
        {"missing": 1, "undecided": 4} if has_dedup else {"undecided": 5}
    )


def test_rows_of_deleted_records_are_unexplained(job):
    job.send(*events(range(10)), *events([1]))
    job.drain()
    job.kafka.delete_records(job.topic, 0, 4)
    assert job.findings() == {"unexplained": 4}
    job.db.run("DELETE FROM events WHERE id = '6'; INSERT INTO events VALUES ('7'), ('7')")
    # The table has only one row more than was written, and a deleted record may explain the other.
    assert job.findings(1) == {"missing": 1, "doubled": 1, "unexplained": 4, "undecided": 1}
    job.kafka.delete_records(job.topic, 0, 11)
    assert job.findings() == {"unexplained": 11}


def test_after_the_ids_have_expired_the_counts_still_decide(make_job):
    job = make_job(partitions=2)
    job.dedup["ttl"] = "1s"
    now = int(time.time() * 1000)
    job.send(*events(range(6)), *events([1]), timestamp=now - 5000)
    job.send(*events([2]), partition=1, timestamp=now - 5000)
    job.send(*events([3]), timestamp=now - 3000)
    expire_ids(job)
    assert job.ids() == ["0", "1", "2", "3", "3", "4", "5"]
    assert job.findings() == {}
    job.db.run("DELETE FROM events WHERE id IN ('0', '2'); INSERT INTO events VALUES ('1')")
    assert job.findings(1) == {"missing": 2, "doubled": 1}


def test_a_copy_that_came_after_its_id_had_expired_is_undecided(job):
    job.dedup["ttl"] = "1s"
    now = int(time.time() * 1000)
    for _ in range(2):
        job.send(*events([1]), timestamp=now)
        expire_ids(job)
    assert job.ids() == ["1", "1"]
    assert job.findings() == {"undecided": 1}


def test_forgotten_ids_let_a_copy_through(job):
    job.send(*events([1]))
    job.drain()
    job.command("ledger forget-ids", "--yes")
    job.send(*events([1]))
    job.drain()
    assert job.findings() == {"undecided": 1}


def test_resets(job):
    job.send(*events(range(6)))
    job.drain()
    job.reset("--to", "2", "--keep-ids")
    assert job.findings() == {}
    job.drain()
    assert job.findings() == {}
    job.reset("--to", "4", "--redeliver")
    job.drain()
    assert job.findings() == {"undecided": 2}
    job.send(*events(range(6, 9)))
    job.reset("--to", "latest")
    assert job.findings() == {"undecided": 5}
    job.db.run("DELETE FROM events WHERE id = '5'; INSERT INTO events VALUES ('0')")
    assert job.findings(1) == {"missing": 1, "doubled": 1, "undecided": 4}


def test_letters_that_wait_and_those_that_are_replayed_purged_or_mended(job):
    job.send(*events("ab"), *events("cde", n=-1), *events("f", n="many"))
    job.drain()
    assert job.findings() == {}
    job.command("dead-letters purge", "--yes", "--record", f"{job.topic}:0:2")
    assert job.findings() == {"undecided": 1}
    job.db.run("ALTER TABLE events DROP CONSTRAINT events_n_check")
    job.command("dead-letters replay", "--record", f"{job.topic}:0:3")
    assert job.findings() == {"undecided": 1}
    mend(job, 4, {"id": "e", "n": 1})
    mend(job, 5, {"id": "f", "n": 9})
    job.drain()
    assert job.findings() == {"undecided": 2, "unexplained": 2}
    assert "2 dead letters took effect with a mended value" in job.verify()["notes"][0]
    job.db.run("DELETE FROM events WHERE id IN ('a', 'b', 'd')")
    assert job.findings(1)["missing"] >= 2


def test_a_mended_letter_excuses_no_more_rows_than_a_record_has(job):
    job.use_table("(k text PRIMARY KEY, n int)", each="value.items")
    items = [{"id": i, "items": [{"k": f"{i}{j}", "n": 1} for j in "xy"]} for i in "abc"]
    job.send(*items, {"id": "d", "items": [{"k": "dx", "n": "one"}]})
    job.drain()
    mend(job, 3, {"id": "d", "items": [{"k": "dx", "n": 1}]})
    job.drain()
    job.db.run("UPDATE t SET n = 7")
    assert job.findings(1) == {"different": 4, "undecided": 2, "unexplained": 1}
    assert "look at both" in job.command("verify", status=1).stdout


def test_the_rows_of_a_dropped_table_that_records_name_are_missing(job):
    job.db.run("CREATE TABLE x (id text PRIMARY KEY); CREATE TABLE y (LIKE x INCLUDING ALL)")
    job.sink["table"] = "{{value.kind}}"
    job.send(*events("a", kind="x"), *events("bc", kind="y"), *events("d", kind="z"))
    job.drain()
    assert job.findings() == {}
    job.db.run("DROP TABLE y")
    assert job.findings(1) == {"missing": 2}


def test_under_compaction_a_later_record_that_is_not_delivered_hides_no_damage(job):
    job.use_table("(id text PRIMARY KEY, n int CHECK (n > 0))")
    job.dedup["id"] = ["value.id", "value.n"]
    job.connector["compact"] = {"every": "10s", "by": "value.id"}
    job.send(*events("ab", n=1))
    job.drain()
    job.send(*events("a", n=-1))
    job.drain()
    job.send(*events("b", n=2))
    assert job.findings() == {}
    job.db.run("UPDATE t SET n = 7")
    assert job.findings() == {"undecided": 2}


def test_a_bad_record_that_compaction_replaced_does_not_explain_a_purged_letter(job):
    job.use_table("(id text PRIMARY KEY, n int CHECK (n > 0))")
    job.connector["compact"] = {"every": "10s", "by": "value.id"}
    job.send(*events("a", n="many"), *events("a", n=1), *events("b", n=-1))
    job.drain()
    assert [letter["offset"] for letter in job.letters()] == [2]
    job.command("dead-letters purge", "--yes")
    assert job.findings() == {"undecided": 1}


def test_a_replayed_letter_may_overwrite_a_later_row(job):
    job.use_table("(id int PRIMARY KEY, n int CHECK (n > 0))")
    job.send({"id": 1, "n": -1}, {"id": 1, "n": 2})
    job.drain()
    job.db.run("ALTER TABLE t DROP CONSTRAINT t_n_check")
    job.command("dead-letters replay")
    job.drain()
    assert job.db.one("SELECT n FROM t") == -1
    assert job.findings() == {"undecided": 1}


def test_a_deleted_record_of_another_partition_may_have_overwritten_a_row(make_job):
    job = make_job(partitions=2)
    job.use_table("(id int PRIMARY KEY, v text)")
    job.send({"id": 1, "v": "first"})
    job.drain()
    job.send({"id": 1, "v": "second"}, partition=1)
    job.drain()
    job.kafka.delete_records(job.topic, 1, 1)
    assert job.findings() == {"undecided": 1}


def test_a_recreated_topic(job):
    job.send(*events(range(4), n=1))
    job.drain()
    job.kafka.delete_topic(job.topic)
    job.kafka.create_topic(job.topic)
    job.send(*events(range(6), n=2))
    assert job.findings() == {"unexplained": 4}
    job.reset("--to", "earliest")
    job.drain()
    assert job.findings().keys() == {"undecided", "unexplained"}


def test_aborted_records_are_not_expected(job):
    del job.connector["dedup"]
    sender = job.kafka.transactional()
    for i in range(4):
        sender.producer.begin_transaction()
        sender.send(job.topic, {"id": str(i)})
        sender.flush()
        (sender.producer.abort_transaction if i % 2 else sender.producer.commit_transaction)(30)
    job.drain()
    assert job.findings() == {}
    job.db.run("DELETE FROM events WHERE id = '0'")
    assert job.findings(1) == {"missing": 1}


TABLES = {
    "appended": ("(id text, k int, v int CHECK (v <> 0), w int)", {"mode": "insert"}),
    "upserted": ("(k int PRIMARY KEY, id text, v int CHECK (v <> 0), w int)", {}),
    "versioned": ("(k int PRIMARY KEY, id text, v int CHECK (v <> 0), w int)", {"version": "v"}),
    "first wins": (
        "(k int PRIMARY KEY, id text, v int CHECK (v <> 0), w int)",
        {"mode": "insert_ignore"},
    ),
    "soft": (
        "(k int PRIMARY KEY, id text, v int CHECK (v <> 0), w int, gone bool)",
        {"soft_delete": "gone"},
    ),
}


def live_a_random_life(job, seed, steps):
    rng = random.Random(seed)
    definition, sink = rng.choice(list(TABLES.values()))
    job.use_table(definition, **sink)
    if rng.random() < 0.8:
        scope = rng.choice(["topic", "partition"])
        job.connector["dedup"] = {
            "id": "value.id",
            "ttl": rng.choice(["1h", "50ms"]),
            "scope": scope,
        }
    if rng.random() < 0.2:
        job.connector["compact"] = {"every": "10s", "by": "key"}
    spreads = rng.random() < 0.5

    def send():
        sender = job.kafka.sender(job.topic)
        for _ in range(25):
            k = rng.randrange(20)
            value = {"id": str(rng.randrange(60)), "k": k, "v": rng.choice([*range(9), "bad"])}
            value |= {"w": rng.randrange(3)} if rng.random() < 0.5 else {}
            partition = rng.randrange(2) if spreads else k % 2
            sender.send(job.topic, None if rng.random() < 0.1 else value, k, partition=partition)
        sender.flush()

    def reset():
        partition = rng.choice(job.status())
        first = deleted[partition["partition"]]
        to = rng.randint(first, job.kafka.end(job.topic, partition["partition"]))
        flags = ["--topic", job.topic, "--partition", partition["partition"], "--to", to]
        job.reset(*flags, rng.choice(["--redeliver", "--keep-ids"]))

    def delete_records():
        partition = rng.choice(job.status())
        index = partition["partition"]
        deleted[index] = rng.randint(deleted[index], partition["position"])
        job.kafka.delete_records(job.topic, index, deleted[index])

    def mend_one():
        for letter in job.letters()[:1]:
            value = {"id": "other", "k": rng.randrange(20), "v": rng.randint(1, 9)}
            mend(job, letter["offset"], value, "--force", partition=letter["partition"])

    def replay():
        job.db.run("ALTER TABLE t DROP CONSTRAINT IF EXISTS t_v_check")
        job.command("dead-letters replay", "--force")

    def purge():
        job.command("dead-letters purge", "--yes", "--search", rng.choice(["bad", "check"]))

    deleted = [0, 0]
    send()
    job.drain()
    for _ in range(steps):
        step = rng.choice([send, send, reset, delete_records, mend_one, replay, purge])
        print(step.__name__)
        step()
        if rng.random() < 0.7:
            job.drain()
        assert not job.findings().keys() & {"missing", "doubled", "different"}


@pytest.mark.parametrize(
    "seed", [*range(3), *(pytest.param(n, marks=pytest.mark.slow) for n in range(3, 60))]
)
def test_no_history_gives_a_false_alarm(make_job, seed):
    live_a_random_life(make_job(partitions=2), seed, steps=6)

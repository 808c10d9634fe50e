"""The newest record wins, also through compaction and around a snapshot."""

import pytest
from test_envelopes import event

HOLD = {"every": "1h", "by": "key"}


@pytest.mark.parametrize(
    ("type", "versions", "kept", "written"),
    [
        ("int", [5, 3], 0, 2),
        ("int", [5, 3, 4], 0, 2),
        ("int", [-1, 9, 10, 10], 3, 1),
        ("text", ["9", "10"], 0, 2),
        ("timestamptz", ["2024-10-04T12:00Z", "2024-10-04T13:00+02"], 0, 2),
        ("timestamptz", ["2024-10-04T12:00Z", "2024-10-05T09:00Z"], 1, 1),
    ],
)
def test_compaction_keeps_the_highest_version(job, type, versions, kept, written):
    job.use_table(f"(k text PRIMARY KEY, n int, v {type})", version="v")
    job.connector["compact"] = HOLD
    job.send(*({"n": n, "v": v} for n, v in enumerate(versions)), key="a")
    job.drain()
    assert (job.db.column("SELECT n FROM t"), job.counts()["written"]) == ([kept], written)


@pytest.mark.parametrize(
    ("sink", "rows"),
    [
        ({"on_tombstone": "ignore"}, [("a", 2, None)]),
        ({"mode": "insert"}, [("a", 2, None)]),
        ({"soft_delete": "gone"}, [("a", 2, True)]),
        ({}, []),
    ],
)
def test_a_tombstone_replaces_a_write_only_if_it_undoes_it(job, sink, rows):
    job.use_table("(k text PRIMARY KEY, n int, gone boolean)", **sink)
    job.connector["compact"] = HOLD
    job.send({"n": 1}, {"n": 2}, None, key="a")
    job.drain()
    assert job.db.rows("TABLE t") == rows


def test_a_write_does_not_replace_the_delete_that_makes_room_for_it(job):
    job.use_table("(k text PRIMARY KEY, n int)", mode="insert_ignore")
    job.db.run("INSERT INTO t VALUES ('a', 1)")
    job.connector["compact"] = HOLD
    job.send(None, {"n": 2}, key="a")
    job.drain()
    assert job.db.rows("TABLE t") == [("a", 2)]


def test_compaction_and_redis(redis_job):
    job = redis_job
    paid = {"field": "value.paid", "exists": True}
    job.use_without_dedup(
        commands=[
            {"command": "hset", "key": "{{key}}", "version": "v", "on_tombstone": "ignore"},
            {"command": "set", "key": "paid:{{key}}", "filter": paid, "on_tombstone": "ignore"},
        ]
    )
    job.connector["compact"] = HOLD
    job.send({"v": 5}, {"v": 3}, key="a")
    job.send({"v": 1, "paid": 1}, {"v": 2}, key="b")
    job.send({"v": 1}, {"v": 2}, None, key="c")
    job.drain()
    assert [job.redis.hget(key, "v") for key in "abc"] == ["5", "2", "2"]
    assert job.redis.exists("paid:b")
    assert job.counts()["written"] == 5


def test_compaction_and_an_endpoint_that_takes_no_tombstones(http_job):
    http_job.connector["compact"] = HOLD
    http_job.send({"id": "1"}, {"id": "2"}, None, key="a")
    http_job.drain()
    assert http_job.ids() == ["2"]


def test_compaction_and_a_sink_of_ones_own_that_ignores_a_record(sqlite_job):
    sqlite_job.connector["compact"] = HOLD
    sqlite_job.send({"id": "1"}, None, key="a")
    sqlite_job.send({"id": "2"}, {"id": "3"}, key="b")
    sqlite_job.drain()
    assert sqlite_job.ids() == ["1", "3"]


@pytest.mark.parametrize("lsn", ["bigint", "bigint NOT NULL"])
def test_a_snapshots_position_holds_back_no_change(job, lsn):
    job.use_table(f"(id int PRIMARY KEY, n int, lsn {lsn})", version="lsn")
    job.sink["columns"] = {"lsn": "envelope.source.lsn"}
    job.connector["envelope"] = "debezium"
    # By row: each event's operation and LSN, and which of them must stand.
    stories = [
        ([("r", 500), ("u", 400)], 1),
        ([("u", 600), ("r", 500)], 0),
        ([("u", 400), ("r", 500), ("u", 300)], 1),
        ([("u", 400), ("r", None), ("u", 300)], 1),
        ([("r", None), ("u", 400)], 1),
        ([("u", 400), ("u", 300)], 0),
    ]
    for id, (changes, _) in enumerate(stories):
        job.send(*(event(op, {"id": id, "n": n}, lsn=at) for n, (op, at) in enumerate(changes)))
    job.drain()
    assert job.db.column("SELECT n FROM t ORDER BY id") == [n for _, n in stories]


def test_a_flattened_snapshots_position_holds_back_no_change(job):
    job.use_table("(id int PRIMARY KEY, __op text, __lsn bigint)", version="__lsn")
    job.send({"id": 1, "__op": "r", "__lsn": 500}, {"id": 1, "__op": "u", "__lsn": 400})
    job.drain()
    assert job.db.rows("TABLE t") == [(1, "u", 400)]

"""A delete finds the row that its write made, or is rejected."""

import json

import pytest
from test_envelopes import event, with_schema

OID = "596e275826f08b2730779e1f"


def replica(job, definition, **sink):
    job.use_table(definition, **sink)
    job.connector |= {"envelope": "debezium", "errors.on_reject": "dead_letter"}


def table(job):
    return job.db.rows("SELECT * FROM t ORDER BY 1")


@pytest.mark.parametrize("key", [lambda n: n, lambda n: {"id": n}, lambda n: {"customer": n}])
@pytest.mark.parametrize("selector", [None, "value.id", "envelope.after.id"])
def test_a_topic_keyed_by_another_column(job, key, selector):
    replica(job, "(id int PRIMARY KEY, customer int)", columns=selector and {"id": selector})
    first, second = {"id": 1, "customer": 2}, {"id": 2, "customer": 7}
    job.send_keyed(
        (key(2), event("c", first)),
        (key(7), event("c", second)),
        (key(2), event("d", before=first)),
    )
    job.drain()
    assert (table(job), job.reasons()) == ([(2, 7)], {})


def test_a_column_that_only_the_row_before_has(job):
    replica(job, "(id int, region int, note text, PRIMARY KEY (id, region))")
    job.db.run(
        "INSERT INTO t VALUES (1, 0, 'a'), (1, 5, 'b'), (2, 0, 'c'), (3, 0, 'd'), (4, 5, 'e')"
    )
    job.send_keyed(
        ({"id": 1}, event("d", before={"id": 1, "region": 5, "note": None})),
        ({"id": 2}, event("d", before={"id": 2, "region": 0, "note": "c"})),
        # So Debezium fills in a NOT NULL column that Postgres has not logged.
        ({"id": 3}, event("d", before={"id": 3, "region": 0, "note": ""})),
        # A column that has a default gets that, and makes the row look whole.
        ({"id": 4}, event("d", before={"id": 4, "region": 0, "note": "new"})),
    )
    job.drain()
    assert table(job) == [(1, 0, "a"), (3, 0, "d"), (4, 5, "e")]
    assert all("REPLICA IDENTITY FULL" in job.reasons()[offset] for offset in (2, 3))


def test_a_bare_key_does_not_stand_in_for_a_column_that_the_source_has_not_logged(job):
    replica(job, "(id int, customer int PRIMARY KEY)")
    job.db.run("INSERT INTO t VALUES (1, 2), (2, 1)")
    job.send_keyed((1, event("d", before={"id": 1, "customer": None})))
    job.drain()
    assert len(table(job)) == 2
    assert "key column customer" in job.reasons()[0]


@pytest.mark.parametrize("selector", ['value._id["$oid"]', "value._id"])
@pytest.mark.parametrize("has_schema", [True, False])
def test_mongodb(job, selector, has_schema):
    replica(job, "(id text PRIMARY KEY, n int)", columns={"id": selector})
    job.connector["format.json_fields"] = None if has_schema else "value"
    document = {"type": "string", "name": "io.debezium.data.Json"}

    def change(op, oid):
        after = json.dumps({"_id": {"$oid": oid}, "n": 1}) if op == "c" else None
        value = event(op, after, connector="mongodb")
        key = {"id": json.dumps({"$oid": oid})}
        return key, with_schema(value, after=document) if has_schema else value

    job.send_keyed(change("c", OID), change("c", OID[::-1]), change("d", OID))
    job.drain()
    assert (table(job), job.reasons()) == ([(OID[::-1], 1)], {})


def test_mongodbs_key_does_not_stand_in_for_another_field(job):
    replica(job, "(id text PRIMARY KEY)", columns={"id": "value.number"})
    job.send_keyed(({"id": "5"}, event("d", connector="mongodb")))
    job.drain()
    assert "key column id" in job.reasons()[0]


def test_flinks_events_have_no_source_and_no_key(job):
    replica(job, "(id int PRIMARY KEY)")
    job.send(
        *({"before": None, "after": {"id": id}, "op": "c"} for id in (1, 2)),
        {"before": {"id": 1}, "after": None, "op": "d"},
    )
    job.drain()
    assert table(job) == [(2,)]


def test_a_table_that_the_row_names(job):
    replica(job, "(id int PRIMARY KEY)", table="t{{value.suffix?}}")
    job.db.run("CREATE TABLE t2 (LIKE t INCLUDING ALL); INSERT INTO t VALUES (1), (2)")
    row = {"id": 1, "suffix": "2"}
    job.send_keyed(
        ({"id": 1}, event("c", row)),
        ({"id": 1}, event("d", before=row)),
        ({"id": 2}, event("d", before={"id": 2, "suffix": None})),
    )
    job.drain()
    assert (table(job), job.db.rows("TABLE t2")) == ([(1,), (2,)], [])
    assert "sink.table" in job.reasons()[2]


# The table's key, the sink's keys, and a write as its key, value and headers.
MISLEADING = {
    "another column": ("id int", {}, 2, {"id": 1}, {}),
    "a field of the same name": ("id int", {}, {"id": 2}, {"id": 1}, {}),
    "a selector": ("id int", {"columns": {"id": "value.a.b"}}, 2, {"a": {"b": 1}}, {}),
    "a header": ("id int", {"columns": {"id": "headers.id"}}, 2, {"n": 0}, {"id": "1"}),
    "a serial": ("id serial", {"mode": "insert", "on_tombstone": "delete"}, 2, {"n": 0}, {}),
    "Connect's text of a struct": ("id text", {}, "Struct{id=1}", {"id": "1"}, {}),
}


@pytest.mark.parametrize("case", MISLEADING)
def test_a_tombstone_whose_key_is_not_the_rows(job, case):
    column, sink, key, value, headers = MISLEADING[case]
    job.use_table(f"({column} PRIMARY KEY, n int)", **sink)
    job.db.run("INSERT INTO t VALUES ('2')")
    job.send(value, key=key, headers=headers)
    job.send(None, key=key)
    job.drain()
    assert [str(id) for id, _ in table(job)] == ["1", "2"]
    assert f"not keyed as the table is: record {job.topic}:0:0" in job.reasons()[1]


def test_such_a_tombstone_is_still_rejected_under_compaction_and_in_a_replay(job):
    job.use_table("(id int PRIMARY KEY)")
    job.db.run("INSERT INTO t VALUES (2)")
    job.connector["compact"] = {"every": "1h", "by": "key"}
    job.send({"id": 1}, None, key=2)
    job.drain()
    job.command("dead-letters replay")
    job.drain()
    assert (table(job), list(job.reasons())) == ([(2,)], [1])

    job.sink["columns"] = {"id": "key"}
    job.command("dead-letters replay")
    job.drain()
    assert (table(job), job.reasons()) == ([], {})


def test_a_key_that_could_find_no_row_misleads_nobody(job):
    job.use_table("(id int PRIMARY KEY)")
    job.send_keyed(("legacy", {"id": 1}), (1, None))
    job.drain()
    assert (table(job), job.reasons()) == ([], {})


def test_a_row_before_that_parses_to_null(job):
    replica(job, "(id int PRIMARY KEY)")
    job.db.run("INSERT INTO t VALUES (1)")
    job.connector["format.json_fields"] = "value"
    job.send(event("d", before="null"), key={"id": 1})
    job.drain()
    assert table(job) == []


@pytest.mark.parametrize(
    ("column", "selector", "key", "value"),
    [
        ("id int", None, "007", {"id": 7}),
        ("id numeric", None, "7.0", {"id": 7}),
        ("id uuid", None, "A0" * 16, {"id": "a0" * 16}),
        ("id bytea", None, b"\xff", {"id": "/w=="}),
        ("id int", "value.number", {"id": 9, "number": 7}, {"number": 7}),
        ("id int", "value.a.b", {"a": {"b": 7}}, {"a": {"b": 7}}),
        ("id int", "key.other", {"other": 7, "id": 9}, {"id": 8}),
    ],
)
def test_a_tombstone_whose_key_is_the_rows(job, column, selector, key, value):
    job.use_table(f"({column} PRIMARY KEY)", columns=selector and {"id": selector})
    job.send(value, None, key=key)
    job.drain()
    assert (table(job), job.counts()["written"]) == ([], 2)


def test_a_key_that_differs_from_record_to_record(job):
    job.use_table("(id bigint PRIMARY KEY, n int)", columns={"id": "offset"})
    job.send({"n": 1}, None, key="a")
    job.drain()
    assert "a delete differs from the write" in job.reasons()[1]


def test_redis_deletes_no_other_key(redis_job):
    job = redis_job
    job.use_without_dedup(key="{{key}}:{{timestamp}}")
    job.send({"n": 1}, None, key="a")
    job.drain()
    assert "a delete differs from the write" in job.reasons()[1]


def test_http_deletes_no_other_resource(http_job):
    job = http_job
    del job.connector["dedup"]
    job.sink |= {"url": job.sink["url"] + "/orders/{{value.id?}}", "on_tombstone": "send"}
    job.send({"id": 1}, None, key="a")
    job.drain()
    assert [request.method for request in job.requests] == ["POST"]
    assert "tombstone" in job.reasons()[1]


def test_kafka_deletes_no_other_key(kafka_job):
    job = kafka_job
    del job.connector["dedup"]
    job.sink["key"] = "order-{{value.id?}}"
    job.send({"id": 1}, None, key="a")
    job.drain()
    assert "tombstone" in job.reasons()[1]


def test_a_change_event_that_is_copied_whole_may_be_keyed_by_anything(kafka_job):
    job = kafka_job
    del job.connector["dedup"]
    job.connector["envelope"] = "debezium"
    job.sink |= {"key": "{{envelope.source.lsn}}", "value": None}
    job.send(event("d", before={"id": 1}, lsn=5), key={"id": 1})
    job.drain()
    assert job.counts()["written"] == 1

"""A mapping that finds nothing says so, and what an event lacks is left alone."""

import json

import pytest
from test_envelopes import MARKER, b64, event, with_schema

ORDER = json.dumps({"id": "e-1", "total": 9.5})


def test_a_value_that_is_a_string_of_json(job):
    job.use_table("(id int PRIMARY KEY, total numeric)", columns={"total": "value.total"})
    job.send_keyed(("1", json.dumps(ORDER)), ("2", json.dumps("no document")), ("3", "7"))
    job.drain()
    reasons = job.reasons()
    assert "value is a string" in reasons[0] and "format.json_fields" in reasons[0]
    assert "format.json_fields" in reasons[1]
    assert "not an object" in reasons[2]
    assert job.db.rows("TABLE t") == []

    job.connector["format.json_fields"] = ["value"]
    job.sink["columns"]["id"] = "key"
    job.command("dead-letters replay")
    job.drain()
    assert job.db.rows("TABLE t") == [(1, 9.5)]
    assert "value, which format.json_fields names: not valid JSON" in job.reasons()[1]


@pytest.mark.parametrize("place", ["columns", "statement", "filter", "dedup.id"])
def test_a_field_that_is_a_string_of_json(job, place):
    job.db.run("CREATE TABLE t (total numeric)")
    job.sink |= {"table": "t", "columns": {"total": "value.payload.total"}}
    job.dedup |= {"id": "value.payload.id" if place == "dedup.id" else "key"}
    job.dedup["on_missing_id"] = "pass"
    if place != "columns":
        job.sink["columns"] = {"total": "offset"}
    if place == "filter":
        job.connector["filter"] = {"field": "value.payload.total", "equals": 9.5}
    if place == "statement":
        del job.sink["table"], job.sink["columns"]
        job.sink |= {"mode": "sql", "statement": "INSERT INTO t VALUES ({{value.payload.total?}})"}
    job.send({"payload": ORDER}, key="a")
    job.drain()
    assert "add value.payload to format.json_fields" in job.reasons()[0]

    job.connector["format.json_fields"] = "value.payload"
    job.send({"payload": ORDER}, {"payload": json.loads(ORDER)}, key="a")
    job.drain()
    assert job.db.column("TABLE t") == [9.5 if place in ("columns", "statement") else 1]


def test_parsing_what_an_id_is_made_of_needs_consent(job):
    job.dedup["id"] = "value.pad"
    job.send({"pad": ORDER})
    job.drain()
    job.connector["format.json_fields"] = "value.pad"
    assert "format.json_fields has changed what it picks" in job.refusal()


def test_only_a_string_that_is_plainly_json_is_a_fault(job):
    job.use_table("(id int PRIMARY KEY, total numeric)", columns={"total": "value.payload.total"})
    job.connector["filter"] = [
        {"field": "value.payload.test", "exists": False},
        {"field": "value.id", "equals": 0, "not": True},
    ]
    text = [ORDER, "[deleted]", "[1] first", "{name}"]
    documents = [json.dumps(ORDER), "\ufeff" + ORDER, ORDER[:10], "[1, 2]", '[{"a": 1}]']
    job.send(*({"id": id, "payload": payload} for id, payload in enumerate(text + documents)))
    job.drain()
    assert job.db.column("SELECT id FROM t ORDER BY id") == [1, 2, 3]
    assert list(job.reasons()) == [4, 5, 6, 7, 8]


def test_json_fields_inside_each_other_in_the_key_and_in_text(http_job):
    job = http_job
    job.connector["format"] = {"value": "text", "json_fields": ["value.list[1]", "key", "value"]}
    job.dedup["id"] = "key.id"
    job.send({"list": ["[1]", "[2.50]"]}, key=json.dumps(ORDER))
    job.drain()
    assert [request.body for request in job.requests] == [b'{"list":["[1]",[2.50]]}']


def test_json_fields_are_of_the_key_or_the_value(job):
    job.connector["format.json_fields"] = "headers.a"
    assert "must start with value or key" in job.command("check", "--offline", status=2).stderr


def test_a_field_that_nearly_matches_a_column(job):
    job.use_table("(order_id serial PRIMARY KEY, n int, total int, due int)")
    job.sink["columns"] = {"total": "value.totl", "due": "value.due_on"}
    job.send({"orderId": 7, "n": 1, "total": 2})
    log = job.drain().stderr
    assert "column order_id nearly matches: to fill it, set sink.columns.order_id to value.orderId" in log  # fmt: skip
    assert "sink.columns.total is value.totl" in log and "it has value.total" in log
    assert "due" not in log


@pytest.mark.parametrize("binary", ["base64", "hex"])
def test_a_flattened_row_with_a_marker(job, binary):
    job.use_table("(id int PRIMARY KEY, n int, body text, raw bytea, words text[])")
    job.connector |= {"format.binary": binary, "compact": {"every": "1h", "by": "value.id"}}
    spell = bytes.hex if binary == "hex" else b64
    unchanged = {"id": 1, "n": 2, "body": MARKER, "raw": spell(MARKER.encode()), "words": [MARKER]}
    job.send(
        {"id": 1, "n": 1, "body": "long", "raw": spell(b"long"), "words": ["long"]},
        unchanged,
        unchanged | {"id": 2, "__op": "c"},
    )
    job.drain()
    assert job.db.rows("TABLE t") == [(1, 2, "long", b"long", ["long"])]
    assert "REPLICA IDENTITY FULL" in job.reasons()[2]


def test_a_marker_in_an_event_that_is_read_with_no_envelope(job):
    job.use_table("(id int PRIMARY KEY, body text)", columns={"body": "value.after.body"})
    job.connector |= {"unavailable_value": "?toast?", "compact": {"every": "1h", "by": "key"}}
    job.send(event("c", {"body": "long"}), event("u", {"body": "?toast?"}), key=1)
    job.drain()
    assert job.db.rows("TABLE t") == [(1, "long")]


def test_a_flattened_row_with_a_marker_in_redis(redis_job):
    job = redis_job
    job.use_without_dedup(command="hset", key="row")
    job.send({"n": 1, "body": "long"}, {"n": 2, "body": MARKER})
    job.drain()
    assert job.redis.hgetall("row") == {"n": "2", "body": "long"}


def test_a_flattened_row_is_forwarded_whole(http_job):
    row = {"id": "1", "body": MARKER, "__op": "c"}
    http_job.send(row)
    http_job.drain()
    assert [request.json for request in http_job.requests] == [row]


def test_fingerprints_of_mended_values_stay_as_the_first_release_made_them(job):
    def typed(value, type, **schema):
        return with_schema({"id": value}, id={"type": type} | schema)

    unsigned = {"__debezium.source.column.type": "BIGINT UNSIGNED"}
    pinned = {
        typed(-1, "int64", parameters=unsigned): "264866236796505d602a5c6d",
        typed(
            "BQ==", "bytes", name="io.debezium.data.Bits", parameters={"length": "8"}
        ): "3eb9094b8d03595c5ada7695",
        typed(
            '{"a": 1}', "string", name="io.confluent.connect.jdbc.data.Json"
        ): "e4b4a38a171611d372859f95",
        typed(6666305, "int32", name="io.debezium.time.Date"): "27acff5e6ad4cb9a23d78020",
        typed(-90_000_000, "int64", name="io.debezium.time.MicroTime"): "5c9a0213caba58fbeb693412",
        json.dumps({"id": MARKER, "n": 1}): "a717036a12c9d7062b43a7b4",
        json.dumps({"id": {"$numberLong": "5"}}): "806094488d8e0616a141c925",
        json.dumps({"id": "POSITIVE_INFINITY"}): "cef4c6e11f9c6cf02e6b8705",
    }
    job.dedup["id"] = "value"
    job.db.run("ALTER TABLE events ADD CHECK (false)")
    job.send(*pinned)
    job.drain()
    stored = "SELECT encode(fingerprint, 'hex') FROM oncesink.dead_letters ORDER BY record_offset"
    assert job.db.column(stored) == list(pinned.values())

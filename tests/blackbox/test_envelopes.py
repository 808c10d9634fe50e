"""Debezium's events, Connect's envelope and CloudEvents, written by hand."""

import base64
import json

import pytest

MARKER = "__debezium_unavailable_value"


def b64(data):
    return base64.b64encode(data).decode()


def event(op, after=None, before=None, lsn=None, **source):
    source = {"connector": "postgresql", "name": "shop", "table": "t", "lsn": lsn} | source
    return {"before": before, "after": after, "op": op, "source": source}


def with_schema(payload, **fields):
    fields = [{"field": name} | type for name, type in fields.items()]
    return json.dumps(
        {"schema": {"type": "struct", "fields": fields}, "payload": payload}, separators=",:"
    )


@pytest.fixture
def replica(job):
    job.use_table("(id int PRIMARY KEY, n int, body text, doc jsonb, raw bytea, words text[])")
    job.connector |= {"envelope": "debezium", "dedup": {"id": "auto", "ttl": "1h"}}
    return job


def test_toast_marker_leaves_the_column_alone(replica):
    whole = {
        "id": 1,
        "n": 1,
        "body": "long",
        "doc": '{"a": 1}',
        "raw": b64(b"long"),
        "words": ["long"],
    }
    unchanged = {
        "id": 1,
        "n": 2,
        "body": MARKER,
        "doc": MARKER,
        "raw": b64(MARKER.encode()),
        "words": [MARKER],
    }
    replica.sink["columns"] = {"body": "envelope.after.body"}
    replica.connector["compact"] = {"every": "1h", "by": "key"}
    replica.send(event("c", whole), event("u", unchanged), key={"id": 1})
    replica.drain()
    assert replica.db.rows("SELECT * FROM t") == [(1, 2, "long", {"a": 1}, b"long", ["long"])]


def test_key_change_that_would_lose_a_large_column_stops_the_connector(replica):
    replica.send(event("c", {"id": 2, "body": MARKER}), key={"id": 2})
    assert "REPLICA IDENTITY FULL" in replica.refusal()


def test_deletes(replica):
    replica.db.run("INSERT INTO t (id) SELECT generate_series(1, 5)")
    replica.connector["errors.on_reject"] = "dead_letter"
    replica.send_keyed(
        ({"id": 1}, event("d", before={"id": 1, "n": 0})),
        ({"id": 2}, event("d", before={"id": 2})),
        ({"id": 2}, None),
        (None, event("d", before={"id": 3, "n": 9})),
        ({"id": 4}, b""),
        ({"id": 5}, "null"),
    )
    replica.drain()
    assert replica.db.column("SELECT id FROM t ORDER BY id") == [4, 5]
    assert replica.counts() == {
        "read": 6,
        "written": 3,
        "duplicates": 0,
        "filtered": 1,
        "rejected": 2,
    }


def test_a_history_keeps_deletes_as_rows(job):
    job.use_table("(op text, id int)", mode="insert", columns={"op": "envelope.op"})
    job.connector |= {"envelope": "debezium", "on_delete": "write"}
    job.send(event("c", {"id": 1}), event("d", before={"id": 1}), None, key={"id": 1})
    job.drain()
    assert job.db.rows("SELECT * FROM t") == [("c", 1), ("d", 1)]


@pytest.mark.parametrize("way_on", ["skip", "ignore"])
def test_truncate_needs_a_decision(replica, way_on):
    replica.connector["errors.on_reject"] = "dead_letter"
    replica.send(event("c", {"id": 1}), event("t"), event("m"), event("c", {"id": 2}))
    assert 'has truncated table "t"' in replica.refusal()
    assert replica.db.column("SELECT id FROM t") == [1]
    if way_on == "skip":
        replica.command("offsets skip", "--record", f"{replica.topic}:0:1")
    else:
        replica.connector["on_truncate"] = "ignore"
    replica.drain()
    assert replica.db.column("SELECT id FROM t ORDER BY id") == [1, 2]


def test_auto_drops_resent_events_and_no_real_change(job):
    job.connector["envelope"] = "debezium"
    job.dedup["id"] = "auto"
    mysql = {"connector": "mysql", "server_id": 1, "file": "bin.1", "pos": 4}
    identified = [
        ({"id": "copy-1"}, event("c", {"id": "copy-1"}, lsn=500)),
        ({"id": "copy-2"}, event("c", {"id": "copy-2"}, lsn=500)),
        ({"id": "copy-2"}, event("u", {"id": "copy-2"}, lsn=400)),
        ({"shop": 1}, event("c", {"id": "same-key-1"}, lsn=600)),
        ({"shop": 1}, event("c", {"id": "same-key-2"}, lsn=600)),
        (None, event("c", {"id": "mysql"}, row=0, **mysql)),
        (None, event("c", {"id": "mysql"}, row=1, **mysql)),
    ]
    unsafe = [
        ({"id": "snapshot"}, event("r", {"id": "snapshot"}, lsn=500)),
        (None, event("c", {"id": "mariadb"}, row=0, **mysql | {"connector": "mariadb", "pos": 0})),
        (None, event("c", {"id": "keyless"}, lsn=700)),
        ({"id": "other"}, event("c", {"id": "other"}, lsn=1, connector="oracle")),
    ]
    for ts_ms in 1, 2:
        job.send_keyed(*((key, value | {"ts_ms": ts_ms}) for key, value in identified + unsafe))
    job.drain()
    assert job.ids() == sorted(value["after"]["id"] for _, value in identified + unsafe + unsafe)


def test_a_replica_stops_at_an_unknown_field_or_another_kind_of_record(replica):
    replica.send(event("c", {"id": 1, "new": 1}))
    assert 'no column for field "new"' in replica.refusal()
    replica.db.run("ALTER TABLE t ADD COLUMN new int")
    replica.send({"ts_ms": 1})
    assert "not a Debezium change event" in replica.refusal()


def test_envelope_selectors_and_other_sinks(redis_job):
    job = redis_job
    job.use_without_dedup(key="{{envelope.source.table}}:{{key.id}}")
    job.connector |= {"envelope": "debezium", "filter": {"field": "envelope.op", "in": ["c", "d"]}}
    job.send_keyed(
        *(
            ({"id": id}, event(op, {"id": id}))
            for id, op in [(1, "c"), (2, "c"), (2, "d"), (3, "r")]
        )
    )
    job.drain()
    assert job.data_keys() == ["t:1"]
    assert job.redis.get("t:1") == '{"id":1}'


def test_binary_decimals(job):
    job.use_table("(id int PRIMARY KEY, n numeric)")
    fixed = {
        "type": "bytes",
        "name": "org.apache.kafka.connect.data.Decimal",
        "parameters": {"scale": "2"},
    }
    free = {
        "type": "struct",
        "name": "io.debezium.data.VariableScaleDecimal",
        "fields": [{"field": "scale", "type": "int32"}, {"field": "value", "type": "bytes"}],
    }
    scaled = {"scale": 2, "value": "+y4="}
    job.send(
        with_schema({"id": 1, "n": "+y4="}, n=fixed),
        with_schema({"id": 2, "n": scaled}, n=free),
        {"id": 3, "n": scaled},
        with_schema({"id": 4, "n": -12.34}, n=fixed),
        with_schema({"id": 5, "n": "1234"}, n=fixed),
        {"id": 6, "n": "+y4="},
    )
    job.drain()
    assert job.db.column("SELECT n::text FROM t ORDER BY id") == ["-12.34"] * 4 + ["-26588.24"]
    assert "is not a number" in job.reasons()[5]


def test_time_units_come_from_the_schema_and_are_never_guessed(job):
    job.use_table("(id int PRIMARY KEY, at timestamp, zoned timestamptz, day date)")
    job.db.on_server(f"ALTER DATABASE {job.db.name} SET timezone = 'America/Los_Angeles'")
    micros = {"type": "int64", "name": "io.debezium.time.MicroTimestamp"}
    types = {
        "at": micros,
        "zoned": micros,
        "day": {"type": "int32", "name": "io.debezium.time.Date"},
    }
    for id, number in (1, 1700000000004005), (2, -1):
        job.send(
            with_schema({"at": number, "zoned": number, "day": 20000}, **types),
            key=with_schema({"id": id}, id={"type": "int32"}),
        )
    job.send({"id": 3, "at": 1700000000004005})
    job.drain()
    assert job.db.rows(
        "SELECT at::text, zoned AT TIME ZONE 'UTC' = at, day::text FROM t ORDER BY id"
    ) == [
        ("2023-11-14 22:13:20.004005", True, "2024-10-04"),
        ("1969-12-31 23:59:59.999999", True, "2024-10-04"),
    ]
    assert "unit is not guessed" in job.reasons()[2]


def test_cloudevents(http_job):
    job = http_job
    job.connector["envelope"] = "cloudevents"
    job.dedup["id"] = "auto"
    job.sink["headers"] = {"X-Type": "{{envelope.type}}"}

    def binary(value, id, source="/a", **more):
        job.send(
            value,
            headers={"ce_id": id, "ce_source": source, "ce_type": "binary", "ce_specversion": "1.0"}
            | more,
        )

    def structured(id, **data):
        value = {"specversion": "1.0", "id": id, "source": "/a", "type": "structured"} | data
        job.send(value, headers={"content-type": "Application/CloudEvents+JSON; charset=UTF-8"})

    binary({"n": 1}, "1")
    structured("1", data={"n": "copy"})
    binary({"n": 2}, "1", source="/b")
    structured("2", data={"n": 3})
    structured("3", data_base64=b64(b"\xff"))
    binary("plain", "4", **{"content-type": "text/plain"})
    binary(None, "5")
    structured("6", data_base64=b64(b'{"n": 6}'), datacontenttype="application/json")
    job.send({"no": "event"})
    job.drain()
    assert [(r.headers["X-Type"], r.body) for r in job.requests] == [
        ("binary", b'{"n": 1}'),
        ("binary", b'{"n": 2}'),
        ("structured", b'{"n":3}'),
        ("structured", b'"/w=="'),
        ("binary", b'"plain"'),
        ("structured", b'{"n":6}'),
    ]
    assert "not one CloudEvent" in job.reasons()[8]


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"dedup": {"id": "auto", "ttl": "1h"}}, "auto needs an envelope"),
        ({"on_truncate": "ignore"}, "has no effect unless envelope is debezium"),
        ({"envelope": "debezum"}, 'did you mean "debezium"'),
        ({"schema_registry": {"url": "registry:8081"}}, "must start with https://"),
    ],
)
def test_config_problems(job, change, problem):
    job.connector |= change
    assert problem in job.command("check", "--offline", status=2).stderr

"""Avro, Protobuf and JSON Schema, as Confluent's own serializers write them."""

import base64
import json
import subprocess
import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    header_schema_id_serializer,
    topic_subject_name_strategy,
)
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.confluent.types import decimal_pb2
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory
from google.type import date_pb2, money_pb2, timeofday_pb2

from tests.harness import unique
from tests.harness.registry import Registry

BY_TOPIC = {"subject.name.strategy": topic_subject_name_strategy}
IN_HEADER = {"schema.id.serializer": header_schema_id_serializer}


@pytest.fixture
def job(job, registry):
    job.connector["schema_registry.url"] = registry.url
    return job


def send(job, serializer, *values, **options):
    for value in values:
        headers = []
        job.send(
            serializer(value, SerializationContext(job.topic, "value", headers)),
            headers=headers,
            **options,
        )


def record(name="Row", **fields):
    return {
        "type": "record",
        "name": name,
        "fields": [{"name": n, "type": t} for n, t in fields.items()],
    }


def avro(registry, schema, references=(), **conf):
    return AvroSerializer(
        registry.client, Schema(json.dumps(schema), "AVRO", list(references)), conf=BY_TOPIC | conf
    )


def logical(base, name, **more):
    return {"type": base, "logicalType": name, **more}


def create_table(job, **sink):
    job.sink.update(table="t", mode="upsert", key="id", create=True, **sink)


def columns(job):
    """Each column's type, and its values as text."""
    types = job.db.rows(
        "SELECT attname, format_type(atttypid, NULL) FROM pg_attribute WHERE attrelid = 't'::regclass AND attnum > 0"
    )
    return {
        name: (type, *job.db.column(f'SELECT "{name}"::text FROM t ORDER BY id'))
        for name, type in types
    }


MOMENT = datetime(2023, 11, 14, 22, 13, 20, 4005, UTC)
TREE = record("Tree", label="string", children={"type": "array", "items": "Tree"})
# fmt: off
AVRO_TYPES = {
    "flag": ("boolean", True, "boolean", "true"),
    "small": ("int", -(2**31), "integer", "-2147483648"),
    "big": ("long", 9007199254740993, "bigint", "9007199254740993"),
    "single": ("float", 0.1, "real", "0.1"),
    "real": ("double", 1e-300, "double precision", "1e-300"),
    "nan": ("double", float("nan"), "double precision", "NaN"),
    "raw": ("bytes", b"\0\xff", "bytea", "\\x00ff"),
    "pair": ({"type": "fixed", "name": "Pair", "size": 2}, b"ab", "bytea", "\\x6162"),
    "text": ("string", "é😀", "text", "é😀"),
    "colour": ({"type": "enum", "name": "Colour", "symbols": ["RED", "BLUE"]}, "BLUE", "text", "BLUE"),
    "price": (logical("bytes", "decimal", precision=40, scale=2), Decimal("-1234567890123456789012.30"), "numeric", "-1234567890123456789012.30"),
    "cents": (logical("fixed", "decimal", precision=9, scale=4, size=8) | {"name": "Cents"}, Decimal("-0.0012"), "numeric", "-0.0012"),
    "uuid": (logical("string", "uuid"), uuid.UUID(int=1), "uuid", str(uuid.UUID(int=1))),
    "day": (logical("int", "date"), date(1969, 12, 31), "date", "1969-12-31"),
    "time_ms": (logical("int", "time-millis"), time(13, 5, 0, 1000), "time without time zone", "13:05:00.001"),
    "time_us": (logical("long", "time-micros"), time(23, 59, 59, 999999), "time without time zone", "23:59:59.999999"),
    "at_ms": (logical("long", "timestamp-millis"), MOMENT.replace(microsecond=4000), "timestamp with time zone", "2023-11-14 22:13:20.004+00"),
    "at_us": (logical("long", "timestamp-micros"), -1, "timestamp with time zone", "1969-12-31 23:59:59.999999+00"),
    "at_ns": (logical("long", "timestamp-nanos"), 1700000000004005000, "timestamp with time zone", "2023-11-14 22:13:20.004005+00"),
    "local_ms": (logical("long", "local-timestamp-millis"), 1, "timestamp without time zone", "1970-01-01 00:00:00.001"),
    "local_us": (logical("long", "local-timestamp-micros"), MOMENT.replace(tzinfo=None), "timestamp without time zone", "2023-11-14 22:13:20.004005"),
    "local_ns": (logical("long", "local-timestamp-nanos"), 1000, "timestamp without time zone", "1970-01-01 00:00:00.000001"),
    "span": (logical("fixed", "duration", size=12) | {"name": "Span"}, b"".join(n.to_bytes(4, "little") for n in (14, 3, 3_723_004)), "interval", "1 year 2 mons 3 days 01:02:03.004"),
    "uuid_bytes": (logical("fixed", "uuid", size=16) | {"name": "Uuid"}, uuid.UUID(int=2).bytes, "uuid", str(uuid.UUID(int=2))),
    "days": ({"type": "array", "items": ["null", logical("int", "date")]}, [date(2024, 10, 4), None], "date[]", "{2024-10-04,NULL}"),
    "counts": ({"type": "map", "values": "long"}, {"a": 1}, "jsonb", '{"a": 1}'),
    "tree": (TREE, {"label": "a", "children": [{"label": "b", "children": []}]}, "jsonb", '{"label": "a", "children": [{"label": "b", "children": []}]}'),
    "debezium": ({"type": "long", "connect.name": "io.debezium.time.MicroTimestamp"}, 1700000000004005, "timestamp without time zone", "2023-11-14 22:13:20.004005"),
}
# fmt: on


@pytest.mark.parametrize("conf", [{}, IN_HEADER])
def test_avro_types(job, registry, conf):
    create_table(job)
    schema = record(
        id="string",
        either=["int", "string"],
        **{name: ["null", case[0]] for name, case in AVRO_TYPES.items()},
    )
    # The nulls come first and alone, so only the schema can have told the columns' types.
    send(job, avro(registry, schema, **conf), {"id": "1", "either": 5} | dict.fromkeys(AVRO_TYPES))
    job.drain()
    send(
        job,
        avro(registry, schema, **conf),
        {"id": "2", "either": "x"} | {name: case[1] for name, case in AVRO_TYPES.items()},
    )
    job.drain()
    assert job.letters() == []
    assert columns(job) == {"id": ("text", "1", "2"), "either": ("jsonb", "5", '"x"')} | {
        name: (case[2], None, case[3]) for name, case in AVRO_TYPES.items()
    }


def test_avro_references_keys_and_a_schema_that_changes(job, registry):
    create_table(job, on_unknown_field="add_column")
    job.dedup["id"] = "key.id"
    registry.register(
        "geo/point", {"schema": json.dumps(record("Point", x="int") | {"namespace": "geo"})}
    )
    key = avro(registry, record("Key", id="long"))
    first = avro(registry, record(at="geo.Point"), [SchemaReference("geo.Point", "geo/point", 1)])
    second = avro(registry, record(note="string"))
    for id, serializer, value in [
        (1, first, {"at": {"x": 7}}),
        (2, second, {"note": "n"}),
        (1, second, {"note": "copy"}),
        (3, first, {"at": {"x": 8}}),
    ]:
        send(job, serializer, value, key=key({"id": id}, SerializationContext(job.topic, "key")))
    registry.gets.clear()
    job.drain()
    assert job.db.rows("SELECT id, at, note FROM t ORDER BY id") == [
        (1, {"x": 7}, None),
        (2, None, "n"),
        (3, {"x": 8}, None),
    ]
    assert len(registry.gets) == len(set(registry.gets)) == 4


def test_registry_outage_makes_no_dead_letter(job, registry):
    job.connector["schema_registry.auth"] = {"user": "me", "password": "planted-secret"}
    job.send({"id": "plain"})
    send(job, avro(registry, record(id="string")), {"id": "a"})
    registry.faults += [
        (200, b"<html>"),
        (404, b"<html>"),
        (401, b"planted-secret"),
        (500, b'{"error_code": 50001}'),
        # With the subject, and then without.
        (404, b'{"error_code": 40403}'),
        (404, b'{"error_code": 40403}'),
    ]
    log = job.drain().stderr
    assert job.ids() == ["a", "plain"] and job.letters() == []
    assert "gave no schema" in log and "HTTP 500" in log and "planted" not in log
    assert registry.gets[-1][1] == "Basic " + base64.b64encode(b"me:planted-secret").decode()


def test_headers_go_with_each_request(job, registry):
    headers = {"target-sr-cluster": "lsrc-1", "Confluent-Identity-Pool-Id": "pool-2"}
    job.connector["schema_registry.headers"] = headers
    send(job, avro(registry, record(id="string")), {"id": "a"})
    job.drain()
    assert job.ids() == ["a"] and headers.items() <= registry.last_headers.items()
    headers["target-sr-cluster"] = "a\r\nX-Other: b"
    assert "cannot hold a line break" in job.command("check", status=2).stderr


def test_registry_that_stays_down_holds_the_position_and_a_second_url_serves(job, registry):
    send(job, avro(registry, record(id="string")), {"id": "a"})
    with Registry() as gone:
        pass
    job.connector |= {"schema_registry.url": gone.url, "errors.retry_timeout": "1s"}
    assert "FAILED schema_registry" in job.command("check", status=1).stdout
    assert "gave up after errors.retry_timeout: schema 1: the registry at" in job.refusal()
    assert job.counts()["read"] == 0
    job.connector["schema_registry.url"] = f"{gone.url},{registry.url}/"
    job.command("check")
    job.drain()
    assert job.ids() == ["a"]


def test_bad_frames_are_letters(job, registry):
    good = avro(registry, record(id="string"))(
        {"id": "a"}, SerializationContext(job.topic, "value")
    )
    broken = registry.register("broken", {"schema": '{"type": "nonsense"}'})["id"]
    job.send(b"\0\0\0\0\x63x", good[:-1], good + b"x", b"\0\0\0\0" + bytes([broken]))
    job.send(b"\0\x80\0\0\1", b"\1" + b"x" * 20)
    job.send(good, key=(7).to_bytes(8))
    job.drain()
    causes = [
        "schema 99: the registry does not have it",
        "ends too soon",
        "more follows",
        '"nonsense" is not defined',
        "so large an ID",
        "does not have it",
    ]
    assert all(c in r for c, r in zip(causes, job.reasons().values(), strict=True))
    assert job.ids() == ["a"]

    del job.connector["schema_registry.url"]
    job.send(good)
    job.drain()
    assert "set schema_registry.url" in job.reasons()[7]
    job.connector["format.value"] = "avro"
    assert "needs schema_registry.url" in job.command("check", status=2).stderr


def test_other_sinks_get_json(registry, redis_job, http_job):
    redis_job.use(key="k")
    for job in redis_job, http_job:
        job.connector["schema_registry.url"] = registry.url
        send(
            job,
            avro(registry, record(id="string", at=logical("long", "timestamp-micros"))),
            {"id": "a", "at": MOMENT},
        )
        job.drain()
    assert (
        redis_job.redis.get("k")
        == http_job.requests[0].body.decode()
        == '{"id":"a","at":"2023-11-14T22:13:20.004005Z"}'
    )


def test_json_schema(job, registry):
    create_table(job)
    day = {
        "type": "integer",
        "title": "org.apache.kafka.connect.data.Date",
        "connect.type": "int32",
    }
    schema = {
        "title": "Row",
        "type": "object",
        "properties": {"id": {"type": "string"}, "day": {"oneOf": [{"type": "null"}, day]}},
    }
    send(
        job,
        JSONSerializer(json.dumps(schema), registry.client, conf=BY_TOPIC),
        {"id": "a", "day": 20000, "n": 9007199254740993},
    )
    job.drain()
    assert job.db.rows("SELECT id, day, n FROM t") == [("a", date(2024, 10, 4), 9007199254740993)]


SHARED_PROTO = 'syntax = "proto3"; package PKG; message Address { string city = 1; }'
MAIN_PROTO = """
syntax = "proto3";
package PKG;
import "PKG_shared.proto";
import "confluent/types/decimal.proto";
import "google/type/date.proto";
import "google/type/money.proto";
import "google/type/timeofday.proto";
"""
MAIN_PROTO += "".join(
    f'import "google/protobuf/{name}.proto";'
    for name in ["any", "duration", "empty", "field_mask", "struct", "timestamp", "wrappers"]
)
MAIN_PROTO += """
message Other { int32 unused = 1; }
message Outer {
  message First {}
  message Row {
    enum Colour { RED = 0; BLUE = 1; }
    string id = 1; bool flag = 2; sint32 small = 3; int64 big = 4; uint64 huge = 5; float single = 6;
    bytes raw = 7; Colour colour = 8; optional int32 maybe = 9; repeated string tags = 10;
    map<int32, string> names = 11; Address address = 12;
    oneof choice { string left = 13; fixed32 right = 14; }
    google.protobuf.Timestamp at = 15; google.protobuf.Duration span = 16;
    google.protobuf.Int64Value wrapped = 17; google.protobuf.Struct document = 18;
    google.protobuf.FieldMask mask = 19; google.protobuf.Empty empty = 20; google.protobuf.Any any = 21;
    google.type.Date day = 22; google.type.TimeOfDay time = 23; google.type.Money money = 24;
    confluent.type.Decimal price = 25;
  }
}
"""
# The JSON to build it from; then the column's type, and its values when unset and when set.
# fmt: off
PROTO_TYPES = {
    "flag": (True, "boolean", "false", "true"),
    "small": (-5, "integer", "0", "-5"),
    "big": ("9007199254740993", "bigint", "0", "9007199254740993"),
    "huge": (str(2**64 - 1), "numeric", "0", str(2**64 - 1)),
    "single": (0.1, "real", "0", "0.1"),
    "raw": ("AP8=", "bytea", "\\x", "\\x00ff"),
    "colour": ("BLUE", "text", "RED", "BLUE"),
    "maybe": (0, "integer", None, "0"),
    "tags": (["a", "b,c"], "text[]", "{}", '{a,"b,c"}'),
    "names": ({"2": "b", "1": "a"}, "jsonb", "{}", '{"1": "a", "2": "b"}'),
    "address": ({"city": "Oslo"}, "jsonb", None, '{"city": "Oslo"}'),
    "left": (None, "text", None, None),
    "right": (2**32 - 1, "bigint", None, str(2**32 - 1)),
    "at": ("1969-12-31T23:59:59.999999Z", "timestamp with time zone", None, "1969-12-31 23:59:59.999999+00"),
    "span": ("-3723.5s", "interval", None, "-01:02:03.5"),
    "wrapped": ("0", "bigint", None, "0"),
    "document": ({"a": [1.5, None, "x", {"b": True}]}, "jsonb", None, '{"a": [1.5, null, "x", {"b": true}]}'),
    "mask": ("a,b.c", "text", None, "a,b.c"),
    "empty": ({}, "jsonb", None, "{}"),
    "any": ({"@type": "x/google.type.Date", "year": 1}, "jsonb", None, '{"value": "CAE=", "type_url": "x/google.type.Date"}'),
    "day": ({"year": 2024, "month": 10, "day": 4}, "date", None, "2024-10-04"),
    "time": ({"hours": 13, "minutes": 5, "nanos": 1000}, "time without time zone", None, "13:05:00.000001"),
    "money": ({"currency_code": "EUR", "units": 3}, "jsonb", None, '{"nanos": 0, "units": 3, "currency_code": "EUR"}'),
    "price": ({"value": "+y4=", "scale": 2}, "numeric", None, "-12.34"),
}
# fmt: on


def compile_protos(folder):
    """Returns the class of Outer.Row, and each file's text."""
    package = unique("p")
    texts = {f"{package}_shared.proto": SHARED_PROTO, f"{package}.proto": MAIN_PROTO}
    texts = {name: text.replace("PKG", package) for name, text in texts.items()}
    for name, text in texts.items():
        (folder / name).write_text(text)
    pool = descriptor_pool.Default()
    given = descriptor_pb2.FileDescriptorSet()
    well_known = [
        pool.FindFileByName(f"google/protobuf/{name}.proto")
        for name in ["any", "duration", "empty", "field_mask", "struct", "timestamp", "wrappers"]
    ]
    for file in [
        module.DESCRIPTOR for module in (decimal_pb2, date_pb2, money_pb2, timeofday_pb2)
    ] + well_known:
        file.CopyToProto(given.file.add())
    (folder / "given").write_bytes(given.SerializeToString())
    subprocess.run(
        ["protoc", "-I.", "--descriptor_set_in=given", "-obuilt", *texts], cwd=folder, check=True
    )
    for file in descriptor_pb2.FileDescriptorSet.FromString((folder / "built").read_bytes()).file:
        pool.Add(file)
    return message_factory.GetMessageClass(
        pool.FindMessageTypeByName(f"{package}.Outer.Row")
    ), list(texts.values())


@pytest.mark.parametrize(("conf", "as_text"), [({}, False), (IN_HEADER, True)])
def test_protobuf_types(job, registry, tmp_path, conf, as_text):
    create_table(job)
    row, texts = compile_protos(tmp_path)
    serializer = ProtobufSerializer(row, registry.client, BY_TOPIC | conf)
    full = json_format.ParseDict(
        {"id": "2"} | {name: case[0] for name, case in PROTO_TYPES.items()}, row()
    )
    send(job, serializer, row(id="1"), full)
    if as_text:
        # As a registry gives back what was registered as text, custom options and all.
        registry.schemas[0]["schema"] = (
            texts[0] + 'import "acme/options.proto"; option (acme.owner) = "us";'
        )
        registry.schemas[-1]["schema"] = texts[1]
    job.drain()
    assert job.letters() == []
    assert columns(job) == {"id": ("text", "1", "2")} | {
        name: case[1:] for name, case in PROTO_TYPES.items()
    }
    assert job.db.one("SELECT span FROM t WHERE id = '2'") == -timedelta(seconds=3723.5)

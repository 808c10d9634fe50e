"""Every logical type against every family of column: the value that was meant, or a reject."""

import base64
import json
import subprocess
import uuid
from pathlib import Path

import pytest
from conftest import give_up
from job import PostgresJob

from tests.harness.postgres import Database
from tests.harness.servers import Server

UUID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
UUID_BYTES = "\\x" + UUID.replace("-", "")

COLUMNS = [
    "boolean", "bigint", "double precision", "numeric", "money", "text", "uuid", "jsonb", "bytea",
    "varbit", "date", "timestamp", "timestamptz", "time", "timetz", "interval", "color", "hstore",
    "int[]", "int4range", "cidr",
]  # fmt: skip


def b64(data):
    return base64.b64encode(data).decode()


def connect(type, name, **parameters):
    return {"type": type, "name": "org.apache.kafka.connect.data." + name, "parameters": parameters}


def debezium(type, name, **parameters):
    return {"type": type, "name": "io.debezium." + name, "parameters": parameters}


def string(text):
    """What columns of text and JSON make of a value that is a string."""
    return {"text": text, "jsonb": json.dumps(text)}


def number(text, **more):
    return {"numeric": text, "double precision": text, "text": text, "jsonb": text} | more


INT = {"type": "int32"}
TEXT = {"type": "string"}
UNSIGNED = {"type": "int64", "parameters": {"__debezium.source.column.type": "BIGINT UNSIGNED"}}
LARGEST = "18446744073709551615"
NOON = {"timestamp": "2024-10-04 12:00:00", "timestamptz": "2024-10-04 12:00:00+00"}

# The schema, the value as it is sent, and what each column stores. All other columns must reject it.
# Avro and Protobuf give the same logical types, as test_registry_formats.py shows.
# fmt: off
VALUES = {
    "boolean": ({"type": "boolean"}, True, {"boolean": "true", "text": "true", "jsonb": "true", "varbit": "1"}),
    "one": (INT, 1, number("1", boolean="true", bigint="1", money="$1.00", varbit="1")),
    "integer": (INT, 101, number("101", bigint="101", money="$101.00")),
    "unsigned": (UNSIGNED, -1, {"numeric": LARGEST, "text": LARGEST, "jsonb": LARGEST}),
    "small unsigned": (UNSIGNED, 70, number("70", bigint="70", money="$70.00")),
    "double": ({"type": "double"}, 1.5, number("1.5", money="$1.50")),
    "infinite double": ({"type": "double"}, "Infinity", string("Infinity") | {"numeric": "Infinity", "double precision": "Infinity"} | dict.fromkeys(["date", "timestamp", "timestamptz", "interval"], "infinity")),
    "decimal": (connect("bytes", "Decimal", scale="2"), "+y4=", number("-12.34", money="-$12.34")),
    "decimal of 32 digits": (connect("bytes", "Decimal", scale="0"), b64((10**31).to_bytes(14)), number(str(10**31)) | {"double precision": "1e+31"}),
    "string": (TEXT, "red", string("red") | {"color": "red"}),
    "string of digits": (TEXT, "007", string("007") | {"bigint": "7", "numeric": "7", "double precision": "7", "money": "$7.00", "cidr": "7.0.0.0/8"}),
    "infinite decimal as a string": (TEXT, "NEGATIVE_INFINITY", string("NEGATIVE_INFINITY") | {"numeric": "-Infinity", "double precision": "-Infinity"} | dict.fromkeys(["date", "timestamp", "timestamptz"], "-infinity")),
    "UUID as a string": (TEXT, UUID, string(UUID) | {"uuid": UUID}),
    "bytes": ({"type": "bytes"}, b64(b"\xff\0"), {"bytea": "\\xff00", "jsonb": '"/wA="'}),
    "bytes that spell bits": ({"type": "bytes"}, b64(b"01"), {"bytea": "\\x3031", "jsonb": '"MDE="', "text": "01", "cidr": "1.0.0.0/8"}),
    "16 bytes": ({"type": "bytes"}, b64(uuid.UUID(UUID).bytes), {"bytea": UUID_BYTES, "uuid": UUID, "jsonb": f'"{b64(uuid.UUID(UUID).bytes)}"'}),
    "UUID": (debezium("string", "data.Uuid"), UUID, string(UUID) | {"uuid": UUID, "bytea": UUID_BYTES}),
    "8 bits": (debezium("bytes", "data.Bits", length="8"), "BQ==", string("00000101") | {"varbit": "00000101", "bigint": "5", "numeric": "5", "double precision": "5", "money": "$5.00"}),
    "32 bits": (debezium("bytes", "data.Bits", length="32"), b64(b"\0\1"), string(f"{256:032b}") | {"varbit": f"{256:032b}", "bigint": "256", "numeric": "256", "double precision": "256", "money": "$256.00"}),
    "64 bits": (debezium("bytes", "data.Bits", length="64"), b64(b"\xff" * 8), string("1" * 64) | {"varbit": "1" * 64, "numeric": LARGEST}),
    "date": (connect("int32", "Date"), 20000, string("2024-10-04") | {"date": "2024-10-04", "timestamp": "2024-10-04 00:00:00"}),
    "far date": (debezium("int32", "time.Date"), 6666305, string("20221-09-22") | {"date": "20221-09-22", "timestamp": "20221-09-22 00:00:00"}),
    "date before Christ": (debezium("int32", "time.Date"), -735160, string("-0043-03-15") | {"date": "0044-03-15 BC", "timestamp": "0044-03-15 00:00:00 BC"}),
    "infinite date": (debezium("int32", "time.Date"), 2**31 - 1, string("infinity") | dict.fromkeys(["date", "timestamp", "timestamptz"], "infinity")),
    "time": (debezium("int64", "time.MicroTime"), 90_000_000, string("00:01:30") | {"time": "00:01:30", "interval": "00:01:30"}),
    "long time": (debezium("int64", "time.MicroTime"), 360_001_000_000, string("100:00:01") | {"interval": "100:00:01"}),
    "negative time": (debezium("int64", "time.MicroTime"), -90_000_000, string("-00:01:30") | {"interval": "-00:01:30"}),
    "time with a zone": (debezium("string", "time.ZonedTime"), "13:05:00+02:00", string("13:05:00+02:00") | {"timetz": "13:05:00+02"}),
    "timestamp": (debezium("int64", "time.Timestamp"), 1728043200000, string("2024-10-04T12:00:00") | NOON),
    "instant": (connect("int64", "Timestamp"), 1728043200000, string("2024-10-04T12:00:00Z") | NOON),
    "interval": (debezium("int64", "time.MicroDuration"), 5_000_000, string("PT5S") | {"interval": "00:00:05"}),
    "document": (debezium("string", "data.Json"), '{"a": "b", "n": null}', {"text": '{"a": "b", "n": null}', "jsonb": '{"a": "b", "n": null}', "hstore": '"a"=>"b", "n"=>NULL'}),
    "document that is a number": (debezium("string", "data.Json"), "1010", number("1010", bigint="1010", money="$1,010.00")),
    "Confluent's document": ({"type": "string", "name": "io.confluent.connect.jdbc.data.Json"}, '{"a":1}', {"text": '{"a":1}', "jsonb": '{"a": 1}', "hstore": '"a"=>"1"'}),
    "array": ({"type": "array", "items": INT}, [1, 3], {"text": "[1,3]", "jsonb": "[1, 3]", "int[]": "{1,3}"}),
    "array of bits": ({"type": "array", "items": debezium("bytes", "data.Bits", length="8")}, ["BQ=="], {"text": '["00000101"]', "jsonb": '["00000101"]', "int[]": "{5}"}),
    "map": ({"type": "map", "keys": TEXT, "values": TEXT}, {'q"': "\\,=>"}, {"text": '{"q\\"":"\\\\,=>"}', "jsonb": '{"q\\"": "\\\\,=>"}', "hstore": '"q\\""=>"\\\\,=>"'}),
    "map with other keys": ({"type": "map", "keys": INT, "values": INT}, [[1, 2]], {"text": "[[1,2]]", "jsonb": "[[1, 2]]", "hstore": '"1"=>"2"', "int[]": "{{1,2}}"}),
    "struct": ({"type": "struct", "fields": [INT | {"field": "a"}]}, {"a": 1}, {"text": '{"a":1}', "jsonb": '{"a": 1}', "hstore": '"a"=>"1"'}),
}
# fmt: on


def with_schema(payload, **fields):
    fields = [{"field": name} | type for name, type in fields.items()]
    return {"schema": {"type": "struct", "fields": fields}, "payload": payload}


def store(job, cases):
    """Sends each (column type, schema, value), and returns what is stored or else the reason."""
    types = list(dict.fromkeys(type for type, _, _ in cases))
    job.use_table(f"(k int PRIMARY KEY, {', '.join(f'c{i} {t}' for i, t in enumerate(types))})")
    names = [f"c{types.index(type)}" for type, _, _ in cases]
    for k, (name, (_, schema, value)) in enumerate(zip(names, cases, strict=True)):
        row = {"k": k, name: value}
        if "envelope" in job.connector:
            row = {"op": "c", "after": row, "source": {}}
        job.send(with_schema(row, **{name: schema}) if schema else row)
    job.drain()
    reasons = job.reasons()
    for k, reason in reasons.items():
        assert f"column {names[k]} (" in reason
    return [
        reasons.get(k) or job.db.one(f"SELECT {name}::text FROM t WHERE k = {k}")
        for k, name in enumerate(names)
    ]


def test_every_logical_type_in_every_family_of_column(job):
    job.db.run("CREATE EXTENSION hstore; CREATE TYPE color AS ENUM ('red')")
    pairs = [(name, column) for name in VALUES for column in COLUMNS]
    results = store(job, [(column, *VALUES[name][:2]) for name, column in pairs])
    rejected = job.reasons()
    stored = {pair: results[k] for k, pair in enumerate(pairs) if k not in rejected}
    meant = {(name, column): VALUES[name][2].get(column) for name, column in pairs}
    # Older servers have no infinity in these types, and refuse the record.
    if job.db.version < 17:
        meant["infinite double", "interval"] = None
    if job.db.version < 14:
        meant["infinite double", "numeric"] = None
        meant["infinite decimal as a string", "numeric"] = None
    assert {pair: stored.get(pair) for pair in pairs if stored.get(pair) != meant[pair]} == {}
    for time in "long time", "negative time":
        assert "use a column of type interval" in results[pairs.index((time, "time"))]


def test_a_date_beyond_postgres_is_out_of_range(job):
    far, farther = store(job, [("date", None, "20222-01-01"), ("date", None, "+9999999-01-01")])
    assert far == "20222-01-01"
    assert "out of range" in farther


def test_what_the_server_would_round_or_misread(job):
    job.db.run("CREATE TYPE price AS (exact numeric(5,2), amount money)")
    cases = [("price", None, "(1.5,$1.50)"), ("price", None, "(1.005,)"), ("interval minute to second", None, "1:30")]  # fmt: skip
    stored, rounded, misread = store(job, cases)
    assert stored == "(1.50,$1.50)"
    assert "more digits" in rounded and "ambiguous" in misread


def test_bytes_in_hex(job):
    job.connector["format.binary"] = "hex"
    cases = [("bytea", TEXT, "deadbeef"), ("bytea[]", None, ["00"]), ("bytea", {"type": "bytes"}, "3q0="), ("bytea", None, "3q0=")]  # fmt: skip
    *stored, reason = store(job, cases)
    assert stored == ["\\xdeadbeef", '{"\\\\x00"}', "\\xdead"]
    assert "hex digits" in reason


@pytest.mark.parametrize(("choice", "document"), [(None, '"[1]"'), ("parse", "[1]")])
def test_on_json_text_decides_for_a_plain_string(job, choice, document):
    job.sink["on_json_text"] = choice
    cases = [("jsonb", None, "[1]"), ("json", TEXT, "[1]"), ("jsonb", connect("int32", "Date"), 0), ("jsonb", None, "no")]  # fmt: skip
    *stored, word = store(job, cases)
    assert stored == [document, document, '"1970-01-01"']
    assert "invalid input" in word if choice else word == '"no"'


def test_a_statement_reads_values_as_columns_do(job):
    job.use_table("(doc jsonb, raw bytea)", mode="sql", on_json_text="parse")
    del job.sink["table"]
    job.sink["statement"] = "INSERT INTO t VALUES ({{value.doc}}, {{value.raw}})"
    job.connector["format.binary"] = "hex"
    job.send({"doc": "[1]", "raw": "deadbeef"})
    job.drain()
    assert job.db.rows("SELECT * FROM t") == [([1], b"\xde\xad\xbe\xef")]


def test_mongodbs_extended_json(job):
    job.connector["envelope"] = "debezium"
    cases = {
        ("bigint", '{"$numberLong": "5"}'): "5",
        ("numeric", '{"$numberDecimal": "1.50"}'): "1.50",
        ("double precision", '{"$numberDouble": "-Infinity"}'): "-Infinity",
        ("text", '{"$oid": "596e275826f08b2730779e1f"}'): "596e275826f08b2730779e1f",
        ("timestamptz", '{"$date": 1728043200000}'): NOON["timestamptz"],
        ("timestamptz", '{"$date": "2024-10-04T12:00:00Z"}'): NOON["timestamptz"],
        ("timestamp", '{"$date": {"$numberLong": "-1"}}'): "1969-12-31 23:59:59.999",
        ("bigint[]", '[{"$numberLong": "5"}]'): "{5}",
        ("jsonb", '{"$numberLong": "5"}'): '{"$numberLong": "5"}',
    }
    stored = store(job, [(type, None, json.loads(sent)) for type, sent in cases])
    assert stored == list(cases.values())


def test_no_setting_changes_a_value(job):
    job.db.run("CREATE TYPE stay AS (note text, during daterange, span interval)")
    for setting in (
        "IntervalStyle = sql_standard",
        "DateStyle = 'SQL, DMY'",
        "TimeZone = 'Asia/Tokyo'",
        "array_nulls = off",
    ):
        job.db.on_server(f"ALTER DATABASE {job.db.name} SET {setting}")
    taken = {
        ("interval", "-1 day 2 hours"): "-1 days +02:00:00",
        ("interval", "-1 2:03:04"): "-1 days +02:03:04",
        ("interval", "P-1DT2H"): "-1 days +02:00:00",
        ("text[]", ("a", None)): "{a,NULL}",
        ("stay", '("a,""b","[2024-10-04,)",-1 day 2 hours)'): '("a,""b","[2024-10-04,)","-1 days +02:00:00")',
    }  # fmt: skip
    refused = {("stay", '(,"[01/02/2024,)",)'): "ambiguous"}
    if job.db.version >= 14:
        taken["datemultirange", "{[4 Oct 2024,2024-10-05), empty}"] = "{[2024-10-04,2024-10-05)}"
        refused["datemultirange", "{[01/02/2024,)}"] = "ambiguous"
        refused["tstzmultirange", "{[2024-10-04 12:00,)}"] = "no zone"
    results = store(job, [(type, None, sent) for type, sent in taken | refused])
    assert results[: len(taken)] == list(taken.values())
    assert all(cause in r for cause, r in zip(refused.values(), results[len(taken) :], strict=True))


def test_money_under_any_locale(kafka, tmp_path, monkeypatch):
    if not Path("/usr/share/i18n/locales/de_DE").exists():
        give_up("needs the system's package of locales")
    with Server("postgres") as server:
        server.dir.chmod(0o755)
        for name in "de_DE", "is_IS":
            call = ["localedef", "-i", name, "-f", "UTF-8", server.dir / f"{name}.UTF-8"]
            subprocess.run(call, check=True)
        monkeypatch.setenv("LOCPATH", str(server.dir))
        db = Database(server.start())
        job = PostgresJob(kafka, db, tmp_path)
        job.use_table("(k int PRIMARY KEY, one money, many money[])")

        def stored(locale, *amounts):
            db.on_server(f"ALTER DATABASE {db.name} SET lc_monetary = '{locale}.UTF-8'")
            db.disconnect()
            db.run("TRUNCATE t")
            job.send(*({"k": k, "one": n, "many": [n]} for k, n in enumerate(amounts)))
            job.drain()
            rows = db.rows("SELECT one::numeric::text, many[1] = one FROM t ORDER BY k")
            return [one for one, is_same in rows if is_same]

        assert stored("de_DE", 12.5, -1234.05) == ["12.50", "-1234.05"]
        assert stored("is_IS", 1200, 12.5) == ["1200"]
        assert "whole number" in job.reasons()[3]

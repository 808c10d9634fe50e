"""What each type of column makes of a value, read back by ClickHouse itself."""

import json

import pytest

REJECTED = object()
NULL = None

# Each case is a value's JSON, and what toString gives of the column, or else a part of the reason.
CASES = {
    "UInt8": [("255", "255"), ('"7"', "7"), ("true", "1"), ("300", REJECTED), ("-1", REJECTED), ("1.5", REJECTED), ("null", REJECTED)],
    "Int8": [("-128", "-128"), ("128", REJECTED)],
    "Int16": [("-32768", "-32768"), ("32768", REJECTED), ("true", REJECTED)],
    "UInt32": [("4294967295", "4294967295"), ("4294967296", REJECTED), ("1e3", "1000")],
    "Int64": [(str(-(2**63)), str(-(2**63))), (str(2**63), REJECTED), (str(-(2**63) - 1), REJECTED)],
    "UInt64": [(str(2**64 - 1), str(2**64 - 1)), (str(2**64), REJECTED), ("-1", REJECTED)],
    "Int128": [(str(-(2**127)), str(-(2**127))), (str(2**127), REJECTED), ("-5", "-5")],
    "UInt128": [(str(2**128 - 1), str(2**128 - 1)), (str(-(2**100)), REJECTED)],
    "Int256": [(str(2**255 - 1), str(2**255 - 1)), (str(-(2**255)), str(-(2**255))), (str(-(2**255) - 1), REJECTED)],
    "UInt256": [(str(2**256 - 1), str(2**256 - 1)), (str(2**256), REJECTED), ("1e999", REJECTED)],
    "Float32": [("0.1", "0.1"), ("16777217", REJECTED), ('"NaN"', "nan")],
    "Float64": [("0.30000000000000004", "0.30000000000000004"), ("9007199254740993", REJECTED)],
    "Decimal(9, 2)": [("1.23", "1.23"), ('"-19.90"', "-19.9"), ("1.239", REJECTED), ("10000000", REJECTED), ('"NaN"', REJECTED)],
    "Decimal(38, 10)": [("-" + "9" * 28 + ".0123456789", "-" + "9" * 28 + ".0123456789"), ("0", "0")],
    "Decimal(76, 38)": [("1.5", "1.5"), ("9" * 38, "9" * 38), ("9" * 39, REJECTED)],
    "Nullable(Decimal(18, 4))": [("null", NULL), ("0.0001", "0.0001")],
    "Bool": [("true", "true"), ('"false"', "false"), ("2", REJECTED)],
    "String": [(r'"it\u0027s `é`\n\\"', "it's `é`\n\\"), ("1.50", "1.50"), ('{"a": [1]}', '{"a":[1]}')],
    "FixedString(3)": [('"abc"', "abc"), ('"abcd"', REJECTED)],
    "LowCardinality(String)": [('"x"', "x"), ('""', "")],
    "LowCardinality(Nullable(String))": [("null", NULL), ('"x"', "x")],
    "UUID": [('"00112233-4455-6677-8899-AABBCCDDEEFF"', "00112233-4455-6677-8899-aabbccddeeff"), ('"x"', REJECTED)],
    "Date": [('"2024-02-29"', "2024-02-29"), ('"1960-01-01"', REJECTED), ('"2150-01-01"', REJECTED), ('"2024-01-01T10:00:00Z"', REJECTED)],
    "Date32": [('"1960-01-01"', "1960-01-01"), ('"1899-12-31"', REJECTED)],
    "DateTime('UTC')": [('"2024-10-04T15:05:00+02:00"', "2024-10-04 13:05:00"), ('"1960-01-01T00:00:00Z"', REJECTED), ('"2107-01-01T00:00:00Z"', REJECTED), ("1728047100000", REJECTED), ('"2024-10-04T13:05:00.5Z"', REJECTED)],
    "DateTime('Europe/Berlin')": [('"2024-10-04 13:05:00"', "2024-10-04 13:05:00"), ('"2024-10-27 02:30:00"', REJECTED)],
    "DateTime": [('"2024-10-04 13:05:00"', REJECTED)],
    "DateTime64(3, 'UTC')": [('"1960-01-01T00:00:00.25Z"', "1960-01-01 00:00:00.250"), ('"2024-10-04T13:05:00.1234Z"', REJECTED)],
    "DateTime64(9, 'UTC')": [('"2024-10-04T13:05:00.123456789Z"', "2024-10-04 13:05:00.123456789"), ('"2263-01-01T00:00:00Z"', REJECTED)],
    "Enum8('a\\'b, c' = -2, '1' = 5, 'one' = 1)": [('"a\'b, c"', "a'b, c"), ("-2", "a'b, c"), ('"1"', "1"), ("1", REJECTED), ('"other"', REJECTED)],
    "Enum16('far' = 1000)": [('"far"', "far")],
    "IPv4": [('"10.0.0.1"', "10.0.0.1"), ('"::1"', REJECTED)],
    "IPv6": [('"2001:db8::1"', "2001:db8::1"), ('"10.0.0.1"', "::ffff:10.0.0.1")],
    "Array(Nullable(Int8))": [("[1, null]", "[1,NULL]"), ("[1, 300]", REJECTED), ("null", "[]"), ("1", REJECTED)],
    "Array(Array(LowCardinality(String)))": [('[["a"], [], ["b", "c"]]', "[['a'],[],['b','c']]"), ("[[null]]", REJECTED)],
    "Map(LowCardinality(String), Nullable(UInt8))": [('{"a": 1, "b": null}', "{'a':1,'b':NULL}"), ('{"a": 300}', REJECTED)],
    "Map(UInt16, Array(String))": [('{"7": ["x"]}', "{7:['x']}"), ('[[8, []]]', "{8:[]}"), ('{"k": []}', REJECTED)],
    "Tuple(UInt8, String)": [('[1, "a"]', "(1,'a')"), ("[1]", REJECTED)],
    "Tuple(`a b` UInt8, c Array(Date))": [('{"c": ["2024-01-01"], "a b": 1}', "(1,['2024-01-01'])"), ('{"a b": 2}', "(2,[])"), ('{"d": 1}', REJECTED)],
    "SimpleAggregateFunction(max, UInt8)": [("7", "7")],
    "JSON": [('{"a": {"b": 18446744073709551615}, "d": "2024-01-01 10:00:00.5"}', '{"a":{"b":18446744073709551615},"d":"2024-01-01 10:00:00.5"}'), ('{"a": 0.12345678901234567890123}', REJECTED), ("[1]", REJECTED), ('{"a.b": 1, "a": {"b": 2}}', REJECTED)],
    "Nullable(JSON)": [("null", NULL), ('{"a": 1}', '{"a":1}')],
    "Array(JSON)": [('[{"a": 1}, {}]', """['{"a":1}','{}']""")],
    "JSON(max_dynamic_paths=8, m.x Decimal(10, 2), SKIP s)": [('{"m": {"x": 1.23}}', '{"m":{"x":1.23}}'), ('{"m": {"x": 1.239}}', REJECTED), ('{"m.x": 1e9}', REJECTED)],
    "Point": [("[1, 2]", REJECTED)],
}  # fmt: skip


def test_every_value_is_stored_exactly_or_rejected(clickhouse_job):
    job = clickhouse_job
    columns = ", ".join(f"c{i} {type}" for i, type in enumerate(CASES))
    job.use_table(f"at UInt32, {columns}", columns={"at": "offset"})
    cases = [(i, type, *case) for i, (type, own) in enumerate(CASES.items()) for case in own]
    job.send(*[f'{{"c{i}": {text}}}' for i, _, text, _ in cases])
    job.drain()

    texts = ", ".join(f"toString(c{i})" for i in range(len(CASES)))
    rows = {at: rest for at, *rest in job.db.rows(f"SELECT at, {texts} FROM t")}
    reasons = job.reasons()
    wrong = []
    for offset, (i, type, text, wanted) in enumerate(cases):
        found = rows[offset][i] if offset in rows else REJECTED
        if found != wanted:
            wrong.append((type, text, reasons.get(offset, found)))
    assert wrong == []
    assert reasons.keys() == set(range(len(cases))) - rows.keys()
    assert reasons[3] == "column c0 (UInt8): 300 is out of range"
    assert job.findings() == {}


def test_a_number_is_scaled_by_its_unit_and_rounded_only_on_request(clickhouse_job):
    job = clickhouse_job
    job.use_table(
        "at DateTime64(9, 'UTC'), days Array(Date), total Decimal(9, 2), local DateTime('UTC')",
        time_units={"at": "ms", "days": "days"},
        on_precision_loss="round",
        time_zone="Asia/Tokyo",
    )
    job.send({"at": 1728047100123, "days": [1], "total": 1.235, "local": "2024-01-01 09:00:00"})
    job.drain()
    assert job.db.rows("SELECT * FROM t") == [
        ["2024-10-04 13:05:00.123000000", ["1970-01-02"], "1.24", "2024-01-01 00:00:00"]
    ]


def test_an_absent_field_gets_its_default_and_a_null_stays_null(clickhouse_job):
    job = clickhouse_job
    job.use_table(
        "id UInt8, plain UInt8, next UInt8 DEFAULT id + 1, low LowCardinality(String) DEFAULT 'x', "
        "maybe Nullable(UInt8) DEFAULT 9, list Array(UInt8) DEFAULT [4], kind Enum8('b' = 2, 'a' = 1), "
        "twice UInt8 MATERIALIZED id * 2"
    )
    job.send(
        {"id": 1},
        {"id": 2, "plain": 1, "next": 0, "low": "", "maybe": None, "list": [], "kind": "b"},
        {"id": 3, "maybe": 0, "twice": 99},
        {"id": 4, "next": None},
    )
    job.drain()
    assert job.db.rows("SELECT *, twice FROM t ORDER BY id") == [
        [1, 0, 2, "x", 9, [4], "a", 2],
        [2, 1, 0, "", None, [], "b", 4],
        [3, 0, 4, "x", 0, [4], "a", 6],
    ]
    assert "column next (UInt8): it cannot be null" in job.reasons()[3]
    assert job.findings() == {}


@pytest.mark.parametrize("is_flat", [0, 1])
def test_an_array_of_objects_fills_a_nested_column(clickhouse_job, is_flat):
    job = clickhouse_job
    job.db.run(
        "CREATE TABLE t (id UInt8, n Nested(k String, v UInt8)) ENGINE = MergeTree ORDER BY id "
        "SETTINGS non_replicated_deduplication_window = 1000",
        flatten_nested=is_flat,
    )
    job.sink.update(table="t", on_unknown_field="reject")
    items = [[{"k": "a", "v": 1}, {"k": "b"}], [], [{"v": 300}], [{"other": 1}], [1]]
    job.send(*[{"id": id, "n": own} for id, own in enumerate(items)])
    job.drain()
    assert job.db.rows("SELECT n.k, n.v FROM t ORDER BY id") == [[["a", "b"], [1, 0]], [[], []]]
    assert job.reasons().keys() == {2, 3, 4}
    assert job.findings() == {}


@pytest.mark.parametrize("name", ["a`b", "it's", "a\\", "x) FORMAT CSV --", "é.{y}"])
def test_names_stay_text(clickhouse_job, name):
    job = clickhouse_job
    job.sink.update(table="{{value.table}}", create=True, on_unknown_field="add_column")
    job.send({"id": "1", "table": name, name: "x"})
    job.drain()
    job.send({"id": "2", "table": name, name + "2": "y"})
    job.drain()
    quoted = "`" + name.replace("\\", "\\\\").replace("`", "\\`") + "`"
    found = job.db.run(f"SELECT * FROM {quoted} ORDER BY id FORMAT JSONEachRow").splitlines()
    assert [json.loads(line) for line in found] == [
        {"id": "1", name: "x", name + "2": None},
        {"id": "2", name: None, name + "2": "y"},
    ]
    assert job.findings() == {}

"""The values and partitions that the Python readers and Spark are both asked for."""

import base64
import json
from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

from lake_jobs import list_of, map_of, required, struct

REJECTED = "rejected"


def utc(*parts):
    return datetime(*parts, tzinfo=UTC)


# A type, and its cases: a value's JSON, and what a reader finds. A map is a list of pairs.
COMMON_CASES = [
    ("boolean", [("true", True), ('"false"', False), ("2", REJECTED), ("null", None)]),
    ("int", [("-2147483648", -(2**31)), ('"007"', 7), ("7e2", 700), ("2147483648", REJECTED), ("1.5", REJECTED), ("[1]", REJECTED)]),
    ("long", [(str(2**63 - 1), 2**63 - 1), (str(-(2**63)), -(2**63)), (str(2**63), REJECTED), ('"x"', REJECTED)]),
    ("float", [("0.25", 0.25), ('"-Infinity"', float("-inf")), ("16777217", REJECTED), ("1e39", REJECTED)]),
    ("double", [("0.30000000000000004", 0.30000000000000004), ('"NaN"', float("nan")), ("9007199254740993", REJECTED)]),
    ("decimal(9,2)", [("1.23", Decimal("1.23")), ('"-9999999.99"', Decimal("-9999999.99")), ("1.239", REJECTED), ("10000000", REJECTED), ('"NaN"', REJECTED)]),
    ("decimal(18,0)", [("9" * 18, Decimal("9" * 18)), ("-1", Decimal(-1)), ("1e18", REJECTED)]),
    ("decimal(20,4)", [("-0.0001", Decimal("-0.0001")), ("9" * 16, Decimal("9" * 16))]),
    ("decimal(38,10)", [(f"-{'9' * 28}.0123456789", Decimal(f"-{'9' * 28}.0123456789")), ("0", Decimal(0)), ("1e28", REJECTED)]),
    ("string", [(r'"é😀\n\u0000\\"', "é😀\n\0\\"), ('""', ""), ("1.50", "1.50"), ('{"a": [1]}', '{"a":[1]}')]),
    ("binary", [('"AP8="', b"\0\xff"), ('""', b""), ('"not base64"', REJECTED)]),
    ("date", [('"2024-02-29"', date(2024, 2, 29)), ('"1969-12-31"', date(1969, 12, 31)), ('"1000-01-01"', date(1000, 1, 1)), ('"2024-01-01T10:00:00Z"', REJECTED), ("20000", REJECTED)]),
    ("timestamp", [('"2024-10-04 13:05:00.000001"', datetime(2024, 10, 4, 13, 5, 0, 1)), ('"1969-12-31T23:59:59.999999"', datetime(1969, 12, 31, 23, 59, 59, 999999)), ('"2024-10-04T13:05:00.0000001"', REJECTED)]),
    ("timestamptz", [('"2024-10-04T15:05:00.123456+02:00"', utc(2024, 10, 4, 13, 5, 0, 123456)), ('"9999-12-31T23:59:59Z"', utc(9999, 12, 31, 23, 59, 59)), ('"1500-01-01T00:00:00Z"', utc(1500, 1, 1)), ('"2024-10-04 13:05:00"', REJECTED), ("1728047100000", REJECTED)]),
    (struct(a="int", b="string"), [('{"b": "x", "a": 1}', {"a": 1, "b": "x"}), ("{}", {"a": None, "b": None}), ("null", None), ('{"a": "x"}', REJECTED), ("1", REJECTED)]),
    (struct(a=required("int"), b="int"), [('{"a": 1}', {"a": 1, "b": None}), ('{"b": 1}', REJECTED), ('{"a": null}', REJECTED)]),
    (list_of("int"), [("[1, null, 3]", [1, None, 3]), ("[]", []), ("null", None), ('[1, "x"]', REJECTED), ("1", REJECTED), ("[4]", [4])]),
    (list_of(required("string")), [('["a", ""]', ["a", ""]), ('["a", null]', REJECTED)]),
    (list_of(list_of("date")), [('[["2024-01-01"], [], null, [null, "1970-01-01"]]', [[date(2024, 1, 1)], [], None, [None, date(1970, 1, 1)]]), ("[[]]", [[]])]),
    (map_of("string", "long"), [('{"a": 1, "b": null}', [("a", 1), ("b", None)]), ("{}", []), ('[["k", 2]]', [("k", 2)]), ('{"a": 1.5}', REJECTED), ("[[null, 1]]", REJECTED), ('[["k", 1], ["k", 2]]', REJECTED)]),
    (map_of("int", list_of("string")), [('{"7": ["x"]}', [(7, ["x"])]), ("[[8, []], [9, null]]", [(8, []), (9, None)]), ('{"k": []}', REJECTED)]),
    (list_of(struct(at="timestamptz", tags=map_of("string", struct(total="decimal(9,2)")))), [
        ('[{"at": "1960-01-01T00:00:00Z", "tags": {"a": {"total": 1.5}, "b": null, "c": {}}}, null, {"tags": {}}]', [{"at": utc(1960, 1, 1), "tags": [("a", {"total": Decimal("1.5")}), ("b", None), ("c", {"total": None})]}, None, {"at": None, "tags": []}]),
        ('[{}, {"tags": {"a": {"total": 1}, "b": {"total": 0.001}}}]', REJECTED),
        ('[{"tags": {"a": null}}]', [{"at": None, "tags": [("a", None)]}]),
    ]),
]  # fmt: skip
CASES = {
    "iceberg": [
        *COMMON_CASES,
        ("uuid", [('"00112233-4455-6677-8899-AABBCCDDEEFF"', UUID("00112233-4455-6677-8899-aabbccddeeff")), ('"x"', REJECTED)]),
        ("fixed[3]", [('"YWJj"', b"abc"), ('"YWI="', REJECTED), ('"YWJjZA=="', REJECTED)]),
        ("time", [('"23:59:59.999999"', time(23, 59, 59, 999999)), ('"00:00"', time()), ('"25:00:00"', REJECTED)]),
    ],
    "delta": [
        *COMMON_CASES,
        ("byte", [("-128", -128), ("128", REJECTED)]),
        ("short", [("32767", 32767), ("-32769", REJECTED)]),
    ],
}  # fmt: skip


def store_cases(job, types):
    """Writes a record for each case. Returns the column, its type, the JSON and the wanted value."""
    job.use_numbered_rows({f"c{i}": type for i, (type, _) in enumerate(types)})
    cases = [(f"c{i}", type, *case) for i, (type, own) in enumerate(types) for case in own]
    job.send(*[f'{{"{column}": {text}}}' for column, _, text, _ in cases])
    job.drain()
    return cases


# Four rising values of each type. The second and the last are easily cut short in an upper bound.
LADDERS = {
    "boolean": [False, False, True, True],
    "int": [-(2**31), -1, 0, 2**31 - 1],
    "long": [-(2**63), -1, 2**53 + 1, 2**63 - 1],
    "float": [-2.5, -0.5, 0.25, 2.0**100],
    "double": [-1e300, -0.1, 0.30000000000000004, 1e300],
    "decimal(9,2)": [*map(Decimal, ["-9999999.99", "-0.01", "1.28", "14.20"])],
    "decimal(38,10)": [*map(Decimal, [f"-{"9" * 28}.{"9" * 10}", "-0.0000000001", "0.0000000000", "1234567890123456789.0123456789"])],
    "string": ["A", "a" * 100 + "z", "é" * 40, "😀" * 40 + "!"],
    "binary": [b"\0", b"\x7f" * 40, b"\x80", b"\xff" * 40],
    "date": [date(1900, 2, 28), date(1969, 12, 31), date(1970, 1, 1), date(2024, 2, 29)],
    "timestamp": [datetime(1968, 12, 31, 23), datetime(1969, 12, 31, 23, 59, 59, 999999), datetime(1970, 1, 1), datetime(2024, 10, 4, 13, 5, 0, 123999)],
    "timestamptz": [utc(1968, 12, 31, 23), utc(1969, 12, 31, 23, 59, 59, 999999), utc(1970, 1, 1), utc(2024, 10, 4, 13, 5, 0, 123999)],
    "uuid": [UUID(int=1), UUID(int=2**126), UUID(int=2**127 + 1), UUID(int=2**128 - 1)],
    "fixed[3]": [b"\0\0\0", b"\x7f\xff\xff", b"\x80\0\0", b"\xff\xff\xff"],
    "time": [time(), time(0, 0, 0, 999), time(13, 5), time(23, 59, 59, 999999)],
}  # fmt: skip
ONLY_IN_ICEBERG = ("uuid", "fixed[3]", "time")

# Each of Iceberg's transforms, with the types that it takes.
TRANSFORMS = {
    "identity": list(LADDERS),
    "bucket[7]": [type for type in LADDERS if type not in ("boolean", "float", "double")],
    "truncate[10]": ["int", "long", "decimal(9,2)", "string", "binary"],
    "year": ["date", "timestamp", "timestamptz"],
    "month": ["date", "timestamp", "timestamptz"],
    "day": ["date", "timestamp", "timestamptz"],
    "hour": ["timestamp", "timestamptz"],
    "void": ["int"],
}

ODD_TEXTS = ["a b", "12:30", "a/b", "100%", "%2F", "a=b", "a+b", "é😀", "..", "?#&", "null", 'q"\\']


def ladder_types(job):
    is_iceberg = job.sink["type"] == "iceberg"
    return [type for type in LADDERS if is_iceberg or type not in ONLY_IN_ICEBERG]


def as_text(value):
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return value.isoformat() if isinstance(value, date | time) else str(value)


def store_ladders(job, values, **more):
    """Row N has each column's Nth value, and a fifth row has only nulls."""
    rows = [{column: own[i] for column, own in (values | more).items()} for i in range(4)]
    job.send(*[json.dumps(row, default=as_text) for row in [*rows, {}]])
    job.drain()
    assert job.reasons() == {}


def store_in_two_files(job, types):
    """Returns each column's values."""
    columns = {f"c{i}": type for i, type in enumerate(types)}
    job.use_numbered_rows(columns | {"file": "int"}, ["file"])
    values = {column: LADDERS[type] for column, type in columns.items()}
    store_ladders(job, values, file=[0, 0, 1, 1])
    return values


def store_in_partitions(job, transform, types):
    """Partitions by a column of each type. Returns each column's values."""
    columns = {f"c{i}": type for i, type in enumerate(types)}
    parts = [column if transform == "identity" else (transform, column) for column in columns]
    job.use_numbered_rows(columns, parts)
    values = {column: LADDERS[type] for column, type in columns.items()}
    if transform.startswith("truncate"):
        # The lowest number of a type cannot be rounded down within it.
        values |= {c: [-11, *LADDERS[t][1:]] for c, t in columns.items() if t in ("int", "long")}
    store_ladders(job, values)
    return values

"""What each type of column makes of a value, read back by pyiceberg and delta-rs."""

import json
from datetime import date
from decimal import Decimal
from uuid import UUID

import pytest
from job import events
from lake_jobs import list_of, required, slow_on_iceberg, struct
from lake_values import (
    CASES,
    ODD_TEXTS,
    REJECTED,
    TRANSFORMS,
    ladder_types,
    store_cases,
    store_in_partitions,
    store_in_two_files,
    utc,
)

from tests.harness.lakehouse import library


def is_same(found, wanted):
    return found == wanted or (found != found and wanted != wanted)


def test_every_value_is_stored_exactly_or_rejected(lake_job):
    job = lake_job
    cases = store_cases(job, CASES[job.sink["type"]])
    rows = {row.pop("place"): row for row in job.table.rows()}
    reasons, wrong = job.reasons(), []
    for offset, (column, type, text, wanted) in enumerate(cases):
        found = rows[offset].pop(column) if offset in rows else REJECTED
        if not is_same(found, wanted):
            wrong.append((type, text, reasons.get(offset, found)))
    assert wrong == []
    # pyiceberg shows a null list of structs as an empty one.
    others = [(column, value) for row in rows.values() for column, value in row.items()]
    hollow = {column for column, type, *_ in cases if type[0] == "list" and type[1][0] == "struct"}
    assert [(c, v) for c, v in others if v is not None and not (c in hollow and v == [])] == []
    assert reasons.keys() == set(range(len(cases))) - rows.keys()
    assert [r for at, r in reasons.items() if not r.startswith(f"column {cases[at][0]} (")] == []
    assert job.findings() == {}


def assert_filters_find(job, values, places=(1, 2, 3)):
    wrong = []
    for column, own in values.items():
        # pyiceberg cannot compare UUIDs. Spark's test does.
        if isinstance(own[0], UUID):
            continue
        for value in [own[place] for place in places] + [None]:
            wanted = [i for i, each in enumerate([*own, None]) if each == value]
            if (found := job.places_where(column, "=", value)) != wanted:
                wrong.append((column, value, found))
    assert wrong == []


def test_bounds_cover_every_value(lake_job):
    job = lake_job
    values = store_in_two_files(job, ladder_types(job))
    assert_filters_find(job, values, places=range(4))


def test_bounds_let_a_reader_skip_files(lake_job):
    job = lake_job
    values = store_in_two_files(job, ["int", "string", "timestamptz", "date", "double"])
    # A reader that opens the file of the lower values now fails.
    (lower,) = [
        p for p in job.table.data_files() if 0 in job.parquet(p).read()["place"].to_pylist()
    ]
    job.delete_file(lower)
    for column, own in values.items():
        assert job.places_where(column, "=", own[3]) == [3]


def test_a_nan_hides_no_number_from_a_filter(lake_job):
    job = lake_job
    job.use_numbered_rows({"x": "double"})
    job.send({"x": "NaN"}, {"x": 1}, {"x": "Infinity"}, {"x": "NaN"})
    job.drain()
    assert job.places_where("x", "<", 2.0) == [1]
    assert job.places_where("x", "=", float("inf")) == [2]


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_each_transform_gives_the_partition_that_pyiceberg_computes(iceberg_job, transform):
    job = iceberg_job
    # pyiceberg reads a partition's double as a float. Spark's test has one.
    types = [type for type in TRANSFORMS[transform] if type != "double"]
    values = store_in_partitions(job, transform, types)
    table = job.table.load()
    to_stored = library("pyiceberg.partitioning")._to_partition_representation
    for task in table.scan().plan_files():
        for row in job.parquet(task.file.file_path).read(["place"]).to_pylist():
            for i, field in enumerate(table.spec().fields):
                source = table.schema().find_field(field.source_id)
                value = [*values[source.name], None][row["place"]]
                wanted = field.transform.transform(source.field_type)(
                    to_stored(source.field_type, value)
                )
                found = task.file.partition[i]
                assert (found.bytes if isinstance(found, UUID) else found) == wanted, source
    assert_filters_find(job, values, places=(1, 3))


def test_a_time_before_1970_has_a_negative_partition(iceberg_job):
    job = iceberg_job
    units = ["year", "month", "day", "hour"]
    job.use_numbered_rows(dict.fromkeys(units, "timestamptz"), [(unit, unit) for unit in units])
    job.send(
        *[dict.fromkeys(units, at) for at in ("1969-12-31T23:59:59.999999Z", "1968-12-31T23:00Z")]
    )
    job.drain()
    found = {
        tuple(t.file.partition[i] for i in range(4)) for t in job.table.load().scan().plan_files()
    }
    assert found == {(-1, -1, -1, -1), (-2, -13, -366, -8761)}
    assert job.places_where("hour", "<", utc(1969, 1, 1)) == [1]


def test_delta_is_partitioned_by_each_type(delta_job):
    job = delta_job
    # delta-rs cannot read a negative fraction in a partition. Spark's test has one.
    types = [type for type in ladder_types(job) if not type.startswith(("binary", "decimal"))]
    values = store_in_partitions(job, "identity", types)
    rows = job.sorted_rows("place")
    assert {c: [row[c] for row in rows] for c in values} == {
        c: [*v, None] for c, v in values.items()
    }
    assert_filters_find(job, values)
    assert job.findings() == {}


def test_a_delta_table_that_is_partitioned_by_bytes_is_refused(delta_job):
    delta_job.use_numbered_rows({"raw": "binary"}, ["raw"])
    assert 'cannot partition by its column "raw"' in delta_job.check_refusal()


def test_every_reader_finds_a_partition_with_odd_characters(s3_job):
    job = s3_job
    job.use_numbered_rows({"shop": "string"}, ["shop"])
    job.send(*[{"shop": text} for text in ODD_TEXTS])
    job.drain()
    assert [row["shop"] for row in job.sorted_rows("place")] == ODD_TEXTS
    assert [job.places_where("shop", "=", text) for text in ODD_TEXTS] == [
        [i] for i in range(len(ODD_TEXTS))
    ]
    assert job.findings() == {}


def test_an_empty_string_is_rejected_where_delta_would_read_it_as_null(delta_job):
    job = delta_job
    job.use_numbered_rows({"shop": "string"}, ["shop"])
    job.send({"shop": ""}, {"shop": None})
    job.drain()
    assert job.table.rows() == [{"place": 1, "shop": None}]
    assert job.reasons()[0].startswith("column shop (string): ")


@slow_on_iceberg
def test_a_required_column_needs_a_value(lake_job):
    job = lake_job
    job.use_table({"id": "string", "n": required("long")})
    job.send({"id": "a"}, {"id": "a", "n": None}, {"id": "a", "n": 1})
    job.drain()
    assert job.table.rows() == [{"id": "a", "n": 1}]
    assert [reason[:17] for reason in job.reasons().values()] == ["column n (long): "] * 2


@slow_on_iceberg
def test_a_number_is_scaled_by_its_unit_and_rounded_only_on_request(lake_job):
    job = lake_job
    job.use_table(
        {"id": "string", "at": "timestamptz", "days": list_of("date"), "total": "decimal(9,2)", "local": "timestamptz"},
        time_units={"at": "ns", "days": "days"},
        on_precision_loss="round",
        time_zone="Asia/Tokyo",
    )  # fmt: skip
    job.send(*events("a", at=1728047100123456789, days=[-1], total=1.235, local="2024-01-01 09:00"))
    job.drain()
    assert job.table.rows() == [
        {
            "id": "a",
            "at": utc(2024, 10, 4, 13, 5, 0, 123457),
            "days": [date(1969, 12, 31)],
            "total": Decimal("1.24"),
            "local": utc(2024, 1, 1),
        }
    ]


@pytest.mark.parametrize("policy", ["warn", "reject", "add_column"])
@slow_on_iceberg
def test_an_unknown_nested_field_is_left_out_or_rejected(lake_job, policy):
    job = lake_job
    job.use_table({"id": "string", "buyer": struct(name="string")})
    if policy != "warn":
        job.sink["on_unknown_field"] = policy
    job.send(
        {"id": "a", "buyer": {"name": "Ada", "city": "Bath"}}, {"id": "b", "buyer": {"name": "Bo"}}
    )
    job.drain()
    names = [row["buyer"]["name"] for row in job.sorted_rows()]
    assert names == (["Ada", "Bo"] if policy == "warn" else ["Bo"])
    assert policy == "warn" or "city" in job.reasons()[0]


def test_names_stay_text(lake_job):
    job = lake_job
    names = ["a-b", "é", "1st", "a.b", "select"]
    job.use_missing_table(create=True, partition_by=["a-b"])
    job.send(json.dumps({"id": "a"} | {name: name for name in names}))
    job.drain()
    assert job.table.rows() == [{"id": "a"} | {name: name for name in names}]
    assert job.findings() == {}

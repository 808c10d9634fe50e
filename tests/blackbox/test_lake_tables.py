"""How the lakehouse sinks make tables, add columns, and follow the changes of others."""

import json
from datetime import date, datetime
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry import Schema, topic_subject_name_strategy
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import SerializationContext
from job import events
from lake_jobs import EVENTS, slow_on_iceberg, struct
from lake_values import utc

from tests.harness import wait_for


def with_schema(payload, **fields):
    fields = [{"field": name, "optional": True} | type for name, type in fields.items()]
    return {"schema": {"type": "struct", "fields": fields}, "payload": payload}


def test_create_takes_the_columns_from_plain_json(lake_job):
    job = lake_job
    job.use_missing_table(create=True, time_units={"at": "ms", "day": "days"})
    job.send(
        {"id": "a", "total": 19.9, "at": 1728047100123, "day": 1, "paid": True, "items": [1]},
        {"id": "b", "total": 7, "items": {"k": None}},
    )
    job.drain()
    assert job.types() == {
        "id": "string",
        "total": "decimal(38,9)",
        "at": "timestamptz",
        "day": "date",
        "paid": "boolean",
        "items": "string",
    }
    assert [list(row.values()) for row in job.sorted_rows()] == [
        ["a", Decimal("19.9"), utc(2024, 10, 4, 13, 5, 0, 123000), date(1970, 1, 2), True, "[1]"],
        ["b", Decimal(7), None, None, None, '{"k":null}'],
    ]
    assert job.findings() == {}


def test_create_takes_the_types_of_an_avro_schema(lake_job, registry):
    job = lake_job
    job.use_missing_table(create=True)
    job.connector["schema_registry.url"] = registry.url
    columns = {
        "id": ("string", "a", "string"),
        "small": ("int", -1, "int"),
        "big": ("long", 2**53 + 1, "long"),
        "single": ("float", 0.25, "float"),
        "real": ("double", 0.1, "double"),
        "raw": ("bytes", b"\0\xff", "binary"),
        "maybe": (["null", "boolean"], None, "boolean"),
        "day": ({"type": "int", "logicalType": "date"}, date(1969, 12, 31), "date"),
        "at": ({"type": "long", "logicalType": "timestamp-micros"}, utc(2024, 1, 1), "timestamptz"),
        "local": ({"type": "long", "logicalType": "local-timestamp-micros"}, datetime(2024, 1, 1), "timestamp"),
    }  # fmt: skip
    price = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}
    fields = [{"name": name, "type": own[0]} for name, own in columns.items()]
    schema = {
        "type": "record",
        "name": "Row",
        "fields": [*fields, {"name": "price", "type": price}],
    }
    by_topic = {"subject.name.strategy": topic_subject_name_strategy}
    serialize = AvroSerializer(registry.client, Schema(json.dumps(schema), "AVRO"), conf=by_topic)
    row = {name: own[1] for name, own in columns.items()} | {"price": Decimal("-1.50")}
    job.send(serialize(row, SerializationContext(job.topic, "value")))
    job.drain()
    types = job.types()
    assert types.pop("price").startswith("decimal(")
    assert types == {name: own[2] for name, own in columns.items()}
    assert job.table.rows() == [row]


@pytest.mark.slow
def test_a_table_that_the_claim_made_gets_columns_and_partitions_from_a_later_run(lake_job):
    job = lake_job
    job.use_missing_table(create=True, partition_by=["shop"])
    job.send("not JSON")
    job.drain()
    job.send(*events("ab", shop="north"), *events("c", shop="south"))
    job.drain()
    assert job.ids() == ["a", "b", "c"] and len(job.table.data_files()) == 2


@pytest.mark.slow
def test_two_workers_create_one_table_and_add_their_own_columns(lake_job):
    job = lake_job
    job.use_missing_table(create=True, on_unknown_field="add_column")
    job.dedup["scope"] = "partition"
    workers = {job.start().process.pid for _ in range(2)}
    wait_for(lambda: set(job.owners()) == workers, "each worker to own a partition")
    for partition in range(3):
        job.kafka.sender(job.topic).send(
            job.topic, {"id": str(partition), f"c{partition}": "x"}, partition=partition
        )
    job.kafka.sender(job.topic).flush()
    job.sent = 3
    job.await_read()
    found = [{name for name, value in row.items() if value} for row in job.sorted_rows()]
    assert found == [{"id", "c0"}, {"id", "c1"}, {"id", "c2"}]


@slow_on_iceberg
def test_a_partition_by_that_differs_from_the_tables_is_refused(lake_job):
    job = lake_job
    job.use_table(EVENTS, ["n"], create=True)
    job.sink["partition_by"] = ["pad"]
    job.send(*events("a"))
    assert "partition_by" in job.check_refusal() and "partition_by" in job.refusal()
    job.sink["partition_by"] = ["n"]
    job.drain()
    assert job.ids() == ["a"]


def test_columns_are_added_between_two_batches_of_one_commit(lake_job):
    job = lake_job
    job.use_table({"id": "string"}, on_unknown_field="add_column")
    job.connector["batch"] = {"max_records": 1}
    job.send(*events("a"), *events("b", note=None), *events("c", total=1.5), *events("d", note="x"))
    job.drain()
    assert job.types() == {"id": "string", "total": "decimal(38,9)", "note": "string"}
    assert [(row["total"], row["note"]) for row in job.sorted_rows()] == [
        (None, None),
        (None, None),
        (Decimal("1.5"), None),
        (None, "x"),
    ]
    assert job.findings() == {}


@slow_on_iceberg
def test_a_field_that_changes_its_type_makes_only_that_record_a_dead_letter(lake_job):
    job = lake_job
    job.use_missing_table(create=True, on_unknown_field="add_column")
    job.send(*[{"id": str(i), "n": n} for i, n in enumerate([1, "one", {"a": 1}, 2])])
    job.drain()
    assert job.ids() == ["0", "3"]
    assert {at: why[:17] for at, why in job.reasons().items()} == dict.fromkeys(
        [1, 2], "column n (decimal"
    )


def test_a_new_nested_field_that_is_null_or_an_empty_struct_stops_nothing(lake_job):
    job = lake_job
    job.use_table({"id": "string", "buyer": struct(name="string")}, on_unknown_field="add_column")
    text = {"type": "string", "optional": True}
    buyer = {"type": "struct", "fields": [text | {"field": "name"}, text | {"field": "city"}]}
    job.send(
        with_schema({"id": "0", "buyer": {"name": "Ada", "city": None}}, id=text, buyer=buyer),
        with_schema({"id": "1", "seller": None}, id=text, seller=buyer),
        with_schema({"id": "2", "nothing": {}}, id=text, nothing={"type": "struct", "fields": []}),
        {"id": "3", "empty": {}, "none": []},
        {"id": "4"},
    )
    job.drain()
    assert sorted([*job.ids(), *map(str, job.reasons())]) == list("01234") and "4" in job.ids()
    assert job.findings() == {}


@pytest.mark.slow
def test_a_column_that_another_writer_adds_is_filled_with_no_restart(lake_job):
    job = lake_job
    job.start()
    job.commit_each("a")
    job.add_column("more")
    job.send(*events("b", more="x"))
    job.await_rows(2)
    assert [row["more"] for row in job.sorted_rows()] == [None, "x"]


def test_a_column_that_another_writer_adds_in_mid_commit_is_kept(s3_job):
    job = s3_job
    job.sink["on_unknown_field"] = "add_column"

    def overtake(request):
        job.add_column("theirs")
        return request.forward()

    job.commit_proxy().on_next_write(overtake)
    job.send(*events("a", ours="x"))
    job.drain()
    assert job.table.rows() == [{"id": "a", "n": None, "pad": None, "theirs": None, "ours": "x"}]


def test_a_new_column_with_no_time_zone_is_text_where_delta_would_need_a_new_feature(delta_job):
    job = delta_job
    job.use_table(EVENTS, properties={"delta.appendOnly": "true"}, on_unknown_field="add_column")
    local = {"type": "int64", "name": "io.debezium.time.MicroTimestamp"}
    job.send(with_schema({"id": "a", "at": 1}, id={"type": "string"}, at=local))
    job.drain()
    assert job.table.rows()[0]["at"] == "1970-01-01T00:00:00.000001"
    assert job.table.load().protocol().min_reader_version == 1


def test_a_field_that_is_null_at_first_waits_for_its_type(lake_job):
    job = lake_job
    job.use_missing_table(create=True, on_unknown_field="add_column")
    for id, fee in ("a", None), ("b", 2.5):
        job.send({"id": id, "fee": fee})
        job.drain()
    assert job.types() == {"id": "string", "fee": "decimal(38,9)"}

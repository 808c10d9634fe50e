"""The recipes in examples/recipes, as they are."""

import json
from decimal import Decimal

import pytest
from job import load_example
from test_envelopes import event

from tests.harness import ROOT, unique, wait_for

A, B = "64f1c0de0000000000000001", "64f1c0de0000000000000002"


@pytest.fixture
def job(job, monkeypatch):
    monkeypatch.setenv("POSTGRES_URL", job.db.url)
    job.db.run("CREATE TABLE orders (id int PRIMARY KEY, total numeric, at timestamptz)")
    return job


def orders(job):
    job.drain()
    return job.db.rows("SELECT id, total FROM orders ORDER BY id")


def test_each_recipe_has_a_test():
    for path in (ROOT / "examples/recipes").iterdir():
        assert f"test_{path.stem}" in globals()


def test_maxwell(job):
    def change(type, **row):
        key = {"database": "shop", "table": "orders", "pk.id": row.get("id")}
        return key, {"database": "shop", "table": "orders", "type": type, "ts": 1, "data": row}

    load_example(job, "recipes/maxwell")
    job.send_keyed(
        change("bootstrap-start"),
        change("bootstrap-insert", id=1, total=1, at="2024-10-04 13:05:00"),
        change("insert", id=2, total=2),
        change("update", id=1, total=1.5),
        change("delete", id=2, total=2),
    )
    assert orders(job) == [(1, Decimal("1.5"))]


def test_canal(job):
    def change(type, *rows):
        return {"table": "orders", "type": type, "isDdl": not rows, "data": rows or None}

    load_example(job, "recipes/canal")
    job.send(
        change("CREATE"),
        change("INSERT", *({"id": str(id), "total": "1.10", "at": None} for id in (1, 2, 3))),
        change("UPDATE", {"id": "3", "total": "3.30", "at": "2024-10-04 13:05:00"}),
        change("DELETE", {"id": "1", "total": "1.10"}, {"id": "2", "total": "1.10"}),
    )
    assert orders(job) == [(3, Decimal("3.30"))]


def test_dms(job):
    def change(operation, **row):
        metadata = {"record-type": "data", "operation": operation, "table-name": "orders"}
        return {"data": row, "metadata": metadata}

    load_example(job, "recipes/dms")
    job.send(
        {"control": {}, "metadata": {"record-type": "control", "operation": "create-table"}},
        change("load", id=1, total=1),
        change("insert", id=2, total=2),
        change("update", id=2, total=7),
        change("delete", id=1, total=1),
    )
    assert orders(job) == [(2, 7)]


def test_flattened(job):
    load_example(job, "recipes/flattened")
    job.send_keyed(
        ({"id": 1}, {"id": 1, "total": 1, "__deleted": "false", "__op": "c"}),
        ({"id": 2}, {"id": 2, "total": 2, "__deleted": False}),
        ({"id": 1}, {"id": 1, "total": None, "__deleted": "true", "__op": "d"}),
        ({"id": 1}, None),
    )
    assert orders(job) == [(2, 2)]


def test_mongodb(job):
    def change(op, oid, **fields):
        after = json.dumps({"_id": {"$oid": oid}} | fields) if op != "d" else None
        return {"id": json.dumps({"$oid": oid})}, event(op, after, connector="mongodb")

    job.db.run("CREATE TABLE customers (id text PRIMARY KEY, name text, document jsonb)")
    load_example(job, "recipes/mongodb")
    job.send_keyed(
        change("c", A, name="Ada"), change("c", B, name="Bo"), change("u", B, n=1), change("d", A)
    )
    job.drain()
    assert job.db.rows("TABLE customers") == [(B, None, {"_id": {"$oid": B}, "n": 1})]


def test_outbox(job, kafka):
    kind = unique("order")
    output = kafka.create_topic(f"outbox.event.{kind}")
    row = {"id": "e-7", "aggregatetype": kind, "aggregateid": "41", "type": "paid"}
    row["payload"] = '{"total": 19.90}'
    load_example(job, "recipes/outbox")
    job.path.write_text(job.path.read_text().replace('"name": "outbox"', f'"name": "{job.name}"'))
    job.send(event("c", row), event("d", before={"id": "e-7"}), None, event("c", row))
    try:
        job.drain()
        (record,) = wait_for(lambda: kafka.read(output), "the event")
    finally:
        kafka.delete_matching(job.name)
    assert (record.key(), record.value()) == (b"41", b'{"total":19.90}')
    assert record.headers() == [("id", b"e-7"), ("type", b"paid")]

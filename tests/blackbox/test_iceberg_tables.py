"""What the Iceberg sink writes into a table's metadata, and which tables it takes."""

import pytest
import requests
from job import events
from lake_jobs import EVENTS, change, required
from lake_values import utc

from tests.harness.lakehouse import library


def live_files(job):
    """The spec and the entry of each file, delete files too."""
    table = job.table.load()
    return [
        (table.specs()[manifest.partition_spec_id], entry)
        for manifest in table.current_snapshot().manifests(table.io)
        for entry in manifest.fetch_manifest_entry(table.io)
    ]


def test_a_claim_is_an_empty_snapshot_and_the_ledger_lies_outside_the_table(iceberg_job):
    job = iceberg_job
    job.send(*events("ab"))
    job.drain()
    table = job.table.load()
    claim, *_, last = sorted(table.snapshots(), key=lambda snapshot: snapshot.sequence_number)
    assert claim.summary.operation.value == "append" and claim.manifests(table.io) == []
    assert last.summary["total-records"] == "2" and list(table.refs()) == ["main"]
    state = int(table.properties[f"oncesink.oncesink.{job.name}.state"])
    assert f"{state:016x}.state" in job.ledger_files()
    folders = {
        path.removeprefix(job.location()).split("/")[1] for path in job.list_files(job.location())
    }
    assert folders == {"data", "metadata"}


@pytest.mark.slow
def test_ledger_path_moves_the_ledger(iceberg_job):
    job = iceberg_job
    job.sink["ledger_path"] = f"s3://lake/ledgers/{job.name}"
    for _ in range(2):
        job.send(*events([0]))
        job.drain()
    job.assert_each_once(1)
    assert job.list_files(job.sink["ledger_path"]) and not job.ledger_files()


@pytest.mark.slow
def test_manifests_stay_few_and_old_snapshots_stay_right(iceberg_job):
    job = iceberg_job
    job.use_table(EVENTS, ["n"])
    job.append({"id": "other", "n": -1})
    job.connector["batch"]["linger"] = "1ms"
    job.start()
    versions = []
    for id in range(70):
        job.send(*events([id], n=id))
        job.await_read()
        versions.append(job.version())
        table = job.table.load()
        assert len(table.current_snapshot().manifests(table.io)) <= 34
    assert job.ids() == sorted(["other", *map(str, range(70))])
    assert [table.scan(snapshot_id=versions[i]).to_arrow().num_rows for i in (0, 31, 33)] == [
        2,
        33,
        35,
    ]
    assert [table.scan(f"n = {n}").to_arrow().num_rows for n in (-1, 0, 30, 69)] == [1] * 4
    # A merged manifest keeps each file's own snapshot and sequence number.
    entries = [entry for _, entry in live_files(job)]
    assert len({entry.sequence_number for entry in entries}) == 71
    assert all(
        table.snapshot_by_id(e.snapshot_id).sequence_number == e.sequence_number for e in entries
    )
    assert job.findings() == {"unexplained": 1}


@pytest.mark.parametrize("version", [1, 3])
def test_another_format_version_is_refused_by_name(iceberg_job, version):
    job = iceberg_job
    job.drop()
    schema = {
        "type": "struct",
        "fields": [{"id": 1, "name": "id", "type": "string", "required": False}],
    }
    body = {"name": "events", "schema": schema, "properties": {"format-version": str(version)}}
    url = f"{job.lake.catalog_url}/v1/namespaces/{job.table.namespace}/tables"
    assert requests.post(url, json=body, timeout=60).json()["metadata"]["format-version"] == version
    job.send(*events("a"))
    assert f"version {version}" in job.check_refusal() and f"version {version}" in job.refusal()


def test_create_makes_the_namespace_and_each_kind_of_partition(iceberg_job):
    job = iceberg_job
    parts = [
        "year(a)",
        "month(b)",
        "day(c)",
        "hour(d)",
        "bucket(8, id)",
        "truncate(3, name)",
        "region",
    ]
    job.use_missing_table(create=True, partition_by=parts, time_units=dict.fromkeys("abcd", "s"))
    job.send({"id": "iceberg", "name": "éééé", "region": "eu"} | dict.fromkeys("abcd", 86400 * 400))
    job.drain()
    ((spec, entry),) = live_files(job)
    transforms = ["year", "month", "day", "hour", "bucket[8]", "truncate[3]", "identity"]
    assert [str(field.transform) for field in spec.fields] == transforms
    # Iceberg's specification gives 1210000089 as the hash of "iceberg".
    assert [entry.data_file.partition[i] for i in range(7)] == [1, 13, 400, 9600, 1, "ééé", "eu"]
    assert job.scan("d", "=", utc(1971, 2, 5)).to_arrow().num_rows == 1


def test_it_follows_a_new_partition_spec_and_renamed_widened_and_dropped_columns(iceberg_job):
    job = iceberg_job
    job.start()
    job.send(*events("a", n=1, pad="old"))
    job.await_read()
    types = library("pyiceberg.types")
    with job.table.load().update_schema() as update:
        update.update_column("n", types.LongType()).rename_column("pad", "note")
    with job.table.load().update_spec() as update:
        update.add_identity("n")
    job.add_column("pad")
    job.send(*events("b", n=2**40, note="kept", pad="new"))
    job.await_read()
    assert job.sorted_rows() == [
        {"id": "a", "n": 1, "note": "old", "pad": None},
        {"id": "b", "n": 2**40, "note": "kept", "pad": "new"},
    ]
    assert sorted(len(spec.fields) for spec, _ in live_files(job)) == [0, 1]

    with job.table.load().update_schema() as update:
        update.delete_column("pad")
    job.commit_each("c")
    assert job.ids() == ["a", "b", "c"]


@pytest.mark.slow
def test_branches_and_tags_of_others_are_left_alone(iceberg_job):
    job = iceberg_job
    job.start()
    job.commit_each("a")
    job.table.load().manage_snapshots().create_tag(job.version(), "audit").create_branch(
        job.version(), "draft"
    ).commit()
    job.table.load().append(job.as_arrow(events(["drafted"])), branch="draft")
    refs = job.table.load().refs()
    job.commit_each("b")
    assert job.ids() == ["a", "b"]
    assert [job.table.load().refs()[name] == refs[name] for name in ("audit", "draft")] == [
        True
    ] * 2


def test_a_commit_does_not_land_in_a_new_table_of_the_same_name(iceberg_job):
    job = iceberg_job
    job.send(*events("a"))
    late = job.leave_in_doubt(landed=False)
    job.drop()
    job.create(EVENTS)
    assert b"assert-table-uuid" in late.body and late.forward().status == 409


def test_an_upsert_is_one_row_a_key_and_an_unpartitioned_equality_delete(iceberg_job):
    job = iceberg_job
    job.use_table({"id": required("long"), "shop": "string"}, ["shop"], mode="upsert", key=["id"])
    del job.connector["dedup"]
    job.connector["batch"] = {"max_records": 1}
    rows = [(1, "north"), (2, "north"), (1, "south"), (3, "south")]
    job.send_keyed(
        *[({"id": id}, {"id": id, "shop": shop}) for id, shop in rows], ({"id": 2}, None)
    )
    job.drain()

    written, deleted = [], []
    for spec, entry in live_files(job):
        file = entry.data_file
        found = job.parquet(file.file_path).read().to_pylist()
        if file.content.name == "DATA":
            written += [(row["id"], row["shop"]) for row in found]
        else:
            assert file.content.name == "EQUALITY_DELETES" and file.equality_ids == [1]
            assert spec.is_unpartitioned()
            deleted += [row["id"] for row in found]
    assert sorted(written) == [(1, "south"), (3, "south")] and sorted(deleted) == [1, 2, 3]
    assert job.table.load().spec().fields[0].name == "shop"
    assert job.findings() == {} and job.verify()["not_read_back"] == 5


def test_an_upsert_needs_a_key_and_takes_the_tables_identifier(iceberg_job):
    job = iceberg_job
    job.use_table({"id": "string", "k": required("int")}, mode="upsert")
    job.send(*events("ab", k=1))
    assert "sink.key" in job.check_refusal() and "sink.key" in job.refusal()
    with job.table.load().update_schema() as update:
        update.set_identifier_fields("k")
    job.drain()
    files = {entry.data_file.content.name: entry.data_file for _, entry in live_files(job)}
    assert files["EQUALITY_DELETES"].equality_ids == [2] and files["DATA"].record_count == 1


def test_an_update_that_lacks_a_large_column_is_never_stored_without_it(iceberg_job):
    job = iceberg_job
    job.connector.update(envelope="debezium", dedup={"id": "auto", "ttl": "1h"})
    job.use_missing_table(create=True, mode="upsert")
    job.send_keyed(change("c", 1, 1, v="a"), change("u", 1, 2, v="__debezium_unavailable_value"))
    assert "REPLICA IDENTITY FULL" in job.refusal()


def test_a_namespace_may_have_several_levels(iceberg_job):
    job = iceberg_job
    job.sink.update(table=f"{job.name}.inner.events", create=True)
    job.send(*events("ab"))
    job.drain()
    assert job.lake.catalog.load_table(job.sink["table"]).scan().to_arrow().num_rows == 2

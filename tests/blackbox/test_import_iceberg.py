"""Imported configs of Iceberg's own sink and of Tabular's, run on a real catalog."""

import json
import re

import pytest
from conftest import service
from job import Job, oncesink

from tests.harness.lakehouse import ACCESS_KEY, REGION, SECRET_KEY, IcebergTable, Lakehouse, library

APACHE = {"connector.class": "org.apache.iceberg.connect.IcebergSinkConnector"}
TABULAR = {"connector.class": "io.tabular.iceberg.connect.IcebergSinkConnector"}
CONFIG = APACHE | {
    "name": "sink",
    "topics": "t",
    "key.converter": "org.apache.kafka.connect.storage.StringConverter",
    "value.converter": "org.apache.kafka.connect.json.JsonConverter",
    "iceberg.tables": "shop.orders",
    "iceberg.catalog.type": "rest",
    "iceberg.catalog.uri": "http://127.0.0.1:1/api/",
}
CREATES = {"iceberg.tables.auto-create-enabled": True}


def catalog(keys):
    return {f"iceberg.catalog.{key}": value for key, value in keys.items()}


def run_import(folder, keys, status=0):
    (folder / "connect.json").write_text(json.dumps(CONFIG | keys))
    return oncesink("import", folder / "connect.json", status=status)


def translate(folder, keys):
    return json.loads(run_import(folder, keys).stdout)["connectors"][0]


@pytest.fixture
def table():
    return IcebergTable(Lakehouse(service("S3_URL"), service("ICEBERG_URL")))


@pytest.fixture
def job(kafka, tmp_path):
    return Job(kafka, tmp_path, partitions=1)


def run_imported(job, table, keys):
    own = {"name": job.name, "topics": job.topic, "iceberg.tables": table.name} | catalog(
        {
            "uri": table.lake.catalog_url,
            "io-impl": "org.apache.iceberg.aws.s3.S3FileIO",
            "client.region": REGION,
            "s3.endpoint": table.lake.s3_url,
            "s3.path-style-access": True,
            "s3.access-key-id": ACCESS_KEY,
            "s3.secret-access-key": SECRET_KEY,
        }
    )
    job.connector = translate(job.path.parent, own | keys)
    del job.connector["start"]
    job.drain()


def create_of_strings(table, *names):
    arrow = library("pyarrow")
    table.create(arrow.schema({name: arrow.string() for name in names}))


def test_appends_take_times_as_utc_and_ignore_tombstones_and_unknown_fields(job, table):
    arrow = library("pyarrow")
    table.create(arrow.schema({"id": arrow.string(), "at": arrow.timestamp("us", "UTC")}))
    job.send_keyed(("k", {"id": "a", "at": "2024-10-04T13:05:00", "more": 1}), ("k", None))
    run_imported(job, table, {"iceberg.control.topic": "control"})
    ((id, at),) = (row.values() for row in table.rows())
    assert (id, at.isoformat()) == ("a", "2024-10-04T13:05:00+00:00")
    assert job.findings() == {}


def test_a_table_is_created_with_its_partitioning_and_gets_new_columns(job, table):
    keys = CREATES | {
        "iceberg.tables.evolve-schema-enabled": True,
        "iceberg.tables.default-partition-by": "overridden",
        f"iceberg.table.{table.name}.partition-by": "bucket(id, 8), region,truncate(id,2)",
    }
    job.send({"id": "abc", "region": "north"})
    run_imported(job, table, keys)
    job.send({"id": "def", "region": "south", "note": "new"})
    job.drain()
    transforms = [str(field.transform) for field in table.load().spec().fields]
    assert transforms == ["bucket[8]", "identity", "truncate[2]"]
    assert {row["id"]: row["note"] for row in table.rows()} == {"abc": None, "def": "new"}


def test_a_route_must_match_the_whole_field_after_the_transforms(job, table):
    create_of_strings(table, "id")
    kinds = {"a": "sale", "b": "sales", "c": "refund", "d": None, "e": 7}
    job.send(*({"id": id, "old": {"kind": kind}} for id, kind in kinds.items()))
    keys = {
        "transforms": "rename",
        "transforms.rename.type": "org.apache.kafka.connect.transforms.ReplaceField$Value",
        "transforms.rename.renames": "old:meta",
        "iceberg.tables.route-field": "meta.kind",
        f"iceberg.table.{table.name}.route-regex": "sale|refund|7",
    }
    run_imported(job, table, keys)
    assert sorted(row["id"] for row in table.rows()) == ["a", "c", "e"]


@pytest.mark.parametrize(
    "mode, rows",
    [
        ({"iceberg.tables.cdc-field": "op"}, {"a": "U", "c": "I"}),
        ({"iceberg.tables.upsert-mode-enabled": True}, {"a": "U", "b": "delete", "c": "I"}),
    ],
)
def test_tabulars_changes_replace_rows_and_a_tombstone_deletes_none(job, table, mode, rows):
    create_of_strings(table, "id", "op")
    changes = [("a", "I"), ("b", "I"), ("c", "I"), ("a", "U"), ("b", "delete")]
    job.send_keyed(*((id, {"id": id, "op": op}) for id, op in changes), ("c", None))
    run_imported(job, table, TABULAR | mode | {"iceberg.tables.default-id-columns": "id"})

    # pyiceberg refuses equality deletes, but those of the only commit touch none of its rows.
    loaded, written = table.load(), {"DATA": [], "EQUALITY_DELETES": []}
    for manifest in loaded.current_snapshot().manifests(loaded.io):
        for entry in manifest.fetch_manifest_entry(loaded.io):
            with loaded.io.new_input(entry.data_file.file_path).open() as file:
                found = library("pyarrow.parquet").read_table(file).to_pylist()
            written[entry.data_file.content.name] += found
    assert sorted((row["id"], row["op"]) for row in written["DATA"]) == sorted(rows.items())
    assert sorted(row["id"] for row in written["EQUALITY_DELETES"]) == ["a", "b", "c"]


@pytest.mark.parametrize(
    "keys, group",
    [
        (APACHE, "connect-sink"),
        (APACHE | {"iceberg.connect.group-id": "own"}, "own"),
        (TABULAR | {"iceberg.connect.group-id": "fallback"}, "cg-control-sink"),
        (TABULAR | {"iceberg.control.group-id": "own"}, "own"),
    ],
)
def test_it_starts_at_the_group_that_has_the_sinks_offsets(tmp_path, keys, group):
    assert translate(tmp_path, keys)["start"] == f"group:{group}"


OAUTH = {"type": "oauth2", "client_id": "me", "credentials_in": "body"}


@pytest.mark.parametrize(
    "keys, auth",
    [
        ({"token": "t"}, {"type": "bearer", "token": "t"}),
        ({"credential": "me:a:b"}, OAUTH | {"client_secret": "a:b", "scope": "catalog", "token_url": "http://127.0.0.1:1/api/v1/oauth/tokens"}),
        ({"credential": "me:${env:HOME}", "scope": "all", "oauth2-server-uri": "http://127.0.0.1:2"}, OAUTH | {"client_secret": "${env:HOME}", "scope": "all", "token_url": "http://127.0.0.1:2"}),
        ({"rest.sigv4-enabled": True, "rest.signing-name": "glue", "rest.signing-region": "eu-west-1"}, {"type": "aws_sigv4", "service": "glue", "region": "eu-west-1"}),
        ({"rest.auth.type": "basic", "rest.auth.basic.username": "me", "rest.auth.basic.password": "p"}, {"type": "basic", "user": "me", "password": "p"}),
    ],
)  # fmt: skip
def test_the_catalogs_login(tmp_path, keys, auth):
    assert translate(tmp_path, catalog(keys))["sink"]["catalog"]["auth"] == auth


def test_commits_files_and_lent_keys(tmp_path):
    assert translate(tmp_path, {})["batch"] == {"linger": "300000ms"}
    keys = CREATES | {
        "tasks.max": 4,
        "iceberg.control.commit.interval-ms": 10_000,
        "iceberg.catalog.header.X-Iceberg-Access-Delegation": "vended-credentials",
        "iceberg.tables.default-partition-by": "days(at), hour(seen)",
        "iceberg.tables.write-props.write.parquet.compression-codec": "uncompressed",
    }
    connector = translate(tmp_path, keys)
    assert connector["batch"] == {"linger": "10000ms"} and "tasks" not in connector
    assert connector["sink"]["partition_by"] == ["day(at)", "hour(seen)"]
    assert connector["sink"]["compression"] == "none"
    assert connector["sink"]["s3"] == {"credentials": "catalog"}


def test_apaches_sink_appends_whatever_tabulars_keys_say(tmp_path):
    keys = {"iceberg.tables.upsert-mode-enabled": True, "iceberg.tables.default-id-columns": "id"}
    result = run_import(tmp_path, keys)
    assert "mode" not in json.loads(result.stdout)["connectors"][0]["sink"]
    assert all(f"note: {key}: is left out" in result.stderr for key in keys)


@pytest.mark.parametrize(
    "others, lost",
    [
        ({}, {"iceberg.tables": "a.b,a.c", "iceberg.tables.default-commit-branch": "audit"}),
        ({"iceberg.tables": "", "iceberg.tables.route-field": "to"}, {"iceberg.tables.dynamic-enabled": True}),
        ({"iceberg.tables.route-field": "to"}, {"iceberg.table.shop.orders.route-regex": "(?!a).*"}),
        ({}, catalog({"type": "hive", "io-impl": "org.apache.iceberg.gcp.gcs.GCSFileIO"}) | {"iceberg.hadoop-conf-dir": "/etc/hadoop"}),
        ({}, catalog({"catalog-impl": "org.apache.iceberg.aws.glue.GlueCatalog", "s3.sse.type": "kms"})),
        ({}, catalog({"credential": "${env:BOTH}", "header.X-Iceberg-Access-Delegation": "remote-signing"})),
        ({}, catalog({"rest.auth.type": "google", "header.Realm": "r"})),
        (CREATES, {"iceberg.tables.default-partition-by": "a.b", "iceberg.tables.auto-create-props.format-version": 3, "iceberg.tables.auto-create-props.gc.enabled": False}),
        ({}, {"iceberg.tables.write-props.write.format.default": "orc", "iceberg.tables.write-props.write.parquet.compression-codec": "gzip"}),
    ],
)  # fmt: skip
def test_what_has_no_counterpart_is_named(tmp_path, others, lost):
    said = run_import(tmp_path, others | lost, status=1).stderr
    assert sorted(re.findall(r"not carried over: (\S+):", said)) == sorted(lost)


def test_a_class_with_no_package_could_be_either_sink(tmp_path):
    result = run_import(tmp_path, {"connector.class": "IcebergSinkConnector"}, status=2)
    assert "with its package" in result.stderr

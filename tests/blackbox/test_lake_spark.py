"""Spark reads what the lakehouse sinks write, and looks after their tables beside a worker."""

import json
import re
import shutil
import subprocess
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import pytest
from job import events, load_example
from lake_jobs import EVENTS, bulky_events, change, list_of, map_of, required, rollback_mark, struct
from lake_values import (
    CASES,
    LADDERS,
    ODD_TEXTS,
    REJECTED,
    TRANSFORMS,
    as_text,
    ladder_types,
    store_cases,
    store_in_partitions,
    store_in_two_files,
    store_ladders,
)

from tests.harness import BINARY, ROOT, unique, wait_for
from tests.harness import spark as sessions
from tests.harness.lakehouse import ACCESS_KEY, SECRET_KEY

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("lake_spark")]


@pytest.fixture(scope="module")
def spark(lake, tmp_path_factory):
    # With these, Spark agrees to delete files that are new.
    eager = {
        "spark.databricks.delta.retentionDurationCheck.enabled": "false",
        "spark.testing": "true",
    }
    # Without this, Spark refuses a date before 1582 in a Delta file that it has not written.
    calendar = {"spark.sql.parquet.datetimeRebaseModeInRead": "CORRECTED"}
    catalog = sessions.iceberg(lake.catalog_url, lake.s3_url, ACCESS_KEY, SECRET_KEY)
    with sessions.Spark(
        tmp_path_factory.mktemp("spark"), sessions.DELTA, catalog, eager, calendar
    ) as session:
        yield session


def name_of(job):
    return (
        f"lake.{job.table.name}" if job.sink["type"] == "iceberg" else f"delta.`{job.table.path}`"
    )


def select(spark, job, columns, rest=""):
    return [
        tuple(row.values()) for row in spark.sql(f"SELECT {columns} FROM {name_of(job)} {rest}")
    ]


def ids(spark, job):
    return [id for (id,) in select(spark, job, "id", "ORDER BY id")]


def as_spark_shows(value, type):
    match type, value:
        case _, None:
            return None
        case ("required", own), _:
            return as_spark_shows(value, own)
        case ("struct", fields), _:
            return {name: as_spark_shows(value[name], own) for name, own in fields.items()}
        case ("list", own), _:
            return [as_spark_shows(item, own) for item in value]
        case ("map", _, own), _:
            return {str(key): as_spark_shows(item, own) for key, item in value}
        case _, datetime():
            return value.isoformat(timespec="microseconds").replace("+00:00", "Z")
        case _, bytes() | date() | UUID():
            return as_text(value)
        case _, float():
            text = json.dumps(value)
            return Decimal(text) if text[-1].isdigit() else text
    return value


def literal(value):
    match value:
        case bytes():
            return f"X'{value.hex()}'"
        case datetime():
            return f"TIMESTAMP{'' if value.tzinfo else '_NTZ'} '{value.isoformat()}'"
        case date():
            return f"DATE '{value}'"
        case Decimal():
            return f"{value:f}BD"
        case float():
            return f"{value!r}D"
        case str() | UUID():
            return json.dumps(str(value), ensure_ascii=False)
    return str(value)


def readable(types):
    """Spark 3.5 has no type for a time of day."""
    return [type for type in types if type != "time"]


def assert_filters_find(spark, job, values):
    """One statement has a scan for each filter."""
    for column, own in values.items():
        wanted = {f"{column} IS NULL": [len(own)]}
        for value in own:
            wanted[f"{column} = {literal(value)}"] = [i for i, v in enumerate(own) if v == value]
        # Iceberg's Java library orders UUIDs as signed numbers, and Spark orders them as text.
        if not isinstance(own[0], UUID):
            wanted[f"{column} >= {literal(own[-1])}"] = [
                i for i, v in enumerate(own) if v >= own[-1]
            ]
            wanted[f"{column} <= {literal(own[1])}"] = [i for i, v in enumerate(own) if v <= own[1]]
        scans = [
            f"SELECT {i} AS scan, place FROM {name_of(job)} WHERE {w}" for i, w in enumerate(wanted)
        ]
        rows = spark.sql(" UNION ALL ".join(scans))
        found = {
            w: sorted(r["place"] for r in rows if r["scan"] == i) for i, w in enumerate(wanted)
        }
        assert found == wanted


def test_spark_reads_every_type(spark, lake_job):
    job = lake_job
    # pyiceberg shows these nulls as empty, so only Spark is asked for them.
    hollow = struct(tags=map_of("string", struct(a="int")), items=list_of(struct(a="int")))
    nulls = list_of(hollow), [("[{}]", [{"tags": None, "items": None}])]
    cases = store_cases(
        job, [case for case in [*CASES[job.sink["type"]], nulls] if case[0] != "time"]
    )
    rows = {row["place"]: row for row in spark.sql(f"SELECT * FROM {name_of(job)}")}
    found = {at: row[cases[at][0]] for at, row in rows.items()}
    assert found == {
        at: as_spark_shows(value, type)
        for at, (_, type, _, value) in enumerate(cases)
        if value is not REJECTED
    }


def test_sparks_filters_miss_no_row_by_the_bounds(spark, lake_job):
    job = lake_job
    assert_filters_find(spark, job, store_in_two_files(job, readable(ladder_types(job))))


def test_spark_finds_uuids_of_both_signs_in_one_file(spark, iceberg_job):
    iceberg_job.use_numbered_rows({"id": "uuid"})
    store_ladders(iceberg_job, values := {"id": LADDERS["uuid"]})
    assert_filters_find(spark, iceberg_job, values)


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_sparks_filters_miss_no_row_by_an_iceberg_partition(spark, iceberg_job, transform):
    # Iceberg's Java library reads fixed bytes in a partition only as it writes them, with a length.
    types = [
        t for t in readable(TRANSFORMS[transform]) if (transform, t) != ("identity", "fixed[3]")
    ]
    values = store_in_partitions(iceberg_job, transform, types)
    assert_filters_find(spark, iceberg_job, values)


def test_sparks_filters_miss_no_row_by_a_delta_partition(spark, delta_job):
    job = delta_job
    types = [type for type in ladder_types(job) if type != "binary"]
    assert_filters_find(spark, job, store_in_partitions(job, "identity", types))


def test_spark_finds_a_partition_with_odd_characters(spark, lake_job):
    job = lake_job
    job.use_numbered_rows({"shop": "string"}, ["shop"])
    job.send(*[{"shop": text} for text in ODD_TEXTS], {})
    job.drain()
    assert_filters_find(spark, job, {"shop": ODD_TEXTS})


def test_upserts_and_deletes_leave_the_last_row_of_each_key(spark, iceberg_job):
    job = iceberg_job
    columns = {"id": required("long"), "kind": required("string"), "shop": "string", "v": "int"}
    job.use_table(columns, ["shop"], mode="upsert", key=["id", "kind"])
    del job.connector["dedup"]
    job.connector["batch"] = {"max_records": 1}

    def commit(*changes):
        """A change with no shop is a tombstone."""
        for id, *rest in changes:
            key = {"id": id, "kind": "k"}
            job.send_keyed((key, key | {"shop": rest[0], "v": rest[1]} if rest else None))
        job.drain()
        return select(spark, job, "id, shop, v", "ORDER BY id")

    first = commit((1, "n", 1), (2, "n", 1), (1, "n", 2), (3, "n", 1), (4, "n", 1), (4,))
    assert first == [(1, "n", 2), (2, "n", 1), (3, "n", 1)] and job.data_commits() == 1
    assert commit((1, "s", 3), (2,), (3,), (3, "n", 2)) == [(1, "s", 3), (3, "n", 2)]
    assert select(spark, job, "id", "WHERE shop = 'n'") == [(3,)]
    assert commit((3,)) == [(1, "s", 3)]
    compact(spark, job)
    assert commit((1, "w", 4), (2, "n", 5)) == [(1, "w", 4), (2, "n", 5)]
    job.sink["on_tombstone"] = "ignore"
    assert commit((1,)) == [(1, "w", 4), (2, "n", 5)]


def test_upserts_stay_right_across_full_files_and_merged_manifests(spark, iceberg_job):
    job = iceberg_job
    job.use_table(EVENTS, mode="upsert", key=["id"], max_file_bytes="1MiB")
    del job.connector["dedup"]
    job.connector["batch"] = {"max_records": 100}
    job.send(*[row | {"n": n} for n in range(3) for row in bulky_events(range(600))])
    job.drain()
    assert select(spark, job, "count(*), min(n)") == [(600, 2)]
    job.connector["batch"] = {"linger": "1ms"}
    job.start()
    for n in range(3, 73):
        job.send(*events([n % 7], n=n))
        job.await_read()
    assert select(spark, job, "n", "WHERE n > 2 ORDER BY n") == [(n,) for n in range(66, 73)]
    assert select(spark, job, "count(*)") == [(600,)]
    assert spark.sql(f"SELECT count(*) AS n FROM {name_of(job)}.manifests")[0]["n"] <= 66


def test_debezium_gives_a_right_replica(spark, iceberg_job):
    job = iceberg_job
    job.connector.update(envelope="debezium", dedup={"id": "auto", "ttl": "1h"})
    job.use_missing_table(create=True, mode="upsert")
    first = [change("r", 1, 5, v="a"), change("c", 2, 6, v="b"), change("c", 3, 7, v="c")]
    job.send_keyed(*first, change("u", 1, 8, v="A"))
    job.drain()
    job.send_keyed(change("d", 2, 9), ({"id": 2}, None), change("u", 3, 10, v="C"), *first[1:])
    job.drain()
    assert select(spark, job, "id, v", "ORDER BY id") == [(1, "A"), (3, "C")]


def compact(spark, job):
    if job.sink["type"] == "delta":
        spark.sql(f"OPTIMIZE {name_of(job)}")
    else:
        spark.sql(
            f"CALL lake.system.rewrite_data_files(table => '{job.table.name}', options => map('rewrite-all', 'true'))"
        )


def delete_all_that_is_old(spark, job):
    if job.sink["type"] == "delta":
        spark.sql(f"VACUUM {name_of(job)} RETAIN 0 HOURS")
        return
    table = f"table => '{job.table.name}'"
    spark.sql(f"CALL lake.system.rewrite_manifests({table})")
    now = f"older_than => TIMESTAMP '{datetime.now(UTC).isoformat()}'"
    spark.sql(f"CALL lake.system.expire_snapshots({table}, {now}, retain_last => 1)")
    spark.sql(f"CALL lake.system.remove_orphan_files({table}, {now}, prefix_listing => true)")


def test_a_late_copy_is_dropped_after_spark_has_looked_after_the_table(spark, lake_job):
    job = lake_job
    job.connector["batch"]["linger"] = "2s"
    worker = job.start()
    with job.under_load() as sent:
        wait_for(lambda: job.data_commits() >= 2, "two commits")
        compact(spark, job)
    job.await_read()
    # No retention would spare the files of a commit that is on its way, so the topic is quiet now.
    compact(spark, job)
    delete_all_that_is_old(spark, job)
    assert job.uploaded() == set()

    job.send(*events([0, sent[0]]))
    job.await_read()
    assert worker.terminate() == 0
    compact(spark, job)
    delete_all_that_is_old(spark, job)
    job.send(*events([1, sent[0], sent[0] + 1]))
    job.drain()
    job.assert_each_once(sent[0] + 2)
    assert select(spark, job, "count(*), count(DISTINCT id)") == [(sent[0] + 2, sent[0] + 2)]
    assert job.findings() == {}


def test_verify_takes_no_row_that_spark_has_marked_as_deleted_for_present(spark, lake_job):
    job = lake_job
    is_delta = job.sink["type"] == "delta"
    marking = (
        "'delta.enableDeletionVectors' = 'true'"
        if is_delta
        else "'write.delete.mode' = 'merge-on-read'"
    )
    spark.sql(f"ALTER TABLE {name_of(job)} SET TBLPROPERTIES ({marking})")
    job.send(*events(range(10)))
    job.drain()
    spark.sql(f"DELETE FROM {name_of(job)} WHERE id = '5'")
    job.send(*events([5, 10]))
    job.drain()
    assert ids(spark, job) == sorted(str(id) for id in range(11) if id != 5)
    verify = subprocess.run(
        [BINARY, "verify", job.file(), "--json"], capture_output=True, timeout=120
    )
    report = json.loads(verify.stdout)
    assert report["missing"] or report["undecided"] or "deleted rows" in str(report["notes"]), str(
        report
    )


def test_spark_and_the_sink_read_each_others_checkpoints(spark, delta_job):
    job = delta_job
    job.use_missing_table()
    table = name_of(job)
    properties = "'delta.checkpointInterval' = '5', 'delta.enableDeletionVectors' = 'true'"
    spark.sql(
        f"CREATE TABLE {table} (id string, n int, pad string) USING delta PARTITIONED BY (pad) TBLPROPERTIES ({properties})"
    )
    spark.sql(
        f"INSERT INTO {table} SELECT /*+ COALESCE(1) */ * FROM VALUES ('kept', 1, 'a b%'), ('gone', 2, 'a b%')"
    )
    spark.sql(f"DELETE FROM {table} WHERE id = 'gone'")
    assert any("deletionVector" in action.get("add", {}) for action in job.actions(2))

    def deliver(*ids):
        job.send(*events(ids))
        job.drain()

    def read_afresh():
        """Spark remembers a table by its path, so it is given a copy."""
        copy = shutil.copytree(job.table.path, job.folder / unique("copy"))
        return [row["id"] for row in spark.sql(f"SELECT id FROM delta.`{copy}` ORDER BY id")]

    deliver("a")
    deliver("b")
    job.clean_log(5)
    assert read_afresh() == ["a", "b", "kept"]

    spark.sql("SET spark.databricks.delta.checkpoint.partSize = 3")
    while job.version() < 10:
        spark.sql(f"INSERT INTO {table} VALUES ('other', 0, null)")
    spark.sql("RESET spark.databricks.delta.checkpoint.partSize")
    assert any(
        re.fullmatch(r"0+10\.checkpoint\.\d+\.\d+\.parquet", name) for name in job.log_names()
    )
    job.clean_log(10)
    for id in "cde":
        deliver("a", id)
    job.clean_log(15)
    assert [id for id in read_afresh() if id != "other"] == [*"abcde", "kept"]


@pytest.mark.parametrize("how", ["replace", "roll back"])
def test_a_table_that_spark_replaces_or_rolls_back_stops_the_connector(spark, lake_job, how):
    job, table = lake_job, name_of(lake_job)
    worker = job.start()
    job.commit_each("a")
    early = job.version()
    job.commit_each("b")
    if how == "replace":
        spark.sql(f"CREATE OR REPLACE TABLE {table} USING {job.sink['type']} AS SELECT 'a' AS id")
    elif job.sink["type"] == "delta":
        spark.sql(f"RESTORE TABLE {table} TO VERSION AS OF {early}")
    else:
        spark.sql(f"CALL lake.system.rollback_to_snapshot('{job.table.name}', {early}L)")
    job.send(*events("c"))
    assert worker.wait() == 1
    assert ids(spark, job) == ["a"]
    job.sink["accept_rollback"] = rollback_mark(worker.log)
    job.drain()
    assert ids(spark, job) == ["a", "c"]


def test_the_delta_example_merges_a_change_stream(spark, delta_job, monkeypatch, tmp_path):
    job = delta_job
    monkeypatch.setenv("LAKE_DIR", str(tmp_path))
    load_example(job, "delta-changes")
    spark.sql(f"SET lake_dir = {tmp_path}")

    def merge(*changes):
        job.send_keyed(*changes)
        job.drain()
        for statement in (ROOT / "examples/delta-merge.sql").read_text().split(";")[:-1]:
            spark.sql(statement)
        rows = spark.sql(f"SELECT id, name FROM delta.`{tmp_path}/customers`")
        return {row["id"]: row["name"] for row in rows}

    first = [change("c", id, id, name=name) for id, name in enumerate(["Ada", "Bo", "Cy", "Di"])]
    assert merge(*first, change("u", 0, 5, name="Ada L."), change("d", 3, 6)) == {
        0: "Ada L.",
        1: "Bo",
        2: "Cy",
    }
    later = (
        change("d", 1, 7),
        ({"id": 1}, None),
        change("u", 2, 8, name="Cyd"),
        change("c", 3, 9, name="Dee"),
    )
    assert merge(*later, *first) == merge() == {0: "Ada L.", 2: "Cyd", 3: "Dee"}

"""The commands, and the examples, on Iceberg and Delta Lake tables."""

import json
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import pytest
from api import serve
from job import events, load_example
from lake_jobs import EVENTS, change, slow_on_iceberg

from tests.harness import unique, wait_for
from tests.harness.http_proxy import Answer
from tests.harness.lakehouse import DeltaTable


@slow_on_iceberg
def test_the_commands_that_only_look_change_nothing(lake_job):
    job = lake_job
    job.send(*events("a"))
    job.command("check")
    assert job.status() == [] and job.list_files(job.ledger_folder()) == set()
    job.drain()
    job.send(*events("abb"), {"id": "c", "n": "x"})
    before = job.version(), job.list_files(job.location()), job.ledger_files()

    shown = [json.loads(line) for line in job.command("preview", "--json").stdout.splitlines()]
    assert [row["verdict"] for row in shown] == ["duplicate", "write", "duplicate", "rejected"]
    assert '"id":"b"' in shown[1]["effect"] and shown[3]["reason"].startswith("column n (int")
    job.command("check")
    assert (job.status()[0]["read"], job.status()[0]["lag"]) == (1, 4)
    assert [copy["outcome"] for copy in job.trace("--id", "a")] == ["written", "pending"]
    assert job.findings() == {}
    assert (job.version(), job.list_files(job.location()), job.ledger_files()) == before
    job.drain()
    assert job.reasons() == {4: shown[3]["reason"]}


@pytest.mark.slow
def test_a_missing_table_is_named_and_only_a_run_creates_it(lake_job):
    job = lake_job
    job.use_missing_table()
    job.send(*events("a"))
    for message in job.check_refusal(), job.refusal():
        assert job.sink.get("table", job.sink.get("path")) in message and "create" in message
    job.sink["create"] = True
    job.command("check")
    assert "write" in job.command("preview").stdout and job.status() == []
    assert not job.table.exists()
    job.drain()
    assert job.ids() == ["a"]


@pytest.mark.parametrize(
    "keys, words",
    [
        ({"max_file_bytes": "1KiB"}, "max_file_bytes"),
        ({"compression": "lzo"}, "compression"),
        ({"tables": {}}, "tables"),
        ({"create": True, "partition_by": ["bucket(0, id)"]}, "partition_by"),
    ],
)
@slow_on_iceberg
def test_a_bad_key_is_named(lake_job, keys, words):
    lake_job.sink.update(keys)
    assert words in lake_job.command("check", "--offline", status=2).stderr


@slow_on_iceberg
def test_letters_are_replayed_mended_and_purged_beside_a_worker(lake_job, tmp_path):
    job, errors = lake_job, unique("errors")
    job.connector["errors.topic"] = job.kafka.create_topic(errors)
    job.sink["on_unknown_field"] = "reject"
    job.send(*events("ab", more="x"), {"id": "c", "n": "five"}, "{", *events("b"))
    worker = job.start()
    job.await_read()
    assert list(job.reasons()) == [0, 1, 2, 3]
    wait_for(lambda: len(job.kafka.read(errors)) == 4, "the copies")

    job.add_column("more")
    job.command("dead-letters replay")
    worker.await_log("written 1, duplicates 1, filtered 0, rejected again 2")
    (tmp_path / "mended").write_text('{"id": "c", "n": 5}')
    job.command(
        "dead-letters replay", "--record", f"{job.topic}:0:2", "--value", tmp_path / "mended"
    )
    job.await_rows(3)
    job.command("dead-letters purge", "--yes")
    job.send(*events("acd"))
    job.await_read()
    assert [(row["id"], row["n"], row["more"]) for row in job.sorted_rows()] == [
        ("a", None, "x"),
        ("b", None, None),
        ("c", 5, None),
        ("d", None, None),
    ]
    assert job.letters() == []


@pytest.mark.slow
@pytest.mark.parametrize("landed", [True, False])
def test_a_kill_in_mid_replay_loses_and_doubles_no_letter(s3_job, landed):
    job = s3_job
    job.sink["on_unknown_field"] = "reject"
    job.send(*events(range(20), more="x"))
    job.drain()
    job.add_column("more")
    job.command("dead-letters replay")
    job.leave_in_doubt(landed=landed)
    job.drain()
    job.assert_each_once(20)
    assert job.letters() == []


@slow_on_iceberg
def test_the_rows_before_a_record_that_stops_it_are_committed_and_it_can_be_skipped(lake_job):
    job = lake_job
    job.connector |= {"errors.on_reject": "stop", "batch": {"max_records": 2}}
    job.send(*events("abc"), {"id": "d", "n": "x"}, *events("e"))
    assert f"{job.topic}:0:3 was rejected" in job.refusal()
    assert job.ids() == ["a", "b", "c"]
    job.command("offsets skip", "--record", f"{job.topic}:0:3")
    job.drain()
    assert job.ids() == ["a", "b", "c", "e"] and list(job.reasons()) == [3]


@slow_on_iceberg
def test_the_repair_commands_fence_a_running_worker(lake_job):
    job = lake_job
    job.send(*events("ab"))
    worker = job.start()
    job.await_read()
    job.reset("--to", "earliest", "--keep-ids")
    wait_for(lambda: job.counts()["duplicates"] == 2, "the records to be read again")
    job.reset("--topic", job.topic, "--partition", 0, "--to", 1, "--redeliver")
    job.await_rows(3)
    job.command("ledger forget-ids", "--yes")
    job.commit_each("a")
    assert job.ids() == ["a", "a", "b", "b"]

    assert worker.terminate() == 0
    job.command("ledger delete", "--yes")
    assert job.status() == [] and job.rows() == 4
    assert [Path(name).suffix for name in job.ledger_files()] == [".state"]
    assert "has offsets, but the sink has no ledger" in job.refusal()


@pytest.mark.slow
def test_a_reset_drops_the_rows_that_wait_for_a_commit(s3_job):
    job = s3_job
    held = job.commit_proxy().hold_next_write()
    job.send(*events("ab"))
    job.start()
    held.request()
    job.reset("--to", "latest")
    assert held.release().status == job.CONFLICT
    job.commit_each("c")
    assert job.ids() == ["c"]


@pytest.mark.slow
def test_ids_expire_and_a_standby_follows_them(lake_job):
    job = lake_job
    job.dedup["ttl"] = "5s"
    apis = serve(job), serve(job)
    wait_for(lambda: len(job.kafka.group_members(job.group)) == 2, "both workers")
    job.commit_each("a")
    wait_for(lambda: any(api.metric("window_ids") for api in apis), "the ID")
    wait_for(lambda: not any(api.metric("window_ids") for api in apis), "the ID to expire")
    job.commit_each("a")
    assert job.ids() == ["a", "a"]


def test_verify_finds_a_missing_a_doubled_and_a_foreign_row(lake_job):
    job = lake_job
    job.use_table(EVENTS, ["pad"])
    job.send_with_copies(range(300), n=1, pad="a b")
    job.drain()
    assert job.findings() == {} and job.verify()["checked"] == job.sent
    job.delete_where("id = '5'")
    job.append(*events(["6", "other"], n=1, pad="a b"))
    assert job.findings(1) == {"missing": 1, "doubled": 1, "unexplained": 1}


@pytest.mark.slow
def test_verify_finds_nothing_while_a_busy_worker_writes(lake_job):
    job, checked = lake_job, set()
    job.start().await_log("reading")
    with job.under_load():
        while len(checked) < 4:
            report = job.verify()
            assert report["examples"] == []
            checked.add(report["checked"])


def test_s3_keys_reach_no_log_even_if_the_server_quotes_them(s3_job):
    job = s3_job
    job.worker_keys["aws"] |= {"secret_access_key": "planted-key", "session_token": "planted-token"}
    job.connector["errors.retry_timeout"] = "1s"
    job.send(*events("a"))
    said = job.check_refusal()
    assert "403" in said or "400" in said

    def quote(request):
        message = f"{request.headers} planted-key"
        return Answer(403, f"<Error><Code>No</Code><Message>{message}</Message></Error>".encode())

    job.s3_proxy().on_other = quote
    api = serve(job, "--verbose")
    api.worker.await_log("403")
    for path in "config", "status":
        api.get(f"/connectors/{job.name}/{path}")
    said += "".join([job.check_refusal(), api.worker.log, *api.answers])
    assert "planted" not in said


SALE = {"id": "e-7", "shop": "north", "total": 19.9, "at": 1728047100123}
SOLD = SALE | {"total": Decimal("19.9"), "at": datetime(2024, 10, 4, 13, 5, 0, 123000, UTC)}


def run_sales_example(job, name):
    load_example(job, name)
    job.send(SALE, SALE, SALE | {"id": "e-8", "coupon": "fall"})
    job.drain()
    assert job.sorted_rows() == [SOLD | {"coupon": None}, SOLD | {"id": "e-8", "coupon": "fall"}]
    assert job.findings() == {}


def test_the_iceberg_example(iceberg_job):
    job = iceberg_job
    job.table.name = "shop.sales"
    if job.table.exists():
        job.drop()
    run_sales_example(job, "iceberg")
    assert [str(field.transform) for field in job.table.load().spec().fields] == ["day"]


def test_the_delta_example(delta_job, monkeypatch, tmp_path):
    monkeypatch.setenv("LAKE_DIR", str(tmp_path))
    delta_job.table = DeltaTable(tmp_path / "sales")
    run_sales_example(delta_job, "delta")
    assert delta_job.table.load().metadata().partition_columns == ["shop"]


def test_the_delta_example_of_a_change_stream(delta_job, monkeypatch, tmp_path):
    job = delta_job
    monkeypatch.setenv("LAKE_DIR", str(tmp_path))
    job.table = DeltaTable(tmp_path / "customer_changes")
    load_example(job, "delta-changes")
    update = change("u", 1, 6, name="Ada L.")
    job.send_keyed(
        change("c", 1, 5, name="Ada"), update, update, change("d", 1, 7), ({"id": 1}, None)
    )
    job.drain()
    assert job.sorted_rows("kafka_offset") == [
        {"id": 1, "name": "Ada", "op": "c", "kafka_offset": 0},
        {"id": 1, "name": "Ada L.", "op": "u", "kafka_offset": 1},
        {"id": 1, "name": None, "op": "d", "kafka_offset": 3},
    ]

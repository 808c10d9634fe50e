"""Others may move, remove or set back what a lakehouse table's ledger needs."""

import requests
from job import events


def test_a_running_worker_waits_for_a_table_that_is_away_and_makes_no_other(iceberg_job):
    job, catalog = iceberg_job, iceberg_job.lake.catalog
    job.sink["create"] = True
    job.connector["start"] = "earliest"
    worker = job.start()
    job.commit_each([0])
    catalog.rename_table(job.table.name, job.table.name + "_away")
    job.send(*events([0, 1]))
    worker.await_log("put it back")
    catalog.rename_table(job.table.name + "_away", job.table.name)
    job.await_rows(2)
    assert job.ids() == ["0", "1"]


def test_a_state_that_is_set_back_stops_it_before_any_file_is_removed(iceberg_job):
    job = iceberg_job
    key = f"oncesink.oncesink.{job.name}.state"
    worker = job.start()
    job.commit_each([0])
    old = job.table.load().properties[key]
    job.commit_each([1])
    worker.kill()
    newest = job.table.load().properties[key]
    job.table.load().transaction().set_properties({key: old}).commit_transaction()
    assert f"has been set back; set it to {newest}" in job.refusal()
    job.table.load().transaction().set_properties({key: newest}).commit_transaction()
    job.send(*events([1, 2]))
    job.drain()
    assert job.ids() == ["0", "1", "2"]


def test_a_worker_does_not_follow_its_table_to_a_place_without_the_ledger(iceberg_job):
    job = iceberg_job
    worker = job.start()
    job.commit_each([0])
    update = {"action": "set-location", "location": f"s3://lake/moved/{job.name}"}
    space, name = job.table.name.split(".")
    url = f"{job.lake.catalog_url}/v1/namespaces/{space}/tables/{name}"
    requests.post(url, json={"requirements": [], "updates": [update]}).raise_for_status()
    job.send(*events([1]))
    assert worker.wait() == 1
    assert "put the ledger's folder back" in worker.log


def test_ids_whose_file_is_lost_can_be_given_up(lake_job):
    job = lake_job
    job.send(*events([0]))
    job.drain()
    for path in job.list_files(job.ledger_folder()):
        if path.endswith(".chunks"):
            job.delete_file(path)
    job.send(*events([1]))
    assert "ledger forget-ids" in job.refusal()
    job.command("ledger forget-ids", "--yes")
    job.drain()
    assert job.ids() == ["0", "1"]


def test_a_field_gets_no_column_under_a_name_that_readers_need(iceberg_job):
    job = iceberg_job
    job.use_missing_table(create=True, on_unknown_field="add_column", partition_by=["day(at)"])
    at = "2024-10-04T13:05:00Z"
    job.send({"id": "a", "at": at})
    job.drain()
    job.send(*({"id": name, "at": at, name: "x"} for name in ("_deleted", "at_day", "other")))
    job.drain()
    assert list(job.types()) == ["id", "at", "other"]
    assert job.ids() == ["a", "other"]
    assert ["cannot get one" in reason for reason in job.reasons().values()] == [True, True]

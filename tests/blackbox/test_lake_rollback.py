"""A table that goes back in time lacks rows whose IDs the ledger still has."""

import json

import pytest
from job import events
from lake_jobs import EVENTS, rollback_mark


def write_twice(job):
    """Returns the table's versions after the IDs 0 and 1, and after 2 and 3."""
    versions = []
    for ids in "01", "23":
        job.send(*events(ids))
        job.drain()
        versions.append(job.version())
    return versions


@pytest.fixture
def job(lake_job):
    """Its table has lost the IDs 2 and 3."""
    early, lake_job.lost_version = write_twice(lake_job)
    lake_job.restore(early)
    lake_job.send(*events("34"))
    return lake_job


def test_it_stops_until_the_lost_rows_are_delivered_again(job):
    mark = rollback_mark(message := job.refusal())
    assert f"{job.topic}:0=2" in message
    assert rollback_mark(job.check_refusal()) == mark
    status = json.loads(job.command("status", "--json").stdout)
    assert status["state"] == "stopped" and "was rolled back" in status["reason"]

    job.reset("--topic", job.topic, "--partition", 0, "--to", 2, "--redeliver")
    assert rollback_mark(job.refusal()) == mark
    assert job.ids() == ["0", "1"]
    job.sink["accept_rollback"] = mark
    job.drain()
    assert job.ids() == ["0", "1", "2", "3", "4"]


@pytest.mark.slow
def test_the_loss_can_be_accepted_but_the_mark_serves_only_once(job):
    mark = rollback_mark(job.refusal())
    job.sink["accept_rollback"] = "another"
    assert rollback_mark(job.refusal()) == mark
    job.sink["accept_rollback"] = mark
    job.drain()
    assert job.ids() == ["0", "1", "4"]
    assert job.findings(1) == {"missing": 2}

    del job.sink["accept_rollback"]
    before = job.version()
    job.send(*events("5"))
    job.drain()
    job.restore(before)
    job.send(*events("6"))
    job.sink["accept_rollback"] = mark
    assert rollback_mark(job.refusal()) != mark


def test_it_goes_on_once_the_rollback_is_undone(job):
    rollback_mark(job.refusal())
    job.restore(job.lost_version)
    job.drain()
    job.assert_each_once(5)


@pytest.mark.slow
def test_it_starts_anew_once_the_ledger_is_deleted(job):
    rollback_mark(job.refusal())
    job.command("ledger delete", "--yes")
    job.delete_where("id != ''")
    job.connector["start"] = "earliest"
    job.drain()
    job.assert_each_once(5)


@pytest.mark.slow
def test_later_commits_of_other_writers_do_not_hide_it(job):
    job.append({"id": "other"})
    rollback_mark(job.refusal())
    assert job.ids() == ["0", "1", "other"]


def test_a_running_worker_stops_too(lake_job):
    job = lake_job
    worker = job.start()
    job.commit_each([0])
    early = job.version()
    job.commit_each([1])
    job.restore(early)
    job.send(*events([1, 2]))
    assert worker.wait() == 1
    rollback_mark(worker.log)
    assert job.ids() == ["0"]


@pytest.mark.slow
def test_a_rollback_or_a_delete_that_undoes_no_commit_of_ours_stops_nothing(lake_job):
    job = lake_job
    job.send(*events("ab"))
    job.drain()
    ours = job.version()
    job.append({"id": "other"})
    job.drain()
    job.restore(ours)
    job.delete_where("id = 'a'")
    job.send(*events("ac"))
    job.drain()
    assert job.ids() == ["b", "c"]


@pytest.mark.slow
def test_a_table_that_is_dropped_and_made_again_gets_no_rows_from_the_middle(lake_job):
    job = lake_job
    worker = job.start()
    job.commit_each([0])
    job.await_read()
    worker.freeze()
    job.drop()
    job.create(EVENTS)
    job.send(*events([1]))
    worker.thaw()
    assert worker.wait() == 1
    assert "has offsets, but the sink has no ledger" in job.refusal()
    assert job.ids() == []


def test_a_deeper_rollback_after_an_accepted_one_stops_it_again(lake_job):
    job = lake_job
    job.append({"id": "other"})
    empty = job.version()
    early, _ = write_twice(job)
    job.restore(early)
    job.send(*events("2"))
    job.sink["accept_rollback"] = rollback_mark(job.refusal())
    job.drain()
    job.restore(empty)
    job.send(*events("4"))
    assert rollback_mark(job.refusal()) != job.sink["accept_rollback"]


def test_a_rollback_that_a_command_has_seen_outlasts_the_expiry_of_its_proof(iceberg_job):
    job = iceberg_job
    early, _ = write_twice(job)
    job.restore(early)
    job.command("ledger forget-ids", "--yes")
    table = job.table.load()
    old = [s.snapshot_id for s in table.snapshots() if s != table.current_snapshot()]
    table.maintenance.expire_snapshots().by_ids(old).commit()
    job.send(*events("4"))
    rollback_mark(job.refusal())


def test_a_run_with_nothing_to_read_does_not_report_success(lake_job):
    job = lake_job
    early, _ = write_twice(job)
    job.restore(early)
    for _ in range(5):
        rollback_mark(job.refusal())

"""Each row is in an Iceberg or Delta table once, whatever happens on the way."""

import contextlib

import pytest
from job import events
from lake_jobs import EVENTS, DeltaJob, IcebergJob, bulky_events, slow_on_iceberg

from tests.harness import wait_for
from tests.harness.http_proxy import Answer
from tests.harness.lakehouse import OwnLakehouse


def assert_no_garbage(job):
    """Each data file is listed once, and none is left that is not listed."""
    assert sorted(job.table.data_files()) == sorted(job.uploaded())


@pytest.mark.parametrize("scope", ["topic", pytest.param("partition", marks=pytest.mark.slow)])
def test_kills_in_mid_commit_leave_each_row_once_and_no_garbage(s3_job, scope):
    job = s3_job
    job.dedup["scope"] = scope
    job.connector["batch"]["max_records"] = 100
    for round, landed in enumerate([False, True]):
        job.send_with_copies(range(round * 500, (round + 1) * 500), same_partition=True)
        job.leave_in_doubt(landed=landed)
    job.drain()
    job.assert_each_once(1000)
    assert_no_garbage(job)


@pytest.mark.slow
def test_kills_under_load_leave_each_row_once(lake_job):
    job = lake_job
    with job.under_load() as sent:
        for _ in range(4):
            before = job.rows()
            worker = job.start()
            job.await_rows(before + 1)
            worker.kill()
    job.drain()
    job.assert_each_once(sent[0])
    assert_no_garbage(job)


def landing_then(status):
    def fault(request):
        assert request.forward().status == 200
        return status and Answer(status, b"<html>The upstream server did not answer</html>")

    return fault


def sent_twice(request):
    """As a proxy that retries does. The worker hears only of the conflict."""
    assert request.forward().status == 200
    return request.forward()


FAULTS = {
    "lost reply": landing_then(None),
    "503 after it landed": landing_then(503),
    "sent twice": sent_twice,
    "lost request": lambda _: None,
    "503": lambda _: Answer(503),
    "500 after it landed": landing_then(500),
    "502 after it landed": landing_then(502),
    "504 after it landed": landing_then(504),
}


def test_the_outcome_of_a_commit_that_failed_on_the_way_is_learnt_from_the_table(s3_job):
    job = s3_job
    proxy = job.commit_proxy()
    job.start()
    for id, (name, fault) in enumerate(FAULTS.items()):
        proxy.on_next_write(fault)
        job.send(*events([id, 0]))
        job.await_read()
        assert job.ids() == [str(each) for each in range(id + 1)], name
    job.assert_each_once(len(FAULTS))
    assert job.data_commits() == len(FAULTS)


@pytest.mark.slow
def test_a_claim_whose_reply_is_lost_costs_nothing(s3_job):
    job = s3_job
    faults = []
    job.commit_proxy().on_other = lambda r: faults.pop()(r) if r.commits and faults else r.forward()
    for fault in landing_then(None), sent_twice:
        faults.append(fault)
        job.send(*events([0]))
        job.drain()
        assert faults == []
    job.assert_each_once(1)


@pytest.mark.slow
def test_a_commit_that_arrives_after_its_worker_gave_up_on_it_is_refused(s3_job):
    job = s3_job
    job.set_commit_timeout("2s")
    held = job.commit_proxy().hold_next_write()
    job.send(*events(range(3)))
    job.start()
    job.await_read()
    assert held.release().status == job.CONFLICT
    job.assert_each_once(3)


@pytest.mark.slow
def test_a_claim_alone_shuts_out_the_commit_of_a_dead_worker(s3_job):
    job = s3_job
    job.send(*events(range(3)))
    late = job.leave_in_doubt(landed=False)
    own = job.commit_proxy().hold_next_write()
    job.start()
    own.request()
    assert late.forward().status == job.CONFLICT
    assert own.release().status == 200
    job.await_read()
    job.assert_each_once(3)


def test_a_thawed_worker_lists_no_file_twice_and_takes_no_offset_back(s3_job):
    job = s3_job
    job.send(*events([0]))
    zombie, held = job.freeze_in_mid_commit()
    job.start()
    job.await_read()
    job.commit_each([1, 2])
    assert held.release().status == job.CONFLICT
    zombie.thaw()
    zombie.await_log("standing by")
    job.send(*events([0, 3]))
    job.await_read()
    job.assert_each_once(4)
    assert len(set(job.table.data_files())) == len(job.table.data_files())


@pytest.mark.slow
def test_a_worker_that_thaws_with_rows_that_wait_for_a_commit_adds_none(lake_job):
    job = lake_job
    job.connector["batch"] = {"linger": "1h", "max_records": 100}
    job.sink["max_file_bytes"] = "1MiB"
    job.send(*bulky_events(range(600)))
    zombie = job.start()
    wait_for(job.uploaded, "a full file")
    zombie.freeze()
    job.drain()
    zombie.process.terminate()
    zombie.thaw()
    zombie.wait()
    job.assert_each_once(600)


def test_after_another_writers_commit_the_same_files_are_committed(s3_job):
    job = s3_job
    files = []

    def overtake(request):
        files.extend(job.uploaded())
        job.append({"id": "other"})
        return request.forward()

    job.commit_proxy().on_next_write(overtake)
    job.send(*events("ab"))
    job.drain()
    assert job.ids() == ["a", "b", "other"]
    assert job.uploaded() == set(files) < set(job.table.data_files())


@pytest.mark.parametrize("suffix", [".parquet", ".state"])
@pytest.mark.slow
def test_an_upload_that_fails_is_tried_again_and_is_no_dead_letter(s3_job, suffix):
    job = s3_job
    slow_down = Answer(503, b"<Error><Code>SlowDown</Code></Error>")
    faults = [lambda _: slow_down, landing_then(None), lambda _: None]

    def upload(request):
        is_hit = faults and request.method == "PUT" and request.path.endswith(suffix)
        return faults.pop()(request) if is_hit else request.forward()

    job.s3_proxy().on_other = upload
    job.send(*events([0, 1, 0]))
    job.drain()
    job.assert_each_once(2)
    assert faults == []


def test_compaction_and_expiry_beside_a_worker_leave_positions_and_ids_known(lake_job):
    job = lake_job
    worker = job.start()
    job.commit_each([0, 1])
    job.send("not JSON")
    job.await_read()
    job.compact_and_forget()
    job.send(*events([0, 2]))
    job.await_read()
    assert worker.terminate() == 0
    job.compact_and_forget()
    job.send(*events([1, 2, 3]))
    job.drain()
    assert job.ids() == ["0", "1", "2", "3"] and list(job.reasons()) == [2]
    assert job.findings() == {}


@slow_on_iceberg
def test_a_topic_that_starts_again_below_the_stored_offsets_stops_it(lake_job):
    job = lake_job
    job.send(*events(range(10)))
    job.drain()
    files = job.uploaded()
    job.kafka.delete_topic(job.topic)
    job.kafka.create_topic(job.topic, job.partitions)
    job.send(*events([9, 10]))
    assert "was recreated" in job.refusal()
    assert job.uploaded() == files
    job.reset("--topic", job.topic, "--to", "earliest")
    job.drain()
    job.assert_each_once(11)


@slow_on_iceberg
def test_two_workers_share_the_partitions_of_one_table(lake_job):
    job = lake_job
    job.dedup["scope"] = "partition"
    first = job.start()
    job.send_with_copies(range(300), same_partition=True)
    job.await_read()
    second = job.start()
    job.send_with_copies(range(300, 600), same_partition=True)
    both = {first.process.pid, second.process.pid}
    wait_for(lambda: set(job.owners()) == both, "each worker to own a partition")
    for start in range(600, 1500, 300):
        job.send_with_copies(range(start, start + 300), same_partition=True)
        job.await_read()
    assert set(job.owners()) == both
    assert first.terminate() == 0
    job.send_with_copies(range(1500, 1800), same_partition=True)
    job.await_read()
    job.assert_each_once(1800)
    assert len(set(job.table.data_files())) == len(job.table.data_files())


@pytest.mark.slow
def test_a_claim_spares_the_files_of_a_worker_that_has_other_partitions(lake_job):
    job = lake_job
    job.dedup["scope"] = "partition"
    job.connector["batch"] = {"linger": "1h", "max_records": 100}
    job.sink["max_file_bytes"] = "1MiB"
    for partition in range(3):
        job.send(*bulky_events(range(partition * 400, (partition + 1) * 400)), partition=partition)
    workers = [job.start()]
    wait_for(job.uploaded, "a full file")
    workers.append(job.start())
    wait_for(lambda: workers[1].process.pid in job.owners(), "the second worker's claim")
    assert [worker.terminate() for worker in workers] == [0, 0]
    job.drain()
    job.assert_each_once(1200)


@pytest.mark.parametrize("scope", ["partition", pytest.param("topic", marks=pytest.mark.slow)])
@slow_on_iceberg
def test_several_tasks_write_one_table(lake_job, scope):
    job = lake_job
    job.dedup["scope"] = scope
    job.connector["tasks"] = 3
    job.connector["batch"]["max_records"] = 100
    job.send_with_copies(range(2000), same_partition=True)
    job.drain()
    job.assert_each_once(2000)


@pytest.mark.slow
def test_two_connectors_of_one_table_keep_their_own_ledgers(lake_job):
    job = lake_job
    connectors = [job.connector, job.connector | {"name": job.name + "_2"}]
    job.worker_keys["connectors"] = connectors
    for id in "ab":
        job.send(*events([id, "a"]))
        job.drain()
    assert job.ids() == ["a", "a", "b", "b"]


@pytest.mark.slow
def test_a_backlog_over_thousands_of_partitions_takes_bounded_memory(lake_job):
    job = lake_job
    job.use_table(EVENTS, ["n"], max_file_bytes="16MiB")
    job.connector["batch"]["linger"] = "5s"
    job.send(*[row | {"n": i % 3000} for i, row in enumerate(bulky_events(range(9000)))])
    worker = job.start()
    wait_for(lambda: job.counts()["read"] == 9000, "all records to be committed", 300)
    assert 0 < worker.peak_memory() < 300 << 20
    assert job.rows() == 9000 and len(job.table.data_files()) >= 3000


@pytest.mark.slow
@pytest.mark.parametrize("kind", [IcebergJob, DeltaJob])
def test_it_outlives_crashes_of_its_servers(kafka, tmp_path, kind):
    with OwnLakehouse() as lake, contextlib.closing(kind(kafka, tmp_path, lake)) as job:
        worker = job.start()
        with job.under_load() as sent:
            job.await_rows(1)
            lake.s3_server.restart()
            job.await_rows(job.rows() + 1)
            lake.catalog_server.crash()
            lake.start_catalog()
            job.await_rows(job.rows() + 1)
        job.await_read()
        job.assert_each_once(sent[0])
        assert worker.terminate() == 0

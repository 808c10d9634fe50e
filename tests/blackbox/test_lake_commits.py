"""When the lakehouse sinks commit, which files they leave, and what they load."""

import time
from pathlib import Path

import pytest
from api import serve
from job import events
from lake_jobs import bulky_events, slow_on_iceberg

from tests.harness import unique, wait_for


def test_many_batches_make_one_commit_of_one_file(lake_job):
    job = lake_job
    job.connector["batch"] = {"max_records": 10}
    job.send_with_copies(range(500))
    started = time.monotonic()
    job.drain()
    assert time.monotonic() - started < 30, "--until-idle must not wait for the default linger"
    job.assert_each_once(500)
    assert job.data_commits() == len(job.table.data_files()) == 1


@slow_on_iceberg
def test_nothing_moves_before_the_commit_which_sigterm_brings_at_once(lake_job):
    job, errors = lake_job, unique("errors")
    job.connector["batch"] = {"linger": "1h", "max_records": 50}
    job.connector["errors.topic"] = job.kafka.create_topic(errors)
    job.sink["max_file_bytes"] = "1MiB"
    job.send("not JSON", *events([0]), *bulky_events(range(1500)))
    api = serve(job)
    wait_for(lambda: len(job.uploaded()) >= 2, "two full files")
    assert job.rows() == 0 and not any(job.counts().values())
    assert job.letters() == job.kafka.read(errors) == []
    assert not any(offset > 0 for offset in job.kafka.group_offsets(job.group).values())
    assert not api.metric("records_total", outcome="written")
    assert job.status()[0]["lag"] == job.sent

    assert api.worker.terminate() == 0
    counts = job.counts()
    assert counts["written"] == job.rows() > 300 and job.data_commits() == 1
    assert (counts["duplicates"], counts["rejected"]) == (1, 1)
    assert job.kafka.group_offsets(job.group)[0] == counts["read"]
    assert [record.value() for record in job.kafka.read(errors)] == [b"not JSON"]
    assert max(len(job.read_file(path)) for path in job.table.data_files()) < 1.5 * 2**20


@slow_on_iceberg
def test_a_quiet_topic_is_committed_on_time_and_then_left_alone(lake_job):
    job = lake_job
    job.connector["batch"]["linger"] = "1s"
    api = serve(job)
    api.await_state("running")
    job.send(*events([0, 1, 0]))
    wait_for(lambda: job.rows() == 2, "the commit", timeout=8)
    wait_for(lambda: api.metric("records_total", outcome="written") == 2, "the counter")
    version, until = job.version(), time.monotonic() + 2.5
    wait_for(lambda: job.version() != version or time.monotonic() > until, "two more lingers")
    assert job.version() == version


@pytest.mark.slow
def test_a_busy_topic_is_committed_once_a_linger(lake_job):
    job = lake_job
    job.connector["batch"] = {"linger": "2s", "max_records": 100}
    with job.under_load():
        started = time.monotonic()
        job.start()
        wait_for(lambda: job.data_commits() >= 4, "four commits")
        assert 6 < time.monotonic() - started < 20


@slow_on_iceberg
def test_a_commit_of_only_duplicates_and_letters_has_no_data_file(lake_job):
    job = lake_job
    job.send(*events("a"))
    job.drain()
    job.send(*events("a"), "not JSON", None)
    job.drain()
    assert job.counts() == {"read": 4, "written": 1, "duplicates": 1, "filtered": 1, "rejected": 1}
    assert len(job.uploaded()) == 1


@slow_on_iceberg
def test_old_ledger_files_that_no_state_names_are_deleted_and_nothing_else(lake_job):
    job = lake_job
    job.send(*events("a"), "not JSON")
    job.drain()
    young = job.ledger_files()
    assert {Path(name).suffix for name in young} == {".state", ".chunks", ".letters"}
    old = {f"0000000000000001.{kind}" for kind in ("state", "chunks", "letters")}
    for name in *old, "notes.txt":
        job.write_file(f"{job.ledger_folder()}/{name}", b"planted")
    foreign = job.table.data_files()[0].rsplit("/", 1)[0] + "/part-0.parquet"
    job.write_file(foreign, b"another writer has yet to commit this")

    job.start()
    job.send(*events("ab"))
    wait_for(lambda: not job.ledger_files() & old, "the old files to go")
    job.await_read()
    assert job.ledger_files() >= young | {"notes.txt"} and job.read_file(foreign)
    assert job.ids() == ["a", "b"] and list(job.reasons()) == [1]


@pytest.mark.parametrize("kind", ["state", pytest.param("chunks", marks=pytest.mark.slow)])
@pytest.mark.parametrize("damage", ["missing", pytest.param("cut", marks=pytest.mark.slow)])
@slow_on_iceberg
def test_a_damaged_ledger_is_never_taken_for_an_empty_one(lake_job, kind, damage):
    job = lake_job
    job.connector |= {"start": "earliest", "errors.retry_timeout": "1s"}
    job.send(*events("a"))
    job.drain()
    for path in job.list_files(job.ledger_folder()):
        if path.endswith(kind) and damage == "missing":
            job.delete_file(path)
        elif path.endswith(kind):
            job.write_file(path, job.read_file(path)[:-3])
    job.send(*events("a"))
    assert f".{kind}" in job.refusal()
    assert job.ids() == ["a"]


@slow_on_iceberg
def test_each_compression_is_used_and_read(lake_job):
    job, codecs = lake_job, []
    for id, compression in enumerate([{}, {"compression": "snappy"}, {"compression": "none"}]):
        before = job.uploaded()
        job.sink.update(compression)
        job.send(*events([id]))
        job.drain()
        (path,) = job.uploaded() - before
        codecs.append(job.parquet(path).metadata.row_group(0).column(0).compression)
    assert codecs == ["ZSTD", "SNAPPY", "UNCOMPRESSED"]
    job.assert_each_once(3)


def test_only_a_worker_with_a_lakehouse_sink_maps_libparquet(job, delta_job):
    def libraries(job):
        worker = job.start()
        job.send(*events("a"))
        job.await_rows(1)
        maps = Path(f"/proc/{worker.process.pid}/maps").read_text()
        return {name for name in ("libparquet", "libarrow", "liboncesink_parquet") if name in maps}

    assert libraries(job) == set()
    assert len(libraries(delta_job)) == 3

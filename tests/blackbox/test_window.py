"""The window as a cache: on disk, and in a standby."""

import os
import re
import shutil
import time

import pytest
from api import serve
from job import events

from tests.harness import wait_for

IDS = 80_000


@pytest.fixture
def cache(job, tmp_path):
    job.dedup.update({"max_memory": "1MiB", "dir": str(tmp_path / "cache")})
    job.connector["batch.max_records"] = 2000
    return tmp_path / "cache"


def chunks_loaded(log):
    return sum(map(int, re.findall(r"loading the IDs of (\d+) chunk", log)))


def send_copies_and_drain(job):
    job.send(*events(range(0, IDS, 7)))
    log = job.drain().stderr
    job.assert_each_once(IDS)
    return log


def test_restart_loads_only_what_the_disk_lacks(job, cache):
    job.send_with_copies(range(IDS))
    assert f"move to {cache}" in job.drain().stderr
    stored = job.db.one("SELECT count(*) FROM oncesink.chunks")
    assert chunks_loaded(send_copies_and_drain(job)) < stored / 4


def test_spills_are_merged_into_few_runs(job, cache):
    job.send_with_copies(range(IDS))
    api = serve(job)
    job.await_read()
    wait_for(lambda: 1 <= api.metric("window_disk_runs") <= 7, "the spills to be merged")
    job.assert_each_once(IDS)


def test_cold_start_of_a_large_window_leaves_nothing_to_merge(job, cache):
    job.send_with_copies(range(3 * IDS))
    job.drain()
    shutil.rmtree(cache)
    api = serve(job)
    api.await_state("running")
    assert api.metric("window_disk_runs") == 1 and api.metric("window_ids") >= 3 * IDS
    job.send(*events(range(0, 3 * IDS, 7)))
    job.await_read()
    job.assert_each_once(3 * IDS)


def test_folders_that_nobody_has_used_for_a_week_are_deleted(make_job, job, cache):
    def spill(job):
        job.dedup.update({"max_memory": "1MiB", "dir": str(cache)})
        job.send(*events(range(IDS)))
        job.drain()
        (folder,) = cache.glob(f"window-{job.name.replace('_', '-')}-*.0")
        return folder

    def age(folder, days):
        for path in folder, f"{folder}.lock":
            os.utime(path, (time.time() - days * 86400,) * 2)

    gone, recent, busy = (make_job() for _ in range(3))
    folders = [spill(each) for each in (gone, recent, busy, job)]
    busy.start().await_log("taking over took")
    (foreign := cache / "window-frames.0").mkdir()
    (cache / "window-frames.0.lock").touch()
    for folder, days in zip([*folders, foreign], (8, 6, 8, 8, 8), strict=True):
        age(folder, days)

    job.drain()
    kept = {path.name for path in (*folders[1:], foreign)}
    assert {path.name for path in cache.iterdir()} == kept | {f"{name}.lock" for name in kept}


def test_many_scopes_spill_under_a_low_limit_of_open_files(make_job, tmp_path):
    job = make_job(partitions=40)
    job.dedup.update(scope="partition", max_memory="1MiB", dir=str(tmp_path))
    job.connector["batch.max_records"] = 1000
    job.program = ["bash", "-c", 'ulimit -Sn 128; exec "$0" "$@"', *job.program]
    job.send_with_copies(range(IDS), same_partition=True)
    assert job.drain().stderr.count("move to") > 20
    job.assert_each_once(IDS)


def test_kills_in_the_middle_of_spills(job, cache):
    job.dedup["max_memory"] = "2MiB"
    job.send_with_copies(range(3 * IDS))
    interrupted = 0
    while interrupted < 3:
        assert job.rows() < 3 * IDS, "too few kills came in the middle of a spill"
        for spill in cache.glob("*/spill"):
            spill.unlink()
        before, worker = job.rows(), job.start()
        wait_for(lambda before=before: job.rows() > before, "a commit")
        # A spill takes milliseconds, which wait_for would sleep through.
        while not any(cache.glob("*/spill")):
            assert worker.process.poll() is None and job.rows() < 3 * IDS
        worker.kill()
        interrupted += any(cache.glob("*/spill"))
    job.send(*events(range(0, 3 * IDS, 7)))
    job.drain()
    job.assert_each_once(3 * IDS)


@pytest.mark.parametrize("damage", ["overwritten", "deleted"])
def test_damaged_cache_is_rebuilt(job, cache, damage):
    job.send_with_copies(range(IDS))
    job.drain()
    largest = max(cache.glob("*/*.sst"), key=lambda file: file.stat().st_size)
    if damage == "deleted":
        largest.unlink()
    else:
        with largest.open("r+b") as file:
            file.seek(largest.stat().st_size // 3)
            file.write(bytes(100))
    assert "the IDs on disk are damaged" in send_copies_and_drain(job)


def test_cache_of_a_deleted_ledger_drops_nothing(job, cache):
    job.send(*events(range(IDS)))
    job.drain()
    job.db.run("DROP SCHEMA oncesink CASCADE; TRUNCATE events")
    job.connector["start"] = "earliest"
    job.drain()
    job.assert_each_once(IDS)


@pytest.mark.parametrize("fault", ["full", "not a folder"])
def test_failing_disk_stops_the_connector_and_forgets_nothing(job, cache, fault):
    job.send_with_copies(range(IDS))
    program = job.program
    if fault == "full":
        job.program = ["bash", "-c", 'trap "" XFSZ; ulimit -f 100; exec "$0" "$@"', *program]
    else:
        cache.write_text("")
    refusal = job.refusal()
    assert str(cache) in refusal and "raise dedup.max_memory" in refusal
    job.program = program
    if cache.is_file():
        cache.unlink()
    send_copies_and_drain(job)


@pytest.mark.parametrize("fault", ["file", "below a file", "dangling link"])
def test_unusable_folder_is_told_before_it_is_needed(job, cache, fault):
    assert "dedup.dir" not in job.command("check").stdout
    assert not cache.exists()
    if fault == "dangling link":
        cache.symlink_to("nowhere")
    else:
        cache.write_text("")
    if fault == "below a file":
        job.dedup["dir"] += "/ids"
    assert f"FAILED dedup.dir: {cache}: No" in job.command("check", status=1).stdout
    job.send(*events(range(5)))
    assert "the connector would stop once" in job.drain().stderr
    job.assert_each_once(5)


def test_standby_takes_over_warm(any_job):
    job = any_job
    job.send(*events(range(50)))
    apis = serve(job), serve(job)

    def roles():
        by_state = {
            state: api
            for api in apis
            for state in ("running", "standby")
            if api.metric("connector_state", state=state)
        }
        is_settled = (
            len(set(by_state.values())) == 2 and len(job.kafka.group_members(job.group)) == 2
        )
        return is_settled and (by_state["running"], by_state["standby"])

    owner, standby = wait_for(roles, "an owner and a standby")
    job.send(*events(range(50, 100)))
    wait_for(lambda: standby.metric("window_ids") == 100, "the standby to follow")
    loaded = chunks_loaded(standby.worker.log)
    owner.worker.kill()
    job.send(*events(range(101)))
    job.await_read()
    job.assert_each_once(101)
    assert chunks_loaded(standby.worker.log) == loaded

"""A busy producer that is fenced again and again, as it is in each handover."""

import os

import pytest
from job import events, in_background, oncesink

from tests.harness import wait_for

pytestmark = pytest.mark.slow

# A race in dropping a fenced producer may take a few hundred fences to show.
FENCES = 300


@pytest.mark.parametrize("partitions", [3, 12])
def test_no_fence_corrupts_the_workers_memory(make_kafka_job, partitions):
    job = make_kafka_job(partitions=partitions)
    job.send(*events("0"))
    job.drain()
    # Loaded like this, the sanitizer checks the frees of the packaged libraries too.
    asan = f"LD_PRELOAD={os.environ['ONCESINK_ENV']}/lib/libasan.so"
    plain, job.program = job.program, ["env", asan, "ASAN_OPTIONS=detect_leaks=0", *job.program]
    worker = job.start()
    job.program = plain
    sent = [1]

    def send(done):
        while not done.wait(0.02):
            for id in range(sent[0], sent[0] + partitions):
                job.send(*events([id]), partition=id % partitions)
            sent[0] += partitions

    def is_reading(times):
        assert worker.process.poll() is None, worker.log[-5000:]
        return worker.log.count("taking over took") >= times

    with in_background(send):
        for fence in range(1, FENCES + 1):
            wait_for(lambda fence=fence: is_reading(fence), "the worker to read again")
            oncesink("ledger", "forget-ids", job.path, "--yes")
    job.await_read()
    job.assert_each_once(sent[0])
    assert worker.terminate() == 0

"""Workers of the first release and of this build, side by side under load."""

import contextlib
import itertools

import pytest
from job import in_background
from upgrade import NEW, OLD, SINKS, job_for, start, use

from tests.harness import unique, wait_for

pytestmark = pytest.mark.slow


@contextlib.contextmanager
def steady_load(job):
    """Gives a list with the number of IDs so far. Its pace is one that every sink can follow."""
    sent = [0]
    topics = itertools.cycle(job.connector["topics"])
    same_partition = job.dedup["scope"] == "partition"

    def send(done):
        while not done.wait(0.02):
            job.topic = next(topics)
            job.send_with_copies(range(sent[0], sent[0] + 12), same_partition)
            sent[0] += 12

    with in_background(send):
        yield sent


def await_commits(job, *apis):
    """Partitions are shared out, so each worker commits. A larger scope has one owner."""
    owners = len(apis) if job.dedup["scope"] == "partition" else 1

    def written(api):
        return api.metric("records_total", outcome="written") or 0

    def settled():
        standing_by = [api for api in apis if api.metric("connector_state", state="standby")]
        at_work = [api for api in apis if api not in standing_by]
        return len(at_work) == owners and all(written(api) > before[api] for api in at_work)

    before = {api: written(api) for api in apis}
    wait_for(settled, f"commits by {owners} of {len(apis)} workers")


def roll(job, endings):
    """For each ending, a worker of the other version joins, and the elder one is ended so."""
    numbers = itertools.count()
    job.worker_keys["api"] = {"listen": "127.0.0.1:0"}

    def join(version):
        # The group deals topics in this order, so the elder worker keeps its own until it ends.
        job.properties["client.id"] = f"worker-{next(numbers)}"
        api = start(job, version)
        api.worker.await_log("reading|standing by")
        return api

    def await_takeover(api):
        wait_for(lambda: set(job.owners()) == {api.worker.process.pid}, "the takeover")
        await_commits(job, api)

    with steady_load(job) as sent:
        elder = join(OLD)
        for ending, version in zip(endings, itertools.cycle([NEW, OLD])):
            await_commits(job, elder)
            younger = join(version)
            await_commits(job, elder, younger)
            getattr(elder.worker, ending)()
            await_takeover(younger)
            if ending == "freeze":
                elder.worker.thaw()
                wait_for(lambda: len(job.kafka.group_members(job.group)) > 1, "the zombie to join")
                elder.worker.terminate()
                await_takeover(younger)
            assert ending == "kill" or elder.worker.wait() == 0
            elder = younger
    job.await_read()
    assert elder.worker.terminate() == 0
    job.assert_each_once(sent[0])
    use(job, NEW)
    assert job.findings() == {}


# The versions take turns, so each meets every ending.
ENDINGS = ["kill", "kill", "freeze", "freeze", "terminate", "terminate"]


@pytest.mark.parametrize("scope", ["topic", "partition"])
@pytest.mark.parametrize("sink", SINKS)
def test_the_versions_take_over_from_each_other(request, sink, scope):
    job = job_for(request, sink)
    job.dedup["scope"] = scope
    # Nothing can take SQLite's write lock from a frozen process.
    roll(job, [ending for ending in ENDINGS if (sink, ending) != ("sqlite", "freeze")])


def test_the_versions_agree_on_one_owner_for_a_scope_of_several_topics(make_job):
    job = make_job(partitions=2)
    job.dedup["scope"] = "connector"
    # The topic that is listed first is not the first by name.
    job.connector["topics"].append(job.kafka.create_topic(unique("another"), job.partitions))
    roll(job, ENDINGS)


def test_the_versions_agree_on_one_owner_with_several_tasks(make_job):
    """The first release's tasks each join the group, and this build's share one member."""
    job = make_job(partitions=3)
    job.connector["tasks"], job.dedup["scope"] = 2, "topic"
    roll(job, ["kill", "kill", "terminate", "terminate"])

"""Several workers on one busy topic, while they join and leave."""

import itertools
import json
import random
import re

import pytest
from api import serve
from job import events, in_background

from tests.harness import ROOT, unique, wait_for


class Recipe:
    """examples/scale-out.json, on the job's topic and database."""

    def __init__(self, job):
        self.job, self.own, self.count = job, unique("orders"), 0
        job.db.run((ROOT / "examples/scale-out.sql").read_text())
        text = (ROOT / "examples/scale-out.json").read_text()
        text = text.replace('["orders"]', f'["{job.topic}"]').replace('"orders-', f'"{self.own}-')
        text = text.replace('"${env:POSTGRES_URL}"', json.dumps(job.db.url))
        text = text.replace('"kafka": {', '"kafka": {"session.timeout.ms": 3000, ')
        job.path.write_text(text)
        job.file = lambda: job.path

    def busy(self):
        """Sends each event twice. The copy has another key and partition, and may come much later."""
        rng, job = random.Random(1), self.job

        def send(done):
            sender, owed = job.kafka.sender(job.topic), []
            while owed or not done.is_set():
                fresh = [] if done.wait(0.05) else range(self.count, self.count + 100)
                self.count += len(fresh)
                owed.extend(fresh)
                rng.shuffle(owed)
                copies = [owed.pop() for _ in range(len(owed) if done.is_set() else 70)]
                for id in itertools.chain(fresh, copies):
                    key = rng.randrange(6)
                    sender.send(job.topic, {"event_id": str(id)}, str(key), partition=key)
                sender.flush()

        return in_background(send)

    def status(self):
        lines = self.job.command("status", "--json").stdout.splitlines()
        return [json.loads(line)["partitions"] for line in lines]

    def work_by_process(self):
        """For each connector, how much each worker's partitions have read."""
        work = [{}, {}]
        for read, partitions in zip(work, self.status(), strict=True):
            for partition in filter(lambda p: p["owner"], partitions):
                pid = int(partition["owner"].split(":")[1].split("/")[0])
                read[pid] = read.get(pid, 0) + partition["read"]
        return work

    def await_work_by(self, workers):
        pids = {worker.process.pid for worker in workers}
        wait_for(lambda: all(set(read) == pids for read in self.work_by_process()), "fair shares")
        before = self.work_by_process()
        wait_for(
            lambda: all(
                now.get(pid, 0) > then.get(pid, 0)
                for now, then in zip(self.work_by_process(), before, strict=True)
                for pid in pids
            ),
            "each worker to work for both connectors",
        )


def test_three_workers_share_a_busy_topic_while_they_join_and_leave(make_job):
    job = make_job(partitions=6)
    recipe, workers = Recipe(job), []
    with recipe.busy():
        for _ in range(3):
            workers.append(job.start())
            recipe.await_work_by(workers)
        assert workers.pop(1).terminate() == 0
        recipe.await_work_by(workers)
        workers.append(job.start())
        recipe.await_work_by(workers)
        workers.pop(0).kill()
        recipe.await_work_by(workers)

    count = recipe.count
    wait_for(lambda: sum(p["read"] for p in recipe.status()[1]) >= 2 * count, "the last copies")
    assert sorted(job.db.column("SELECT event_id::int FROM order_events")) == list(range(count))
    assert sum(p["duplicates"] for p in recipe.status()[1]) == count
    assert [worker.terminate() for worker in workers] == [0, 0]
    job.kafka.delete_matching(recipe.own)


@pytest.mark.parametrize(
    ("scope", "protocol"),
    [("topic", "classic"), ("partition", "classic"), ("partition", "consumer")],
)
def test_the_owner_goes_on_while_a_joining_worker_cannot_load_the_ids(make_job, scope, protocol):
    job = make_job(partitions=2)
    job.use_protocol(protocol)
    job.dedup["scope"] = scope
    job.properties["client.id"] = "second in turn"
    job.send_with_copies(range(300), same_partition=True)
    old = serve(job)
    job.await_read()

    # The joining worker may do all but read the IDs. Its reads wait, for as long as the lock is held.
    role = unique("joiner")
    job.db.run(f"""
        CREATE ROLE {role} LOGIN; GRANT ALL ON SCHEMA oncesink TO {role};
        GRANT ALL ON ALL TABLES IN SCHEMA oncesink, public TO {role};
        CREATE FUNCTION may_read() RETURNS boolean LANGUAGE sql AS
            'SELECT pg_advisory_xact_lock_shared(7) IS NOT NULL';
        CREATE POLICY slow ON oncesink.chunks USING (may_read()) WITH CHECK (true);
        ALTER TABLE oncesink.chunks ENABLE ROW LEVEL SECURITY;
        SELECT pg_advisory_lock(7)""")
    job.sink["url"] = job.db.url.replace("postgres@", f"{role}@")
    job.properties["client.id"] = "first in turn"
    new = serve(job)
    waiting = "SELECT count(*) FROM pg_stat_activity WHERE usename = %s AND wait_event = 'advisory'"
    wait_for(lambda: job.db.one(waiting, [role]), "the joining worker to ask for the IDs")

    job.send_with_copies(range(300, 600), same_partition=True)
    job.await_read()
    assert job.owners() == [old.worker.process.pid] * 2
    new.get("/readyz", status=503)

    job.db.run("SELECT pg_advisory_unlock(7)")
    old.worker.await_log("handed over")
    assert new.worker.process.pid in job.owners()
    job.send_with_copies(range(600, 900), same_partition=True)
    job.await_read()
    job.assert_each_once(900)
    assert old.metric("fences_total") == 0


def test_a_busy_scope_is_handed_over_with_nothing_lost_or_doubled(any_job):
    job = any_job
    with job.under_load() as sent:
        for client_id in "cba":
            job.properties["client.id"] = client_id
            before, worker = job.rows(), job.start()
            worker.await_log("taking over took")
            job.await_rows(before + 1)
    job.await_read()
    job.assert_each_once(sent[0])


def test_a_standby_with_several_tasks_takes_over_warm(redis_job):
    job = redis_job
    topics = [job.topic, job.kafka.create_topic(job.topic + "_b", 3)]
    job.connector |= {"tasks": 3, "topics": topics}
    job.properties["client.id"] = "a"
    owner = serve(job)
    for topic, ids in zip(topics, (range(50), range(50, 100)), strict=True):
        job.send(*events(ids), topic=topic)
    job.await_read()

    job.properties["client.id"] = "b"
    standby = serve(job)
    wait_for(lambda: standby.metric("window_ids") == 100, "the standby to follow")
    owner.worker.kill()
    for topic, ids in zip(topics, (range(50), range(50, 101)), strict=True):
        job.send(*events(ids), topic=topic)
    job.await_read()
    job.assert_each_once(101)
    assert len(set(re.findall(r"/task-(\d)", json.dumps(job.status())))) == 2
    assert "loading the IDs" not in standby.worker.log
    assert standby.metric("window_ids") == 101

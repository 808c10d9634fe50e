"""examples/scale-out.json, on three workers."""

import json
import random

from tests.harness import ROOT, unique, wait_for


def test_three_workers_share_the_work_and_one_is_killed(make_job):
    job = make_job(partitions=6)
    job.db.run((ROOT / "examples/scale-out.sql").read_text())
    own = unique("orders")
    text = (ROOT / "examples/scale-out.json").read_text()
    text = text.replace('["orders"]', f'["{job.topic}"]').replace('"orders-', f'"{own}-')
    text = text.replace('"${env:POSTGRES_URL}"', json.dumps(job.db.url))
    text = text.replace('"kafka": {', '"kafka": {"session.timeout.ms": 3000, ')
    job.path.write_text(text)
    job.file = lambda: job.path

    rng = random.Random(1)
    count = 0

    def send():
        """Each event twice, under two keys and on two partitions."""
        nonlocal count
        sender = job.kafka.sender(job.topic)
        for id in range(count, count + 500):
            for partition in rng.sample(range(6), 2):
                sender.send(job.topic, {"event_id": str(id)}, str(partition), partition=partition)
        count += 500
        sender.flush()

    def status():
        return [
            json.loads(line)["partitions"]
            for line in job.command("status", "--json").stdout.splitlines()
        ]

    def work_by_process():
        """For each connector, how much each worker's partitions have read."""
        work = [{}, {}]
        for read, partitions in zip(work, status(), strict=True):
            for partition in filter(lambda p: p["owner"], partitions):
                pid = int(partition["owner"].split(":")[1].split("/")[0])
                read[pid] = read.get(pid, 0) + partition["read"]
        return work

    workers = [job.start() for _ in range(3)]
    pids = {worker.process.pid for worker in workers}
    wait_for(lambda: send() or all(set(read) == pids for read in work_by_process()), "a fair share")
    before = work_by_process()
    wait_for(
        lambda: (
            send()
            or all(
                now.get(pid, 0) > then[pid]
                for now, then in zip(work_by_process(), before, strict=True)
                for pid in pids
            )
        ),
        "each worker to work for both connectors",
    )

    send()
    workers[0].kill()
    dead = workers[0].process.pid
    wait_for(lambda: send() or all(dead not in read for read in work_by_process()), "the takeover")
    wait_for(lambda: sum(p["read"] for p in status()[1]) >= 2 * count, "the last copies")
    assert sorted(job.db.column("SELECT event_id::int FROM order_events")) == list(range(count))
    assert sum(p["duplicates"] for p in status()[1]) == count
    assert [worker.terminate() for worker in workers[1:]] == [0, 0]
    job.kafka.delete_matching(own)

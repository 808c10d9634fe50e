"""The runbooks of docs/runbooks.md, run step by step as they are written."""

import json
import os
import re
import subprocess
from datetime import datetime

import pytest
from api import serve
from job import events

from tests.harness import BINARY, ROOT, wait_for


class Runbook:
    def __init__(self, title, job, api):
        section = (
            (ROOT / "docs/runbooks.md").read_text().split(f"## {title}\n")[1].split("\n## ")[0]
        )
        self.steps = re.findall(r"```sh\n(.*?)```", section, re.DOTALL)
        self.job, self.api = job, api

    def step(self, number):
        """Answers yes where a command asks."""
        job, script = self.job, self.steps[number - 1]
        for theirs, ours in {
            "worker.json": str(job.path),
            "--topic orders": f"--topic {job.topic}",
            "localhost:8083/connectors/orders": f"{self.api.url}/connectors/{job.name}",
            "TABLE orders": "TABLE events",
        }.items():
            script = script.replace(theirs, ours)
        environment = os.environ | {
            "PATH": f"{BINARY.parent}:{os.environ['PATH']}",
            "POSTGRES_URL": job.db.url,
            "no_proxy": "*",
        }
        result = subprocess.run(
            ["bash", "-ec", script],
            input="y\n",
            env=environment,
            cwd=job.path.parent,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout


def test_mend_a_table_and_replay_its_dead_letters(job):
    job.db.run("ALTER TABLE events ADD total integer")
    job.connector.update(batch={"max_records": 100}, errors={"max_consecutive": 10_000})
    job.send(*events(range(1000), total=2**40), *events(range(0, 1010, 10), total=1))
    api = serve(job)
    job.await_read()
    book = Runbook("Mend a table and replay its dead letters", job, api)

    assert "column total (integer)" in book.step(1)
    book.step(2)
    # The worker is killed inside the commit of letter 555.
    job.db.run("""
        CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NEW; END';
        CREATE TRIGGER hold BEFORE INSERT ON events FOR EACH ROW WHEN (NEW.id = '555') EXECUTE FUNCTION hold();
        SELECT pg_advisory_lock(1)""")
    assert "marked 1000 dead letters" in book.step(3)
    wait_for(
        lambda: job.db.one(
            "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'"
        ),
        "the commit",
    )
    api.worker.kill()
    job.db.run("SELECT pg_advisory_unlock(1)")
    # Batches size themselves, up to a page. Every tenth letter is a duplicate.
    done = 1000 - len(job.letters())
    assert 455 < done <= 555 and job.rows() == 101 + sum(id % 10 > 0 for id in range(done))
    assert "dead letters wait to be replayed" in book.step(4)

    job.start().await_log(f"replayed {1000 - done} dead letters")
    assert "0 dead letters" in book.step(4) and len(book.steps) == 4
    job.assert_each_once(1001)
    assert job.db.one("SELECT count(*) FROM events WHERE total = 1") == 101


@pytest.mark.parametrize(
    ("step", "ids"),
    [(2, ["a", "b", "b", "c"]), (3, ["a", "b", "c"])],
    ids=["redeliver", "keep-ids"],
)
def test_replay_a_day(job, step, ids):
    job.kafka.delete_topic(job.topic)
    job.kafka.create_topic(job.topic, retention_ms=-1)
    job.dedup["ttl"] = "7d"
    job.connector["filter"] = [{"field": "value.id", "equals": "c", "not": True}]
    for id, time in (
        ("a", "02-28T23:00"),
        ("b", "03-01T01:00"),
        ("a", "03-01T02:00"),
        ("c", "03-01T03:00"),
    ):
        job.send(
            {"id": id}, timestamp=int(datetime.fromisoformat(f"2026-{time}Z").timestamp() * 1000)
        )
    job.drain()
    del job.connector["filter"]
    api = serve(job)
    api.await_state("running")
    book = Runbook("Replay a day", job, api)

    assert "reads 3 offsets again" in book.step(1) and job.ids() == ["a", "b"]
    book.step(step)
    wait_for(lambda: job.counts()["read"] == 7, "the day to be read again")
    assert re.search(rf"{job.topic} +0 +4 +0 ", book.step(4)) and len(book.steps) == 4
    assert job.ids() == ids


def test_go_on_after_a_recreated_topic(job):
    job.send(*events("abc"))
    api = serve(job)
    job.await_rows(3)
    job.kafka.delete_topic(job.topic)
    job.kafka.create_topic(job.topic)
    job.send(*events("cdefg"))
    api.await_states(job.name, "FAILED", "FAILED")
    book = Runbook("Go on after a recreated topic", job, api)

    assert book.step(1).count("was recreated") >= 2
    assert "moves to the recreated topic" in book.step(2)
    book.step(3)
    job.await_rows(7)
    assert job.ids() == list("abcdefg") and len(book.steps) == 3


def started(job):
    api = serve(job)
    job.await_read()
    return api


def test_audit_a_table(job):
    job.send(*events(["e-41", "e-42", "e-41"]), {})
    book = Runbook("Audit a table", job, started(job))
    book.step(1)
    report = json.loads((job.path.parent / "audit.json").read_text())
    assert (report["checked"], report["examples"]) == (4, [])
    assert "1 dead letter" in book.step(2)
    assert re.search("written.*duplicate", book.step(3), re.DOTALL) and len(book.steps) == 3


def test_erase_one_persons_data(job):
    job.send({"mail": "ann@example.org"}, {"mail": "bo@example.org"})
    book = Runbook("Erase one person's data", job, started(job))
    assert "1 dead letter to delete" in book.step(1) and len(book.steps) == 1
    assert [letter["offset"] for letter in job.letters()] == [1]


def test_backfill_a_new_column(job):
    job.db.run("ALTER TABLE events ADD PRIMARY KEY (id)")
    job.sink["mode"] = "upsert"
    job.send(*events("aba", channel="web"))
    book = Runbook("Backfill a new column", job, started(job))
    book.step(1)
    book.step(2)
    assert "different 0, unexplained 0, undecided 0" in book.step(3) and len(book.steps) == 3
    assert job.db.column("SELECT channel FROM events") == ["web", "web"]


def test_answer_an_alert(job):
    job.send(*events("a"))
    book = Runbook("Answer an alert", job, started(job))
    assert f"{job.name}: running" in book.step(1)
    alerts = re.findall(r"alert: (\w+)", (ROOT / "docker/prometheus/alerts.yml").read_text())
    assert re.findall(r"`(Oncesink\w+)`", (ROOT / "docs/runbooks.md").read_text()) == alerts

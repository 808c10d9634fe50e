"""Ledgers that earlier builds wrote, in tests/fixtures. A file there never changes.

For a new format, RECORD_FIXTURES=format-2 adds that folder.
"""

import base64
import json
import os

import pytest
from confluent_kafka import TopicCollection
from job import events
from ledger_dumps import InKafka, InPostgres, InRedis, InSqlite

from tests.harness import ROOT, wait_for

FIXTURES = ROOT / "tests/fixtures"
RECORDING = os.environ.get("RECORD_FIXTURES")
# Redis Cluster keeps its ledger as HTTP does, and unit tests pin the rest of what it stores.
RELEASED = ["postgres", "redis", "kafka", "http", "http with its ledger in postgres", "sqlite"]
FOLDERS = sorted({path.name for path in FIXTURES.iterdir()} | {RECORDING} - {None})


@pytest.fixture
def kind(request):
    return request.node.callspec.params["any_job"]


@pytest.fixture
def store(request, kind, any_job):
    if kind.endswith("postgres"):
        return InPostgres(request.getfixturevalue("db"))
    return {"redis": InRedis, "sqlite": InSqlite}.get(kind, InKafka)(any_job)


def names_of(job):
    """What differs from run to run. Each has a fixed length, so one can replace another in bytes."""
    described = job.kafka.admin.describe_topics(TopicCollection([job.topic]))[job.topic].result(30)
    halves = (
        described.topic_id.get_most_significant_bits(),
        described.topic_id.get_least_significant_bits(),
    )
    id = b"".join(half.to_bytes(8, signed=True) for half in halves)
    return [job.name, job.topic, base64.urlsafe_b64encode(id).decode().rstrip("=")]


def send_the_past(job):
    job.send(*events([0, 1, 2, 1]))
    job.send(b"\xff not JSON", key="k", headers=[("trace", b"\0"), ("null", None)], timestamp=5000)


def record(job, store, path):
    job.drain()
    if job.sink["type"] == "http":
        # The ledger is left with a plan, of which the receiver has refused to take anything.
        job.endpoint.respond = lambda _: 503
        job.send(*events([3, 4]))
        worker = job.start()
        wait_for(lambda: "3" in job.sent_ids(), "a planned request")
        worker.kill()
        job.endpoint.respond = job.endpoint.apply
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(names_of(job)) + "\n" + store.dump())


@pytest.mark.parametrize("folder", FOLDERS)
@pytest.mark.parametrize("any_job", RELEASED, indirect=True)
def test_an_old_ledger_opens_whole(any_job, kind, store, folder):
    job, path = any_job, FIXTURES / folder / f"{kind.replace(' ', '-')}.txt"
    job.dedup["ttl"] = "forever"
    if job.sink["type"] == "http":
        # The usual key holds the topic's ID, and the plan a hash of the key.
        job.sink["idempotency.key"] = "{{value.id}}"
    send_the_past(job)
    if folder == RECORDING and not path.exists():
        record(job, store, path)
        pytest.skip("recorded")

    names, text = path.read_text().split("\n", 1)
    for old, new in zip(json.loads(names), names_of(job), strict=True):
        text = text.replace(old, new).replace(old.encode().hex(), new.encode().hex())
    store.restore(text)
    assert job.counts() == {"read": 5, "written": 3, "duplicates": 1, "filtered": 0, "rejected": 1}
    (letter,) = job.letters()
    assert (letter["offset"], letter["key"]) == (4, "k")
    assert base64.b64decode(letter["value"]) == b"\xff not JSON"
    assert letter["reason"] == "value: not valid UTF-8"
    assert "trace" in json.dumps(letter["headers"])

    job.send(*events([3, 4, 0, 2]))
    job.send(*events([1, 5]), partition=job.partitions - 1)
    if job.sink["type"] == "http":
        job.sink["body"] = {"other": "{{value.id}}"}
        assert "ledger replan" in job.refusal()
        del job.sink["body"]
    job.drain()
    assert job.ids() == ["3", "4", "5"]
    assert job.counts() == {"read": 11, "written": 6, "duplicates": 4, "filtered": 0, "rejected": 1}

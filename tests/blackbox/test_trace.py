"""`trace` shows what became of each copy of a message."""

import time

import pytest
from job import events, expire_ids

from tests.harness.proxy import Proxy


def outcomes(job, *flags):
    return [(copy["offset"], copy["outcome"]) for copy in job.trace(*flags)]


def test_every_outcome(make_job):
    job = make_job(partitions=2)
    job.connector["filter"] = [{"field": "value.pad", "exists": False}]
    job.send(*events([7], pad="x"), *events([7], n=-1), *events([7, 8, 7], n=1), {"id": 7, "n": 2})
    job.drain()
    job.send(*events([7], n=1), partition=1)
    job.drain()
    job.send(*events([7]))
    filtered, rejected, written, same, other, elsewhere, pending = job.trace("--id", "7")
    assert [c["outcome"] for c in (filtered, written, pending)] == [
        "filtered",
        "written",
        "pending",
    ]
    assert rejected["outcome"] == "rejected" and "events_n_check" in rejected["reason"]
    assert abs(written["timestamp"] / 1000 - time.time()) < 120
    for copy, differs in (same, False), (other, True), (elsewhere, False):
        assert (copy["outcome"], copy["differs"]) == ("duplicate", differs)
        assert copy["winner"] == {"topic": job.topic, "partition": 0, "offset": 2}
    assert f"of {job.topic}:0:2, with another body" in job.command("trace", "--id", "7").stdout
    assert "does not have this ID" in job.command("trace", "--id", "9").stdout


def test_a_remembered_id_is_found_without_the_topic(job):
    job.send(*events([1], n=-1), *events([1, 1]))
    job.drain()
    job.kafka.delete_records(job.topic, 0, 2)
    assert outcomes(job, "--id", "1") == [(0, "rejected"), (1, "written"), (2, "duplicate")]
    with Proxy(int(job.kafka.bootstrap.split(":")[1])) as proxy, proxy.stalled():
        job.properties["bootstrap.servers"] = f"127.0.0.1:{proxy.port}"
        copies = job.trace("--id", "1", "--since", "0")
    assert [(c["outcome"], c["source"]) for c in copies] == [
        ("rejected", "ledger"),
        ("written", "ledger"),
    ]


def test_since_bounds_the_reading(job):
    job.dedup["ttl"] = "24h"
    now = int(time.time() * 1000)
    for minutes in 180, 120, 1:
        job.send(*events([1]), timestamp=now - minutes * 60_000)
    job.drain()
    assert outcomes(job, "--id", "1", "--since", "1h") == [(0, "written"), (2, "duplicate")]
    assert len(job.trace("--id", "1", "--since", "2020-01-01T00:00:00Z")) == 3
    assert (
        "is not a duration" in job.command("trace", "--id", "1", "--since", "soon", status=2).stderr
    )


def test_an_expired_id_is_settled_by_the_counts_or_else_unknown(make_job):
    job = make_job(partitions=2)
    job.dedup["ttl"] = "1s"
    now = int(time.time() * 1000)
    job.send(*events([1, 1, 2]), *events([3], n=-1), timestamp=now)
    job.send(*events([2]), partition=1, timestamp=now)
    expire_ids(job)
    assert outcomes(job, "--id", "1") == [(0, "written"), (1, "duplicate")]
    assert outcomes(job, "--id", "2") == [(2, "unknown"), (0, "unknown")]
    job.command("dead-letters purge", "--yes")
    assert outcomes(job, "--id", "3") == [(3, "unknown")]


def test_a_copy_that_was_never_read_is_unknown(job):
    job.connector["start"] = "latest"
    job.send(*events([1]))
    job.drain()
    job.send(*events([1]))
    job.drain()
    assert outcomes(job, "--id", "1") == [(0, "unknown"), (1, "written")]


@pytest.mark.parametrize(
    ("selectors", "typed"),
    [
        (["value.a", "value.b"], ["[x,y]", "-5"]),
        ("value.a", ['"[x,y]"']),
        ("value.o", ['{"q": [1], "p": "é"}']),
    ],
)
def test_ids_of_several_parts_and_of_any_shape(job, selectors, typed):
    job.dedup["id"] = selectors
    job.send({"id": "1", "a": "[x,y]", "b": -5, "o": {"p": "é", "q": [1]}})
    job.drain()
    assert outcomes(job, *[f"--id={part}" for part in typed]) == [(0, "written")]
    assert "so give as many" in job.command("trace", *["--id=1"] * 3, status=2).stderr


def test_a_tombstone_is_a_message_of_its_own(job):
    job.use_table("(id int PRIMARY KEY)")
    assert "no dedup.id" in job.command("trace", "--id", "1", status=2).stderr
    job.connector["dedup"] = {"id": "key", "ttl": "1h"}
    job.send_keyed((1, {"id": 1}), (1, None), (1, None))
    job.drain()
    shown = [(copy["outcome"], copy["tombstone"]) for copy in job.trace("--id", "1")]
    assert shown == [("written", False), ("written", True), ("duplicate", True)]

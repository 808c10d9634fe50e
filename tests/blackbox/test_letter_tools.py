"""Searching, summarizing, mending and expiring dead letters, by command and through the API."""

import json

import pytest
from api import serve
from job import events

from tests.harness import wait_for


def send_three_kinds(job, count):
    for i in range(count):
        job.send(
            {"id": f"a{i}", "n": f'so "many" {i}'},
            {"id": f"b{i}", "n": -i - 1, "pad": "(x)"},
            {"n": i},
        )


def listed(job, *flags):
    lines = job.command("dead-letters list", "--json", *flags).stdout.splitlines()
    return [json.loads(line)["offset"] for line in lines]


def mend(job, offset, content, *flags, status=0):
    path = job.path.with_suffix(".value")
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    place = f"{job.topic}:0:{offset}"
    return job.command(
        "dead-letters replay", "--record", place, "--value", path, *flags, status=status
    )


def test_the_summary_groups_reasons_without_their_values(job):
    job.db.run("ALTER TABLE events ADD UNIQUE (pad), ADD CONSTRAINT small CHECK (n < 100)")
    send_three_kinds(job, 4)
    job.send(
        *events("xy", n=100), *events("pq", pad="one"), *events("rs", pad="t) w"), '{"a": 1', "[1,]"
    )
    job.drain()
    summary = json.loads(job.command("dead-letters summary", "--json").stdout)
    assert summary["total"] == 18
    assert [kind["count"] for kind in summary["kinds"]][:5] == [4, 4, 4, 2, 2]
    for name in "events_n_check", "small", "events_pad_key", "column n (integer)", "no message ID":
        (kind,) = [kind for kind in summary["kinds"] if name in kind["kind"]]
        assert len(listed(job, "--kind", kind["kind"])) == kind["count"]
    assert "18 dead letters" in job.command("dead-letters summary").stdout


def test_search_finds_keys_values_and_reasons_in_every_ledger(any_job):
    job = any_job
    job.send_keyed(
        ("ann", {"name": "x"}), ("k", {"name": "José/ann"}), ("k", "{"), ("k", {"name": "Ann"})
    )
    job.drain()
    assert listed(job, "--search", "ann") == [0, 1]
    assert listed(job, "--search", "José") == [1]
    assert listed(job, "--search", "no message ID") == [0, 1, 3]
    assert "is empty" in job.command("dead-letters purge", "--yes", "--search", "", status=2).stderr
    job.command("dead-letters purge", "--yes", "--search", "ann")
    assert listed(job) == [2, 3]


def test_a_replay_by_search_leaves_the_letters_between_alone(job):
    send_three_kinds(job, 3)
    job.drain()
    job.db.run("ALTER TABLE events DROP CONSTRAINT events_n_check, ALTER n TYPE text")
    job.command("dead-letters replay", "--search", "check constraint")
    job.drain()
    assert job.ids() == ["b0", "b1", "b2"] and len(listed(job)) == 6


def test_more_scattered_letters_than_a_position_holds_take_two_replays(job):
    job.connector["errors"] = {"max_consecutive": 10_000}
    job.send(*[{"id": str(i), "n": -1 if i % 2 else "x"} for i in range(2010)])
    job.drain()
    result = job.command("dead-letters replay", "--search", "check", status=1)
    assert "marked 1000" in result.stdout and "5 more" in result.stderr


def test_purge_says_that_copies_remain(job):
    job.connector["errors"] = {"topic": job.kafka.create_topic(job.topic + "-errors")}
    job.send({})
    job.drain()
    assert (
        f"errors.topic, {job.topic}-errors, remain"
        in job.command("dead-letters purge", "--yes").stdout
    )


def test_a_mended_value_is_delivered_once_in_every_sink(any_job):
    job = any_job
    job.send('{"id": "a"', *events("b"))
    job.drain()
    mend(job, 0, b'\xef\xbb\xbf{"id": "a"}\r\n')
    job.replayed = {0}
    job.send(*events("a"))
    job.drain()
    assert job.ids() == ["a", "b"] and job.letters() == []
    assert job.counts() == {"read": 3, "written": 2, "duplicates": 1, "filtered": 0, "rejected": 0}


def test_a_mended_value_has_the_letters_own_id(job):
    job.dedup["id"] = ["value.id", "value.n"]
    job.sink["columns"] = {"pad": "headers.__oncesink.mended"}
    job.send({"id": "a", "n": "five"})
    job.drain()
    assert "would be rejected too" in mend(job, 0, {"id": "a", "n": "six"}, status=2).stderr
    assert '"n":5' in mend(job, 0, {"id": "a", "n": 5}, "--dry-run").stdout
    assert job.letters()[0]["value"] == '{"id": "a", "n": "five"}'

    # Only the server refuses this one. The letter then has both values, and still its own ID.
    mend(job, 0, {"id": "a", "n": -5})
    job.drain()
    (letter,) = job.letters()
    assert letter["value"] == '{"id": "a", "n": -5}' and "events_n_check" in letter["reason"]
    assert letter["headers"] == [{"key": "__oncesink.mended", "value": '{"id": "a", "n": "five"}'}]
    assert listed(job, "--search", "five") == [0]

    mend(job, 0, {"id": "a", "n": 5})
    job.send({"id": "a", "n": "five"})
    job.drain()
    assert job.db.rows("SELECT * FROM events") == [("a", 5, None)] and job.letters() == []
    assert [c["outcome"] for c in job.trace("--id", "a", "--id", "five")] == [
        "written",
        "duplicate",
    ]


def test_a_letter_with_no_id_does_not_keep_that_of_a_mend_that_failed(job):
    job.send({"n": 5})
    job.drain()
    for value in {"id": "e-4", "n": -5}, {"id": "e-41", "n": 5}:
        mend(job, 0, value)
        job.drain()
    job.send(*events(["e-4", "e-41"]))
    job.drain()
    assert job.ids() == ["e-4", "e-41"]


def test_mending_needs_one_letter_and_a_file(job):
    job.send({})
    job.drain()
    assert (
        "name it with --record"
        in job.command("dead-letters replay", "--value", "x", status=2).stderr
    )
    assert "is not a dead letter" in mend(job, 5, {"id": 1}, status=2).stderr
    assert "is empty" in mend(job, 0, b"", status=2).stderr


def test_retention_purges_old_letters_and_the_gauge_follows(any_job):
    job = any_job
    job.send({}, {}, *events("a"))
    job.drain()
    api = serve(job)
    wait_for(lambda: api.metric("dead_letters_waiting") == 2, "the gauge")
    api.worker.terminate()
    job.connector["errors"] = {"retention": "1s"}
    api = serve(job)
    wait_for(lambda: api.metric("dead_letters_expired_total") == 2, "the letters to expire")
    wait_for(lambda: api.metric("dead_letters_waiting") == 0, "the gauge")
    assert job.letters() == [] and job.counts()["rejected"] == 2


def test_retention_spares_young_letters_and_gets_through_many(job):
    job.connector["errors"] = {"retention": "1h", "max_consecutive": 10_000}
    job.send(*[{}] * 2503)
    job.drain()
    job.db.run(
        "UPDATE oncesink.dead_letters SET rejected_ms = rejected_ms - 3600000 WHERE record_offset < 2500"
    )
    job.start()
    wait_for(lambda: listed(job) == [2500, 2501, 2502], "the old letters to go")


def test_the_api_searches_replays_mends_purges_and_traces(job):
    send_three_kinds(job, 3)
    api = serve(job)
    job.await_read()
    base = f"/connectors/{job.name}"
    summary = api.get(f"{base}/dead-letters/summary")
    assert (summary["total"], summary["complete"]) == (9, True)
    page = api.get(f"{base}/dead-letters", params={"search": "many", "limit": 2})
    assert [letter["offset"] for letter in page["dead_letters"]] == [0, 3]
    assert page["next"] == f"{job.topic}:0:6"

    api.call(
        "POST", f"{base}/dead-letters/replay", {"records": [page["next"]], "value": '{"id": "a2"}'}
    )
    wait_for(lambda: job.ids() == ["a2"], "the mended letter")
    assert api.get(f"{base}/trace", params={"id": "a2"})["copies"][0]["outcome"] == "written"

    plan = api.call("POST", f"{base}/dead-letters/purge", {"all": True, "dry_run": True})
    job.send({"id": "later", "n": -1})
    job.await_read()
    purged = api.call(
        "POST",
        f"{base}/dead-letters/purge",
        {"all": True, "rejected_before": plan["rejected_before"]},
    )
    assert plan["count"] == purged["count"] == 8 and listed(job) == [9]


@pytest.mark.parametrize("action", ["purge", "replay"])
def test_the_api_changes_no_letter_by_accident(job, action):
    job.send({})
    api = serve(job, token="open-sesame")
    job.await_read()
    path = f"/connectors/{job.name}/dead-letters/{action}"
    for body in (
        None,
        {},
        {"serach": "x"},
        {"search": ""},
        {"records": []},
        {"all": True, "search": "x"},
    ):
        api.refusal("POST", path, body)
    api.refusal("POST", path + "?dry_run=true", {"all": True})
    api.refusal("POST", path, {"all": True}, 403, headers={"Origin": "https://elsewhere.example"})
    api.refusal("POST", path, {"all": True}, 401, headers={"Authorization": "Bearer wrong"})
    assert listed(job) == [0] and "replayed" not in api.worker.log


def test_the_api_does_not_search_what_it_withholds(job):
    job.connector["transform"] = [{"type": "hash", "fields": ["value.pad"]}]
    job.send({"id": "a", "n": -1, "pad": "ann@example.org"})
    api = serve(job)
    job.await_read()
    path = f"/connectors/{job.name}/dead-letters"
    assert api.get(path, params={"search": "ann@"})["dead_letters"] == []
    assert api.get(path, params={"limit": 1})["dead_letters"][0]["whole_value"] is None
    assert listed(job, "--search", "ann@") == [0]

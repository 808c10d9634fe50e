"""A bad record becomes one dead letter with a reason, and its neighbours land."""

import base64

from job import events


def test_each_kind_of_bad_record(job):
    bad = {
        b'{"id": "x", ': "value: not valid JSON",
        b'{"id": "\xff\xfe"}': "value: not valid UTF-8",
        b'{"n": 1}': "no message ID: value.id is absent",
        b'{"id": "x", "n": -1}': "violates check constraint",
        b'{"id": "x", "n": 1.5}': "column n (integer): 1.5 is not a whole number",
        b'{"id": "a\\u0000b"}': "NUL",
        b'{"id": "\\ud800"}': "lone surrogate",
        b"[" * 100_000: "value: ",
        b"": "empty",
    }
    for i, value in enumerate(bad):
        job.send(*events(range(i * 20, (i + 1) * 20)), value)
    job.drain()

    assert job.ids() == sorted(map(str, range(20 * len(bad))))
    letters = job.letters()
    assert [letter["offset"] for letter in letters] == [21 * i + 20 for i in range(len(bad))]
    for letter, (value, reason) in zip(letters, bad.items(), strict=True):
        assert reason in letter["reason"]
        decode = base64.b64decode if letter.get("value_encoding") == "base64" else str.encode
        assert decode(letter["value"]) == value


def test_dead_letter_keeps_the_whole_record(job):
    job.send(
        "\x1b[2Jnope", key="k\0", headers=[("a", b"1"), ("a", None), ("b", b"\xff")], timestamp=5
    )
    assert "\x1b" not in job.drain().stderr
    (letter,) = job.letters()
    assert letter | {"reason": "", "rejected_at": ""} == {
        "topic": job.topic,
        "partition": 0,
        "offset": 0,
        "reason": "",
        "key": "k\0",
        "value": "\x1b[2Jnope",
        "headers": [
            {"key": "a", "value": "1"},
            {"key": "a", "value": None},
            {"key": "b", "value": "/w==", "value_encoding": "base64"},
        ],
        "timestamp": 5,
        "rejected_at": "",
        "connector": job.name,
    }
    assert "\\x1b[2Jnope" in job.command("dead-letters list").stdout


def test_stop_policy_leaves_no_gap_until_the_record_is_skipped(job):
    job.connector["errors.on_reject"] = "stop"
    job.send(*events(range(30)), {"id": "bad", "n": -1}, *events(range(30, 60)))
    for _ in range(2):
        assert f"oncesink offsets skip {job.path} --record {job.topic}:0:30" in job.refusal()
        assert (job.rows(), job.letters()) == (30, [])

    job.command("offsets skip", "--record", f"{job.topic}:0:31", status=2)
    job.command("offsets skip", "--record", f"{job.topic}:0:30")
    job.drain()
    assert job.rows() == 60
    assert job.reasons() == {30: "skipped by an operator"}


def test_many_rejects_in_a_row_stop_the_connector_and_lose_nothing(job):
    job.connector["errors.max_consecutive"] = 20
    job.db.run("ALTER TABLE events ADD CONSTRAINT wrong CHECK (n <> 7)")
    job.send(*events(range(5)), *events(range(5, 50), n=7))
    assert "20 records in a row were rejected" in job.refusal()
    job.db.run("ALTER TABLE events DROP CONSTRAINT wrong")
    job.drain()
    job.assert_each_once(50)


def test_filter(job):
    job.connector["filter"] = [
        {"field": "value.n", "in": [1, 2]},
        {"field": "headers.test", "exists": True, "not": True},
    ]
    job.send({"id": "a", "n": 3}, {"id": "a", "n": 1}, {"id": "b"})
    job.send({"id": "c", "n": 2}, "not JSON", headers={"test": "yes"})
    job.drain()
    assert job.db.rows("SELECT id, n FROM events") == [("a", 1)]
    assert job.counts() == {"read": 5, "written": 1, "duplicates": 0, "filtered": 4, "rejected": 0}

"""One version goes on from what the other has stored: the first release, and this build."""

import json

import pytest
from http_job import NO_ANSWER
from job import events
from test_envelopes import event
from test_window import chunks_loaded
from upgrade import BOTH_WAYS, NEW, OLD, SINKS, assert_nothing_changed, job_for, rejecting, use

from tests.harness import wait_for

pytestmark = [pytest.mark.slow, BOTH_WAYS]

# Each field has several spellings, and a fingerprint or a repeated body must not change its own.
AWKWARD = (
    '{"id": "%s", "price": 1.10, "large": 9007199254740993, "power": 1E3, "zero": -0.0, "yes": true,'
    ' "none": null, "text": "Jos\\u00e9 é \\"<&>\\" \\/ \\ud83d\\ude00 +%%", "nested": {"b": [1, {}], "a": null}}'
)


def assert_both_versions_list_the_same(job):
    listings = {}
    for version in OLD, NEW:
        use(job, version)
        listings[version] = {"partitions": job.status(), "letters": job.letters()}
    assert_nothing_changed(listings[OLD], listings[NEW])


@pytest.mark.parametrize("sink", SINKS)
def test_positions_ids_letters_and_marks_carry_over(request, sink, before, after):
    job = job_for(request, sink)
    job.connector["batch.max_records"] = 100
    if sink == "redis":
        # `verify` can read this one back.
        job.sink["commands"].append({"command": "set", "key": "event:{{value.id}}"})
    use(job, before)
    job.send_with_copies(range(600))
    job.drain()
    first_letter = job.kafka.end(job.topic)
    with rejecting(job):
        job.send(*events(range(600, 606)), key="k", headers=[("trace", b"\0"), ("null", None)])
        job.send(b"\xff not JSON", timestamp=5000)
        job.drain()
    job.send(*events([600]), partition=1)
    job.drain()
    letters = [first_letter + n for n in range(7)]
    marked, unmarked, broken = letters[:2] + letters[3:5], [letters[2], letters[5]], letters[6]
    job.replayed = set(letters)
    job.command("dead-letters replay", *(f"--record={job.topic}:0:{offset}" for offset in marked))
    assert list(job.reasons()) == letters
    assert_both_versions_list_the_same(job)

    use(job, after)
    job.command("check")
    job.send(*events(range(601)), partition=2)
    job.send(*events(range(606, 700)), partition=1)
    log = job.drain().stderr
    assert "replayed 4 dead letters: written 3, duplicates 1" in log
    assert job.ids() == sorted(str(id) for id in range(700) if id not in (602, 605))
    assert list(job.reasons()) == [*unmarked, broken]
    job.command("dead-letters replay")
    assert_both_versions_list_the_same(job)

    # The ledger now has parts by each version.
    use(job, before)
    job.drain()
    job.send(*events(range(710)))
    job.drain()
    assert job.ids() == sorted(map(str, range(710)))
    assert list(job.reasons()) == [broken]
    assert job.counts() == {
        "read": job.sent,
        "written": 710,
        "duplicates": job.sent - 711,
        "filtered": 0,
        "rejected": 1,
    }
    use(job, NEW)
    assert job.findings() == {}
    assert job.verify()["checked"] == job.sent


def leave_requests_in_doubt(job, at_least):
    """The receiver applies them, and the worker is killed before it has heard so."""
    known = len(job.endpoint.applied)
    job.endpoint.respond = lambda request: job.endpoint.apply(request) and NO_ANSWER
    worker = job.start()
    wait_for(lambda: len(job.endpoint.applied) >= known + at_least, "requests in doubt")
    worker.kill()
    in_doubt = list(job.endpoint.applied.values())[known:]
    job.endpoint.respond = job.endpoint.apply
    return in_doubt


def assert_repeated(job, in_doubt):
    def parts(request):
        return (
            request.key,
            request.method,
            request.path,
            request.headers["Content-Type"],
            request.body,
        )

    seen = len(job.requests)
    job.drain()
    assert set(map(parts, in_doubt)) <= set(map(parts, job.requests[seen:]))


@pytest.mark.parametrize("sink", ["http", "http with its ledger in postgres"])
def test_an_open_plan_is_finished_with_the_same_requests(request, sink, before, after):
    job = job_for(request, sink)
    job.sink.update(records_per_request=5, order="partition")
    use(job, before)
    job.send_with_copies(range(100))
    job.drain()
    job.send_with_copies(range(100, 300))
    in_doubt = leave_requests_in_doubt(job, at_least=job.partitions)
    assert all(len(request.items) == 5 for request in in_doubt)
    assert_both_versions_list_the_same(job)

    use(job, after)
    job.sink["body"] = {"other": "{{value.id}}"}
    assert "may have been sent already" in job.refusal()
    del job.sink["body"]
    # Only the stored plan can now give requests of five.
    job.sink["records_per_request"] = 3
    job.send(*events(range(300)))
    assert_repeated(job, in_doubt)
    job.assert_each_once(300)


@pytest.mark.parametrize("sink", ["http", "http with its ledger in postgres"])
def test_a_replay_in_doubt_is_finished_with_the_same_requests(request, sink, before, after):
    job = job_for(request, sink)
    use(job, before)
    with rejecting(job):
        job.send_keyed(*((str(id), {"id": str(id)}) for id in range(6)))
        job.drain()
    job.command("dead-letters replay")
    in_doubt = leave_requests_in_doubt(job, at_least=3)

    use(job, after)
    assert "may have been sent" in job.command("dead-letters purge", "--yes", status=1).stderr
    assert_repeated(job, in_doubt)
    job.assert_each_once(6)
    assert job.letters() == []


def test_every_kind_of_body_is_repeated_byte_for_byte(http_job, before, after):
    job = http_job
    names = ["price", "large", "power", "zero", "yes", "text", "nested"]
    holes = {name: f"{{{{value.{name}}}}}" for name in names}
    line = " ".join(holes.values())
    routes = [
        {},
        {"body": holes | {"line": line, "none": "{{value.none?}}", "at": "{{timestamp}}"}},
        {"body_format": "form"},
        {"body_format": "form", "body": holes},
        {"body_format": "xml", "body": f"<order>{line}</order>"},
        {"body_format": "text", "body": line},
        {"method": "PUT", "url": job.endpoint.url + "/{{value.text}}?price={{value.price}}"},
        {"idempotency": {"key": "order-{{value.id}}", "header": "idempotency-key"}},
    ]
    job.sink["routes"] = [
        route | {"filter": {"field": "key", "equals": str(n)}} for n, route in enumerate(routes)
    ]
    job.send_keyed(*((str(n), AWKWARD % n) for n in range(len(routes))))
    use(job, before)
    in_doubt = leave_requests_in_doubt(job, at_least=len(routes))

    use(job, after)
    assert_repeated(job, in_doubt)
    assert len(job.endpoint.applied) == job.counts()["written"] == len(routes)


def cloud_event(id):
    return {"specversion": "1.0", "type": "t", "source": "/shop", "id": id, "data": {"id": id}}


ID_KINDS = {
    "of many parts": (
        {"dedup": {"id": ["key", "headers.trace", "value.price", "value.text"], "ttl": "1h"}},
        lambda id: AWKWARD % id,
    ),
    "of a whole value": ({"dedup": {"id": "value", "ttl": "forever"}}, lambda id: AWKWARD % id),
    "of a CloudEvent": (
        {"envelope": "cloudevents", "dedup": {"id": "auto", "ttl": "1h", "scope": "partition"}},
        cloud_event,
    ),
    "of a Debezium event": (
        {"envelope": "debezium", "dedup": {"id": "auto", "ttl": "1h", "scope": "connector"}},
        lambda id: event("c", json.loads(AWKWARD % id), lsn=int(id)),
    ),
}


@pytest.mark.parametrize("kind", ID_KINDS)
def test_an_id_keeps_its_fingerprint(job, kind, before, after):
    keys, make_value = ID_KINDS[kind]
    job.connector |= keys
    job.sink["on_unknown_field"] = "ignore"
    for version, count in (before, 3), (after, 5):
        use(job, version)
        for id in map(str, range(count)):
            job.send(make_value(id), key=id, headers=[("trace", "é")])
        job.drain()
        job.assert_each_once(count)


def test_ids_on_disk_are_used_as_they_are(job, tmp_path, before, after):
    count = 80_000
    job.dedup.update(max_memory="1MiB", dir=str(tmp_path / "cache"))
    job.connector["batch.max_records"] = 2000
    use(job, before)
    job.send_with_copies(range(count))
    assert f"move to {tmp_path}/cache" in job.drain().stderr

    for version in after, before:
        use(job, version)
        stored = job.db.one("SELECT count(*) FROM oncesink.chunks")
        job.send(*events(range(0, count, 7)))
        job.send(*events(range(count, count + 40_000)))
        count += 40_000
        log = job.drain().stderr
        job.assert_each_once(count)
        assert chunks_loaded(log) < stored / 4 and "damaged" not in log


def test_the_error_topic_gets_each_letter_once(job, before, after):
    job.connector["errors"] = {"topic": job.kafka.create_topic(job.name + "-errors")}
    for version in before, after:
        use(job, version)
        job.send({"id": "a", "n": -1}, "{broken")
        job.drain()
    copies = [dict(copy.headers()) for copy in job.kafka.read(job.name + "-errors")]
    assert [int(copy.pop("__connect.errors.offset")) for copy in copies] == [0, 1, 2, 3]
    assert copies[:2] == copies[2:]

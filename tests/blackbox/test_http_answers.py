"""Batches inside a wrapper, and receivers that report errors inside a 200."""

import json

import pytest
from http_job import NO_ANSWER
from job import events, example_text

from tests.harness import wait_for

BY_ITEM = {
    "items": "response.results",
    "retry": {"field": "item.status", "equals": "busy"},
    "reject": {"field": "item.status", "in": ["busy", "invalid"]},
}


@pytest.fixture
def job(http_job):
    http_job.sink.update(records_per_request=50, batch_body={"batch": "{{records}}"})
    return http_job


def ok(body):
    return 200, {}, body if isinstance(body, bytes) else json.dumps(body).encode()


def batches(job):
    return [[item["id"] for item in request.json["batch"]] for request in job.requests]


class Receiver:
    """Applies each item that it calls ok, and answers a key that it knows as it did before."""

    def __init__(self, job, status_of):
        self.status_of, self.applied, self.answers = status_of, [], {}
        job.endpoint.respond = self

    def __call__(self, request):
        if request.key not in self.answers:
            items = request.json["batch"]
            statuses = [self.status_of(item) for item in items]
            self.applied += [i["id"] for i, s in zip(items, statuses, strict=True) if s == "ok"]
            self.answers[request.key] = request.body, [{"status": s} for s in statuses]
        body, results = self.answers[request.key]
        assert body == request.body
        return ok({"results": results})


def busy_at_first(id, times):
    left = [times]

    def status_of(item):
        if item["id"] == id and left[0] > 0:
            left[0] -= 1
            return "busy"
        return "invalid" if item.get("n") == -1 else "ok"

    return status_of


def test_the_example_settles_each_item_and_sends_no_neighbour_again(job, monkeypatch):
    monkeypatch.setenv("ANALYTICS_URL", job.endpoint.url)
    monkeypatch.setenv("ANALYTICS_KEY", 'k"ey')
    job.connector["sink"] = json.loads(example_text("analytics"))["connectors"][0]["sink"]
    job.connector["sink"]["proxy"] = "none"
    receiver = Receiver(job, busy_at_first("c", 2))
    job.send(*events("a"), *events("b", n=-1), *events("cda"))
    job.drain()
    assert batches(job) == [list("abcd"), ["c"], ["c"]] and receiver.applied == list("adc")
    assert job.requests[0].json["api_key"] == 'k"ey'
    assert job.requests[2].at - job.requests[1].at >= 0.1
    assert job.reasons() == {1: 'HTTP 200: {"status":"invalid"}'}


def test_a_refused_items_copy_is_tried_and_a_key_waits_for_its_retried_record(job):
    job.sink["response"] = BY_ITEM
    receiver = Receiver(job, busy_at_first("k1", 3))
    job.send_keyed(
        ("k", {"id": "k1"}),
        ("x", {"id": "x", "n": -1}),
        ("k", {"id": "k2"}),
        ("x", {"id": "x", "n": 1}),
    )
    job.drain()
    assert sorted(receiver.applied) == ["k1", "k2", "x"] and job.reasons().keys() == {1}
    assert receiver.applied.index("k1") < receiver.applied.index("k2")


def test_an_item_that_stays_busy_is_an_outage(job):
    job.sink["response"] = BY_ITEM
    receiver = Receiver(job, busy_at_first("a", 1000))
    job.send(*events("ab"))
    job.start().await_log(rf'sending {job.topic}:0:0 .*"status":"busy"')
    receiver.status_of = lambda item: "ok"
    job.await_read()
    assert receiver.applied == ["b", "a"] and job.letters() == []


def test_after_a_kill_the_same_request_comes_again(job):
    job.sink["response"] = BY_ITEM
    receiver = Receiver(job, busy_at_first("c", 1))
    job.endpoint.respond = lambda request: receiver(request) and NO_ANSWER
    job.send(*events("a"), *events("b", n=-1), *events("c"))
    worker = job.start()
    wait_for(lambda: job.requests, "a request")
    worker.kill()
    job.endpoint.respond = receiver
    job.sink["records_per_request"] = 2
    job.drain()
    assert receiver.applied == ["a", "c"] and job.reasons().keys() == {1}
    assert len({request.key for request in job.requests}) == 2


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"<html>Sign in</html>", "it is not JSON"),
        (b"", "it is not JSON"),
        ({"message": "maintenance"}, "response.results is not an array"),
        ({"results": [{}]}, "has 1 item for 2 records"),
        ({"results": [{}, {}, {}]}, "has 3 items for 2 records"),
        ({"results": [{}, "ok"]}, "item is not an object in response.results"),
        (b" " * (9 << 20), "larger than 8 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_answer_of_another_shape_is_never_a_success(job, body, cause):
    job.sink["response"] = BY_ITEM
    job.endpoint.respond = lambda request: ok(body)
    job.send(*events("ab"))
    job.start().await_log(cause)
    assert job.counts()["read"] == 0
    receiver = Receiver(job, lambda item: "ok")
    job.await_read()
    assert receiver.applied == ["a", "b"] and len({request.key for request in job.requests}) == 1


def test_conditions_on_the_whole_answer_retry_it_or_find_the_bad_record(job):
    job.sink["response"] = {
        "retry": {"field": "response.error", "equals": "ratelimited"},
        "reject": {"field": "response.ok", "equals": False},
        "success": {"field": "response.ok", "equals": True},
    }
    first = [{"ok": False, "error": "ratelimited"}, {}, []]
    applied = []

    def respond(request):
        ids = [item["id"] for item in request.json["batch"]]
        if first or "c" in ids:
            return ok(first.pop(0) if first else {"ok": False, "error": "no_such_channel"})
        applied.extend(ids)
        return ok({"ok": True})

    job.endpoint.respond = respond
    job.send(*events("abcd"))
    job.drain()
    assert applied == list("abd") and batches(job)[:4] == [list("abcd")] * 4
    assert job.reasons().keys() == {2} and "no_such_channel" in job.reasons()[2]


@pytest.mark.parametrize(
    ("rules", "body", "cause"),
    [
        (
            {"reject": {"field": "response.data.errors", "exists": True}},
            {"data": "maintenance"},
            "response.data is not an object",
        ),
        (
            BY_ITEM | {"reject": {"field": "response.ok", "equals": True, "not": True}},
            [],
            "response is not an object",
        ),
        (
            BY_ITEM | {"reject": {"field": "response.ok", "equals": False}},
            {"ok": False, "results": [{"status": "ok"}, {"status": "invalid"}]},
            "response.reject tests none of them",
        ),
    ],
)
def test_an_answer_that_leaves_the_outcome_open_settles_nothing(job, rules, body, cause):
    job.sink["response"] = rules
    job.endpoint.respond = lambda request: ok(body)
    job.send(*events("ab"))
    job.start().await_log(cause)
    assert job.counts()["read"] == 0 and len({request.key for request in job.requests}) == 1


@pytest.mark.parametrize("own", [{}, {"success": {"field": "response.ok", "equals": True}}])
def test_a_routes_response_replaces_the_sinks(job, own):
    del job.connector["dedup"]
    job.sink |= {"response": BY_ITEM, "on_tombstone": "send"}
    job.sink["routes"] = [{"filter": {"field": "value", "exists": False}, "response": own}, {}]
    job.endpoint.respond = lambda request: ok(
        {"ok": True} if request.method == "DELETE" else {"results": [{"status": "invalid"}]}
    )
    job.send_keyed(("a", {"id": "a"}), ("a", None))
    assert "written 1, duplicates 0, filtered 0, rejected 1" in job.drain().stdout


def test_a_key_that_an_item_quotes_with_escapes_is_masked(job):
    key = 'wJa/r"U+n/K7=='
    job.sink |= {"response": BY_ITEM, "batch_body": {"key": key, "batch": "{{records}}"}}
    job.endpoint.respond = lambda request: ok({"results": [{"status": "invalid", "k": key}]})
    job.send(*events("a"))
    job.drain()
    assert job.reasons() == {0: 'HTTP 200: {"status":"invalid","k":"[secret]"}'}


def test_a_wrapper_may_be_text_and_holds_even_one_record(job):
    job.sink.update(records_per_request=1, batch_body='{"t": "{{topic}}", "batch": {{ records }}}')
    job.send({"id": "{{records}}"})
    job.drain()
    assert job.requests[0].json == {"t": job.topic, "batch": [{"id": "{{records}}"}]}


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"batch_body": {"batch": "{{value}}"}}, "must have {{records}} once"),
        ({"batch_body": {"a": "{{records}}", "b": "{{value.id}}"}}, "may differ among"),
        ({"batch_body": {"a": "{{records}}", "b": "{{value}}"}}, "may differ among"),
        ({"batch_body": {"a": "all {{records}}"}}, "cannot be a part of a string"),
        ({"join_as": "lines"}, "needs join_as array"),
        ({"response": {"items": "response.results"}}, "needs a condition on item"),
        ({"response": {"reject": BY_ITEM["reject"]}}, "needs response.items"),
        ({"response": {"retry": {"field": "value.ok", "exists": True}}}, "with response or item"),
    ],
)
def test_a_wrong_config_is_refused(job, keys, problem):
    job.sink.update(keys)
    assert problem in job.command("check", "--offline", status=2).stderr

"""At a receiver that honours keys, each ID takes effect once and in order."""

import random
import threading
import time
from collections import Counter, defaultdict
from email.utils import formatdate

import pytest
from http_job import NO_ANSWER
from job import events

from tests.harness import wait_for


@pytest.fixture
def job(http_job):
    return http_job


def send_differing_copies(job, ids):
    """A third are followed by a copy with another body, on any partition. There are 40 keys."""
    rng = random.Random(ids.start)
    sender = job.kafka.sender(job.topic)
    for id in ids:
        for sent in (id, rng.randint(max(id - 30, 0), id)) if id % 3 == 0 else (id,):
            job.sent += 1
            partition = rng.randrange(job.partitions)
            key = f"{partition}-{rng.randrange(20)}"
            value = {"id": str(sent), "key": key, "partition": partition, "turn": job.sent}
            sender.send(job.topic, value, key, partition=partition)
    sender.flush()


def fail_at_random(endpoint, share):
    rng = random.Random(0)

    def respond(request):
        luck = rng.random() / share
        if luck < 0.5:
            return rng.choice([429, 500, 503, NO_ANSWER])
        endpoint.apply(request)
        return rng.choice([500, NO_ANSWER]) if luck < 1 else 200

    endpoint.respond = respond


def assert_in_order(job, lane):
    turns = defaultdict(list)
    for item in job.effects():
        turns[item[lane]].append(item["turn"])
    assert all(own == sorted(own) for own in turns.values())


@pytest.mark.parametrize(
    ("ledger", "order", "per_request"),
    [
        ("kafka", "key", 1),
        ("postgres", "partition", 7),
        pytest.param("postgres", "key", 1, marks=pytest.mark.slow),
        pytest.param("kafka", "key", 7, marks=pytest.mark.slow),
        pytest.param("kafka", "none", 1, marks=pytest.mark.slow),
    ],
)
def test_flaky_receiver_with_kills_and_a_frozen_worker(
    make_http_job, db, ledger, order, per_request
):
    job = make_http_job(partitions=2)
    job.sink.update(order=order, records_per_request=per_request, rate_limit=1500 // per_request)
    if ledger == "postgres":
        job.connector["ledger"] = {"type": "postgres", "url": db.url}
    fail_at_random(job.endpoint, 0.05)
    for round, batch in enumerate([1000, 37, 300]):
        job.connector["batch.max_records"] = batch
        send_differing_copies(job, range(round * 1500, (round + 1) * 1500))
        before = job.rows()
        worker = job.start()
        job.await_rows(before + 400)
        worker.freeze() if round == 2 else worker.kill()

    before = job.rows()
    successor = job.start()
    job.await_rows(before + 400)
    assert job.rows() < 4500, "the thaw must come in mid-stream"
    worker.thaw()
    job.await_read()
    assert worker.terminate() == successor.terminate() == 0
    job.assert_each_once(4500)
    assert len(job.requests) > len(job.endpoint.applied)
    if order != "none":
        assert_in_order(job, order)


def test_sigterm_and_a_restart_repeat_nothing(make_http_job):
    job = make_http_job(partitions=2)
    stuck = threading.Event()
    stuck.set()

    def respond(request):
        # So the position stays behind all that is delivered in the first runs.
        if request.json["turn"] == 1 and stuck.is_set():
            return 500
        threading.Event().wait(0.05)
        return job.endpoint.apply(request)

    job.endpoint.respond = respond
    job.sink["concurrency"] = 16
    send_differing_copies(job, range(2500))
    for _ in range(2):
        before = job.rows()
        worker = job.start()
        job.await_rows(before + 50)
        assert worker.terminate() == 0
    assert job.rows() < 2000
    stuck.clear()
    del job.sink["concurrency"]
    job.drain()
    job.assert_each_once(2500)
    assert [id for id, times in Counter(job.sent_ids()).items() if times > 1] == ["0"]


def test_strict_order_repeats_at_most_one_request_for_each_kill(make_http_job):
    job = make_http_job(partitions=2)
    job.sink["order"] = "strict"
    send_differing_copies(job, range(150))
    for kills in range(1, 4):
        before = job.rows()
        worker = job.start()
        job.await_rows(before + 15)
        worker.kill()
        assert len(job.requests) - job.rows() <= kills - 1
    job.drain()
    job.assert_each_once(150)
    assert len(job.requests) <= 153
    assert_in_order(job, "partition")


def test_auth_failure_loses_nothing(job):
    job.endpoint.answer_first(200, 401)
    job.send(*events("abc"))
    job.drain()
    assert job.sent_ids() == ["a", "b", "b", "c"]
    assert job.letters() == []


def test_redirect_is_no_delivery(job):
    job.endpoint.respond = lambda r: (
        200 if r.path == "/there" else (302, {"Location": "/there"}, b"")
    )
    job.send(*events("a"))
    job.start().await_log("HTTP 302, a redirect")
    assert {request.path for request in job.requests} == {"/"}
    assert job.counts()["read"] == 0


@pytest.mark.parametrize("form", ["seconds", "date"])
def test_retry_after_and_one_bad_record(job, form):
    def respond(request):
        if len(job.requests) == 1:
            wait = "3" if form == "seconds" else formatdate(time.time() + 4, usegmt=True)
            return 429, {"Retry-After": wait}, b""
        return (400, {}, b"no such account") if request.json["id"] == "b" else 200

    job.endpoint.respond = respond
    job.send(*events("abc"))
    job.drain()
    first, second = job.requests[:2]
    assert second.at - first.at >= 3
    assert first.key == second.key
    assert job.sent_ids() == ["a", "a", "b", "c"]
    assert job.reasons() == {1: "HTTP 400: no such account"}


def test_409_is_retried_until_the_first_call_has_failed(job):
    job.sink["timeout"] = "300ms"
    failed = threading.Event()

    def respond(request):
        if len(job.requests) == 1:
            failed.wait(60)
            return 500
        if not failed.is_set():
            failed.set()
            return 409
        return job.endpoint.apply(request)

    job.endpoint.respond = respond
    job.send(*events("a"))
    job.drain()
    assert job.ids() == ["a"]
    assert len({request.key for request in job.requests}) == 1


def test_409_may_be_a_success(job):
    job.sink["status.success"] = ["2xx", 409]
    job.endpoint.answer_first(409)
    job.send(*events("a"))
    job.drain()
    assert (len(job.requests), job.counts()["written"]) == (1, 1)


def hang_after_accepting(job):
    """Kills a worker whose requests have all been applied, and none answered."""
    killed = threading.Event()
    job.endpoint.respond = lambda request: job.endpoint.apply(request) and killed.wait(60) and 200
    worker = job.start()
    job.await_rows(job.sent)
    worker.kill()
    killed.set()


def test_repeat_is_the_same_request_under_other_batch_sizes(job):
    job.sink.update(records_per_request=4, order="none")
    job.send(*events(range(10)))
    hang_after_accepting(job)
    before = sorted((request.key, request.body) for request in job.requests)
    job.requests.clear()
    job.sink["records_per_request"] = 3
    job.connector["batch.max_records"] = 2
    job.drain()
    assert sorted((request.key, request.body) for request in job.requests) == before
    job.assert_each_once(10)


def test_changed_body_stops_the_connector_until_it_is_replanned(job):
    job.sink["order"] = "none"
    job.send(*events("ab"))
    hang_after_accepting(job)
    job.sink["body"] = {"id": "new {{value.id}}"}
    assert f"oncesink ledger replan {job.path}" in job.refusal()
    assert len(job.requests) == 2
    assert "2 records may have been sent" in job.command("ledger replan", "--yes").stdout
    job.drain()
    assert job.ids() == ["a", "b", "new a", "new b"]


def test_wrong_url_is_mended_without_ceremony(job):
    job.endpoint.respond = lambda r: job.endpoint.apply(r) if r.path == "/right" else 404
    job.send(*events("ab"))
    worker = job.start()
    worker.await_log("HTTP 404")
    assert worker.terminate() == 0
    job.sink["url"] += "/right"
    job.drain()
    assert job.ids() == ["a", "b"]


def test_redeliver_gives_new_keys(job):
    job.send(*events("ab"))
    job.drain()
    job.command("offsets reset", "--to", "1", "--redeliver", "--yes")
    job.drain()
    assert job.ids() == ["a", "b", "b"]


def test_skip_passes_a_record_that_is_retried_for_ever(job):
    job.sink["order"] = "none"
    job.endpoint.respond = lambda r: 500 if r.json["id"] == "a" else job.endpoint.apply(r)
    job.send(*events("abc"))
    job.start().await_log("HTTP 500")
    job.command("offsets skip", "--record", f"{job.topic}:0:0")
    job.await_read()
    assert sorted(id for id in job.sent_ids() if id != "a") == ["b", "c"]


def test_skip_takes_one_record_out_of_a_shared_request(job):
    job.sink["records_per_request"] = 3
    job.endpoint.respond = lambda r: 500 if b'"a"' in r.body else job.endpoint.apply(r)
    job.send(*events("abc"))
    job.start().await_log("HTTP 500")
    job.command("offsets skip", "--record", f"{job.topic}:0:0")
    job.await_read()
    assert job.ids() == ["b", "c"]


def test_slow_or_dead_endpoint_causes_no_rebalance(job):
    job.properties["max.poll.interval.ms"] = 3000
    job.endpoint.respond = lambda r: threading.Event().wait(0.5) or job.endpoint.apply(r)
    job.send(*events(range(10)))
    worker = job.start()
    worker.await_log("reading")
    members = job.kafka.group_members(job.group)
    job.await_read()
    assert len(job.requests) == 10

    job.endpoint.respond = lambda _: NO_ANSWER
    job.send(*events([10]))
    wait_for(lambda: job.requests[10:] and job.requests[-1].at - job.requests[10].at > 4, "retries")
    job.endpoint.respond = job.endpoint.apply
    job.await_read()
    worker.await_log("recovered")
    assert job.kafka.group_members(job.group) == members
    assert worker.log.count("reading") == 1
    job.assert_each_once(11)

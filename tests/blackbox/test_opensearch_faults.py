"""An old write never beats a newer one, whatever happens on the way."""

import json

import pytest
from job import events

from tests.harness import wait_for
from tests.harness.http_proxy import Answer, HttpProxy

AT = {"@timestamp": "2024-10-04T13:05:00Z"}
BUSY = {"status": 429, "error": {"type": "rejected_execution_exception", "reason": "queue is full"}}


def items_of(request):
    """Each is its action, and its one or two lines."""
    lines = iter(request.body.splitlines(keepends=True))
    for line in lines:
        ((verb, action),) = json.loads(line).items()
        yield verb, action, line if verb == "delete" else line + next(lines)


def turn_away(request, is_chosen):
    """Passes the other items on, and answers as a server does whose queue was full for these."""
    items = list(items_of(request))
    passed = b"".join(text for *_, text in items if not is_chosen(text))
    answers = iter(json.loads(request.forward(passed).body)["items"] if passed else [])
    own = [
        {verb: {"_id": action["_id"]} | BUSY} if is_chosen(text) else next(answers)
        for verb, action, text in items
    ]
    return Answer(200, json.dumps({"items": own}).encode())


@pytest.mark.parametrize("kind", ["data stream", "alias"])
def test_a_rollover_between_a_request_and_its_retry_leaves_one_copy(opensearch_job, kind):
    job = opensearch_job
    if kind == "alias":
        job.search.create("-000001", aliases={job.index: {"is_write_index": True}})
    else:
        job.search.make_data_stream_template()
    job.send(*events(range(3), **AT))
    job.leave_in_doubt(landed=True)
    job.search.call("POST", f"/{job.index}/_rollover")
    job.send(*events([3], **AT))
    job.drain()
    job.assert_each_once(4)
    assert len({hit["_index"] for hit in job.search.hits()}) == 2
    job.command("ledger delete", "--yes")
    assert job.search.fences() == []


def test_a_request_whose_connection_is_lost_is_not_sent_again_unchecked(opensearch_job):
    job = opensearch_job
    job.search.make_data_stream_template()

    def roll_over_and_hang_up(request):
        request.forward()
        job.search.call("POST", f"/{job.index}/_rollover")

    job.use_proxy().on_next_write(roll_over_and_hang_up)
    job.send(*events([0], **AT))
    job.drain()
    job.assert_each_once(1)
    job.command("ledger delete", "--yes")


def test_a_repeated_create_is_neither_an_error_nor_a_dead_letter(opensearch_job):
    job = opensearch_job
    job.connector["batch"]["max_records"] = 200
    job.send_with_copies(range(2000))
    for landed in True, False, True:
        job.leave_in_doubt(landed=landed)
    assert "warning" not in job.drain().stderr.lower()
    job.assert_each_once(2000)
    assert len(job.search.fences()) == 1


@pytest.mark.parametrize("mode", ["index", "update"])
def test_a_worker_that_thaws_after_the_server_has_forgotten_a_delete_is_refused(
    opensearch_job, mode
):
    job = opensearch_job
    job.create_index(gc_deletes="0s")
    job.use(mode)
    job.send_keyed(("deleted", {"v": 1}), ("changed", {"v": 1}), ("made again", None))
    zombie, held = job.freeze_in_mid_write()
    job.start()
    job.await_read()
    job.send_keyed(("deleted", None), ("changed", {"v": 2}), ("made again", {"v": 2}))
    job.await_read()
    job.search.call("POST", f"/{job.index}/_flush")
    answers = [
        answer for item in json.loads(held.release().body)["items"] for answer in item.values()
    ]
    assert {answer["error"]["type"] for answer in answers} == {"invalid_index_name_exception"}
    zombie.thaw()
    zombie.await_log("standing by")
    assert job.search.documents() == {"changed": {"v": 2}, "made again": {"v": 2}}


def test_a_worker_that_thaws_after_a_rollover_is_refused(opensearch_job):
    job = opensearch_job
    job.search.make_data_stream_template()
    job.send(*events([0], **AT))
    _, held = job.freeze_in_mid_write()
    job.drain()
    job.search.call("POST", f"/{job.index}/_rollover")
    assert b"does not exist" in held.release().body
    job.assert_each_once(1)
    job.command("ledger delete", "--yes")


def test_with_no_right_to_a_fence_it_warns_and_a_thawed_worker_stops(opensearch_job):
    job = opensearch_job
    job.use("update")
    denial = Answer(403, b'{"error": {"type": "security_exception", "reason": "no permissions"}}')
    job.use_proxy().on_other = lambda r: denial if r.path.startswith("/_alias") else r.forward()
    job.send_keyed(("a", {"v": 1}))
    zombie, held = job.freeze_in_mid_write()
    job.drain()
    held.release()
    zombie.thaw()
    assert zombie.wait() == 1
    assert "writes have no fence" in zombie.log and "may have taken effect twice" in zombie.log


def test_an_update_with_no_fence_is_reported_however_short_the_freeze(opensearch_job):
    job = opensearch_job
    job.use("update")
    job.sink["fence"] = False
    job.send_keyed(("a", {"v": 1}))
    zombie, held = job.freeze_in_mid_write()
    job.send_keyed(("a", {"v": 2}))
    job.take_over_at_once()
    held.release()
    zombie.thaw()
    zombie.await_log("may have taken effect twice")
    assert zombie.wait() == 1
    assert job.search.documents() == {"a": {"v": 1}}


@pytest.mark.parametrize("kind", ["data stream", "alias"])
@pytest.mark.parametrize("rolls_over", [True, False])
def test_a_late_write_with_no_fence_is_reported_after_a_rollover(opensearch_job, kind, rolls_over):
    job = opensearch_job
    if kind == "alias":
        job.search.create("-000001", aliases={job.index: {"is_write_index": True}})
    else:
        job.search.make_data_stream_template()
    job.sink["fence"] = False
    job.send(*events([0], **AT))
    zombie, held = job.freeze_in_mid_write()
    job.take_over_at_once()
    if rolls_over:
        job.search.call("POST", f"/{job.index}/_rollover")
    held.release()
    zombie.thaw()
    zombie.await_log("may have taken effect twice" if rolls_over else "joining the group again")
    assert len(list(job.search.hits())) == 1 + rolls_over


@pytest.mark.parametrize("how", ["another partition", "new topic", "deleted by hand"])
def test_the_newer_record_wins_though_its_offset_is_no_higher(opensearch_job, how):
    job = opensearch_job
    job.use()
    job.send(*[{"v": "old"}] * 5, key="a")
    job.drain()
    if how == "new topic":
        job.kafka.delete_topic(job.topic)
        job.kafka.create_topic(job.topic, job.partitions)
        job.reset("--to", "earliest")
    elif how == "deleted by hand":
        job.search.call("DELETE", f"/{job.index}/_doc/a")
    # Only the offset then tells the two apart.
    same_time = {"timestamp": 1} if how == "deleted by hand" else {}
    job.send({"v": "new"}, key="a", partition=int(how == "another partition"), **same_time)
    job.drain()
    assert job.search.documents() == {"a": {"v": "new"}}


def test_a_partition_that_lags_does_not_undo_what_its_key_did_in_the_next(opensearch_job):
    job = opensearch_job
    job.use()
    job.send({"v": "new"}, key="a", partition=1, timestamp=2000)
    job.drain()
    job.send({"v": "old"}, key="a", timestamp=1000)
    assert "leaves its document" in job.drain().stderr
    assert job.search.documents() == {"a": {"v": "new"}}


def test_within_a_partition_the_offset_decides_whatever_the_timestamps_say(opensearch_job):
    job = opensearch_job
    job.use()
    for v, timestamp in enumerate([10**12, 5, 4 * 10**12, 7]):
        job.send({"v": v}, key="a", timestamp=timestamp)
    job.leave_in_doubt(landed=True)
    job.drain()
    assert job.search.documents() == {"a": {"v": 3}}
    first, second = (
        [action["version"] for _, action, _ in items_of(write)] for write in job.proxy.writes()
    )
    assert first == second == sorted(set(first))


def test_a_new_topic_does_not_take_the_ids_of_the_old(opensearch_job):
    job = opensearch_job
    job.send(*events("a"))
    job.drain()
    job.kafka.delete_topic(job.topic)
    job.kafka.create_topic(job.topic, job.partitions)
    job.reset("--to", "earliest")
    job.send(*events("b"))
    job.drain()
    assert job.ids() == ["a", "b"]


def test_a_replayed_letter_beats_only_what_came_before_it(opensearch_job):
    job = opensearch_job
    job.search.create(mappings={"dynamic": "strict", "properties": {"v": {"type": "integer"}}})
    job.use()
    job.send_keyed(
        ("a", {"v": 1}), ("a", {"v": 2, "w": 1}), ("b", {"v": 1, "w": 1}), ("b", {"v": 2})
    )
    job.drain()
    job.search.call("PUT", f"/{job.index}/_mapping", {"dynamic": True})
    job.command("dead-letters replay", "--yes")
    job.drain()
    assert job.search.documents() == {"a": {"v": 2, "w": 1}, "b": {"v": 2}}
    assert job.letters() == []


@pytest.mark.parametrize("errors", [{"on_reject": "stop"}, {"max_consecutive": 2}])
def test_a_record_that_stops_the_connector_does_not_undo_a_later_one_once_mended(
    opensearch_job, errors
):
    job = opensearch_job
    job.search.create(mappings={"dynamic": "strict", "properties": {"v": {"type": "integer"}}})
    job.use()
    job.connector["errors"] = errors
    job.send_keyed(("a", {"v": 1, "w": 1}), ("b", {"v": 1, "w": 1}), ("a", {"v": 2}), ("b", None))
    assert "strict" in job.refusal()
    job.search.call("PUT", f"/{job.index}/_mapping", {"dynamic": True})
    job.drain()
    assert job.search.documents() == {"a": {"v": 2}}


def test_the_copy_of_a_refused_record_does_not_undo_a_later_one(opensearch_job):
    job = opensearch_job
    job.create_index()
    job.sink["mode"] = "index"
    job.send_keyed(
        ("a", {"id": "1", "n": "x"}), ("a", {"id": "1", "n": 1}), ("a", {"id": "2", "n": 2})
    )
    job.drain()
    assert job.search.documents() == {"a": {"id": "2", "n": 2}}


@pytest.mark.parametrize(
    "sink", [{"version": "value.v"}, {"mode": "create", "id": "{{key}}", "on_tombstone": "delete"}]
)
def test_a_repeated_delete_that_has_no_version_spares_the_next_record(opensearch_job, sink):
    job = opensearch_job
    job.use(**sink)
    job.send_keyed(("a", {"v": 1}))
    job.drain()
    job.send_keyed(("a", None), ("a", {"v": 2}))
    job.leave_in_doubt(landed=True)
    job.drain()
    assert job.search.documents() == {"a": {"v": 2}}


@pytest.mark.parametrize("mode", ["index", "update"])
def test_items_that_get_429_are_retried_alone_and_each_key_keeps_its_order(opensearch_job, mode):
    job = opensearch_job
    job.create_index(gc_deletes="0s")
    job.use(mode)
    proxy = job.use_proxy()
    proxy.on_write = lambda r: turn_away(
        r, lambda text: b"slow" in text and len(proxy.writes()) < 4
    )
    job.send_keyed(
        ("x", {"v": "0"}),
        ("a", {"v": "slow"}),
        ("b", {"v": "slow"}),
        ("y", {"v": "0"}),
        ("a", {"v": "new"}),
        ("b", None),
    )
    job.drain()
    assert job.search.documents() == {"x": {"v": "0"}, "y": {"v": "0"}, "a": {"v": "new"}}
    assert job.letters() == []
    retries = [[action["_id"] for _, action, _ in items_of(write)] for write in proxy.writes()[1:]]
    assert retries == [["a", "b", "a", "b"]] * 3


@pytest.mark.parametrize("status", [413, 429])
def test_a_request_that_is_too_large_is_split(opensearch_job, status):
    job = opensearch_job
    job.use_proxy().on_write = lambda r: Answer(status) if len(r.body) > 5000 else r.forward()
    job.send(*events(range(40), pad="x" * 300))
    if status == 413:
        job.send(*events(["large"], pad="x" * 6000), *events([40]))
    job.drain()
    assert job.ids() == sorted(map(str, range(41 if status == 413 else 40)))
    assert job.reasons().keys() == ({40} if status == 413 else set())


@pytest.mark.parametrize(
    "fault", ["closed", "write", "read_only", "read_only_allow_delete", "deleted"]
)
def test_a_block_or_a_closed_index_is_an_outage(opensearch_job, fault):
    job = opensearch_job
    worker = job.start()
    job.send(*events([0]))
    job.await_read()

    def set_fault(is_on):
        if fault == "closed":
            job.search.call("POST", f"/{job.index}/{'_close' if is_on else '_open'}")
        elif fault != "deleted":
            job.search.call("PUT", f"/{job.index}/_settings", {f"index.blocks.{fault}": is_on})
        elif is_on:
            job.search.call("DELETE", f"/{job.index}")

    set_fault(True)
    try:
        job.send(*events([1]))
        worker.await_log("retrying")
        assert fault == "deleted" or job.counts()["read"] == 1
    finally:
        set_fault(False)
    job.await_read()
    assert job.ids() == ["0", "1"][fault == "deleted" :] and job.letters() == []


def test_it_goes_on_with_the_next_node(opensearch_job):
    job = opensearch_job
    with HttpProxy(job.search.url) as first:
        job.sink["url"] = [first.url, job.search.url]
        job.start()
        job.send(*events([0]))
        job.await_read()
        first.on_write = first.on_other = lambda _: None
        job.send(*events([1]))
        job.await_read()
        job.command("check")
    job.assert_each_once(2)


def test_a_successor_waits_for_a_request_that_has_passed_its_fence(opensearch_job):
    job = opensearch_job
    job.send(*events([0]))
    sender = job.leave_in_doubt(landed=False).headers["X-Opaque-Id"]
    tasks = {"nodes": {"n": {"tasks": {"n:1": {"headers": {"X-Opaque-Id": sender}}}}}}
    running = Answer(200, json.dumps(tasks).encode())
    job.proxy.on_other = lambda r: running if r.path.startswith("/_tasks") else r.forward()
    job.start().await_log("still working on an earlier bulk request")
    assert len(job.proxy.writes()) == 1
    running.body = b"{}"
    wait_for(job.rows, "the document")


def test_an_open_step_binds_the_keys_that_name_documents(opensearch_job):
    job = opensearch_job
    job.send(*events([0]))
    job.leave_in_doubt(landed=True)
    job.sink["id"] = "{{value.id}}"
    assert "ledger replan" in job.refusal()
    del job.sink["id"]
    job.drain()
    job.assert_each_once(1)

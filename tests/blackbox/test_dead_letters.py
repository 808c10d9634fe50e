"""Replaying and purging dead letters, and deleting a ledger, on every ledger."""

from job import events

from tests.harness import wait_for


def reject_without_id(job, count, **fields):
    """Makes letters that can be mended by a change to the config."""
    job.connector["errors"] = {"max_consecutive": 1_000_000}
    job.dedup["id"] = "value.wrong"
    job.send(*events(range(count), **fields))
    job.drain()
    job.dedup["id"] = "value.id"
    job.command("ledger forget-ids", "--yes")


def test_a_running_worker_replays_each_letter_once_or_finds_its_later_copy(any_job):
    job = any_job
    reject_without_id(job, 4)
    job.send("{broken", *events("2"))
    worker = job.start()
    job.await_read()
    first_seen = job.letters()[-1]
    job.replayed = {0, 1, 3}

    assert "marked 5 dead letters" in job.command("dead-letters replay").stdout
    worker.await_log(
        "replayed 5 dead letters: written 3, duplicates 1, filtered 0, rejected again 1"
    )
    job.send(*events("04"))
    job.await_read()
    assert job.ids() == ["0", "1", "2", "3", "4"]
    assert job.letters() == [first_seen]
    assert job.counts() == {"read": 8, "written": 5, "duplicates": 2, "filtered": 0, "rejected": 1}


def test_kills_during_a_replay_lose_and_double_nothing(any_job):
    job, count = any_job, 1500
    reject_without_id(job, count)
    job.connector["batch"] = {"max_records": 10}
    job.command("dead-letters replay")
    assert job.status()[0]["note"] == "dead letters wait to be replayed"
    for _ in range(2):
        before = job.counts()["written"]
        worker = job.start()
        wait_for(lambda before=before: job.rows() > before, "a replayed letter")
        worker.kill()
    assert job.rows() < count, "the kills must come in mid-replay"
    job.connector["batch"] = {"max_records": 400}
    job.drain()
    job.assert_each_once(count)
    assert job.letters() == []


def test_chosen_letters_are_replayed_or_purged_beside_a_worker(any_job):
    job = any_job
    reject_without_id(job, 6)
    worker = job.start()
    place = f"{job.topic}:0:"
    assert (
        "is not a dead letter"
        in job.command("dead-letters replay", "--record", place + "9", status=2).stderr
    )
    job.command("dead-letters replay", "--record", place + "1", "--record", f"{place}3,{place}4")
    worker.await_log("replayed 3 dead letters")

    job.command("dead-letters purge", status=1)
    job.command("dead-letters purge", "--dry-run")
    job.command("dead-letters purge", "--record", place + "2", "--yes")
    assert list(job.reasons()) == [0, 5]
    assert "2 dead letters" in job.command("dead-letters purge", "--yes").stdout
    job.send(*events("7"))
    job.await_read()
    assert job.ids() == ["1", "3", "4", "7"] and job.letters() == []


def test_a_ledger_is_deleted_only_once_no_worker_runs_it(any_job):
    job = any_job
    job.send(*events("a"), "{broken")
    worker = job.start()
    job.await_read()
    assert "still has members" in job.command("ledger delete", "--yes", status=1).stderr
    assert worker.terminate() == 0
    assert "1 dead letter" in job.command("ledger delete", "--dry-run").stdout
    assert job.counts()["read"] == 2

    job.command("ledger delete", "--yes")
    assert job.status() == job.letters() == [] and job.ids() == ["a"]
    assert "no ledger" in job.command("ledger delete").stdout
    assert "has offsets, but the sink has no ledger" in job.refusal()
    job.connector["start"] = "earliest"
    assert "read 2, written 1" in job.drain().stdout


def test_deleting_a_ledger_in_redis_leaves_no_key(redis_job):
    redis_job.send(*events("a"), "{broken")
    redis_job.drain()
    redis_job.command("ledger delete", "--yes")
    assert sorted(redis_job.redis.scan_iter()) == ["count", "list", "stream"]


def test_a_letter_past_the_ttl_needs_force_however_often_it_is_tried(job):
    job.send({"id": "a", "n": -1})
    job.drain()
    job.db.run("UPDATE oncesink.dead_letters SET rejected_ms = rejected_ms - 3600000")
    for _ in range(2):
        assert "older than dedup.ttl" in job.command("dead-letters replay", status=2).stderr
        job.command("dead-letters replay", "--force")
        job.drain()
    assert len(job.letters()) == 1


def test_a_letter_whose_record_was_read_again_needs_force(job):
    del job.connector["dedup"]
    job.send({"id": "a", "n": -1})
    job.drain()
    job.db.run("ALTER TABLE events DROP CONSTRAINT events_n_check")
    job.command("offsets reset", "--to", "earliest", "--keep-ids", "--yes")
    job.drain()
    assert "read again" in job.command("dead-letters replay", status=2).stderr
    assert job.ids() == ["a"]


def test_letters_of_a_topic_and_of_its_successor_are_both_replayed(job):
    for id in "ab":
        job.send({"id": id, "n": -1})
        job.drain()
        job.kafka.delete_topic(job.topic)
        job.kafka.create_topic(job.topic)
        job.command("offsets reset", "--to", "earliest", "--yes")
    job.db.run("ALTER TABLE events DROP CONSTRAINT events_n_check")
    job.command("dead-letters replay")
    job.drain()
    assert job.ids() == ["a", "b"]


def test_a_skipped_record_that_is_still_bad_does_not_stop_the_connector_again(job):
    job.connector["errors"] = {"on_reject": "stop"}
    job.send({"id": "a", "n": -1}, *events("b"))
    job.refusal()
    job.command("offsets skip", "--record", f"{job.topic}:0:0")
    job.command("dead-letters replay")
    job.drain()
    assert job.ids() == ["b"] and "events_n_check" in job.reasons()[0]


def test_each_replay_over_http_has_a_key_of_its_own(http_job):
    http_job.endpoint.answer_first(400, 400)
    http_job.send(*events("a"))
    http_job.drain()
    for _ in range(2):
        http_job.command("dead-letters replay")
        http_job.drain()
    assert len({request.key for request in http_job.requests}) == 3
    assert http_job.ids() == ["a"]


def test_a_large_letter_leaves_no_part_in_a_kafka_ledger(kafka_job):
    job = kafka_job
    job.kafka.create_topic(job.ledger, 3, cleanup_policy="compact", max_message_bytes=8192)
    reject_without_id(job, 2, pad="x" * 30_000)
    job.command("dead-letters replay", "--record", f"{job.topic}:0:0")
    job.drain()
    job.command("dead-letters purge", "--yes")
    assert job.letters() == []
    last = {
        record.key(): record.value()
        for record in job.kafka.read(job.ledger)
        if record.partition() == 2
    }
    assert len(last) > 2 and not any(last.values())


def test_a_reset_takes_the_marks_off_the_letters_that_it_reads_again(job):
    del job.connector["dedup"]
    job.send({"id": "a", "n": -1}, {"id": "b", "n": -1})
    job.drain()
    job.db.run("ALTER TABLE events DROP CONSTRAINT events_n_check")
    job.command("dead-letters replay")
    job.command("offsets reset", "--to", 1, "--keep-ids", "--yes")
    job.drain()
    assert job.ids() == ["a", "b"]


def test_a_letter_whose_request_is_in_doubt_is_not_purged(http_job):
    job = http_job
    reject_without_id(job, 1)
    job.endpoint.respond = lambda _: 503
    job.command("dead-letters replay")
    worker = job.start()
    wait_for(lambda: job.requests, "the request")
    worker.kill()
    assert "may have been sent" in job.command("dead-letters purge", "--yes", status=1).stderr
    assert "1 records" in job.command("ledger replan", "--yes").stdout
    job.command("dead-letters purge", "--yes")
    job.drain()
    assert job.letters() == job.ids() == []

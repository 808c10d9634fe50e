"""Each row is in ClickHouse once, whatever happens on the way."""

import re

import pytest
from api import serve
from job import events

from tests.harness import wait_for
from tests.harness.http_proxy import Answer


def add_view(job, condition="1", window=1000):
    job.create("seen", "id String", window=window)
    job.db.run(f"CREATE MATERIALIZED VIEW see TO seen AS SELECT id FROM events WHERE {condition}")


def in_view(job):
    return sorted(job.db.column("SELECT id FROM seen"))


def use_small_window(job, with_places=False):
    job.create(
        "events",
        "id String, n Int32, p Int32, o Int64",
        "MergeTree PARTITION BY n ORDER BY id",
        window=4,
    )
    if with_places:
        job.sink["columns"] = {"p": "partition", "o": "offset"}


def fill_the_window(job):
    """As another writer would. Returns the IDs of its rows."""
    for i in range(6):
        job.db.run(f"INSERT INTO events (id, n, p) VALUES ('other{i}', 9, -1)")
    return [f"other{i}" for i in range(6)]


@pytest.mark.parametrize("scope", ["topic", "partition"])
def test_kills_leave_each_row_once_in_the_table_and_its_view(clickhouse_job, scope):
    job = clickhouse_job
    add_view(job)
    job.dedup["scope"] = scope
    job.connector["batch"]["max_records"] = 200
    job.send_with_copies(range(3000), same_partition=True)
    for landed in True, False, True:
        job.leave_in_doubt(landed=landed)
    job.drain()
    job.assert_each_once(3000)
    assert in_view(job) == job.ids()
    assert len(job.db.fences()) == 1
    job.command("ledger delete", "--yes")
    assert job.db.fences() == []


def test_one_batch_is_one_native_block_that_a_successor_repeats_under_its_token(clickhouse_job):
    job = clickhouse_job
    job.connector["batch"]["linger"] = "1s"
    job.send_with_copies(range(50))
    first = job.leave_in_doubt(landed=True)
    job.drain()
    job.assert_each_once(50)
    second = job.proxy.writes()[1]
    assert first.parameters["query"].endswith("FORMAT Native") and first.body == second.body
    token = "insert_deduplication_token"
    assert first.parameters[token] == second.parameters[token]


def test_workers_that_share_out_the_partitions_each_repeat_their_own(clickhouse_job):
    job = clickhouse_job
    job.dedup["scope"] = "partition"
    job.connector["batch"]["linger"] = "1s"
    job.send_with_copies(range(300), same_partition=True)
    job.leave_in_doubt(landed=True)
    job.connector["tasks"] = 3
    job.drain()
    job.assert_each_once(300)


def test_a_null_table_passes_each_row_to_its_view_once(clickhouse_job):
    job = clickhouse_job
    job.db.run("CREATE OR REPLACE TABLE events (id String) ENGINE = Null")
    add_view(job)
    job.send(*events("ab"))
    job.leave_in_doubt(landed=True)
    job.drain()
    assert in_view(job) == ["a", "b"]


def test_a_worker_that_thaws_after_more_than_a_window_is_refused(clickhouse_job):
    job = clickhouse_job
    use_small_window(job)
    job.send(*events([0]))
    zombie, held = job.freeze_in_mid_write()
    job.start()
    for id in range(1, 9):
        job.await_read()
        job.send(*events([id]))
    job.await_read()
    assert b"UNKNOWN_TABLE" in held.release().body
    zombie.thaw()
    zombie.await_log("standing by")
    job.assert_each_once(9)


@pytest.mark.parametrize("cause", ["the config", "a missing right"])
def test_with_no_fence_such_a_worker_stops_and_says_what_it_may_have_done(clickhouse_job, cause):
    job = clickhouse_job
    use_small_window(job)
    if cause == "the config":
        job.sink["fence"] = False
    else:
        denial = Answer(403, b"Code: 497. DB::Exception: Not enough privileges.")
        job.use_proxy().on_other = lambda r: denial if r.body.startswith(b"CREATE") else r.forward()
    job.send(*events([0]))
    zombie, held = job.freeze_in_mid_write()
    job.start()
    job.await_read()
    fill_the_window(job)
    held.release()
    zombie.thaw()
    assert zombie.wait() == 1
    assert "have no fence" in zombie.log and "may have taken effect twice" in zombie.log
    assert job.findings(1)["doubled"] == 1


def test_an_insert_with_no_fence_is_reported_however_short_the_freeze(clickhouse_job):
    job = clickhouse_job
    use_small_window(job)
    job.sink["fence"] = False
    job.send(*events([0]))
    zombie, held = job.freeze_in_mid_write()
    job.take_over_at_once()
    fill_the_window(job)
    held.release()
    zombie.thaw()
    zombie.await_log("may have taken effect twice")
    assert zombie.wait() == 1
    assert job.findings(1)["doubled"] == 1


def test_after_an_outage_longer_than_the_window_the_rows_are_looked_for(clickhouse_job):
    job = clickhouse_job
    use_small_window(job, with_places=True)
    job.send(*events("ab", n=1), *events("c", n=2))
    job.leave_in_doubt(landed=True)
    # As if the server had died between the table's two partitions.
    job.db.run("ALTER TABLE events DROP PARTITION 2")
    others = fill_the_window(job)
    assert "has looked for the rows" in job.drain().stderr
    assert job.ids() == ["a", "b", "c", *others]


@pytest.mark.parametrize("landed", [True, False])
def test_where_they_cannot_be_looked_for_it_stops_until_it_is_told(clickhouse_job, landed):
    job = clickhouse_job
    use_small_window(job)
    job.send(*events("ab"))
    job.leave_in_doubt(landed=landed)
    others = fill_the_window(job)
    reason = job.refusal()
    assert f"{job.topic}:0:0 to 1" in reason and "may have forgotten its token" in reason
    token = re.search(r"oncesink-[0-9a-f]{32}-\d+", reason)[0]
    job.sink["assume_delivered" if landed else "assume_missing"] = [token]
    job.send(*events("a"))
    job.drain()
    assert job.ids() == ["a", "b", *others]


def test_a_view_that_has_forgotten_stops_it_too(clickhouse_job):
    job = clickhouse_job
    add_view(job, window=4)
    job.send(*events("a"))
    job.leave_in_doubt(landed=True)
    for i in range(6):
        job.db.run(f"INSERT INTO seen VALUES ('{i}')")
    assert "its views cannot be asked" in job.refusal()


@pytest.mark.parametrize("how", ["reset", "new ledger", "new topic"])
def test_the_same_offsets_again_come_under_new_tokens(clickhouse_job, how):
    job = clickhouse_job
    job.connector["start"] = "earliest"
    del job.connector["dedup"]
    job.send(*events("ab"))
    job.drain()
    if how == "reset":
        job.reset("--to", "earliest", "--redeliver")
    elif how == "new ledger":
        job.command("ledger delete", "--yes")
    else:
        job.kafka.delete_topic(job.topic)
        job.kafka.create_topic(job.topic, job.partitions)
        job.send(*events("ab"))
        job.refusal()
        job.reset("--to", "earliest")
    job.drain()
    assert job.ids() == ["a", "a", "b", "b"]


@pytest.mark.parametrize(
    "definition, engine, words",
    [
        (", CONSTRAINT c CHECK n != 0", "MergeTree PARTITION BY id ORDER BY id", "Constraint `c`"),
        (", part Int32 MATERIALIZED intDiv(1, n)", "MergeTree PARTITION BY id ORDER BY id", "Division by zero"),
        # This one fails after the partitions before it have been stored.
        ("", "MergeTree PARTITION BY id ORDER BY intDiv(1, n)", "Division by zero"),
    ],
)  # fmt: skip
def test_only_the_row_that_the_server_refuses_is_a_dead_letter(
    clickhouse_job, definition, engine, words
):
    job = clickhouse_job
    job.create("events", "id String, n Int32, p Int32, o Int64" + definition, engine)
    job.sink["columns"] = {"p": "partition", "o": "offset"}
    job.send(*[{"id": id, "n": int(id != "e")} for id in "abcdefg"])
    job.leave_in_doubt(landed=True)
    job.drain()
    assert job.ids() == list("abcdfg")
    ((offset, reason),) = job.reasons().items()
    assert offset == 4 and words in reason and "fence" not in reason


def test_an_insert_that_was_stored_in_part_is_never_split_blindly(clickhouse_job):
    job = clickhouse_job
    job.create(
        "events",
        "id String, n Int32, INDEX i intDiv(1, n) TYPE minmax",
        "MergeTree PARTITION BY id ORDER BY id",
    )
    job.send(*[{"id": id, "n": int(id != "e")} for id in "abcdefg"])
    job.start().await_log("may have been stored")
    job.db.run("ALTER TABLE events DROP INDEX i")
    job.await_read()
    assert job.ids() == list("abcdefg")


def test_a_row_cannot_pose_as_the_failure_of_a_view(clickhouse_job):
    job = clickhouse_job
    job.create("events", "id String, CONSTRAINT short CHECK length(id) < 5")
    add_view(job)
    job.send(*events(["a", "while pushing to view see"]))
    job.drain()
    assert job.ids() == in_view(job) == ["a"] and job.reasons().keys() == {1}


def test_more_partitions_than_one_insert_may_have_go_in_several(clickhouse_job):
    job = clickhouse_job
    job.create("events", "id String", "MergeTree PARTITION BY id ORDER BY id")
    job.db.run("ALTER TABLE events MODIFY SETTING fsync_after_insert = 0")
    job.send(*events(range(120)))
    job.drain()
    job.assert_each_once(120)


def test_a_view_that_fails_is_filled_by_the_same_token_once_it_is_mended(clickhouse_job):
    job = clickhouse_job
    add_view(job, "NOT throwIf(id = 'b')")
    job.send(*events("abc"))
    job.start().await_log("mend the view")
    job.db.run("ALTER TABLE see MODIFY QUERY SELECT id FROM events")
    job.await_read()
    assert job.ids() == in_view(job) == ["a", "b", "c"]
    assert job.letters() == []


ERROR = b"Code: 241. DB::Exception: Memory limit exceeded."


def cut_short(request):
    assert request.forward(request.body[:-3]).status != 200


def lose_reply(request):
    assert request.forward().status == 200


@pytest.mark.parametrize(
    "fault",
    [
        lambda _: Answer(200, headers={"X-ClickHouse-Exception-Code": "241"}),
        lambda _: Answer(200, ERROR),
        lambda _: Answer(502, b"<html>Bad gateway</html>"),
        lambda request: request.forward(request.body[:-3]),
        cut_short,
        lose_reply,
    ],
    ids=["200 with a code", "200 with an error", "502", "half a body", "proxy dies", "lost reply"],
)
def test_a_failure_on_the_way_is_retried_and_is_no_dead_letter(clickhouse_job, fault):
    job = clickhouse_job
    job.use_proxy().on_next_write(fault)
    job.send(*events(range(5), pad="padding"))
    job.drain()
    job.assert_each_once(5)
    assert [write.parameters["wait_end_of_query"] for write in job.proxy.writes()] == ["1", "1"]


def test_it_waits_for_a_silent_server_and_for_a_missing_table(clickhouse_job):
    job = clickhouse_job
    job.sink["timeout"] = "2s"
    proxy = job.use_proxy()
    api = serve(job)
    held = proxy.hold_next_write()
    job.send(*events([0]))
    job.await_read()
    assert "timed out" in api.worker.log and held.release().status == 404

    job.db.run("RENAME TABLE events TO away")
    job.send(*events([1]))
    api.worker.await_log("events does not exist")
    assert job.counts()["read"] == 1 and len(job.kafka.group_members(job.group)) == 1
    job.db.run("RENAME TABLE away TO events")
    job.await_read()
    job.assert_each_once(2)
    wait_for(lambda: api.metric("sink_events_total", event="insert") == 3, "the metric")
    assert api.metric("sink_events_total", event="repeat") == 1

"""Offsets and the identity of a log: nothing is skipped silently."""

import json
import re
import shlex

import pytest
from job import events, oncesink

from tests.harness import unique, wait_for
from tests.harness.kafka import Kafka


def run_suggested_command(message):
    return oncesink(*shlex.split(re.search(r": oncesink (.*)", message)[1]), "--yes")


@pytest.mark.parametrize("count", [3, 10, 15])
def test_recreated_topic_is_noticed_and_read_from_its_start(job, count):
    job.send(*events(range(10)))
    job.drain()
    job.kafka.delete_topic(job.topic)
    job.kafka.create_topic(job.topic)
    job.send(*events(range(10, 10 + count)))

    message = job.refusal()
    assert "was recreated" in message
    assert job.rows() == 10
    assert job.status()[0]["note"] == "topic was recreated"
    run_suggested_command(message)
    job.drain()
    job.assert_each_once(10 + count)


def test_topic_recreated_under_a_running_worker(job):
    job.send(*events(range(10)))
    worker = job.start()
    job.await_rows(10)
    job.kafka.delete_topic(job.topic)
    job.kafka.create_topic(job.topic)
    assert worker.wait() == 1
    assert "was recreated" in worker.log


def test_retention_passes_the_position(job):
    job.send(*events(range(5)))
    job.drain()
    job.send(*events(range(5, 20)))
    job.kafka.delete_records(job.topic, 0, before=12)

    message = job.refusal()
    assert f"offsets 5 to 11 of {job.topic}:0 were deleted" in message
    assert "were deleted" in job.command("check", status=1).stdout
    assert job.rows() == 5
    assert "7 are already deleted" in run_suggested_command(message).stdout
    job.drain()
    assert job.ids() == sorted(map(str, [*range(5), *range(12, 20)]))


def test_position_past_the_end_of_the_log(job):
    job.send(*events(range(5)))
    job.drain()
    job.db.run("UPDATE oncesink.partitions SET next_offset = 20")
    assert "was truncated: it ends at offset 5, and the ledger is at 20" in job.refusal()


@pytest.mark.slow
def test_divergence_is_found_by_the_leader_epoch(make_job, own_kafka):
    job = make_job(kafka=Kafka(own_kafka.address))
    job.send(*events(range(15)))
    job.drain()
    own_kafka.stop()
    own_kafka.start()
    job.send(*events(range(15, 25)))
    # As if the old leader had had five more records, which the new one never got.
    job.db.run("UPDATE oncesink.partitions SET next_offset = 20")
    assert "truncation detected" in job.refusal()
    assert job.rows() == 15


def test_two_connectors_on_one_topic_name_share_nothing(make_job):
    first, second = make_job(), make_job()
    second.connector["topics"] = [first.topic]
    first.send(*events(range(3)))
    second.drain()
    first.send(*events(range(3, 10)))
    first.drain()
    assert first.rows() == 13
    assert (first.status()[0]["position"], second.status()[0]["position"]) == (10, 3)


def test_partition_moves_away_and_back(job):
    job.send(*events(range(3)))
    first = job.start()
    job.await_rows(3)
    first.freeze()
    job.send(*events(range(6)))
    job.drain()
    first.thaw()
    job.send(*events(range(9)))
    job.await_read()
    assert job.owners() == [first.process.pid]
    job.assert_each_once(9)


@pytest.mark.parametrize("scope", ["topic", "partition"])
def test_new_partition_starts_at_its_beginning(job, scope):
    job.dedup["scope"] = scope
    job.connector["start"] = "latest"
    job.properties["topic.metadata.refresh.interval.ms"] = 1000
    job.send({"id": "before the start"})
    job.start().await_log("reading")
    job.kafka.grow(job.topic, 2)
    job.send(*events(range(3)), partition=1)
    job.await_rows(3)
    assert job.ids() == ["0", "1", "2"]


def test_start_at_a_time(job):
    job.send({"id": "early"}, timestamp=1_700_000_000_000)
    job.send({"id": "late"}, timestamp=1_700_000_060_000)
    job.connector["start"] = "2023-11-14T23:13:21+01:00"
    job.drain()
    assert job.ids() == ["late"]


def test_start_from_another_group_once_it_is_empty(make_job):
    old, new = make_job(), make_job()
    old.properties["client.id"] = "another-product"
    old.send(*events(range(3)))
    worker = old.start()
    old.await_rows(3)
    new.connector.update(topics=[old.topic], start="group:" + old.group)
    assert "still has members" in new.refusal()
    worker.terminate()
    old.send(*events(range(3, 5)))
    new.drain()
    assert new.ids() == ["0", "1", "2", "3", "4"]


def test_lost_ledger_is_not_a_first_start(job):
    job.send(*events(range(3)))
    job.drain()
    job.db.run("DROP SCHEMA oncesink CASCADE")
    assert "has offsets, but the sink has no ledger" in job.refusal()
    job.connector["start"] = "earliest"
    job.drain()
    assert job.rows() == 6


def test_reading_follows_the_ledger_and_not_the_group(job):
    job.send(*events(range(3)))
    job.drain()
    job.connector.update({"name": "renamed", "ledger.name": job.name, "group": unique("group")})
    job.send(*events(range(5)))
    job.drain()
    job.assert_each_once(5)


def test_newer_ledger_format_is_refused(job):
    job.drain()
    job.db.run("UPDATE oncesink.connectors SET format = 99")
    assert "format 99" in job.refusal()


def test_reset_backwards_under_a_running_worker(job):
    job.send(*events(range(6)))
    job.start()
    job.await_rows(6)

    assert (
        "--redeliver" in job.command("offsets reset", "--to", "earliest", "--yes", status=2).stderr
    )
    job.command("offsets reset", "--to", "earliest", "--redeliver", "--dry-run")
    job.command("offsets reset", "--to", "earliest", "--redeliver", status=1)
    assert job.counts()["read"] == 6

    job.command("offsets reset", "--to", "earliest", "--keep-ids", "--yes")
    wait_for(lambda: job.counts()["duplicates"] == 6, "the records to be read again")
    job.command("offsets reset", "--to", "4", "--redeliver", "--yes")
    job.send({"id": "3"})
    wait_for(lambda: job.counts()["read"] == 15, "the redelivery")
    assert job.ids() == ["0", "1", "2", "3", "4", "4", "5", "5"]


def test_reset_refuses_an_offset_outside_the_log(job):
    job.drain()
    assert "outside" in job.command("offsets reset", "--to", "7", "--yes", status=2).stderr
    assert json.loads(job.command("status", "--json").stdout)["partitions"][0]["position"] == 0


def test_redelivery_repeats_an_id_that_came_back_after_its_ttl(job):
    job.dedup["ttl"] = "1h"
    for day in range(3):
        job.send({"id": "daily"}, timestamp=1_700_000_000_000 + day * 86_400_000)
    job.drain()
    job.command("offsets reset", "--to", "earliest", "--redeliver", "--yes")
    job.drain()
    assert job.rows() == 6

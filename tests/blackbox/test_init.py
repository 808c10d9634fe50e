"""`init` writes a file that runs, and `check` warns of an ID that no record has."""

import datetime
import decimal
import os
import re

import pytest
from job import events, oncesink

from tests.harness import unique

ORDERS = [
    {
        "orderId": 1,
        "eventId": "e-1",
        "totalAmount": 19.9,
        "placedAt": 1772366400000,
        "customer": {"firstName": "Ann"},
    },
    {
        "orderId": 2,
        "eventId": "e-2",
        "totalAmount": 5,
        "placedAt": 1772366401000,
        "customer": {"firstName": "Bo"},
    },
    {
        "orderId": 1,
        "eventId": "e-3",
        "totalAmount": 21,
        "placedAt": 1772366400000,
        "customer": {"firstName": "Ann"},
    },
]


def init(job, sink, *flags, status=0):
    result = oncesink(
        "init",
        "--brokers",
        job.kafka.bootstrap,
        "--topic",
        job.topic,
        "--sink",
        sink,
        *flags,
        status=status,
    )
    job.path.write_text(result.stdout)
    job.file = lambda: job.path
    return result


def table_of(job):
    return job.topic.replace("-", "_")


def test_camel_case_fills_a_snake_case_table(job):
    job.db.run(f"""CREATE TABLE {table_of(job)} (order_id int PRIMARY KEY, total_amount numeric(10, 2),
        placed_at timestamptz, customer_first_name text)""")
    job.send(*ORDERS, ORDERS[0])
    assert init(job, job.db.url).stderr == ""
    assert "written 3, duplicates 1" in job.drain().stdout
    noon = datetime.datetime(2026, 3, 1, 12, tzinfo=datetime.UTC)
    assert job.db.rows(f"SELECT * FROM {table_of(job)} WHERE order_id = 1") == [
        (1, 21, noon, "Ann")
    ]
    assert job.findings() == {}


def test_with_no_table_the_file_makes_the_one_that_its_comment_shows(job):
    job.send(*[order | {"traceId": unique("t")} for order in ORDERS])
    text = init(job, job.db.url).stdout
    assert re.search(r"// Other candidates.*: value.traceId\n", text)
    job.drain()
    assert job.db.column(f"SELECT total_amount FROM {table_of(job)} ORDER BY event_id") == [
        decimal.Decimal("19.9"),
        5,
        21,
    ]
    made = "SELECT column_name, data_type FROM information_schema.columns WHERE table_name = %s ORDER BY 1"
    by_worker = job.db.rows(made, [table_of(job)])
    job.db.run(f"DROP TABLE {table_of(job)}; " + re.search(r"// (CREATE TABLE.*)", text)[1])
    assert job.db.rows(made, [table_of(job)]) == by_worker


def test_the_id_of_a_row_is_not_taken_for_that_of_a_message(job):
    job.db.run("CREATE TABLE users (user_id int PRIMARY KEY, full_name text)")
    job.send(*[{"userId": 1, "fullName": "before"}] * 2)
    assert "There is no dedup" in init(job, job.db.url, "--table", "users").stdout
    job.send({"userId": 1, "fullName": "after"})
    job.drain()
    assert job.db.rows("SELECT * FROM users") == [(1, "after")]


@pytest.mark.parametrize("key", ["orderId", "eventId"])
def test_tombstones_delete_only_if_the_topic_is_keyed_as_the_table(job, key):
    job.send_keyed(*[(str(order[key]), order) for order in ORDERS])
    made = init(job, job.db.url, "--kafka", "security.protocol=plaintext")
    assert ("tombstones delete nothing" in made.stderr) == (key == "orderId")
    assert "${env" not in made.stdout
    job.drain()
    job.send_keyed((str(ORDERS[1][key]), None))
    assert f"filtered {int(key == 'orderId')}" in job.drain().stdout


def test_passwords_become_references(job):
    job.send(*events("ab"))
    url = job.db.url.replace("postgres@", "postgres:s3cr%40t@")
    result = init(job, url, "--table", "events", "--kafka", "ssl.key.password=hunter2")
    assert not re.search("s3cr|hunter2", result.stdout + result.stderr)
    assert (
        '"password": "${env:SINK_PASSWORD}"' in result.stdout and "SINK_PASSWORD" in result.stderr
    )
    secrets = {"SINK_PASSWORD": "s3cr@t", "KAFKA_PASSWORD": "hunter2"}
    oncesink("run", job.path, "--until-idle", env=os.environ | secrets)
    assert job.ids() == ["a", "b"]


def test_a_fields_name_stays_in_its_comment(job):
    job.send({"id": "a", 'x\n"tasks": 0, //': 1})
    init(job, job.db.url, "--table", "events")
    job.drain()
    assert job.ids() == ["a"]


def test_change_events_get_their_envelope(job):
    row = {"id": 1, "fullName": "Ann"}
    job.send_keyed(
        (
            {"id": 1},
            {
                "op": "c",
                "before": None,
                "after": row,
                "source": {"connector": "postgresql", "lsn": 5},
            },
        )
    )
    assert '"envelope": "debezium"' in init(job, job.db.url).stdout
    job.drain()
    assert job.db.rows(f"SELECT id, full_name FROM {table_of(job)}") == [(1, "Ann")]


def test_redis(redis_job):
    redis_job.send(*ORDERS, ORDERS[0])
    init(redis_job, redis_job.server.address)
    redis_job.drain()
    assert redis_job.data_keys() == [f"{redis_job.topic}:e-{n}" for n in (1, 2, 3)]


@pytest.mark.parametrize("kind", ["http", "kafka"])
def test_sinks_that_forward(kind, request):
    job = request.getfixturevalue(f"{kind}_job")
    job.send(*events("aba"))
    init(job, job.endpoint.url if kind == "http" else f"kafka:///{job.output}")
    assert "written 2, duplicates 1" in job.drain().stdout
    job.kafka.delete_matching(f"ledger-{job.topic}")


def test_what_it_cannot_learn_from_is_named(job):
    assert "has no records" in init(job, job.db.url, status=1).stderr
    assert "postgresql://" in init(job, "mysql://db/shop", status=2).stderr
    job.send(b"\x00\x00\x00\x00\x01\x02")
    assert "--registry" in init(job, job.db.url, status=1).stderr
    job.send({"id": "a", "n": "many"})
    assert "would be dead letters" in init(job, job.db.url, "--table", "events").stderr


def test_check_names_the_nearest_field_to_an_id_that_no_record_has(job):
    job.dedup["id"] = "value.event_id"
    assert "warning" not in job.command("check").stdout
    job.send({"orderId": 1, "meta": {"eventId": "e"}})
    assert (
        "has the dedup.id value.event_id, so they would be rejected; the nearest field is value.meta.eventId"
        in job.command("check").stdout
    )
    job.send({"event_id": "e"})
    assert "warning" not in job.command("check").stdout


def test_check_warns_of_an_id_that_different_messages_share(job):
    job.send(*events("abcd", channel="web"), *events("aaaaaa", channel="web"))
    assert "warning" not in job.command("check").stdout
    job.send(*events("efghijkl", channel="web"))
    job.dedup["id"] = "value.channel"
    assert "11 of the last 18 records have an earlier one's dedup.id" in job.command("check").stdout

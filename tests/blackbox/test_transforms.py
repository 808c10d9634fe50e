"""Transforms in a running connector. The unit tests have each step's own rules."""

import hashlib
import hmac
import json
from decimal import Decimal

import pytest
from api import serve
from job import events, load_example, oncesink
from test_envelopes import event, with_schema
from test_http_faults import hang_after_accepting

from tests.harness import ROOT, unique

EMAIL, CARD = "ada@example.com", "4111111111111111"
MARKER = "__debezium_unavailable_value"


def sha(text):
    return hashlib.sha256(text.encode()).hexdigest()


def when(field, **test):
    return [{"field": field, **test}]


def test_order_with_items_a_hashed_email_and_a_masked_card(job, monkeypatch):
    monkeypatch.setenv("POSTGRES_URL", job.db.url)
    monkeypatch.setenv("PEPPER", "pepper-1")
    job.db.run((ROOT / "examples/order-items.sql").read_text())
    load_example(job, "order-items")
    customer, items = {"email": EMAIL, "card": CARD}, [{"sku": "A-1", "quantity": 2}]
    job.send_keyed(
        *((id, {"eventId": id, "id": id, "customer": customer, "items": items}) for id in (1, 2)),
        (1, None),
    )
    assert "warning" not in job.drain().stderr
    digest = hmac.new(b"pepper-1", EMAIL.encode(), "sha256").hexdigest()
    assert job.db.rows("TABLE orders") == [(2, digest, "************1111")]
    assert job.db.rows("TABLE order_items") == [(2, 0, "A-1", 2)]


def test_every_sink_gets_the_shaped_record_and_ids_are_of_the_original(any_job):
    job = any_job
    job.connector["transform"] = [
        {"type": "skip", "filter": when("value.draft", exists=True)},
        {"type": "set", "fields": {"value.id": "x-{{value.id}}"}},
        {"type": "cast", "fields": {"value.n": "integer"}},
    ]
    job.send({"id": "a", "draft": 1}, {"id": "a", "n": "one"}, *events("aab", n="1"))
    job.send({"id": "b", "n": "a copy that no step could take"})
    job.drain()
    assert job.ids() == ["x-a", "x-b"]
    assert job.counts() == {"read": 6, "written": 2, "duplicates": 2, "filtered": 1, "rejected": 1}
    (letter,) = job.letters()
    assert letter["reason"] == 'transform[2] (cast): value.n: "one" is not a whole number'
    assert json.loads(letter["value"]) == {"id": "a", "n": "one"}


def test_letter_that_the_sink_refused_keeps_its_bytes_and_replays_by_the_new_steps(job):
    job.connector["transform"] = [{"type": "set", "fields": {"value.n": -1}}]
    job.send({"id": "a", "n": 5}, key="k", headers={"h": "1"})
    job.drain()
    assert json.loads(job.letters()[0]["value"]) == {"id": "a", "n": 5}
    job.connector["transform"] = [{"type": "set", "fields": {"value.pad": "{{headers.h}}{{key}}"}}]
    job.command("dead-letters replay")
    job.drain()
    assert (job.db.rows("TABLE events"), job.letters()) == ([("a", 5, "1k")], [])


def test_http_plan_in_doubt_notices_that_the_steps_have_changed(http_job):
    job = http_job
    job.sink["order"] = "none"
    steps = [{"type": "set", "fields": {"value.id": "old {{value.id}}"}}]
    job.connector["transform"] = steps
    job.send(*events("ab"))
    hang_after_accepting(job)
    for other in [
        [{"type": "set", "fields": {"value.id": "new {{value.id}}"}}],
        [{"type": "cast", "fields": {"value.id": "integer"}}],
        [{"type": "skip", "filter": when("value.id", exists=True)}],
    ]:
        job.connector["transform"] = other
        assert "the earlier transform" in job.refusal()
        assert len(job.requests) == 2
    job.connector["transform"] = steps
    job.drain()
    assert job.ids() == ["old a", "old b"]


def test_kafka_sink_writes_the_shaped_value_key_and_headers(kafka_job):
    job = kafka_job
    del job.sink["value"], job.connector["dedup"]
    job.connector["envelope"] = "debezium"
    job.connector["transform"] = [
        {"type": "hash", "fields": ["value.email"]},
        {"type": "extract", "field": "key.id"},
        {"type": "set", "fields": {"headers.op": "{{envelope.op}}"}},
    ]
    row = {"id": 7, "email": EMAIL}
    job.send_keyed(({"id": 7}, event("c", row)), ({"id": 7}, event("d", before=row)))
    job.drain()
    assert [(r.key(), r.value(), r.headers()) for r in job.records()] == [
        (b"7", b'{"id":7,"email":"%s"}' % sha(EMAIL).encode(), [("op", b"c")]),
        (b"7", None, [("op", b"d")]),
    ]


def test_logical_types_survive_so_create_makes_the_right_columns(job):
    del job.connector["dedup"]
    job.sink |= {"table": "t", "create": True}
    job.connector["transform"] = [
        {"type": "flatten"},
        {"type": "case", "to": "snake"},
        {
            "type": "set",
            "fields": {"value.seen": "{{timestamp}}", "value.copy": "{{value.pay_day}}"},
        },
        {"type": "time", "fields": "value.sent", "from": "s"},
        {"type": "cast", "fields": {"value.n": "integer", "value.none": "boolean"}},
    ]
    logical = "org.apache.kafka.connect.data."
    pay = [
        {"field": "Day", "type": "int32", "name": logical + "Date"},
        {
            "field": "sum",
            "type": "bytes",
            "name": logical + "Decimal",
            "parameters": {"scale": "2"},
        },
    ]
    text = {"type": "string", "optional": True}
    payload = {"pay": {"Day": 20000, "sum": "B8Y="}, "sent": 1728047100, "n": "7", "none": None}
    schema = {"pay": {"type": "struct", "fields": pay}, "sent": {"type": "int64"}}
    job.send(with_schema(payload, **schema, n=text, none=text))
    job.drain()
    types = (
        "SELECT attname, atttypid::regtype::text FROM pg_attribute WHERE attrelid = 't'::regclass"
    )
    assert dict(job.db.rows(types + " AND attnum > 0")) == {
        "pay_day": "date",
        "pay_sum": "numeric",
        "sent": "timestamp with time zone",
        "n": "bigint",
        "none": "boolean",
        "seen": "timestamp with time zone",
        "copy": "date",
    }
    assert job.db.one("SELECT pay_sum FROM t") == Decimal("19.90")


def test_hidden_fields_reach_no_log_reason_or_api_answer(job):
    job.use_table("(id text PRIMARY KEY, email text, card text, n int CHECK (n >= 0), copy int)")
    job.sink["columns"] = {"copy": "headers.copy"}
    job.connector["transform"] = [
        {"type": "cast", "fields": {"value.card": "integer"}},
        {"type": "hash", "fields": "value.email", "secret": "pepper-1"},
        {"type": "mask", "fields": "value.card"},
    ]
    good = {"id": "1", "email": EMAIL, "card": CARD}
    job.send(good | {"n": -1}, good | {"card": CARD + "x"}, json.dumps(good)[:-1])
    job.send(with_schema({"card": CARD + "x"}, card={"type": "bytes"}))
    job.send(good, headers={"copy": EMAIL})
    job.send_keyed((EMAIL, good), (EMAIL, None))
    api = serve(job)
    job.await_read()
    path = f"/connectors/{job.name}"
    letters = api.get(path + "/dead-letters")["dead_letters"]
    assert len(letters) == 6 and all(letter["withheld"] for letter in letters)
    assert "[secret]" in api.get(path + "/config")["transform"]
    shown = "".join([*api.answers, api.worker.log, *job.reasons().values()])
    assert not [text for text in (EMAIL, CARD, "pepper-1") if text in shown]
    assert json.loads(job.letters()[0]["value"])["email"] == EMAIL


class TestDeletes:
    @pytest.fixture
    def job(self, job):
        job.use_table("(email text PRIMARY KEY, n int)")
        return job

    @pytest.mark.parametrize(
        "steps",
        [
            [{"type": "hash", "fields": ["value.email"]}],
            [{"type": "hash", "fields": ["value.email"]}, {"type": "mask", "fields": ["key"]}],
            [
                {"type": "rename", "fields": {"value.email": "e"}},
                {"type": "hash", "fields": ["value.e"]},
                {"type": "set", "fields": {"value": {"EMAIL": "{{value.e}}"}}},
            ],
        ],
    )
    def test_key_that_has_not_been_through_the_steps_is_rejected(self, job, steps):
        job.connector["transform"] = steps
        job.send_keyed((EMAIL, None), (EMAIL, {"email": EMAIL}), (EMAIL, None))
        job.drain()
        assert job.db.column("SELECT email FROM t") == [sha(EMAIL)]
        assert job.reasons().keys() == {0, 2}
        assert "which this delete's key has not been through" in job.reasons()[2]

    @pytest.mark.parametrize(("key", "field"), [(EMAIL, "key"), ({"email": EMAIL}, "key.email")])
    def test_key_that_has_been_through_them_finds_its_row(self, job, key, field):
        job.connector["transform"] = [{"type": "hash", "fields": ["value.email", field]}]
        job.send_keyed((key, {"email": EMAIL}), (key, None))
        job.drain()
        assert (job.db.rows("TABLE t"), job.letters()) == ([], [])

    def test_steps_apply_to_the_row_that_a_change_event_deletes(self, job):
        job.connector["envelope"] = "debezium"
        job.connector["transform"] = [
            {"type": "case", "to": "lower"},
            {"type": "hash", "fields": ["value.email"]},
            {"type": "set", "fields": {"value.n": "{{value.n}}"}},
        ]
        key = {"Email": EMAIL}
        job.send_keyed(
            (key, event("c", key | {"N": 1})), (key, event("d", before=key | {"N": None}))
        )
        job.drain()
        assert job.db.rows("TABLE t") == [] and job.counts()["written"] == 2

    def test_nor_does_a_write_take_such_a_key_for_a_field_that_it_lacks(self, job):
        job.connector["transform"] = [{"type": "hash", "fields": ["value.email"]}]
        job.send_keyed((EMAIL, {"n": 1}))
        job.drain()
        assert "which this record's key has not been through" in job.reasons()[0]

    def test_key_column_that_a_step_fills_from_the_event_finds_no_row(self, job):
        job.connector["transform"] = [
            {"type": "set", "fields": {"value.email": "at {{offset}}"}},
            {"type": "delete", "filter": when("value.n", equals=0)},
        ]
        job.send({"n": 1}, {"n": 0})
        job.drain()
        assert "in which a delete differs from the write" in job.reasons()[1]

    def test_skip_on_a_field_loses_no_tombstone(self, job):
        job.connector["transform"] = [{"type": "skip", "filter": when("value.n", exists=False)}]
        job.send_keyed(("a", {"n": 1}), ("b", {}), ("a", None))
        job.drain()
        assert job.db.rows("TABLE t") == [] and job.counts()["filtered"] == 1

    @pytest.mark.parametrize(
        "step",
        [
            {"type": "set", "fields": {"key": "{{value.email}}"}},
            {"type": "topic", "to": "{{value.email}}"},
            {"type": "topic", "to": "other", "filter": when("value.n", equals=1)},
        ],
    )
    def test_tombstone_that_cannot_follow_its_write_is_rejected_unless_ignored(self, job, step):
        job.connector["transform"] = [step]
        job.send_keyed(("a", None))
        job.drain()
        assert job.reasons()[0].startswith(f"transform[0] ({step['type']})")
        job.sink["on_tombstone"] = "ignore"
        job.command("dead-letters replay")
        job.drain()
        assert job.letters() == []

    def test_delete_step_finds_a_redis_key_by_the_value(self, redis_job):
        job = redis_job
        job.use_without_dedup(key="user:{{value.id}}")
        job.connector["transform"] = [{"type": "delete", "filter": when("value.gone", equals=True)}]
        job.send({"id": 1}, {"id": 2}, {"id": 1, "gone": True})
        job.drain()
        assert job.data_keys() == ["user:2"]


def test_column_that_a_change_event_leaves_out_stays_out_under_any_step(job):
    job.use_table("(id int PRIMARY KEY, long_text text, digest text, n int)")
    job.connector["envelope"] = "debezium"
    job.connector["transform"] = [
        {"type": "case", "to": "snake"},
        {"type": "default", "fields": {"value.long_text": "none"}},
        {"type": "set", "fields": {"value.digest": "{{value.long_text}}"}},
        {"type": "hash", "fields": "value.digest"},
    ]
    job.send(
        event("c", {"id": 1, "longText": "x", "n": 1}),
        event("u", {"id": 1, "longText": MARKER, "n": 2}),
    )
    job.drain()
    assert job.db.rows("TABLE t") == [(1, "x", sha("x"), 2)]

    job.connector["transform"][2]["fields"]["value.digest"] = ["{{value.long_text}}"]
    job.send(event("u", {"id": 1, "longText": MARKER, "n": 3}))
    assert "a large column that the change event leaves out" in job.refusal()


def test_topic_step_chooses_the_table_and_its_keys(job):
    job.db.run("CREATE TABLE paid (LIKE events); CREATE TABLE rest (LIKE events)")
    job.sink |= {"table": "{{topic}}", "tables": {"other": {"table": "rest"}}}
    job.connector["transform"] = [{"type": "topic", "to": "{{value.pad}}"}]
    job.send(*({"id": kind, "pad": kind} for kind in ("paid", "other", "missing", "pg_class")))
    job.drain()
    assert job.db.rows("SELECT p.id, r.id FROM paid p, rest r") == [("paid", "other")]
    assert job.reasons().keys() == {2, 3}

    job.connector["transform"] = [{"type": "topic", "matches": "(topic)_.*", "to": "no_$1"}]
    assert "table no_topic does not exist" in job.command("check", status=1).stdout


def test_records_cannot_make_kafka_topics(kafka_job):
    kafka_job.sink |= {"topic": unique("out") + "{{topic}}", "create": True}
    kafka_job.connector["transform"] = [{"type": "topic", "to": "{{value.id}}"}]
    assert "any number of topics" in kafka_job.refusal()


def test_skipped_record_replaces_nothing_under_compaction(job):
    job.use_table("(id text PRIMARY KEY, n int)")
    job.connector["compact"] = {"every": "1h", "by": "value.id"}
    job.connector["transform"] = [
        {"type": "skip", "filter": when("value.n", equals=2)},
        {"type": "cast", "fields": {"value.n": "integer"}},
    ]
    job.send(*({"id": "a", "n": n} for n in (0, 1, 2, "bad")))
    job.drain()
    assert job.db.rows("TABLE t") == [("a", 1)]


def test_preview_shows_each_step(job, tmp_path):
    job.connector["transform"] = [
        {"type": "rename", "fields": {"value.count": "n"}},
        {"type": "drop", "fields": "value.x", "filter": when("value.x", exists=True)},
        {"type": "cast", "fields": {"value.n": "integer"}},
    ]
    (lines := tmp_path / "lines").write_text(
        '{"id": "a", "count": "07"}\n{"id": "b", "count": 1.5}'
    )
    plain = job.command("preview", "--from-file", lines).stdout
    assert '{"id":"a","n":7}' in plain and "(rename)" not in plain
    assert '(rename): {"topic"' in job.command("preview", "--from-file", lines, "--steps").stdout
    shown = job.command("preview", "--from-file", lines, "--steps", "--json").stdout
    good, bad = map(json.loads, shown.splitlines())
    assert [(step["step"], step["record"]["value"]) for step in good["steps"]] == [
        ("read", {"id": "a", "count": "07"}),
        ("transform[0] (rename)", {"id": "a", "n": "07"}),
        ("transform[2] (cast)", {"id": "a", "n": 7}),
    ]
    assert (bad["verdict"], len(bad["steps"])) == ("rejected", 2)


def test_wrong_step_is_refused_at_load_with_its_place(job):
    job.connector["transform"] = [{"type": "flatten"}, {"type": "mask", "feilds": ["value.a"]}]
    error = oncesink("check", job.file(), "--offline", status=2).stderr
    assert 'connectors[0].transform[1].feilds: unknown key; did you mean "fields"?' in error


@pytest.mark.parametrize(("format", "size"), [("int", 4), ("long", 8)])
def test_keys_and_values_as_kafkas_serializers_write_numbers(job, format, size):
    job.use_table("(id bigint PRIMARY KEY, n bigint)", columns={"n": "value"})
    job.connector["format"] = {"key": format, "value": format}
    low = -(1 << (8 * size - 1))
    pairs = [(n.to_bytes(size, signed=True),) * 2 for n in (7, low, 8)]
    job.send_keyed(*pairs, (pairs[2][0], None), (b"123", pairs[0][1]))
    job.drain()
    assert job.db.rows("TABLE t ORDER BY id") == [(low, low), (7, 7)]
    assert "it has 3 bytes" in job.reasons()[4]

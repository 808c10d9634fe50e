"""Which tables the ClickHouse sink takes, makes and follows."""

import re

import pytest
from job import events, load_example

from tests.harness import ROOT
from tests.harness.http_proxy import Answer


def change(op, id, lsn, **row):
    side = "before" if op == "d" else "after"
    source = {"connector": "postgresql", "table": "t", "lsn": lsn}
    return {"id": id}, {"op": op, "before": None, "after": None, "source": source} | {
        side: {"id": id} | row
    }


def refusal_of_check(job):
    result = job.command("check", status=1)
    return result.stdout + result.stderr


def test_check_prints_the_statements_that_make_a_table_and_its_views_safe(clickhouse_job):
    job = clickhouse_job
    job.create("events", "id String", window=0)
    job.create("ids", "id String", window=0)
    job.db.run("CREATE MATERIALIZED VIEW to_ids TO ids AS SELECT id FROM events")
    job.db.run(
        "CREATE MATERIALIZED VIEW deeper ENGINE = MergeTree ORDER BY id AS SELECT id FROM ids"
    )
    job.send(*events("a"))
    assert "remembers no insert tokens" in job.refusal()
    assert job.rows() == 0

    statements = re.findall(r"run: (ALTER TABLE .*? = \d+)", refusal_of_check(job))
    assert len(statements) == 3
    for statement in statements:
        job.db.run(statement)
    job.command("check")
    job.drain()
    assert job.db.column("SELECT id FROM deeper") == ["a"]


@pytest.mark.parametrize(
    "columns, engine, words",
    [
        ("id String, at DateTime DEFAULT now()", "MergeTree PARTITION BY toDate(at) ORDER BY id", "REMOVE DEFAULT"),
        ("id String, at DateTime DEFAULT now(), day Date MATERIALIZED at", "MergeTree PARTITION BY day ORDER BY id", "MODIFY COLUMN `at`"),
        ("id String", "ReplacingMergeTree ORDER BY tuple()", "no sorting key"),
    ],
)  # fmt: skip
def test_check_refuses_a_table_on_which_a_retry_would_go_wrong(
    clickhouse_job, columns, engine, words
):
    job = clickhouse_job
    job.db.run(
        f"CREATE TABLE t ({columns}) ENGINE = {engine} SETTINGS non_replicated_deduplication_window = 9",
        allow_suspicious_primary_key=1,
    )
    job.sink["table"] = "t"
    assert words in refusal_of_check(job)


@pytest.mark.parametrize(
    "engine", ["Memory", "Null", "Buffer(currentDatabase(), events, 1, 1, 1, 1, 1, 1, 1)"]
)
def test_check_refuses_an_engine_that_knows_no_tokens(clickhouse_job, engine):
    job = clickhouse_job
    job.db.run(f"CREATE TABLE t (id String) ENGINE = {engine}")
    job.sink["table"] = "t"
    assert f"has the engine {engine.split('(')[0]}" in refusal_of_check(job)


def test_check_warns_of_what_only_a_rare_fault_would_show(clickhouse_job):
    job = clickhouse_job
    job.db.run(
        "ALTER TABLE events MODIFY SETTING fsync_after_insert = 0, non_replicated_deduplication_window = 5"
    )
    job.sink["fence"] = False
    result = job.command("check")
    for words in "in a power cut", "remembers only 5 parts", "have no fence":
        assert words in result.stdout + result.stderr


def test_a_wrong_login_is_named_and_its_password_is_not(clickhouse_job):
    job = clickhouse_job
    job.sink.update(user="nobody", password="hunter2-secret")
    assert "Authentication failed" in refusal_of_check(job)
    job.use_proxy().on_other = lambda request: Answer(
        500, repr(request.headers).encode() + b" hunter2-secret"
    )
    output = refusal_of_check(job)
    assert (
        "hunter2" not in output and job.proxy.requests[0].headers["Authorization"][6:] not in output
    )


def test_create_makes_a_safe_table(clickhouse_job):
    job = clickhouse_job
    job.sink.update(table="made", create=True, order_by=["id"], time_units={"at": "ms"})
    job.send(
        {"id": "a", "total": 19.9, "at": 1728047100123, "paid": True, "items": [1]}, {"id": "b"}
    )
    assert "CREATE TABLE" in job.command("preview").stdout
    assert job.db.column("SHOW TABLES") == ["events"]
    job.drain()
    assert job.db.rows("SELECT * FROM made ORDER BY id") == [
        ["a", "19.9", "2024-10-04 13:05:00.123000", True, "[1]"],
        ["b", None, None, None, None],
    ]
    checked = job.command("check")
    assert "ALTER" not in checked.stdout + checked.stderr


def test_an_alter_needs_no_restart(clickhouse_job):
    job = clickhouse_job
    job.use_table("id UInt16, n UInt8, gone String")
    job.start()
    job.send({"id": 1, "n": 1, "gone": "x"})
    job.await_read()
    job.db.run(
        "ALTER TABLE t ADD COLUMN more String FIRST, MODIFY COLUMN n UInt32, DROP COLUMN gone"
    )
    job.send({"id": 2, "n": 70000, "more": "y"})
    job.await_read()
    assert job.db.rows("SELECT id, n, more FROM t ORDER BY id") == [[1, 1, ""], [2, 70000, "y"]]
    assert job.letters() == []


@pytest.mark.parametrize("has_view", [False, True])
def test_a_column_that_is_narrowed_just_before_an_insert_wraps_no_value(clickhouse_job, has_view):
    job = clickhouse_job
    job.use_table("n UInt32")
    if has_view:
        job.create("copy", "n UInt32")
        job.db.run("CREATE MATERIALIZED VIEW v TO copy AS SELECT n FROM t")

    def narrow(request):
        job.db.run("ALTER TABLE t MODIFY COLUMN n UInt8")
        return request.forward()

    job.use_proxy().on_next_write(narrow)
    job.send({"n": 1}, {"n": 300})
    job.drain()
    assert job.db.column("SELECT n FROM t") == [1]
    assert "300 is out of range" in job.reasons()[1]


def test_debezium_gives_a_right_replica(clickhouse_job):
    job = clickhouse_job
    job.connector.update(envelope="debezium", dedup={"id": "auto", "ttl": "1h"})
    job.sink.update(table="replica", create=True)
    first = [
        change("r", 1, 5, v="a"),
        change("c", 2, 6, v="b"),
        change("c", 3, 7, v="c"),
        change("u", 1, 8, v="A"),
    ]
    job.send_keyed(*first, change("d", 2, 9), ({"id": 2}, None), change("d", 3, 10))
    job.drain()
    job.send_keyed(change("c", 3, 11, v="C"), first[1])
    job.drain()
    assert job.db.rows("SELECT id, v FROM replica FINAL ORDER BY id") == [[1, "A"], [3, "C"]]
    job.db.run("OPTIMIZE TABLE replica FINAL")
    assert job.db.rows("SELECT id, v FROM replica FINAL ORDER BY id") == [[1, "A"], [3, "C"]]
    assert job.findings() == {}

    job.send_keyed(change("u", 1, 12, v="__debezium_unavailable_value"))
    assert "REPLICA IDENTITY FULL" in job.refusal()


def test_a_history_keeps_every_event(clickhouse_job):
    job = clickhouse_job
    job.connector.update(envelope="debezium", on_delete="write")
    job.use_table("id UInt8", table="history", create=True, columns={"op": "envelope.op"})
    job.send_keyed(change("c", 1, 1), change("u", 1, 2), change("d", 1, 3))
    job.drain()
    assert job.db.column("SELECT op FROM history ORDER BY op") == ["c", "d", "u"]


def test_a_stale_event_neither_beats_a_row_nor_brings_one_back(clickhouse_job):
    job = clickhouse_job
    job.connector["envelope"] = "debezium"
    job.use_table(
        "id UInt8, v String, lsn UInt64, gone UInt8",
        "ReplacingMergeTree(lsn, gone) ORDER BY id",
        columns={"lsn": "envelope.source.lsn"},
    )
    # A transaction that was open during the snapshot has a lower LSN than that.
    job.send_keyed(change("r", 1, 50, v="snapshot"), change("u", 1, 40, v="streamed"))
    job.send_keyed(change("u", 2, 61, v="new"), change("c", 3, 62, v="x"), change("d", 3, 63))
    job.drain()
    job.send_keyed(change("u", 2, 60, v="stale"), change("c", 3, 62, v="x"))
    job.drain()
    assert job.db.rows("SELECT id, v FROM t FINAL ORDER BY id") == [[1, "streamed"], [2, "new"]]
    assert job.findings() == {}
    job.db.run("INSERT INTO t VALUES (1, 'other', 40, 0), (2, '', 99, 1), (9, '', 1, 0)")
    assert job.findings(1) == {"missing": 1, "different": 1, "unexplained": 1}


def test_a_delete_lives_as_long_as_its_row_or_is_rejected(clickhouse_job):
    job = clickhouse_job
    job.connector["envelope"] = "debezium"
    engine = "ReplacingMergeTree(lsn, gone) ORDER BY id TTL day + INTERVAL 20 YEAR"
    job.use_table(
        "id UInt8, day Date, lsn UInt64, gone UInt8", engine, columns={"lsn": "envelope.source.lsn"}
    )
    job.send_keyed(change("c", 1, 1, day="2080-01-01"), change("c", 2, 2, day="2080-01-01"))
    assert "has a TTL on day" in job.drain().stderr
    job.send_keyed(change("d", 1, 3, day="2080-01-01"), change("d", 2, 4))
    assert "the delete lacks day" in job.refusal()
    job.db.run("OPTIMIZE TABLE t FINAL")
    assert job.db.column("SELECT id FROM t FINAL") == [2]


def test_a_sorting_column_that_may_change_draws_a_warning(clickhouse_job):
    job = clickhouse_job
    job.connector["envelope"] = "debezium"
    job.use_table("id UInt8, shop String", "ReplacingMergeTree ORDER BY (shop, id)")
    job.send_keyed(change("c", 1, 1, shop="a"))
    assert "is sorted by shop, which is not in the source's key" in job.drain().stderr


def test_check_names_a_database_that_is_missing_or_misplaced(clickhouse_job):
    job = clickhouse_job
    job.sink.update(database="no_such_one", create=True)
    assert "database no_such_one does not exist" in refusal_of_check(job)
    job.sink["url"] += "/shop"
    assert "sink.database names the database" in refusal_of_check(job)


def test_a_delete_that_could_not_work_is_rejected(clickhouse_job):
    job = clickhouse_job
    job.use_table("id UInt8, v UInt8, gone UInt8", "ReplacingMergeTree(v, gone) ORDER BY id")
    job.send_keyed(("1", {"id": 1, "v": 5}), ("1", None))
    job.drain()
    job.use_table("id UInt8", "ReplacingMergeTree ORDER BY id")
    job.send_keyed(("1", None))
    job.drain()
    reasons = job.reasons()
    assert "a delete needs a version" in reasons[1] and "set sink.soft_delete" in reasons[2]


def test_rows_of_one_key_keep_their_order_across_inserts(clickhouse_job):
    job = clickhouse_job
    job.use_table(
        "id UInt8, v UInt8, d Nullable(UInt8) DEFAULT 7", "ReplacingMergeTree ORDER BY id"
    )
    job.send({"id": 1, "v": 1}, {"id": 1, "v": 2, "d": None}, {"id": 1, "v": 3})
    job.drain()
    assert job.db.rows("SELECT * FROM t FINAL") == [[1, 3, 7]]


def test_verify_counts_the_rows_of_a_merge_tree(clickhouse_job):
    job = clickhouse_job
    job.send_with_copies(range(500), n=1)
    job.drain()
    assert job.findings() == {}
    job.db.run("DELETE FROM events WHERE id = '5'")
    job.db.run("INSERT INTO events VALUES ('6', 1, ''), ('other', 1, '')")
    assert job.findings(1) == {"missing": 1, "doubled": 1, "unexplained": 1}


def test_the_example(clickhouse_job, monkeypatch):
    job = clickhouse_job
    monkeypatch.setenv("CLICKHOUSE_URL", f"{job.db.url}?database={job.db.database}")
    for statement in (ROOT / "examples/clickhouse.sql").read_text().split(";")[:-1]:
        job.db.run(statement)
    load_example(job, "clickhouse")
    job.path.write_text(job.path.read_text().replace('"name": "sales"', f'"name": "{job.name}"'))
    sale = {"id": "e-7", "shop": "north", "total": "19.90", "at": "2024-10-04T13:05:00Z"}
    job.send(sale, sale, sale | {"id": "e-8"})
    job.drain()
    assert job.db.rows("SELECT shop, sum(total) FROM daily_sales GROUP BY shop") == [
        ["north", "39.8"]
    ]
    assert job.findings() == {}

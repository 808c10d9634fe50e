"""Write modes, keys, and the order inside a batch."""

import random
from decimal import Decimal

import pytest
from job import load_example

from tests.harness import ROOT, wait_for


def table(job, columns="*"):
    return job.db.rows(f"SELECT {columns} FROM t ORDER BY 1")


def test_deletes_and_upserts_keep_their_order(job):
    job.use_table("(k text PRIMARY KEY, v int)")
    job.send_keyed(("a", {"v": 1}), ("a", None), ("b", None), ("b", {"v": 2}))
    job.drain()
    assert table(job) == [("b", 2)]


def test_same_key_twice_with_a_second_unique_index(job):
    job.use_table("(id int PRIMARY KEY, code text UNIQUE)")
    job.db.run("INSERT INTO t VALUES (1, 'A'), (2, 'B')")
    job.send({"id": 1, "code": "X"}, {"id": 2, "code": "A"}, {"id": 1, "code": "B"})
    job.drain()
    assert (table(job), job.letters()) == ([(1, "B"), (2, "A")], [])


@pytest.mark.parametrize(
    ("type", "one", "other"),
    [
        ("uuid", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11"),
        ("numeric", "1.0", "1.00"),
        ("citext", "a", "A"),
        ("char(3)", "a", "a "),
    ],
)
def test_two_spellings_of_one_key(job, type, one, other):
    job.db.run("CREATE EXTENSION citext")
    job.use_table(f"(k {type} PRIMARY KEY, v int, w int)")
    job.send(
        {"k": one, "v": 1}, {"k": other, "v": 2, "w": 2}, {"k": one, "v": 3}, {"k": other, "v": 4}
    )
    job.drain()
    assert (table(job, "v, w"), job.letters()) == ([(4, 2)], [])


def test_null_and_absent_differ(job):
    job.use_table("(id int PRIMARY KEY, n int DEFAULT 7, name text NOT NULL)")
    job.send(
        {"id": 1, "n": None, "name": "a"},
        {"id": 2, "name": "b"},
        {"id": 1, "name": "c"},
        {"id": 2, "n": 8},
        {"id": 3},
    )
    job.drain()
    assert table(job) == [(1, None, "c"), (2, 8, "b")]
    assert "not-null" in job.reasons()[4]


def test_only_a_null_value_deletes(job):
    job.use_table("(a int, b text, v int, PRIMARY KEY (a, b))")
    job.connector["dedup"] = {"id": "value.v", "ttl": "1h"}
    key, kept = {"A": 1, "b": "x"}, {"a": 1, "b": "y"}
    job.send_keyed(
        (key, {"v": 1}),
        (kept, {"v": 2}),
        (kept, b""),
        (kept, "null"),
        (key, None),
        (key, None),
        (None, None),
    )
    job.drain()
    assert table(job) == [(1, "y", 2)]
    assert list(job.reasons()) == [2, 3, 6]


def test_tombstones_are_filtered_when_appending(job):
    job.send_keyed(("a", None))
    job.drain()
    assert job.counts()["filtered"] == 1


def test_version_guards_writes_and_deletes(job):
    job.use_table(
        "(k int PRIMARY KEY, v text, at timestamptz)", version="at", columns={"at": "timestamp"}
    )
    for timestamp, key, value in [
        (2000, 1, {"v": "new"}),
        (1000, 1, {"v": "old"}),
        (1500, 1, None),
        (1000, 2, {"v": "x"}),
        (1000, 2, None),
    ]:
        job.send(value, key=key, timestamp=timestamp)
    job.drain()
    assert table(job, "k, v, extract(epoch FROM at)") == [(1, "new", 2)]


def test_soft_delete_with_a_timestamp(job):
    job.use_table("(k int PRIMARY KEY, v int, deleted_at timestamptz(0))", soft_delete="deleted_at")
    for key, value in [
        (1, {"v": 1}),
        (2, {"v": 1}),
        (1, None),
        (2, None),
        (2, {"v": 2}),
        (3, None),
    ]:
        job.send(value, key=key, timestamp=5100)
    job.drain()
    assert table(job, "k, v, extract(epoch FROM deleted_at)") == [(1, 1, 5), (2, 2, None)]


@pytest.mark.parametrize(("policy", "rejected"), [("reject", [1]), ("ignore", [])])
@pytest.mark.parametrize("mode", ["update", "sql"])
def test_no_rows(job, mode, policy, rejected):
    job.use_table("(k int PRIMARY KEY, v int)", mode=mode, on_no_rows=policy)
    if mode == "sql":
        del job.sink["table"]
        job.sink["statement"] = "UPDATE t SET v = {{value.v}} WHERE k = {{value.k}}"
    job.db.run("INSERT INTO t VALUES (1, 0)")
    job.send({"k": 1, "v": 1}, {"k": 2, "v": 2}, {"k": 1, "v": 3})
    job.drain()
    assert (table(job), list(job.reasons())) == ([(1, 3)], rejected)


def test_workers_that_deadlock_reject_nothing(make_job):
    job = make_job(partitions=2)
    job.use_table("(k int PRIMARY KEY, p int)")
    job.connector["tasks"] = 2
    # Each writer waits, with its first row locked, until the test lets both go on.
    job.db.run("""
        CREATE FUNCTION meet() RETURNS trigger LANGUAGE plpgsql AS
            'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NULL; END';
        CREATE TRIGGER meet AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION meet();
        SELECT pg_advisory_lock(1)""")
    job.connector["batch"] = {"max_records": 2, "linger": "1h"}
    worker = job.start()
    wait_for(lambda: len({p["owner"] for p in job.status()} - {None}) == 2, "two owners")
    job.send({"k": 1, "p": 0}, {"k": 2, "p": 0}, partition=0)
    job.send({"k": 2, "p": 1}, {"k": 1, "p": 1}, partition=1)
    waiting = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'advisory' AND datname = current_database()"
    wait_for(lambda: job.db.one(waiting) == 2, "both writers")
    job.db.run("SELECT pg_advisory_unlock(1)")
    worker.await_log("deadlock detected")
    job.await_read()
    assert (job.counts()["written"], table(job, "k")) == (4, [(1,), (2,)])


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("UPDATE events SET n = 1 WHERE id = '{{value.id}}'", "outside quotes"),
        ("UPDATE events SET nn = {{value.n}}", 'column "nn"'),
        ("SELECT 1; COMMIT", "multiple commands"),
    ],
)
def test_wrong_statement_is_found_before_any_record(job, statement, message):
    del job.sink["table"]
    job.sink.update(mode="sql", statement=statement)
    assert message in job.command("check", status=1).stdout


def set_up_example(job, name, monkeypatch):
    monkeypatch.setenv("POSTGRES_URL", job.db.url)
    job.db.run((ROOT / f"examples/{name}.sql").read_text())
    load_example(job, name)


def test_orders_example(job, monkeypatch):
    set_up_example(job, "orders", monkeypatch)
    first, second = "5f0c1b1e-7c1d-4b5e-9a0e-3d2f6a8b9c01", "5f0c1b1e-7c1d-4b5e-9a0e-3d2f6a8b9c02"
    placed = {
        "customer": "ada",
        "total": "19.90",
        "items": [{"sku": "x"}],
        "at": "2024-10-04T13:00:00Z",
    }
    job.send_keyed(
        (first, placed | {"event_id": "e1"}),
        (first, {"event_id": "e3", "status": "shipped", "at": "2024-10-04T13:10:00Z"}),
        (first, {"event_id": "e2", "status": "paid", "at": "2024-10-04T13:05:00Z"}),
        (second, placed | {"event_id": "e4"}),
        (second, None),
        (second, placed | {"event_id": "e4"}),
    )
    assert "warning" not in job.drain().stderr
    assert job.db.rows("SELECT status, total, items, deleted FROM orders ORDER BY order_id") == [
        ("shipped", Decimal("19.90"), [{"sku": "x"}], False),
        ("placed", Decimal("19.90"), [{"sku": "x"}], True),
    ]


def test_payments_example_has_exact_totals_under_kills_and_resends(make_job, monkeypatch):
    job = make_job(partitions=3)
    set_up_example(job, "payments", monkeypatch)
    accounts = [f"o'account-{i}" for i in range(200)]
    job.db.run("INSERT INTO accounts SELECT unnest(%s::text[])", [accounts])
    rng = random.Random(1)
    sender = job.kafka.sender(job.topic)
    payments, totals = [], dict.fromkeys(accounts, 0)

    def entries():
        return job.db.one("SELECT count(*) FROM entries")

    for _ in range(3):
        worker = job.start()
        worker.await_log("reading")
        before = entries()
        for _ in range(10_000):
            account, amount = rng.choice(accounts), Decimal(rng.randrange(10**19)) / 100
            totals[account] += amount
            payments.append(
                f'{{"payment_id": {len(payments)}, "account": "{account}", "amount": {amount}}}'
            )
            for payment in payments[-1], rng.choice(payments):
                sender.send(job.topic, payment, partition=rng.randrange(3))
        sender.flush()
        wait_for(lambda before=before: entries() > before, "some entries")
        worker.kill()
    job.send(
        {"payment_id": "unknown", "account": "nobody", "amount": 1},
        {"payment_id": "overdraft", "account": accounts[0], "amount": "-1e30"},
        {"payment_id": "nan", "account": accounts[0], "amount": "NaN"},
    )
    job.drain()
    assert dict(job.db.rows("SELECT * FROM accounts")) == totals
    assert entries() == len(payments)
    unknown, overdraft, nan = job.reasons().values()
    assert (
        "changed no row" in unknown
        and "check constraint" in overdraft
        and "check constraint" in nan
    )


def test_delete_is_no_duplicate_of_the_write_with_its_key(job):
    job.use_table("(k int PRIMARY KEY, v int)")
    job.connector["dedup"] = {"id": "key", "ttl": "1h"}
    job.send_keyed((1, {"v": 1}), (1, None))
    job.drain()
    assert table(job) == []


def test_key_from_a_sequence_overwrites_nothing(job):
    job.use_table("(k serial PRIMARY KEY, v text)")
    job.send({"k": 1, "v": "explicit"})
    job.drain()
    job.send({"v": "collides"})
    job.drain()
    assert (table(job), list(job.reasons())) == ([(1, "explicit")], [1])
    job.send({"k": 9, "v": "x"}, {"v": "first"}, {"k": 3, "v": "last"})
    job.db.run("SELECT setval('t_k_seq', 2)")
    job.drain()
    assert table(job) == [(1, "explicit"), (3, "last"), (9, "x")]


def test_generated_key(job):
    job.use_table("(k text GENERATED ALWAYS AS (lower(email)) STORED PRIMARY KEY, email text)")
    job.send_keyed(("a", {"email": "A"}), ("b", {"email": "B"}), ("b", {"email": "b"}), ("a", None))
    job.drain()
    assert (table(job), job.letters()) == ([("b", "b")], [])


@pytest.mark.parametrize(
    "definition",
    [
        "(k int PRIMARY KEY, a int, b int, s int GENERATED ALWAYS AS (a + b) STORED NOT NULL)",
        """(k int PRIMARY KEY, a int, b int);
        CREATE FUNCTION vet() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN ASSERT NEW.b > 0; RETURN NEW; END';
        CREATE TRIGGER vet BEFORE INSERT OR UPDATE ON t FOR EACH ROW EXECUTE FUNCTION vet()""",
    ],
)
def test_partial_update_of_a_row_that_is_checked_whole(job, definition):
    job.use_table(definition)
    job.send({"k": 1, "a": 1, "b": 2}, {"k": 1, "a": 5})
    job.drain()
    assert (table(job, "k, a, b"), job.letters()) == ([(1, 5, 2)], [])


def test_referenced_value_cannot_change_hands_within_a_batch(job):
    job.use_table("(k int PRIMARY KEY, code text UNIQUE)")
    job.db.run(
        "INSERT INTO t VALUES (1, 'A'), (2, 'B'); CREATE TABLE child (code text REFERENCES t (code)); INSERT INTO child VALUES ('A')"
    )
    job.send({"k": 1, "code": "X"}, {"k": 2, "code": "A"})
    job.drain()
    assert (table(job), list(job.reasons())) == ([(1, "A"), (2, "B")], [0, 1])

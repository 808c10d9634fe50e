"""Tables as people have them, routing, and tables that change."""

from decimal import Decimal

import pytest
from job import events

from tests.harness import unique


def test_quoted_names_stay_distinct(job):
    job.db.run("""CREATE SCHEMA "Sales";
                  CREATE TABLE "Sales"."Order" ("userId" int PRIMARY KEY, userid int, "select" text, "a""b $1" text)""")
    job.sink.update(table='"Sales"."Order"', mode="upsert")
    del job.connector["dedup"]
    job.send(
        {"userId": 1, "userid": 2, "SELECT": "s", 'a"b $1': "q"},
        {"userId": 3},
        {"userId": 4, "USERID": 5},
    )
    job.drain()
    assert job.db.rows('SELECT * FROM "Sales"."Order" ORDER BY 1') == [
        (1, 2, "s", "q"),
        (3, None, None, None),
    ]
    assert "matches several columns" in job.reasons()[2]


@pytest.mark.parametrize(
    "sink", [{"table": "x" * 64}, {"columns": {"x" * 63 + "a": "key", "x" * 63 + "b": "key"}}]
)
def test_long_names_are_refused(job, sink):
    job.sink.update(sink)
    assert "longer than the 63 bytes" in job.command("check", "--offline", status=2).stderr


SHAPES = {
    "partitioned": """(k int PRIMARY KEY, v int) PARTITION BY HASH (k);
        CREATE TABLE t0 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE t1 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 1)""",
    "identity key": "(k int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, v int)",
    "generated": "(k int PRIMARY KEY, v int, twice int GENERATED ALWAYS AS (v * 2) STORED, at timestamptz NOT NULL DEFAULT now())",
    "unique index": "(id serial PRIMARY KEY, k int, v int); CREATE UNIQUE INDEX ON t (k) INCLUDE (v)",
    "dropped column": "(gone int, k int PRIMARY KEY, v int); ALTER TABLE t DROP gone",
}


@pytest.mark.parametrize("shape", SHAPES)
def test_table_shapes(job, shape):
    job.use_table(SHAPES[shape], key="k", on_unknown_field="ignore")
    for v in 1, 2:
        job.send(*({"k": k, "v": v, "twice": 0} for k in range(100)))
        job.drain()
        assert job.db.rows("SELECT k, v FROM t ORDER BY k") == [(k, v) for k in range(100)]


def test_key_only_table(job):
    job.use_table("(k int PRIMARY KEY)")
    job.send(*({"k": k % 30} for k in range(100)))
    job.drain()
    assert (job.db.one("SELECT count(*) FROM t"), job.letters()) == (30, [])


def test_hundred_columns_by_a_thousand_rows(job):
    job.use_table(f"(k int PRIMARY KEY, {', '.join(f'c{i} int' for i in range(100))})")
    job.send(*({"k": k % 1000} | {f"c{i}": k + i for i in range(100)} for k in range(2000)))
    job.drain()
    assert job.db.rows("SELECT count(*), min(c0), max(c99) FROM t") == [(1000, 1000, 2098)]


@pytest.mark.parametrize(
    ("definition", "sink", "message"),
    [
        ("(k int)", {}, "has no primary key"),
        (
            "(k int PRIMARY KEY, order_no int)",
            {"key": "order_no"},
            "no unique index on (order_no); add one, or set sink.key",
        ),
        ("(k int PRIMARY KEY DEFERRABLE)", {}, "neither partial nor deferrable"),
        ("(k int PRIMARY KEY, note text)", {"columns": {"nots": "key"}}, 'did you mean "note"'),
        ("(k int PRIMARY KEY)", {"version": "v"}, "which sink.version names"),
        ("(k int PRIMARY KEY, gone text)", {"soft_delete": "gone"}, "must be a boolean"),
        ("(k int); CREATE VIEW w AS TABLE t", {"table": "w"}, "is a view"),
    ],
)
def test_what_does_not_fit_is_refused_at_the_start(job, definition, sink, message):
    job.use_table(definition, **sink)
    assert message in job.command("check", status=1).stdout
    assert message in job.refusal()


def test_required_column_that_nothing_fills(job):
    job.use_table("(k text PRIMARY KEY, raw bytea, origin text NOT NULL)", columns={"raw": "value"})
    job.connector["format.value"] = "bytes"
    assert "column origin of public.t is required" in job.command("check", status=1).stdout
    job.sink["columns"]["origin"] = "topic"
    job.send_keyed(("a", b"\xff\0"))
    job.drain()
    assert job.db.rows("TABLE t") == [("a", b"\xff\0", job.topic)]


def test_table_that_changes_while_running(job):
    job.use_table("(id int PRIMARY KEY, n int)")
    worker = job.start()
    job.send({"id": 1, "n": 1, "note": "lost"}, {"id": 2, "note": "lost"})
    job.await_read()
    assert worker.log.count('no column for field "note"') == 1

    job.db.run("ALTER TABLE t ADD note text, ALTER n TYPE real")
    job.send({"id": 1, "n": 2, "note": "x"})
    job.await_read()
    assert job.db.rows("SELECT * FROM t WHERE id = 1") == [(1, 2.0, "x")]

    job.db.run("DROP TABLE t")
    job.send({"id": 3})
    assert worker.wait() == 1
    assert "table t does not exist" in worker.log
    assert job.letters() == []


@pytest.mark.parametrize("on_unknown_field", ["warn", "reject"])
def test_columns_as_they_were_leave_no_letter_and_no_warning(job, on_unknown_field):
    job.use_table("(id int PRIMARY KEY, n smallint)", on_unknown_field=on_unknown_field)
    job.connector["errors"] = {"on_reject": "stop"}
    worker = job.start()
    job.send({"id": 1, "n": 1})
    job.await_read()

    job.db.run("ALTER TABLE t ADD note text, ALTER n TYPE bigint")
    job.send({"id": 2, "note": "x"}, {"id": 3, "n": 2**40})
    job.await_read()
    rows = job.db.rows("SELECT * FROM t ORDER BY id")
    assert rows == [(1, 1, None), (2, None, "x"), (3, 2**40, None)]
    assert worker.terminate() == 0
    assert "no column" not in worker.log


def test_deletes_follow_a_primary_key_that_has_moved(job):
    job.use_table("(id text PRIMARY KEY, code text)")
    job.start()
    job.send_keyed(("1", {"id": "1", "code": "A"}))
    job.await_read()

    job.db.run("ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (code)")
    job.send_keyed(("B", {"id": "2", "code": "B"}))
    job.await_read()
    job.send_keyed(("A", None))
    job.await_read()
    assert job.letters() == []
    assert job.db.rows("TABLE t") == [("2", "B")]


def test_unknown_field_can_reject(job):
    job.sink.update(on_unknown_field="reject", columns={"n": "value.nested.n"})
    job.send({"id": "a", "nested": {"n": 1}}, {"id": "b", "other": 1})
    job.drain()
    assert job.db.rows("SELECT id, n FROM events") == [("a", 1)]
    assert 'no column for field "other"' in job.reasons()[1]


def test_create_and_add_column_lose_nothing(job):
    job.sink.update(
        table="made", mode="upsert", key="id", create=True, on_unknown_field="add_column"
    )
    job.send({"id": "a", "n": 1, "ok": True, "tags": ["x"], "later": None})
    job.drain()
    job.send(
        '{"id": "b", "n": 1234567890123456789.01, "x\\"; --": "s", "none": null}',
        {"id": "c", "xmin": 1},
        {"id": "d", "y" * 64: 1},
    )
    job.drain()
    columns = "SELECT column_name, data_type FROM information_schema.columns WHERE table_name = 'made' ORDER BY ordinal_position"
    assert job.db.rows(columns) == [
        ("id", "text"),
        ("n", "numeric"),
        ("ok", "boolean"),
        ("tags", "jsonb"),
        ("later", "text"),
        ('x"; --', "text"),
    ]
    assert job.db.rows("SELECT id, n FROM made ORDER BY id") == [
        ("a", 1),
        ("b", Decimal("1234567890123456789.01")),
    ]
    assert list(job.reasons()) == [2, 3]


def test_tables_by_topic(job):
    prefix = unique("shop")
    parents, children = (
        job.kafka.create_topic(f"{prefix}.{name}") for name in ("parents", "children")
    )
    job.connector["topics"] = [parents, children]
    job.db.run(
        f'CREATE TABLE "{parents}" (id text PRIMARY KEY); CREATE TABLE children (ident text)'
    )
    del job.sink["table"], job.sink["mode"]
    job.sink["tables"] = {
        children: {"table": "{{topic[1]}}", "mode": "insert", "columns": {"ident": "value.id"}}
    }
    job.send({"id": "p"}, topic=parents)
    job.send({"id": "c"}, topic=children)
    job.drain()
    assert job.db.column(f'TABLE "{parents}" UNION ALL TABLE children') == ["p", "c"]


@pytest.mark.parametrize("prefix", ["oncesink", "public"])
def test_table_from_a_record_stays_in_its_schema(job, prefix):
    job.db.run("CREATE SCHEMA other; CREATE TABLE other.secret (id text)")
    job.db.on_server(f"ALTER DATABASE {job.db.name} SET search_path = oncesink, public, other")
    job.connector["ledger.prefix"] = prefix
    job.sink["table"] = "{{value.to}}"
    escapes = [
        "oncesink.chunks",
        "chunks",
        "other.secret",
        "secret",
        "pg_class",
        'events" --',
        "events\0",
        "e" * 64,
        None,
    ]
    job.send(*({"id": str(i), "to": to} for i, to in enumerate([*escapes, "events"])))
    job.drain()
    assert job.ids() == [str(len(escapes))]
    assert list(job.reasons()) == list(range(len(escapes)))


def test_foreign_keys_across_tables_keep_the_order_of_records(job):
    job.db.run("""CREATE TABLE parent (k int PRIMARY KEY);
                  CREATE TABLE child (k int PRIMARY KEY, p int REFERENCES parent DEFERRABLE INITIALLY DEFERRED)""")
    job.sink.update(table="{{value.to}}", mode="upsert")
    del job.connector["dedup"]
    rows = [("parent", 1, None), ("child", 1, 2), ("parent", 2, None), ("child", 2, 2)]
    job.send(*({"to": to, "k": k} | ({"p": p} if p else {}) for to, k, p in rows))
    job.drain()
    assert (job.db.rows("TABLE child"), list(job.reasons())) == ([(2, 2)], [1])


def test_trigger_may_change_or_refuse_a_row(job):
    job.db.run("""
        CREATE FUNCTION vet() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            IF NEW.id = '20' THEN RAISE 'not twenty' USING ERRCODE = 'U0001'; END IF;
            NEW.n := 1; RETURN NEW;
        END $$;
        CREATE TRIGGER vet BEFORE INSERT ON events FOR EACH ROW EXECUTE FUNCTION vet()""")
    job.send(*events(range(100)))
    job.drain()
    assert job.db.one("SELECT sum(n) FROM events") == 99
    assert job.reasons() == {20: "Postgres: not twenty (SQLSTATE U0001)"}


def test_bad_records_do_not_shrink_commits(job):
    job.connector["batch"] = {"max_records": 500, "linger": "1h"}
    job.send(*({"id": str(i), "n": -1 if i % 25 == 0 else 1} for i in range(500)))
    job.drain()
    assert (job.rows(), len(job.letters())) == (480, 20)
    assert job.db.one("SELECT count(*) FROM oncesink.chunks") == 1


def test_records_that_cannot_make_a_table_leave_none_behind(job):
    job.db.run("CREATE TYPE made_taken AS ENUM ()")
    job.sink.update(table="made_{{value.id}}", mode="upsert", key="k", create=True, version="v")
    wide = {f"c{i}": 1 for i in range(1700)}
    job.send(
        {"id": "keyless", "v": 1},
        {"id": "taken", "k": 1, "v": 1},
        {"id": "wide", "k": 1, "v": 1} | wide,
    )
    job.drain()
    del job.connector["dedup"]
    job.command("ledger forget-ids", "--yes")
    job.send({"id": "ok", "k": 1, "v": "10"}, {"id": "ok", "k": "1", "v": "9"})
    job.drain()
    assert job.db.column("SELECT tablename FROM pg_tables WHERE tablename LIKE 'made%'") == [
        "made_ok"
    ]
    assert (job.db.rows("SELECT k, v FROM made_ok"), list(job.reasons())) == ([(1, 10)], [0, 1, 2])


def test_schema_that_differs_only_in_case_is_out_of_reach(job):
    job.db.run('CREATE SCHEMA ev; CREATE SCHEMA "EV"; CREATE TABLE "EV".secret (id text)')
    job.sink["table"] = "ev.{{value.id}}"
    job.send({"id": "secret"})
    job.drain()
    assert "does not exist" in job.reasons()[0]


def test_record_cannot_shift_the_blame_to_a_neighbour(job):
    job.send(*events(range(50)), {"id": "COPY events, line 3", "n": -1}, *events(range(50, 100)))
    job.drain()
    assert (job.rows(), list(job.reasons())) == (100, [50])

"""`verify` finds what was done to a table by hand, and nothing else."""

import shlex

import pytest
from job import events, oncesink


def upserting(job, definition="(id int PRIMARY KEY, v text, w text)", **sink):
    job.use_table(definition, **sink)
    return job


def test_a_table_with_no_key_is_compared_as_a_multiset(make_job):
    job = make_job(partitions=3)
    job.send_with_copies(range(3000), n=1)
    job.drain()
    assert job.findings() == {} and job.verify()["checked"] == job.sent
    job.db.run("DELETE FROM events WHERE id = '7'")
    assert job.findings(1) == {"missing": 1}
    job.db.run("INSERT INTO events VALUES ('7', 1), ('9', 1), ('9', 1)")
    assert job.findings(1) == {"doubled": 2}
    job.db.run("UPDATE events SET n = 2 WHERE id = '11'")
    assert job.findings(1) == {"missing": 1, "doubled": 2, "unexplained": 1}


def test_equal_records_with_no_dedup_are_counted(job):
    del job.connector["dedup"]
    job.send(*events([1, 1, 1, 2]))
    job.drain()
    assert job.findings() == {}
    job.db.run("DELETE FROM events WHERE ctid = (SELECT min(ctid) FROM events WHERE id = '1')")
    assert job.findings(1) == {"missing": 1}


def test_examples_name_the_record_and_a_command_that_mends_it(job):
    upserting(job).send(*[{"id": i % 5, "v": f"v{i}", "w": "w"} for i in range(10)])
    job.drain()
    job.db.run("UPDATE t SET v = 'other' WHERE id = 3; DELETE FROM t WHERE id = 1")
    job.db.run("INSERT INTO t VALUES (77)")
    missing, different, unexplained = job.verify(1)["examples"]
    assert (missing["finding"], missing["topic"], missing["offset"]) == ("missing", job.topic, 6)
    assert different["offset"] == 8 and different["table"] == "public.t"
    assert different["detail"] == "key (3): the row has another value in v"
    assert "key (77)" in unexplained["detail"] and unexplained["command"] is None
    text = job.command("verify", status=1).stdout
    assert "missing 1, doubled 0, different 1, unexplained 1, undecided 0" in text
    assert missing["command"] in text and different["command"] not in text

    oncesink(*shlex.split(missing["command"])[1:], "--yes")
    job.drain()
    assert job.findings() == {"unexplained": 1}


def test_it_changes_nothing_and_needs_only_select(job):
    job.send(*events(range(5)), {"id": "bad", "n": -1})
    job.drain()
    role = job.name.replace("-", "_")
    job.db.run(f"""CREATE ROLE {role} LOGIN; GRANT USAGE ON SCHEMA oncesink TO {role};
        GRANT SELECT ON ALL TABLES IN SCHEMA public, oncesink TO {role}""")
    job.sink["url"] = job.db.url_at(user=role)
    assert job.findings() == {}
    assert [copy["outcome"] for copy in job.trace("--id", "bad")] == ["rejected"]


def test_partial_updates_and_deletes(job):
    upserting(job).send_keyed(
        (1, {"id": 1, "v": "a", "w": "a"}),
        (1, {"id": 1, "w": None}),
        (2, {"id": 2, "v": "b"}),
        (2, None),
        (3, {"id": 3, "v": "c"}),
        (3, None),
        (3, {"id": 3, "w": "c"}),
    )
    job.drain()
    assert job.findings() == {}
    job.db.run("UPDATE t SET w = 'a' WHERE id = 1; INSERT INTO t VALUES (2, 'b')")
    assert job.findings(1) == {"different": 2}


def test_columns_that_no_record_fills_belong_to_the_application(job):
    job.db.run(
        "ALTER TABLE events ADD serial bigserial PRIMARY KEY, ADD at timestamptz DEFAULT now()"
    )
    job.send(*events(range(5)), *events(range(5, 9), n=1))
    job.drain()
    job.db.run("UPDATE events SET pad = 'seen', at = now()")
    assert job.findings() == {}
    job.db.run("INSERT INTO events (id) VALUES ('3')")
    assert job.findings(1) == {"doubled": 1}


TYPED = {
    "numeric(10,3)": (1.5, "1.501"),
    "numeric": ("-0.0", "1e-20"),
    "char(6)": ("ab", "'abc'"),
    "float8": (0.1, "0.10000000000000002"),
    "jsonb": ({"b": 1e2, "a": ["é'\\", None]}, """'{"b": 100}'"""),
    "json": ({"b": 1, "a": 2}, "'{}'"),
    "timestamptz": ("2026-03-01T12:00:00+02:00", "'2026-03-01T12:00:00Z'"),
    "time(3)": ("10:00:00.5", "'10:00'"),
    "interval": ("PT90M", "'1 hour'"),
    "inet": ("2001:DB8:0::1", "'::1'"),
    "numeric(5,2)[]": ([1.5, None], "'{1.5}'"),
    "int4range": ("[1,5]", "'[1,5)'"),
    "bytea": ("AAEC", "'\\x00'"),
    "uuid": ("A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11", "md5('other')::uuid"),
    "mood": ("ok", "'sad'"),
    "cents": (5, "6"),
}


def test_values_are_compared_as_postgres_stores_them(job):
    job.db.run("CREATE TYPE mood AS ENUM ('ok', 'sad'); CREATE DOMAIN cents AS numeric(8,2)")
    job.db.set_default("array_nulls", "off")
    columns = ", ".join(f"c{i} {kind}" for i, kind in enumerate(TYPED))
    upserting(job, f"(id numeric(6,2), code char(4), {columns}, PRIMARY KEY (id, code))")
    values = {f"c{i}": sent for i, (sent, _) in enumerate(TYPED.values())}
    job.send(*[{"id": i, "code": "x", **values} for i in range(len(TYPED))])
    # Only the server knows that it is no mood, and then its letter is gone.
    job.send({"id": 99, "code": "x", "c14": "angry"})
    job.drain()
    job.command("dead-letters purge", "--yes")
    assert job.findings() == {}
    for i, (_, other) in enumerate(TYPED.values()):
        job.db.run(f"UPDATE t SET c{i} = {other} WHERE id = {i}")
    assert job.findings(1) == {"different": len(TYPED)}


def test_children_are_compared_with_their_items(job):
    job.db.run("CREATE TABLE items (serial serial, order_id bigint, line int, sku text)")
    child = {
        "table": "items",
        "each": "value.items",
        "parent": {"order_id": "id"},
        "position": "line",
    }
    upserting(job, children=[child])
    orders = [(i, {"id": i, "items": [{"sku": "a"}, {"sku": "b"}]}) for i in range(7)]
    job.send_keyed(*orders, (4, {"id": 4, "v": "kept"}), (5, {"id": 5, "items": []}), (6, None))
    job.drain()
    assert job.findings() == {}
    job.db.run("""
        DELETE FROM items WHERE order_id = 4 AND line = 1;
        UPDATE items SET sku = 'c' WHERE order_id = 1 AND line = 0;
        INSERT INTO items (order_id, line, sku) VALUES (2, 0, 'a'), (50, 0, 'a')""")
    assert job.findings(1) == {"missing": 1, "doubled": 1, "different": 1, "unexplained": 1}
    assert {example["table"] for example in job.verify(1)["examples"]} == {"public.items"}


def test_each_item_is_a_row(job):
    job.sink["each"] = "value.rows"
    job.send({"id": "m", "rows": events("abb")}, {"id": "m", "rows": events("x")})
    job.drain()
    assert job.findings() == {}
    job.db.run("DELETE FROM events WHERE id = 'b'")
    assert job.findings(1) == {"missing": 2}


def test_versions_decide_across_partitions(make_job):
    job = upserting(make_job(partitions=2), "(id int PRIMARY KEY, v text, n int)", version="n")
    job.db.run("INSERT INTO t VALUES (3, 'loaded', 100)")
    job.send(
        {"id": 1, "v": "new", "n": 5}, {"id": 1, "v": "old", "n": -3}, {"id": 3, "v": "x", "n": 1}
    )
    job.send({"id": 1, "v": "older", "n": 2}, {"id": 2, "v": "x", "n": 2}, partition=1)
    job.drain()
    assert job.findings() == {"undecided": 1}
    assert "higher version" in job.verify()["examples"][0]["detail"]
    job.db.run("UPDATE t SET v = 'changed' WHERE id = 1; UPDATE t SET n = 1 WHERE id = 2")
    assert job.findings(1) == {"different": 2, "undecided": 1}


def test_one_key_in_two_partitions_is_undecided_unless_neither_fits(make_job):
    job = upserting(make_job(partitions=2))
    job.send({"id": 1, "v": "a"})
    job.send({"id": 1, "v": "b"}, partition=1)
    job.drain()
    assert job.findings() == {"undecided": 1}
    job.db.run("UPDATE t SET v = 'c'")
    assert job.findings(1) == {"different": 1}


@pytest.mark.parametrize(
    "setup",
    [
        """CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.v = upper(NEW.v); RETURN NEW; END';
           CREATE TRIGGER f BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION f()""",
        """CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN DELETE FROM t; RETURN NULL; END';
           CREATE TRIGGER f AFTER INSERT ON t EXECUTE FUNCTION f()""",
    ],
    ids=["before", "after"],
)
def test_what_a_trigger_may_have_done_is_undecided(job, setup):
    upserting(job).db.run(setup)
    job.send({"id": 1, "v": "a"})
    job.drain()
    assert job.findings() == {"undecided": 1}
    assert "trigger" in job.verify()["examples"][0]["detail"]


def test_tables_that_records_name_and_steps_that_shape_them(job):
    job.connector["filter"] = [{"field": "value.skip", "exists": False}]
    job.connector["transform"] = [{"type": "hash", "fields": ["value.mail"]}]
    job.sink.update(table="{{value.kind}}", create=True)
    job.send(
        *events("ab", kind="x", mail="m"), *events("c", kind="y", mail="m"), *events("d", skip=1)
    )
    job.drain()
    assert job.findings() == {}
    job.db.run("DELETE FROM y")
    assert job.findings(1) == {"missing": 1}


def test_compaction_leaves_only_the_last_record_sure(job):
    job.connector["compact"] = {"every": "10s", "by": "value.id"}
    upserting(job).send({"id": 1, "v": "a", "w": "lost"}, {"id": 1, "v": "b"})
    job.drain()
    assert job.findings() == {}
    job.db.run("UPDATE t SET v = 'a'")
    assert job.findings(1) == {"different": 1}


def test_mode_sql_says_that_only_counts_are_checked(job):
    job.sink.update(mode="sql", statement="INSERT INTO events (id) VALUES ({{value.id}})")
    del job.sink["table"]
    job.send(*events(range(5)))
    job.drain()
    report = job.verify()
    assert report["checked"] == report["not_read_back"] == 5
    assert "cannot be read back" in report["notes"][0]
    job.db.run("UPDATE oncesink.partitions SET written = 3")
    assert job.findings() == {"undecided": 2}


def test_with_no_ledger_or_no_table_it_says_so(job):
    job.send(*events([1]))
    assert "no ledger yet" in job.command("verify", status=1).stderr
    job.drain()
    job.db.run("DROP TABLE events")
    assert "events does not exist" in job.command("verify", status=1).stderr

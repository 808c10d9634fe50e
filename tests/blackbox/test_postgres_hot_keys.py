"""Many upserts of one key in a batch have the effect that they would have one by one."""

from job import PostgresJob

from tests.harness.postgres import Database


def upserts(values):
    return [{"k": 1, "v": value} for value in values]


def test_overwritten_upserts_are_still_checked(job):
    job.use_table("(k int PRIMARY KEY, v int NOT NULL CHECK (v >= 0))")
    job.db.run("INSERT INTO t VALUES (1, 0)")
    job.send(*upserts([1, -1, 2, None, 3, 4, -2]))
    job.drain()
    assert job.db.rows("SELECT * FROM t") == [(1, 4)]
    assert list(job.reasons()) == [1, 3, 6]


def test_row_stands_when_the_one_that_would_overwrite_it_is_refused(job):
    job.use_table("(k int PRIMARY KEY, v int CHECK (v >= 0))")
    job.db.run("INSERT INTO t SELECT generate_series(0, 99), 0")
    job.send(*({"k": k, "v": v} for v in (1, 2, -1) for k in range(100)))
    job.drain()
    assert job.db.rows("SELECT v, count(*) FROM t GROUP BY v") == [(2, 100)]
    assert list(job.reasons()) == list(range(200, 300))


def test_field_of_an_earlier_upsert_outlives_one_that_lacks_it(job):
    job.use_table("(k int PRIMARY KEY, v int, w int)")
    job.db.run("INSERT INTO t VALUES (1, 0, 0)")
    job.send({"k": 1, "v": 1, "w": 1}, {"k": 1, "v": 2, "w": 2}, *upserts([3, 4]))
    job.drain()
    assert job.db.rows("SELECT * FROM t") == [(1, 4, 2)]


def test_trigger_sees_every_version(job):
    job.use_table("""(k int PRIMARY KEY, v int);
        CREATE TABLE history (place serial, v int);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
            'BEGIN INSERT INTO history (v) VALUES (NEW.v); RETURN NULL; END';
        CREATE TRIGGER note AFTER INSERT OR UPDATE ON t FOR EACH ROW EXECUTE FUNCTION note()""")
    job.send(*upserts(range(50)))
    job.drain()
    assert job.db.column("SELECT v FROM history ORDER BY place") == list(range(50))


def test_index_on_an_expression_refuses_an_overwritten_row(job):
    job.use_table("(k int PRIMARY KEY, v int); CREATE INDEX ON t ((10 / v))")
    job.send(*upserts([1, 0, 2]))
    job.drain()
    assert (job.db.rows("SELECT * FROM t"), list(job.reasons())) == ([(1, 2)], [1])


def test_logical_decoding_sees_every_version(kafka, own_postgres, tmp_path):
    Database(own_postgres.address).on_server("ALTER SYSTEM SET wal_level = logical")
    own_postgres.stop()
    with Database(own_postgres.start()) as db:
        job = PostgresJob(kafka, db, tmp_path)
        job.use_table("(k int PRIMARY KEY, v int)")
        db.run("SELECT pg_create_logical_replication_slot('s', 'test_decoding', true)")
        job.send(*upserts(range(50)))
        job.drain()
        changes = db.column("""
            SELECT substring(data, '[^:]*$')::int FROM pg_logical_slot_get_changes('s', NULL, NULL)
            WHERE starts_with(data, 'table public.t:')""")
        assert changes == list(range(50))
        # A closed connection keeps its slot for a moment, in which the database cannot be dropped.
        db.run("SELECT pg_drop_replication_slot('s')")

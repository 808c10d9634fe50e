"""What is set on the server, and what its statistics say, changes no result."""

import re

import pytest
from job import events
from server_features import need_postgres

from tests.harness import wait_for
from tests.harness.postgres import Database


def test_settings_of_the_database_change_nothing_and_reach_its_triggers(job):
    seen = {
        "statement_timeout": "50s",
        "lock_timeout": "40s",
        "synchronous_commit": "off",
        "enable_nestloop": "on",
        "enable_seqscan": "on",
    }
    if job.db.version >= 17:
        seen["transaction_timeout"] = "55s"
    awkward = {
        "client_encoding": "LATIN1",
        "default_transaction_isolation": "serializable",
        "exit_on_error": "on",
        "idle_in_transaction_session_timeout": "100ms",
    }
    settings = ", ".join(f"current_setting('{name}')" for name in seen)
    job.db.run(f"ALTER TABLE events ADD seen text[] DEFAULT ARRAY[{settings}]")
    for name, value in (seen | awkward).items():
        job.db.set_default(name, value)
    job.send(*events(range(30), pad="é日本"), {"id": "bad", "n": -1}, {"id": "30", "pad": "é日本"})
    job.start()
    wait_for(lambda: job.rows() == 31, "the rows", timeout=20)
    assert job.db.rows("SELECT DISTINCT pad, seen FROM events") == [("é日本", list(seen.values()))]
    assert list(job.reasons()) == [30]


def test_idle_session_timeout_is_no_outage(job):
    need_postgres(job.db, 14, "idle_session_timeout")
    job.db.set_default("idle_session_timeout", "500ms")
    worker = job.start()
    worker.await_log("reading")
    connected = """SELECT count(*) FROM pg_stat_activity
                   WHERE datname = current_database() AND application_name LIKE 'oncesink%'"""
    wait_for(lambda: job.db.one(connected) == 0, "the server to close the connection")
    job.send(*events(range(5)))
    job.await_rows(5)
    assert "retrying" not in worker.log


def note_durability(db):
    """Notes synchronous_commit as it is when a change to the ledger's positions commits."""
    db.run("""
        CREATE TABLE noted (setting text);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO noted VALUES (current_setting('synchronous_commit')); RETURN NULL; END $$;
        CREATE CONSTRAINT TRIGGER note AFTER UPDATE ON oncesink.partitions
            INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note()""")


@pytest.mark.parametrize(
    ("given", "used"), [("off", "on"), ("local", "on"), ("remote_apply", "remote_apply")]
)
def test_http_ledger_commits_synchronously(http_job, db, given, used):
    http_job.connector["ledger"] = {"url": db.url}
    db.run(http_job.command("ledger sql").stdout)
    note_durability(db)
    db.set_default("synchronous_commit", given)
    http_job.send(*events(range(3)))
    http_job.drain()
    assert db.column("SELECT DISTINCT setting FROM noted") == [used]


@pytest.mark.parametrize(("given", "used"), [("off", "local"), ("remote_write", "remote_write")])
def test_postgres_sink_keeps_a_stronger_setting(job, given, used):
    job.db.run(job.command("ledger sql").stdout)
    note_durability(job.db)
    job.db.set_default("synchronous_commit", given)
    job.drain()
    assert job.db.column("SELECT DISTINCT setting FROM noted") == [used]


def lazy_database(server):
    """One that keeps commits in memory for ten seconds, unless they say otherwise."""
    db = Database(server.address)
    db.run("ALTER SYSTEM SET wal_writer_delay = '10s'")
    db.run("SELECT pg_reload_conf()")
    db.set_default("synchronous_commit", "off")
    return db


def crash(server, db):
    db.disconnect()
    server.restart()


def test_plan_that_was_sent_survives_a_crash(http_job, own_postgres):
    db = lazy_database(own_postgres)
    http_job.connector["ledger"] = {"url": db.url}
    db.run(http_job.command("ledger sql").stdout)
    http_job.endpoint.respond = lambda _: 503
    http_job.send(*events(range(3)))
    worker = http_job.start()
    wait_for(lambda: http_job.requests, "a request")
    worker.kill()
    crash(own_postgres, db)
    assert db.column("SELECT plan <> '' FROM oncesink.partitions") == [True]


def test_offsets_in_kafka_are_not_ahead_after_a_crash(make_job, own_postgres):
    job = make_job(db=lazy_database(own_postgres))
    job.db.run(job.command("ledger sql").stdout)
    job.send(*events(range(3)))
    job.drain()
    crash(own_postgres, job.db)
    assert (job.kafka.group_offsets(job.group), job.rows()) == ({0: 3}, 3)


def mislead_planner(job):
    """Leaves statistics which say that all rows belong to another ledger."""
    for table, key in [
        ("dead_letters", "record_offset"),
        ("chunks", "id"),
        ("partitions", "partition"),
    ]:
        job.db.run(f"""
            ALTER TABLE oncesink.{table} SET (autovacuum_enabled = off);
            INSERT INTO oncesink.{table} SELECT (jsonb_populate_record(first,
                jsonb_build_object('ledger', 'other', '{key}', n))).*
            FROM (SELECT t AS first FROM oncesink.{table} t LIMIT 1) t, generate_series(1, 50) n;
            DELETE FROM oncesink.{table} WHERE ledger <> 'other'; ANALYZE oncesink.{table}""")
    job.db.run("DELETE FROM oncesink.connectors")
    job.connector["start"] = "earliest"


def test_flood_of_letters_is_read_in_one_pass(job):
    count = 3000
    job.connector["errors.max_consecutive"] = 10 * count
    job.db.run(job.command("ledger sql").stdout)
    job.db.run("ALTER TABLE oncesink.dead_letters SET (autovacuum_enabled = off)")
    job.send(*["{broken"] * count)
    job.drain()
    assert len(job.letters()) == count
    job.command("dead-letters purge", "--yes")

    statistics = """SELECT n_tup_del, seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables
                    WHERE relname = 'dead_letters'"""
    wait_for(lambda: job.db.rows(statistics)[0][0] == count, "the statistics")
    # Listing, counting, choosing and deleting each read a letter once.
    assert job.db.rows(statistics)[0][1] < 5 * count


def test_no_ledger_query_compares_each_row_with_each(make_job, own_postgres):
    partitions = 40
    job = make_job(db=Database(own_postgres.address), partitions=partitions)
    job.send(*events(["first"]), "{broken")
    job.drain()
    mislead_planner(job)
    job.db.set_default("session_preload_libraries", "auto_explain")
    job.db.set_default("auto_explain.log_min_duration", "0")
    job.db.set_default("auto_explain.log_analyze", "on")
    for partition in range(partitions):
        job.send(*events([partition]), "{broken", partition=partition)
    job.drain()
    job.drain()
    job.command("dead-letters purge", "--yes")

    plans = [p for p in (own_postgres.dir / "log").read_text().split("LOG:") if '"oncesink".' in p]
    assert any("chunks" in plan for plan in plans)
    for plan in plans:
        wasted = re.findall(r"Rows Removed by Join Filter: (\d+)", plan)
        assert sum(map(int, wasted)) <= partitions, plan

"""With several tasks, one scope is written over several connections."""

import subprocess

import pytest
from conftest import give_up
from job import Gate, events

from tests.harness import ROOT, unique, wait_for
from tests.harness.servers import Server

# Each insert also updates one of a few rows, in the order of the records.
HOT_ROWS = """
    CREATE TABLE totals AS SELECT generate_series(0, 2) AS id, 0 AS total;
    CREATE FUNCTION count_it() RETURNS trigger LANGUAGE plpgsql AS
        'BEGIN UPDATE totals SET total = total + 1 WHERE id = NEW.id::int % 3; RETURN NEW; END';
    CREATE TRIGGER count_it BEFORE INSERT ON events FOR EACH ROW EXECUTE FUNCTION count_it()"""


@pytest.fixture
def job(make_job):
    job = make_job(partitions=4)
    job.connector["tasks"] = 4
    return job


def sessions(job, condition):
    return job.db.one(
        "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()"
        f" AND application_name LIKE 'oncesink%%' AND {condition}"
    )


def hold_records_whose_n_is_0(job):
    gate = Gate(job.db)
    job.db.run("""DROP TRIGGER gate ON events;
                  CREATE TRIGGER gate BEFORE INSERT ON events FOR EACH ROW
                  WHEN (NEW.n <= 0) EXECUTE FUNCTION gate()""")
    return gate


def test_four_connections_write_one_topic_at_once(job):
    gate = Gate(job.db)
    worker = job.start()
    worker.await_log("reading")
    # A partition with more than one batch may take the second turn too, and the others then wait.
    job.send_with_copies(range(900))
    wait_for(lambda: sessions(job, "wait_event = 'advisory'") == 4, "four writers")
    assert sessions(job, "true") <= 5, "a fifth may be looking into the wait"
    gate.open()
    job.send_with_copies(range(900, 3000))
    job.await_read()
    job.assert_each_once(3000)


def test_later_batch_does_not_commit_before_its_turn(job):
    gate = hold_records_whose_n_is_0(job)
    job.start().await_log("reading")
    job.send({"id": "a", "n": 0})
    gate.await_writer()
    job.send({"id": "b", "n": 1}, partition=1)
    wait_for(lambda: sessions(job, "query LIKE '%%classid%%'"), "it to wait for its turn")
    assert job.ids() == []
    gate.open()
    job.await_read()
    assert job.ids() == ["a", "b"]


def test_copy_on_another_connection_takes_a_refused_originals_place(job):
    gate = hold_records_whose_n_is_0(job)
    job.start().await_log("reading")
    job.send({"id": "a", "n": -1})
    gate.await_writer()
    job.send({"id": "a", "n": 1}, {"id": "b", "n": 1}, partition=1)
    wait_for(lambda: sessions(job, "query LIKE '%%classid%%'"), "it to wait for its turn")
    gate.open()
    job.await_read()
    assert job.ids() == ["a", "b"]
    assert job.counts() == {"read": 3, "written": 2, "duplicates": 0, "filtered": 0, "rejected": 1}


def test_later_batch_gives_up_a_row_that_an_earlier_one_wants(job):
    """Postgres sees no deadlock here. It would end the wait before the worker's own bound does."""
    job.db.run("ALTER TABLE events ADD key int PRIMARY KEY")
    job.db.run("""
        CREATE FUNCTION gate() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            PERFORM pg_advisory_xact_lock_shared(1);
            SET LOCAL lock_timeout = '1s';
            RETURN NEW;
        END $$;
        CREATE TRIGGER gate BEFORE INSERT ON events FOR EACH ROW WHEN (NEW.n = 0)
        EXECUTE FUNCTION gate();
        SELECT pg_advisory_lock(1)""")
    job.sink["mode"] = "upsert"
    worker = job.start()
    worker.await_log("reading")
    job.send({"id": "a", "key": 7, "n": 0})
    wait_for(lambda: sessions(job, "wait_event = 'advisory'"), "the first to be held")
    job.send({"id": "b", "key": 7, "n": 1}, partition=1)
    wait_for(lambda: sessions(job, "query LIKE '%%classid%%'"), "the second to hold the row")
    job.db.run("SELECT pg_advisory_unlock(1)")
    job.await_read()
    assert job.ids() == ["b"]
    assert "retrying" not in worker.log


@pytest.mark.parametrize("on_reject", ["dead_letter", "stop"])
def test_child_finds_a_parent_that_an_earlier_batch_was_still_writing(job, on_reject):
    job.db.run("ALTER TABLE events ADD PRIMARY KEY (id), ADD parent text REFERENCES events")
    job.connector["errors.on_reject"] = on_reject
    gate = hold_records_whose_n_is_0(job)
    worker = job.start()
    worker.await_log("reading")
    job.send({"id": "parent", "n": 0})
    gate.await_writer()
    job.send({"id": "child", "n": 1, "parent": "parent"}, partition=1)
    wait_for(lambda: sessions(job, "query LIKE '%%classid%%'"), "it to wait for its turn")
    gate.open()
    job.await_read()
    assert job.ids() == ["child", "parent"]
    assert "retrying" not in worker.log


def test_refusal_that_holds_at_its_turn_costs_no_second_writing(job):
    job.db.run("ALTER TABLE events ADD place serial")
    gate = hold_records_whose_n_is_0(job)
    job.db.run("ALTER TABLE events ADD CHECK (n <> 13)")
    job.start().await_log("reading")
    job.send({"id": "a", "n": 0})
    gate.await_writer()
    job.send({"id": "b", "n": 1}, {"id": "c", "n": 13}, partition=1)
    wait_for(lambda: sessions(job, "query LIKE '%%classid%%'"), "it to wait for its turn")
    drawn = job.db.one("SELECT last_value FROM events_place_seq")
    gate.open()
    job.await_read()
    assert (job.ids(), list(job.reasons())) == (["a", "b"], [1])
    assert job.db.one("SELECT place FROM events WHERE id = 'b'") <= drawn


def test_connections_that_end_together_cost_no_retry_each(job):
    job.connector["tasks"] = 8
    worker = job.start()
    worker.await_log("reading")
    ended = job.db.column("""SELECT pid, pg_terminate_backend(pid) FROM pg_stat_activity
        WHERE datname = current_database() AND starts_with(application_name, 'oncesink')""")
    wait_for(lambda: sessions(job, f"pid = ANY(ARRAY{ended})") == 0, "the backends to end")
    job.send_with_copies(range(100))
    job.await_read()
    job.assert_each_once(100)
    assert 1 <= worker.log.count("retrying") <= 2


def test_hot_rows_neither_hang_nor_lose_order(job):
    job.db.run(f"ALTER TABLE events ADD place serial, ADD part int, ADD at int; {HOT_ROWS}")
    job.sink["columns"] = {"part": "partition", "at": "offset"}
    job.connector["batch.max_records"] = 50
    job.send_with_copies(range(3000))
    assert "retrying" not in job.drain().stderr
    job.assert_each_once(3000)
    assert job.db.column("SELECT total FROM totals") == [1000] * 3
    for partition in range(4):
        offsets = job.db.column("SELECT at FROM events WHERE part = %s ORDER BY place", [partition])
        assert offsets == sorted(offsets)


def test_connections_make_and_change_a_table_together(job):
    job.sink.update(table="made", create=True, on_unknown_field="add_column")
    for partition in range(4):
        ids = range(partition * 100, partition * 100 + 100)
        job.send(*events(ids, **{f"own{partition}": 1}), partition=partition)
    assert "retrying" not in job.drain().stderr
    counts = "SELECT count(*), count(own0), count(own1), count(own2), count(own3) FROM made"
    assert job.db.rows(counts) == [(400, 100, 100, 100, 100)]


def test_kills_in_mid_stream(job):
    job.connector["batch.max_records"] = 20
    count = job.kill_in_mid_stream(rounds=2, size=12_000)
    del job.connector["batch.max_records"]
    job.drain()
    job.assert_each_once(count)


def test_role_with_fewer_connections_than_tasks_writes_over_those_it_gets(job):
    role = unique("role")
    job.db.run(f"""CREATE ROLE {role} LOGIN CONNECTION LIMIT 4;
        GRANT CREATE ON DATABASE {job.db.name} TO {role}; GRANT INSERT ON events TO {role}""")
    job.sink["url"] = job.db.url_at(user=role)
    job.send_with_copies(range(3000))
    log = job.drain().stderr
    assert "tasks is 4, but the sink has refused a connection" in log
    assert "too many connections" in log and "retrying" not in log
    job.assert_each_once(3000)


@pytest.mark.slow
def test_pool_of_two_does_not_hang_four_tasks(job):
    if subprocess.run([ROOT / "tools/dev/pgbouncer.sh", "fetch"]).returncode != 0:
        give_up("needs PgBouncer")
    job.connector["batch.max_records"] = 50
    job.send_with_copies(range(20_000))
    with Server("pgbouncer") as pooler:
        pooler.start(str(job.db.port), "2")
        job.sink |= {"url": job.db.url_at(pooler.port), "timeout": "1h"}
        assert "retrying" not in job.drain().stderr
        job.assert_each_once(20_000)

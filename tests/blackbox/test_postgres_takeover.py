"""Which backends a worker ends to get on, and which it leaves alone."""

import contextlib

import psycopg
import pytest
from job import Gate, events

from tests.harness import unique, wait_for
from tests.harness.postgres import Database

LOCKED = "another session keeps the ledger's rows locked"


class Sessions(contextlib.ExitStack):
    """Open transactions beside a job that has run once. Some pass for those of its workers."""

    def __init__(self, job):
        super().__init__()
        self.job = job
        job.sink["timeout"] = "1h"
        job.db.run("ALTER TABLE events ALTER pad SET DEFAULT current_setting('application_name')")
        job.send(*events([0]))
        job.drain()
        self.tag = job.db.one("SELECT pad FROM events")
        job.send(*events([1]))

    def of_a_user(self, sql, name="psql"):
        session = psycopg.connect(self.job.sink["url"], application_name=name)
        self.callback(session.close)
        session.execute(sql)
        return session

    def of_a_worker(self, sql):
        return self.of_a_user(sql, self.tag)

    def of_a_released_worker(self):
        """Version 0.1.0 moves its positions under a savepoint, which makes xmax a MultiXact."""
        return self.of_a_worker("""SELECT FROM oncesink.partitions FOR UPDATE; SAVEPOINT stretch;
                                   UPDATE oncesink.partitions SET next_offset = 2""")

    def await_age(self, session):
        """Until it is past the time that a commit is given."""
        sql = "SELECT xact_start < now() - interval '3 s' FROM pg_stat_activity WHERE pid = %s"
        wait_for(lambda: self.job.db.one(sql, [session.info.backend_pid]), "an old transaction")

    def survivors(self, *sessions):
        alive = self.job.db.column("SELECT pid FROM pg_stat_activity")
        return [session for session in sessions if session.info.backend_pid in alive]


def await_takeover(job):
    job.start()
    wait_for(lambda: job.rows() == 2, "the takeover", timeout=30)


def test_released_worker_is_ended_over_the_last_free_connection(job):
    role = unique("role")
    job.db.run(f"""CREATE ROLE {role} LOGIN CONNECTION LIMIT 3;
        GRANT CREATE ON DATABASE {job.db.name} TO {role}; GRANT INSERT ON events TO {role}""")
    job.sink["url"] = job.db.url_at(user=role)
    with Sessions(job) as sessions:
        bystander = sessions.of_a_worker("SELECT txid_current()")
        frozen = sessions.of_a_released_worker()
        await_takeover(job)
        assert sessions.survivors(frozen, bystander) == [bystander]
    job.workers[0].kill()
    job.db.run(f"DROP OWNED BY {role}; DROP ROLE {role}")


def test_commit_makes_no_multixact(make_job, own_postgres):
    job = make_job(db=Database(own_postgres.address))
    job.send(*events(range(30)), {"id": "bad", "n": -1})
    job.drain()
    assert job.db.one("SELECT mxid_age('1')") == 0


@pytest.mark.slow
def test_transaction_with_the_number_of_the_multixact_is_left_alone(make_job, own_postgres):
    job = make_job(db=Database(own_postgres.address))
    with Sessions(job) as sessions:
        bystander = sessions.of_a_worker("SELECT")
        (xid,) = bystander.execute("SELECT txid_current()").fetchone()
        job.db.run(f"""CREATE TABLE spent AS SELECT 0 AS n; DO $$ BEGIN
            WHILE 1 + mxid_age('1') < {xid} LOOP
                PERFORM FROM spent FOR UPDATE;
                BEGIN UPDATE spent SET n = 0; EXCEPTION WHEN division_by_zero THEN END;
            END LOOP; END $$""")
        frozen = sessions.of_a_released_worker()
        assert job.db.one("SELECT xmax::text::int FROM oncesink.partitions") == xid
        sessions.await_age(frozen)
        job.sink["timeout"] = "1s"
        job.start().await_log(LOCKED)
        assert bystander in sessions.survivors(bystander)
        bystander.commit()
        wait_for(lambda: job.rows() == 2, "the takeover", timeout=30)


def test_users_lock_on_the_ledger_is_waited_for(job):
    with Sessions(job) as sessions:
        user = sessions.of_a_user("SELECT FROM oncesink.partitions FOR UPDATE")
        sessions.await_age(user)
        job.sink["timeout"] = "1s"
        job.start().await_log(LOCKED)
        user.commit()
        job.await_rows(2)


@pytest.mark.slow
def test_claims_that_wait_for_each_other_are_left_alone(job):
    with Sessions(job) as sessions:
        user = sessions.of_a_user("SELECT FROM oncesink.partitions FOR UPDATE")
        for _ in range(3):
            job.connector["group"] = unique("group")
            job.path = job.path.with_stem(job.connector["group"])
            job.start()
        wait_for(lambda: all("retrying" in worker.log for worker in job.workers), "three retries")
        log = "".join(worker.log for worker in job.workers)
        assert LOCKED in log and "terminating" not in log
        user.commit()


def test_commit_gets_past_a_frozen_workers_lock_on_the_table(job):
    """As when the frozen worker's partitions are to go to a worker that waits for its rows."""
    lock = "LOCK events IN SHARE MODE"
    with Sessions(job) as sessions:
        user = sessions.of_a_user(lock + "; SELECT pg_advisory_xact_lock(1)")
        frozen = sessions.of_a_worker(lock)
        bystander = sessions.of_a_worker("SELECT FROM events")
        slow = sessions.of_a_worker(lock)
        slow.pgconn.send_query(b"SELECT pg_advisory_xact_lock(1)")
        job.start()
        wait_for(lambda: not sessions.survivors(frozen), "the frozen backend to end", timeout=30)
        assert sessions.survivors(user, bystander, slow) == [user, bystander, slow]
    job.await_rows(2)


def test_statement_timeout_does_not_hide_the_owner(job):
    with Sessions(job) as sessions:
        sessions.of_a_worker("SELECT FROM oncesink.partitions FOR UPDATE")
        job.db.set_default("statement_timeout", "1s")
        await_takeover(job)


def test_ledger_delete_gets_past_a_frozen_worker(job):
    with Sessions(job) as sessions:
        sessions.of_a_worker("SELECT FROM oncesink.partitions FOR UPDATE")
        job.sink["timeout"] = "20s"
        job.command("ledger delete", "--yes")
        assert job.db.rows("TABLE oncesink.partitions") == []


def test_check_reports_a_frozen_workers_lock_and_leaves_it(job):
    job.db.run("ALTER TABLE events ADD at timestamptz DEFAULT now()")
    job.sink["on_unknown_field"] = "add_column"
    gate = Gate(job.db)
    job.send({"id": "1", "added": 1})
    worker = job.start()
    backend = gate.await_writer()
    worker.freeze()
    gate.open()
    assert "lock timeout" in job.command("check", status=1).stdout
    assert job.db.column("SELECT pid FROM pg_stat_activity WHERE pid = %s", [backend])

"""Outages, rights, failover, poolers and TLS."""

import os
import subprocess

import pytest
from certificates import make_certificates
from conftest import give_up
from job import Gate, events

from tests.harness import ROOT, unique, wait_for
from tests.harness.postgres import Database
from tests.harness.proxy import Proxy
from tests.harness.servers import Server


@pytest.fixture
def role(job):
    name = unique("role")
    job.db.run(f"CREATE ROLE {name} LOGIN; REVOKE ALL ON DATABASE {job.db.name} FROM PUBLIC")
    job.db.run(f"GRANT CONNECT ON DATABASE {job.db.name} TO {name}")
    job.sink["url"] = job.db.url_at(user=name)
    yield name
    job.close()
    job.db.run(f"DROP OWNED BY {name}; DROP ROLE {name}")


def set_up_ledger(job, role):
    job.connector["ledger.create"] = False
    job.db.run(job.command("ledger sql").stdout)
    job.db.run(f"GRANT INSERT ON events TO {role}")


def test_role_with_no_ddl_rights(job, role):
    assert "may not create the ledger's tables" in job.command("check", status=1).stdout
    job.connector["ledger.create"] = False
    assert f"oncesink ledger sql {job.path}" in job.refusal()
    job.db.run(job.command("ledger sql").stdout)
    assert 'GRANT INSERT ON "public"."events"' in job.command("check", status=1).stdout

    set_up_ledger(job, role)
    job.send(*events(range(50)), *events(range(50)))
    job.drain()
    job.assert_each_once(50)


def test_row_level_security(job, role):
    set_up_ledger(job, role)
    job.db.run(
        "ALTER TABLE events ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON events WITH CHECK (id <> '7')"
    )
    job.send(*events(range(50)))
    job.drain()
    assert job.rows() == 49
    assert "row-level security" in job.reasons()[7]


def test_revoked_right_is_an_outage(job, role):
    set_up_ledger(job, role)
    worker = job.start()
    worker.await_log("reading")
    job.db.run(f"REVOKE INSERT ON events FROM {role}")
    job.send(*events(range(50)))
    worker.await_log("permission denied.*retrying")
    job.db.run(f"GRANT INSERT ON events TO {role}")
    worker.await_log("recovered")
    job.await_read()
    job.assert_each_once(50)


def test_full_disk_is_an_outage(job):
    job.db.run("""
        CREATE SEQUENCE attempts;
        CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS
            $$ BEGIN RAISE 'no room, try %', nextval('attempts') USING ERRCODE = '53100'; END $$;
        CREATE TRIGGER no_room BEFORE INSERT ON events FOR EACH ROW EXECUTE FUNCTION no_room()""")
    job.connector["batch.max_records"] = 8
    job.send(*events(range(50)))
    worker = job.start()
    # By then the batch has shrunk to one record, which still is not to blame.
    worker.await_log("no room, try 6")
    job.db.run("DROP TRIGGER no_room ON events")
    job.await_read()
    job.assert_each_once(50)


def test_connection_that_hangs_while_it_holds_the_lock(job):
    gate = Gate(job.db)
    with Proxy(job.db.port) as proxy:
        job.sink.update(url=job.db.url_at(proxy.port), timeout="2s")
        job.send(*events(range(50)))
        worker = job.start()
        gate.await_writer()
        proxy.hang()
        gate.open()
        worker.await_log("no answer for 2s")
        job.await_read()
        job.assert_each_once(50)


def test_server_that_turns_read_only(make_job, own_postgres):
    job = make_job(db=Database(own_postgres.address))
    worker = job.start()
    worker.await_log("reading")
    job.db.run("ALTER SYSTEM SET default_transaction_read_only = on")
    job.db.run("SELECT pg_reload_conf()")
    wait_for(lambda: job.db.one("SHOW default_transaction_read_only") == "on", "the reload")
    job.send(*events(range(50)))
    worker.await_log("read-only.*retrying")
    job.db.run("ALTER SYSTEM RESET default_transaction_read_only")
    job.db.run("SELECT pg_reload_conf()")
    job.await_read()
    job.assert_each_once(50)


def test_promotion_of_a_lagging_replica(make_job, own_postgres):
    job = make_job(db=Database(own_postgres.address), partitions=2)
    with Server("postgres") as replica:
        replica.script("replicate", own_postgres.address)
        replica.start()
        hosts = f"127.0.0.1:{replica.port},127.0.0.1:{own_postgres.port}"
        job.sink["url"] = (
            f"jdbc:postgresql://{hosts}/{job.db.name}?user=postgres&targetServerType=primary"
        )
        job.send_with_copies(range(1000))
        worker = job.start()
        job.await_read()
        job.db.disconnect()
        job.db.url = job.db.url_at(replica.port)
        job.await_rows(1000)
        job.db.disconnect()
        replica.stop()

        job.send_with_copies(range(1000, 3000))
        job.await_read()
        own_postgres.crash()
        replica.start()
        assert job.rows() == 1000
        job.db.run("SELECT pg_promote()")
        job.send_with_copies(range(3000, 4000))
        job.await_read()
        job.assert_each_once(4000)
        assert worker.terminate() == 0


def test_pgbouncer_in_transaction_mode(make_job):
    if subprocess.run([ROOT / "tools/dev/pgbouncer.sh", "fetch"]).returncode != 0:
        give_up("needs PgBouncer")
    job = make_job(partitions=4)
    job.dedup["scope"] = "partition"
    with Server("pgbouncer") as pooler:
        pooler.start(str(job.db.port))
        job.sink["url"] = job.db.url_at(pooler.port)
        workers = [job.start(), job.start()]
        wait_for(lambda: len(set(job.owners()) - {None}) == 2, "two owners")
        job.send_with_copies(range(5000), same_partition=True)
        job.await_read()

        # One freezes inside its transaction, and the other must get past it through the pooler.
        gate = Gate(job.db)
        frozen = next(w for w in workers if w.process.pid == job.owners()[0])
        job.send({"id": "5000"})
        gate.await_writer()
        frozen.freeze()
        gate.open()
        job.await_read()
        frozen.thaw()
        job.send_with_copies(range(5001, 6000), same_partition=True)
        job.await_read()
        job.assert_each_once(6000)
        settings = subprocess.check_output(
            ["psql", job.sink["url"], "-Atc", "SHOW lock_timeout"], text=True
        )
        assert settings == "0\n"


def test_tls_with_host_name_verification(make_job, own_postgres):
    job = make_job(db=Database(own_postgres.address))
    data = own_postgres.dir / "data"
    make_certificates(data)
    for name in "server.crt", "server.key":
        os.chown(data / name, data.stat().st_uid, data.stat().st_gid)
    job.db.run("ALTER SYSTEM SET ssl = on")
    job.db.disconnect()
    own_postgres.stop()
    own_postgres.start()

    url = f"hostaddr=127.0.0.1 port={own_postgres.port} dbname={job.db.name} user=postgres sslmode=verify-full sslrootcert={data}/ca.crt"
    job.sink["url"] = url + " host=wrong.example"
    assert "does not match host name" in job.command("check", status=1).stdout
    job.sink["url"] = url + " host=localhost"
    for _ in range(2):
        job.send(*events(range(20_000), pad="x" * 100))
        job.drain()
    job.assert_each_once(20_000)


@pytest.mark.parametrize("mode", ["upsert", "update"])
def test_row_that_a_policy_shields_is_not_counted_as_written(job, role, mode):
    set_up_ledger(job, role)
    job.use_table("(k int PRIMARY KEY, v int, other int)", mode=mode)
    job.db.run(f"""INSERT INTO t VALUES (1, 0), (2, 0), (3, 0); GRANT ALL ON t TO {role};
        ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY see ON t FOR SELECT USING (true);
        CREATE POLICY change ON t USING (k <> 1)""")
    job.send_keyed((1, {"v": 5}), (2, {"v": 5}), (1, None), (3, None), (4, None))
    job.drain()
    assert job.db.rows("SELECT k, v FROM t ORDER BY k") == [(1, 0), (2, 5)]
    assert list(job.reasons()) == [0, 2]


def test_exhausted_sequence_is_an_outage(job):
    job.db.run("CREATE SEQUENCE s MAXVALUE 2; ALTER TABLE events ALTER n SET DEFAULT nextval('s')")
    job.send(*events(range(5)))
    job.start().await_log("reached maximum value.*retrying")
    job.db.run("ALTER SEQUENCE s NO MAXVALUE")
    job.await_read()
    job.assert_each_once(5)

"""Counters, lists and streams stay exact, whatever happens to workers and servers."""

import contextlib
import threading

import pytest
import redis
from certificates import make_certificates
from job import events

from tests.harness import wait_for
from tests.harness.proxy import Proxy
from tests.harness.servers import Server


@pytest.fixture
def job(redis_job):
    return redis_job


def test_repeated_kill(job):
    job.connector["batch.max_records"] = 5
    job.kill_in_mid_stream(4, 10_000)
    del job.connector["batch.max_records"]
    job.drain()
    job.assert_each_once(40_000)


def test_frozen_and_thawed_worker(job):
    job.connector["batch.max_records"] = 5
    job.send_with_copies(range(20_000))
    frozen = job.start()
    job.await_rows(100)
    frozen.freeze()
    assert job.rows() < 20_000
    del job.connector["batch.max_records"]
    job.drain()
    frozen.thaw()
    job.send_with_copies(range(20_000, 21_000))
    job.await_read()
    job.assert_each_once(21_000)


def test_lost_reply(job):
    with Proxy(job.server.port) as proxy:
        job.sink["url"] = f"redis://127.0.0.1:{proxy.port}"
        worker = job.start()
        for round in range(3):
            proxy.lose_reply_after(b"$5\r\nRPUSH\r\n")
            job.send_with_copies(range(round * 1000, (round + 1) * 1000))
            job.await_read()
            wait_for(lambda lost=round + 1: proxy.lost_replies == lost, "the reply to be lost")
        worker.await_log("the ledger will tell what was stored")
        job.assert_each_once(3000)


def test_lost_reply_to_a_transaction_of_sets(job):
    with Proxy(job.server.port) as proxy:
        job.use(url=f"redis://127.0.0.1:{proxy.port}", key="{{value.id}}")
        proxy.lose_reply_after(b"MSET", b"EXEC")
        job.send_with_copies(range(1000))
        assert "the ledger will tell" in job.drain().stderr
        assert job.counts()["written"] == len(job.data_keys()) == 1000


def test_restart_from_an_older_snapshot(job):
    job.send_with_copies(range(1000))
    worker = job.start()
    job.await_read()
    job.redis.save()
    job.send_with_copies(range(1000, 3000))
    job.await_read()
    job.server.crash()
    worker.await_log("retrying")
    job.server.start()
    job.await_read()
    job.assert_each_once(3000)


def test_restart_with_nothing_stops_the_connector(job):
    job.send_with_copies(range(10))
    worker = job.start()
    job.await_read()
    wait_for(lambda: job.kafka.group_offsets(job.group), "the mirror")
    job.server.crash()
    job.server.start()
    assert worker.wait() == 1
    assert "the sink has no ledger" in worker.log


@contextlib.contextmanager
def replica_of(job):
    job.redis.config_set("repl-diskless-sync-delay", 0)
    with Server("redis") as server:
        server.start("--replicaof", "127.0.0.1", str(job.server.port))
        client = redis.Redis(host="127.0.0.1", port=server.port)
        wait_for(lambda: client.info()["master_link_status"] == "up", "the replica")
        yield server, client


def test_promotion_of_a_lagging_replica(job):
    with replica_of(job) as (replica, client), Proxy(job.server.port) as address:
        job.sink["url"] = f"redis://127.0.0.1:{address.port}"
        job.send_with_copies(range(1000))
        worker = job.start()
        wait_for(lambda: client.llen("list") == 1000, "replication")
        # It stays a replica, but can no longer follow.
        client.config_set("masterauth", "wrong")
        client.client_kill_filter(_type="master")
        job.send_with_copies(range(1000, 3000))
        job.await_read()

        address.target = replica.port
        job.server.crash()
        job.attach(replica)
        worker.await_log("read-only replica")
        assert job.rows() == 1000
        client.replicaof("NO", "ONE")
        job.send_with_copies(range(3000, 4000))
        job.await_read()
        job.assert_each_once(4000)


def test_wait_replicas(job):
    job.sink.update(wait_replicas=1, timeout="1s")
    assert "has 0 replicas" in job.command("check").stdout
    job.send_with_copies(range(100))
    worker = job.start()
    worker.await_log("only 0 of 1 Redis replicas")
    assert job.rows() == 0
    with replica_of(job) as (_, client):
        wait_for(lambda: client.llen("list") == 100, "replication")
        job.await_read()
    job.assert_each_once(100)


@pytest.mark.parametrize("scripted", [True, False])
@pytest.mark.parametrize("policy", ["noeviction", "volatile-lru"])
def test_out_of_memory_is_an_outage_and_forgets_no_id(job, policy, scripted):
    if not scripted:
        job.use(key="{{value.id}}")
    job.redis.config_set("maxmemory-policy", policy)
    job.redis.config_set("maxmemory", job.redis.info()["used_memory"] + (2 << 20))
    job.connector["batch.max_records"] = 100
    job.send(*events(range(5000), pad="x" * 1000), *events(range(10)))
    worker = job.start()
    worker.await_log("OOM.*retrying")

    def stored():
        return job.rows() if scripted else len(job.data_keys())

    # A retry may still fit, so the two are compared only if nothing was stored in between.
    def snapshot():
        before, written = stored(), job.counts()["written"]
        return stored() == before and (written, before)

    written, held = wait_for(snapshot, "the writes to stop")
    assert written == held < 5000
    assert ("may be evicted early" in worker.log) == (policy == "volatile-lru")
    job.redis.config_set("maxmemory", 0)
    job.await_read()
    assert job.counts() == {
        "read": 5010,
        "written": 5000,
        "duplicates": 10,
        "filtered": 0,
        "rejected": 0,
    }
    assert len(job.ids() if scripted else job.data_keys()) == 5000


def test_flushed_scripts_and_dropped_connections(job):
    job.start()
    for round in range(5):
        job.send_with_copies(range(round * 1000, (round + 1) * 1000))
        job.redis.script_flush()
        job.redis.client_kill_filter(_type="normal", skipme=True)
        job.await_rows((round + 1) * 1000)
    job.await_read()
    job.assert_each_once(5000)


def test_busy_server(job):
    def hog():
        with contextlib.suppress(redis.ResponseError):
            redis.Redis(host="127.0.0.1", port=job.server.port).eval("while true do end", 0)

    job.redis.config_set("busy-reply-threshold", 10)
    worker = job.start()
    worker.await_log("reading")
    hogging = threading.Thread(target=hog, daemon=True)
    hogging.start()
    job.send_with_copies(range(100))
    worker.await_log("BUSY.*retrying")
    job.redis.script_kill()
    hogging.join(60)
    job.await_rows(100)
    job.await_read()
    job.assert_each_once(100)


def test_loading_server(job):
    job.send_with_copies(range(100))
    worker = job.start()
    job.await_read()
    job.redis.mset({f"filler-{i}": f"{i:0500}" for i in range(2000)})
    job.redis.config_set("rdbcompression", "no")
    job.redis.save()
    job.server.crash()
    job.send_with_copies(range(100, 200))
    job.server.start("--key-load-delay", "2000", "--loading-process-events-interval-bytes", "1024")
    job.await_read()
    assert "LOADING" in worker.log
    job.assert_each_once(200)


def test_failure_that_no_rehearsal_foresees_stops_the_connector_and_repeats_nothing(job):
    last = 2**64 - 1
    job.redis.xadd("stream", {"id": "full"}, id=f"{last}-{last}")
    job.send({"id": "0"})
    worker = job.start()
    assert worker.wait() == 1
    assert f"XADD of {job.topic}:0:0" in worker.log
    job.redis.execute_command(*worker.log.split("run in Redis: ")[1].split())
    job.drain()
    assert (job.redis.get("count"), job.rows()) == ("1", 1)


def test_evicting_policy_is_refused(job):
    job.redis.config_set("maxmemory-policy", "allkeys-lru")
    assert "may evict the ledger" in job.refusal()
    assert job.redis.dbsize() == 0


def test_cluster_is_refused(job):
    job.server.crash()
    # The default is 10,000 above the server's port, where a client's socket may be.
    bus_port = 11_000 + job.server.port % 4000
    job.server.start("--cluster-enabled", "yes", "--cluster-port", str(bus_port))
    assert "cluster mode" in job.refusal()
    assert "cluster mode" in job.command("check", status=1).stdout


def test_check_explains_persistence(job):
    assert "keeps no append-only file" in job.command("check").stdout
    job.redis.config_set("appendonly", "yes")
    assert "keeps an append-only file" in job.command("check").stdout
    assert job.redis.dbsize() == 0


def test_acl_user_and_database_number(job):
    rules = (
        "on >p@ss/word ~oncesink:* ~count ~list +@read +@write +@transaction +eval +info +select"
    )
    job.redis.execute_command("ACL", "SETUSER", "sink", *rules.split())
    job.sink["url"] = f"redis://sink:wrong@127.0.0.1:{job.server.port}/3"
    assert "WRONGPASS" in job.command("check", status=1).stdout
    job.sink["url"] = job.sink["url"].replace("wrong", "p%40ss%2Fword")
    assert "XADD stream" in job.command("check", status=1).stdout

    job.redis.execute_command("ACL", "SETUSER", "sink", "~stream")
    worker = job.start()
    worker.await_log("reading")
    job.redis.execute_command("ACL", "SETUSER", "sink", "-xadd")
    job.send_with_copies(range(100))
    worker.await_log("NOPERM.*retrying")
    job.redis.execute_command("ACL", "SETUSER", "sink", "+xadd")
    job.await_read()
    assert job.redis.dbsize() == 0
    job.redis = redis.Redis(host="127.0.0.1", port=job.server.port, db=3, decode_responses=True)
    job.assert_each_once(100)


def test_tls_verifies_the_host_and_presents_a_certificate(job):
    folder = job.server.dir
    make_certificates(folder)
    with Server("redis") as spare:
        spare.start()
        port = spare.port
    files = {
        "tls-cert-file": "server.crt",
        "tls-key-file": "server.key",
        "tls-ca-cert-file": "ca.crt",
    }
    job.redis.config_set(
        *(word for name, file in files.items() for word in (name, f"{folder}/{file}")),
        "tls-port",
        port,
    )

    job.sink["url"] = f"rediss://localhost:{port}"
    assert "certificate is refused" in job.command("check", status=1).stdout
    job.sink["tls"] = {"ca_file": f"{folder}/ca.crt"}
    assert "TLS" in job.command("check", status=1).stdout
    job.sink["tls"] |= {"cert_file": f"{folder}/client.crt", "key_file": f"{folder}/client.key"}
    job.send_with_copies(range(5000), pad="x" * 2000)
    job.drain()
    job.assert_each_once(5000)

    job.sink["url"] = f"rediss://127.0.0.1:{port}"
    assert "IP address mismatch" in job.command("check", status=1).stdout
    # A certificate of the same authority, for another name.
    job.redis.config_set(
        "tls-cert-file", f"{folder}/client.crt", "tls-key-file", f"{folder}/client.key"
    )
    job.sink["url"] = f"rediss://localhost:{port}"
    assert "hostname mismatch" in job.command("check", status=1).stdout


def test_expiry_and_repair_commands(job):
    job.dedup["ttl"] = "2s"
    job.send(*events(range(5)))
    job.start()
    job.await_rows(5)
    job.command("offsets reset", "--to", "3", "--partition", "0", "--redeliver", "--yes")
    job.await_rows(7)
    wait_for(lambda: not job.redis.keys("*:chunk*"), "the chunks to expire")
    assert job.ids() == ["0", "1", "2", "3", "3", "4", "4"]


@pytest.mark.parametrize("command", ["set", "incrby"])
def test_key_outside_the_acl_is_named(job, command):
    job.redis.execute_command(
        "ACL", "SETUSER", "sink", "on", "nopass", "~oncesink:*", "~user:*", "+@all"
    )
    job.use(user="sink", command=command, key="{{value.id}}")
    assert "note   with 0 for what a record would fill in" in job.command("check").stdout
    job.send(*events(["user:1", "other", "user:2"]))
    job.start().await_log(f'record {job.topic}:0:1 needs {command.upper()} on "other"')
    job.redis.execute_command("ACL", "SETUSER", "sink", "~other")
    job.await_read()
    assert (job.data_keys(), job.letters()) == (["other", "user:1", "user:2"], [])


def test_server_that_echoes_the_password(job):
    job.server.crash()
    job.server.start("--rename-command", "AUTH", "")
    job.sink["password"] = "swordfish"
    report = job.command("check", status=1).stdout
    assert "unknown command 'AUTH'" in report and "swordfish" not in report

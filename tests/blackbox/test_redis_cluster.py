"""Redis Cluster: each record takes effect once, or the connector says that it has not."""

import re
import signal

import pytest
from api import serve
from job import events
from redis_job import RedisClusterJob

from tests.harness import wait_for
from tests.harness.redis_nodes import RedisCluster

MAX = 2**63 - 1


@pytest.fixture
def job(redis_cluster_job):
    return redis_cluster_job


@pytest.fixture
def own_job(kafka, tmp_path):
    """Its cluster may be damaged."""
    with RedisCluster() as server:
        server.start()
        job = RedisClusterJob(kafka, server, tmp_path, partitions=3)
        yield job
        job.close()
        kafka.delete_matching(job.name)


def owner_of(job, key):
    return job.server.owner_of(job.server.slot_of(key))


def errors_of(job, kind):
    stats = [node.client.info("errorstats") for node in job.server.primaries()]
    return sum(node.get(f"errorstat_{kind}", {"count": 0})["count"] for node in stats)


def accept(job, message):
    (command,) = re.findall(r"run in Redis: (SADD \S+(?: \w{16})+)", message)[:1]
    job.redis.execute_command(*command.split())


def test_scattered_counters_are_exact_through_kills_and_keys_stay_as_written(job):
    job.sink["commands"].append({"command": "incrby", "key": "n:{{value.id}}"})
    job.connector["batch"] = {"max_records": 100}
    count = job.kill_in_mid_stream(rounds=3, size=1500)
    job.drain()
    job.assert_each_once(count)
    keys = [f"n:{id}" for id in range(count)]
    assert job.redis.mget_nonatomic(keys) == ["1"] * count
    assert job.data_keys() == sorted([*keys, "count", "list", "stream"])
    assert errors_of(job, "CROSSSLOT") == 0

    job.command("ledger delete", "--yes")
    assert sorted(job.redis.scan_iter(count=5000)) == job.data_keys()


def test_a_key_keeps_its_order_and_hash_tags_are_honoured(job):
    keys = ["{{{value.tag}}}:a", "x{}{{{value.tag}}}", "{{value.tag}}}{"]
    job.use(commands=[{"command": "rpush", "key": key, "value": "{{value.id}}"} for key in keys])
    job.send(*events(map(str, range(5000)), tag="é"))
    job.drain()
    for key in "{é}:a", "x{}{é}", "é}{":
        assert job.redis.lrange(key, 0, -1) == [str(id) for id in range(5000)]


@pytest.mark.parametrize("spans_slots", [False, True])
def test_a_refused_record_is_a_letter_and_takes_no_effect_in_any_slot(job, spans_slots):
    own = {"command": "incrby", "key": "n:{{value.k}}", "value": "{{value.n}}"}
    job.use(commands=[own, *[{"command": "incrby", "key": "count"}] * spans_slots])
    job.redis.rpush("n:list", "x")
    job.redis.set("n:full", MAX)
    bad = [{"id": "b", "k": "list", "n": 1}] * 2 + [{"id": "c", "k": "full", "n": 1}]
    job.send({"id": "a", "k": 1, "n": 5}, *bad, {"id": "c", "k": 1, "n": 2})
    job.drain()
    assert job.redis.get("n:1") == "7" and job.redis.get("count") == ("2" if spans_slots else None)
    reasons = job.reasons()
    assert reasons.keys() == {1, 2, 3} and "overflow" in reasons[3] and "n:list" in reasons[1]

    job.redis.delete("n:list")
    job.command("dead-letters replay", "--search", "list")
    job.drain()
    assert job.redis.get("n:list") == "1" and job.reasons().keys() == {3}


def test_a_record_that_takes_effect_in_part_stops_the_connector_and_is_not_repeated(job):
    job.redis.xadd("stream", {"id": "last"}, id=f"{2**64 - 1}-{2**64 - 1}")
    job.send(*events("aa"))
    for _ in range(2):
        refusal = job.command("run", status=1).stderr
        assert f"a part of record {job.topic}:0:0" in refusal
    assert "is not whole" in job.command("check", status=1).stdout
    job.redis.delete("stream")
    accept(job, refusal)
    job.send(*events("ab"))
    job.drain()
    assert job.redis.lrange("list", 0, -1) == ["a", "b"] and job.redis.get("count") == "2"


class HeldStep:
    """A worker whose stored step is applied in one slot, and waits for another that is half moved."""

    def __init__(self, job):
        self.job = job
        job.use(command="rpush", key="{{value.k}}", value="{{value.id}}")
        job.send(*events("a", k="held"))
        job.drain()
        self.slot = job.server.slot_of("held")
        self.move = job.server.begin_move(self.slot)
        job.server.move_keys(self.slot, *self.move, most=1)
        job.send(*events("b", k="held"), *events("c", k="list"))
        self.worker = job.start()
        job.await_rows(1)

    def end_move(self):
        self.job.server.end_move(self.slot, *self.move)

    def lists(self):
        return ["".join(self.job.redis.lrange(key, 0, -1)) for key in ("held", "list")]


def test_a_slot_that_is_half_moved_waits(own_job):
    held = HeldStep(own_job)
    held.worker.await_log("is being moved")
    assert errors_of(own_job, "TRYAGAIN") > 0
    held.end_move()
    own_job.await_read()
    assert held.lists() == ["ab", "c"]


def test_a_slot_whose_keys_have_all_moved_is_written_at_its_target(own_job):
    held = HeldStep(own_job)
    own_job.server.move_keys(held.slot, *held.move)
    own_job.await_read()
    assert errors_of(own_job, "ASK") > 0 and held.lists() == ["ab", "c"]


def test_a_worker_that_thaws_in_the_middle_of_a_step_changes_nothing(own_job):
    job, held = own_job, HeldStep(own_job)
    held.worker.freeze()
    held.end_move()
    successor = job.start()
    job.await_read()
    job.send(*events("d", k="held"))
    job.await_read()
    successor.terminate()
    held.worker.thaw()
    held.worker.await_log("reading", count=2)
    assert held.lists() == ["abd", "c"]


def test_a_step_in_doubt_needs_its_keys_and_holds_off_a_reset(own_job):
    job, held = own_job, HeldStep(own_job)
    held.worker.kill()
    held.end_move()
    flags = ["--yes", "--to", "earliest", "--keep-ids"]
    assert "could then do so twice" in job.command("offsets reset", *flags, status=1).stderr
    skip = job.command("offsets skip", "--record", f"{job.topic}:0:1", status=1)
    assert "could then do so twice" in skip.stderr
    job.sink["key"] = "new:{{value.k}}"
    assert "would now go to other keys" in job.refusal()
    job.sink["key"] = "{{value.k}}"
    job.drain()
    job.command("offsets reset", *flags)
    job.drain()
    assert held.lists() == ["ab", "c"]
    job.reset("--to", "earliest", "--redeliver")
    job.drain()
    assert held.lists() == ["abab", "cc"]


def test_slots_move_and_scripts_are_flushed_under_load(job):
    moves = [job.server.move_key_by_key]
    if job.server.has_atomic_moves():
        moves.append(job.server.move_atomically)
    job.start()
    with job.under_load() as sent:
        for key in "count", "list", "stream":
            for move in moves:
                job.await_rows(job.rows() + 1)
                move(job.server.slot_of(key))
                owner_of(job, key).run("SCRIPT", "FLUSH")
    job.await_read()
    job.assert_each_once(sent[0])


@pytest.mark.parametrize(
    "how", [signal.SIGKILL, None, pytest.param(signal.SIGSTOP, marks=pytest.mark.slow)]
)
def test_a_failover_of_the_only_node_that_the_config_names_loses_nothing(own_job, how):
    job = own_job
    primary = owner_of(job, "count")
    job.sink.update(url=f"redis://127.0.0.1:{primary.port}", wait_replicas=1)
    worker = job.start()
    with job.under_load() as sent:
        job.await_rows(1)
        job.server.fail_over(primary, how)
        if how == signal.SIGKILL:
            # The new primary has no replica yet, and only its peers can have named it.
            worker.await_log("only 0 of 1 replicas")
        job.server.start()
    job.await_read()
    job.attach(job.server)
    job.assert_each_once(sent[0])


def lose_writes(job, write):
    """The writes reach the primary of the counter, and not the replica that then takes over."""
    primary = owner_of(job, "count")
    replica = job.server.replica_of(primary)
    primary.run("WAIT", 1, 0)
    replica.signal(signal.SIGSTOP)
    primary.run("CLIENT", "KILL", "TYPE", "replica")
    write()
    primary.signal(signal.SIGKILL)
    replica.signal(signal.SIGCONT)
    replica.run("CLUSTER", "FAILOVER", "TAKEOVER")
    wait_for(replica.is_primary, "the failover")
    job.server.start()
    job.attach(job.server)


def test_a_confirmed_write_that_a_failover_loses_stops_even_a_quiet_connector(own_job):
    job = own_job
    job.use(command="incrby", key="count")
    assert "wait_replicas is 0" in job.command("check").stdout
    worker = job.start()
    job.send(*events("a"))
    job.await_read()
    lose_writes(job, lambda: (job.send(*events("b")), job.await_read()))
    assert worker.wait() == 1 and f"has lost 1 step of {job.topic}:0" in worker.log
    job.send(*events("c"))
    assert "has lost" in job.refusal() and "has lost" in job.command("check", status=1).stdout
    assert job.redis.get("count") == "1"

    accept(job, worker.log)
    job.drain()
    assert job.redis.get("count") == "2"

    # This loss looks just like the one that was accepted.
    (marker,) = job.redis.scan_iter("*:marker:*", count=5000)
    job.redis.hset(marker, job.redis.hkeys(marker)[0], "1 1")
    job.send(*events("d"))
    assert "has lost 1 step" in job.refusal()


def test_a_node_that_restarts_empty_stops_a_quiet_connector_which_names_each_partition(own_job):
    job = own_job
    job.use(command="incrby", key="count")
    for partition in 0, 1:
        job.send(*events([partition]), partition=partition)
    worker = job.start()
    job.await_read()
    worker.freeze()
    job.server.restart()
    worker.thaw()
    assert worker.wait() == 1
    assert all(f"has lost 1 step of {job.topic}:{n}" in worker.log for n in (0, 1))


def test_records_that_took_effect_past_a_halt_hold_off_a_reset(job):
    job.use(command="incrby", key="n:{{value.k}}")
    job.connector["errors"] = {"max_consecutive": 2}
    job.redis.rpush("n:list", "x")
    job.send(*events("a", k=1), *events("bc", k="list"), *events("d", k=1))
    assert "2 records in a row" in job.refusal() and job.redis.get("n:1") == "2"
    flags = ["--yes", "--to", "earliest", "--keep-ids"]
    assert f"{job.topic}:0:3 may have" in job.command("offsets reset", *flags, status=1).stderr
    job.redis.delete("n:list")
    job.drain()
    assert job.redis.mget_nonatomic("n:1", "n:list") == ["2", "2"]


def test_a_write_that_no_replica_has_confirmed_is_made_again(own_job):
    job = own_job
    job.use(command="incrby", key="count", wait_replicas=1)
    worker = job.start()
    job.send(*events("a"))
    job.await_read()
    lose_writes(job, lambda: (job.send(*events("b")), worker.await_log("only 0 of 1 replicas")))
    job.await_read()
    assert job.redis.get("count") == "2"


@pytest.mark.slow
def test_nodes_restart_while_the_topic_is_quiet(own_job):
    job = own_job
    job.server.crash()
    durable = ("--appendonly", "yes", "--appendfsync", "always")
    job.server.start(*durable)
    job.start()
    job.send(*events("ab"))
    job.await_read()
    job.server.restart(*durable)
    job.send(*events("bc"))
    job.await_read()
    job.attach(job.server)
    assert job.ids() == ["a", "b", "c"]


def test_verify_reads_every_primary(job, db):
    job.use(command="set", key="k:{{value.id}}")
    job.connector["ledger"] = {"url": db.url}
    job.send(*events(range(100)))
    job.drain()
    assert job.findings() == {}
    job.redis.delete("k:1")
    job.redis.set("k:2", "changed")
    assert job.findings(1) == {"missing": 1, "different": 1}
    move = job.server.begin_move(7)
    assert "slots have moved" in job.command("verify", status=1).stderr
    job.server.end_move(7, *move)


def test_the_documented_acl_is_enough_and_a_list_of_urls_hides_its_passwords(own_job):
    job = own_job
    rights = "+@read +@write +eval +evalsha +info +wait +asking +cluster|slots +cluster|nodes"
    for node in job.server.nodes:
        node.run("ACL", "SETUSER", "w", "on", ">pl,anted", "~oncesink:*", "~k:*", *rights.split())
    urls = [f"redis://w:pl,anted@127.0.0.1:{node.port}" for node in job.server.nodes[:2]]
    job.use(url=urls, command="set", key="k:{{value.id}}", wait_replicas=1)
    job.server.nodes[0].signal(signal.SIGKILL)
    job.server.start()
    job.server.nodes[0].run(
        "ACL", "SETUSER", "w", "on", ">pl,anted", "~oncesink:*", "~k:*", *rights.split()
    )
    job.send(*events("aab"))
    api = serve(job)
    job.await_read()
    assert job.data_keys() == ["k:a", "k:b"] and job.findings() == {}
    assert "anted" not in str(api.get(f"/connectors/{job.name}")) + api.worker.log


def test_check_names_what_is_wrong(job, redis_job):
    del job.sink["cluster"]
    job.sink["url"] = job.server.address.split(",")[0]
    assert "set sink.cluster to true" in job.command("check", status=1).stdout
    job.use(url=redis_job.server.address)
    assert "remove sink.cluster" in job.command("check", status=1).stdout
    job.use(url=job.server.address + "/2")
    assert "a cluster has only 0" in job.command("check", status=2).stderr

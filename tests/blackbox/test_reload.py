"""SIGHUP, and what is known of a connector that is not running."""

import json
import re
import signal
import socket
import time

from api import serve
from job import events

from tests.harness import wait_for
from tests.harness.kafka import Sender


def hang_up(worker, pattern):
    before = len(re.findall(pattern, worker.log))
    worker.process.send_signal(signal.SIGHUP)
    worker.await_log(pattern, before + 1)


def test_only_the_connectors_that_changed_restart(job, tmp_path):
    pad = tmp_path / "pad"
    pad.write_text("first")
    other = job.connector | {"name": job.name + "-other", "sink": job.sink | {"table": "others"}}
    job.db.run("CREATE TABLE others (id text, pad text)")
    job.worker_keys["connectors"] = connectors = [job.connector]
    worker = job.start()
    worker.await_log("reading")

    connectors.append(other)
    job.file()
    hang_up(worker, f"{other['name']} is new")
    job.send(*events("a"))
    wait_for(lambda: job.db.column("SELECT id FROM others") == ["a"], "the new connector")

    other["transform"] = [{"type": "set", "fields": {"value.pad": f"${{file:{pad}}}"}}]
    connectors[0] = dict(reversed(job.connector.items()))
    job.file()
    hang_up(worker, f": {other['name']} has changed\n")
    pad.write_text("second")
    hang_up(worker, f": {other['name']} has changed\n")
    hang_up(worker, "no connector has changed")
    wait_for(
        lambda: (
            worker.log.rindex(f"{other['name']}: starting")
            > worker.log.rindex(f"{other['name']} has changed")
        ),
        "the restart",
    )
    job.send(*events("b"))
    wait_for(
        lambda: job.db.column("SELECT pad FROM others ORDER BY id") == [None, "second"],
        "the new value",
    )

    connectors.pop()
    job.file()
    hang_up(worker, "deleted; its ledger stays")
    job.send(*events("c"))
    job.await_rows(3)
    assert worker.log.count(f"{job.name}: starting") == 1
    assert job.db.one("SELECT count(*) FROM others") == 2 and worker.terminate() == 0


def test_a_bad_file_is_logged_and_changes_nothing(job):
    api = serve(job)
    worker = api.worker
    worker.await_log("reading")
    good = job.path.read_text()
    typos = {'"ttl"': '"tll"', '"events"': '"evens"', '"value.id"': '"value.n"'}
    for text in "{", *(good.replace(*typo) for typo in typos.items()):
        job.path.write_text(text)
        hang_up(worker, "is not reloaded, and nothing changes")
    job.path.unlink()
    hang_up(worker, "is not reloaded, and nothing changes")
    assert 'did you mean "ttl"' in worker.log and "evens does not exist" in worker.log
    job.worker_keys["api"]["token"] = "open-sesame"
    job.file()
    hang_up(worker, "only when the worker is started again")
    job.send(*events("a"))
    job.await_rows(1)
    assert worker.log.count("starting") == 1 and api.states(job.name) == ["RUNNING"] * 2


def test_a_reload_mends_a_connector_that_has_failed(job):
    job.sink["table"] = "misspelt"
    api = serve(job)
    api.await_state("failed")
    job.sink["table"] = "events"
    job.file()
    hang_up(api.worker, "has changed")
    api.await_state("running")


def state(job):
    status = json.loads(job.command("status", "--json").stdout)
    return status["state"], status["reason"]


def test_status_shows_that_a_connector_has_stopped_and_why(any_job):
    job = any_job
    job.connector["errors"] = {"on_reject": "stop"}
    job.send(*events("a"), "not json")
    job.refusal()
    kind, reason = state(job)
    assert kind == "stopped" and f"{job.topic}:0:1 was rejected" in reason
    assert re.search(r": stopped at 20\S+Z: record ", job.command("status").stdout)
    job.command("offsets skip", "--record", f"{job.topic}:0:1")
    worker = job.start()
    wait_for(lambda: state(job) == ("running", None), "the note to go")
    worker.terminate()
    assert state(job) == ("not running", None)


def test_status_shows_why_a_connector_stopped_before_it_had_a_lease(job):
    job.sink["table"] = "misspelt"
    job.send(*events("a"))
    job.refusal()
    assert "cannot start: table misspelt does not exist" in job.command("status").stdout
    job.sink["table"] = "events"
    job.drain()
    job.dedup["id"] = "value.other"
    assert "dedup.id is not the one" in state(job)[1]
    job.dedup["id"] = "value.id"
    job.db.run("DROP TABLE events")
    assert job.start().wait() == 1
    assert "events does not exist" in state(job)[1]
    assert job.kafka.group_offsets(job.group) == {0: 1}


def test_lag_is_known_while_paused_also_of_a_new_partition(job):
    api = serve(job)
    api.await_state("running")
    api.call("PUT", f"/connectors/{job.name}/pause", status=202)
    api.await_state("paused")
    job.send(*events(range(5)), timestamp=int(time.time() * 1000) - 600_000)
    job.kafka.grow(job.topic, 2)
    sender = Sender(job.kafka.bootstrap)
    for event in events(range(5, 8)):
        sender.send(job.topic, event, partition=1)
    sender.flush()
    wait_for(lambda: api.metric("lag_records") == 8, "the lag")
    assert 600 <= api.metric("lag_seconds") < 700
    assert [(p["lag"], p["note"]) for p in job.status()] == [(5, None), (3, "not read yet")]


def test_lag_is_known_when_it_has_failed_before_its_first_commit(job):
    job.sink["table"] = "misspelt"
    job.send(*events(range(4)))
    api = serve(job)
    api.await_state("failed")
    wait_for(lambda: api.metric("lag_records") == 4, "the lag")


def test_a_paused_cluster_counts_its_lag_once(job, cluster):
    apis = [cluster.start(), cluster.start()]
    cluster.create(apis[0], initial_state="PAUSED")
    job.send(*events(range(4)))
    wait_for(lambda: {api.metric("lag_records") for api in apis} == {0, 4}, "the lag")


def test_slow_clients_cannot_hold_every_connection(job):
    api = serve(job)
    host, port = api.url.removeprefix("http://").split(":")
    slow = [socket.create_connection((host, int(port))) for _ in range(100)]
    for i, client in enumerate(slow):
        client.sendall(
            b"GET /healthz HTTP/1.1\r\nX: "
            if i % 2
            else b"POST /connectors HTTP/1.1\r\nContent-Length: 99999\r\n\r\n"
        )

    def all_are_cut_off():
        for client in list(slow):
            try:
                client.sendall(b"x")
            except OSError:
                slow.remove(client)
                client.close()
        return not slow

    wait_for(all_are_cut_off, "the slow clients to be cut off")
    assert api.get("/healthz") == "ok\n"


def test_a_new_connection_has_longer_to_begin_than_a_used_one_may_idle(job):
    host, port = serve(job).url.removeprefix("http://").split(":")

    def ask_and_await_the_close(client):
        with client, client.makefile("rb") as answer:
            client.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
            return answer.read()

    late = socket.create_connection((host, int(port)))
    for _ in range(2):
        assert ask_and_await_the_close(socket.create_connection((host, int(port)))).endswith(
            b"ok\n"
        )
    assert ask_and_await_the_close(late).endswith(b"ok\n")

"""Changes that meet each other, and the ledgers that deleted connectors leave."""

import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from subprocess import PIPE

import pytest
import requests
from job import events

from tests.harness import unique


def at_once(*calls):
    """Each call is an Api, a method, a path, a body and headers. Returns the answers."""
    barrier = threading.Barrier(len(calls))

    def send(call):
        api, method, path, body, headers = call
        with requests.Session() as session:
            session.trust_env = False
            barrier.wait()
            return session.request(method, api.url + path, json=body, headers=headers, timeout=70)

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(send, calls))


@pytest.fixture
def apis(cluster):
    """Two of the three requests go to one worker."""
    first, second = cluster.start(), cluster.start()
    return first, second, first


def test_of_several_who_create_one_name_one_succeeds(apis, job):
    for _ in range(5):
        name = unique("orders")
        bodies = [
            {"name": name, "config": job.connector | {"name": name, "tasks": n}}
            | {"initial_state": "STOPPED"}
            for n in (1, 2, 3)
        ]
        answers = at_once(
            *((api, "POST", "/connectors", b, {}) for api, b in zip(apis, bodies, strict=True))
        )
        statuses = [answer.status_code for answer in answers]
        assert sorted(statuses) == [201, 409, 409]
        assert apis[1].get(f"/connectors/{name}/config")["tasks"] == str(statuses.index(201) + 1)


def test_two_new_connectors_cannot_both_take_one_ledger(apis, job):
    config = job.connector | {"name": None, "ledger.name": "shared"}
    bodies = [{"name": f"c{n}", "config": config, "initial_state": "STOPPED"} for n in range(3)]
    answers = at_once(
        *((api, "POST", "/connectors", b, {}) for api, b in zip(apis, bodies, strict=True))
    )
    assert sorted(answer.status_code for answer in answers) == [201, 400, 400]


def test_changes_that_overlap_are_refused_and_not_overwritten(apis, cluster, job):
    cluster.create(apis[0], initial_state="STOPPED")
    path, refused = f"/connectors/{job.name}/config", 0
    for round in range(10):
        sizes = [100 + 3 * round + n for n in range(3)]
        configs = [job.connector | {"batch.max_records": size} for size in sizes]
        answers = at_once(
            *((api, "PUT", path, c, {}) for api, c in zip(apis, configs, strict=True))
        )
        stored = {s for s, answer in zip(sizes, answers, strict=True) if answer.status_code == 200}
        assert int(apis[1].get(path)["batch.max_records"]) in stored
        for answer in answers:
            assert answer.status_code == 200 or "at the same moment" in answer.json()["message"]
        refused += [answer.status_code for answer in answers].count(409)
    assert refused >= 10


def test_if_match_lets_only_one_of_those_who_read_a_config_change_it(apis, cluster, job):
    job.sink["password"] = "first"
    cluster.create(apis[0], initial_state="STOPPED")
    path = f"/connectors/{job.name}/config"
    for round in range(5):
        read = apis[1].request("GET", path)
        tag = {"If-Match": read.headers["ETag"]}
        # Nothing that is shown differs between these.
        configs = [read.json() | {"sink.password": f"secret-{round}-{n}"} for n in range(3)]
        answers = at_once(*((a, "PUT", path, c, tag) for a, c in zip(apis, configs, strict=True)))
        assert sorted(answer.status_code for answer in answers) == [200, 412, 412]

    assert "If-Match" in apis[0].refusal(
        "DELETE", f"/connectors/{job.name}", status=412, headers=tag
    )
    current = apis[0].request("GET", path).headers["ETag"]
    for n, spelling in enumerate(("{}", 'W/"{}"', '"other", "{}"', "*"), start=2):
        headers = {"If-Match": spelling.format(current.strip('"'))}
        answer = apis[0].request("PUT", path, json=read.json() | {"tasks": n}, headers=headers)
        assert answer.status_code == 200, answer.text
        current = answer.headers["ETag"]


def deliver_and_delete(cluster, job):
    api = cluster.start()
    cluster.create(api)
    job.send(*events("01"))
    job.await_rows(2)
    assert "delete the connector first" in api.refusal("DELETE", f"/connectors/{job.name}/ledger")
    api.call("DELETE", f"/connectors/{job.name}", status=204)
    return api


def ledgers(job):
    return job.db.column("SELECT DISTINCT ledger FROM oncesink.partitions ORDER BY 1")


@pytest.mark.parametrize("way", ["command", "route"])
def test_the_ledger_of_a_deleted_connector_is_removed(cluster, job, way):
    api = deliver_and_delete(cluster, job)
    route, flags = f"/connectors/{job.name}/ledger", ("--connector", job.name)
    assert "it was deleted" in job.command("status", *flags, status=2).stderr
    job.command("ledger delete", *flags, "--dry-run")
    assert ledgers(job) == [job.name]
    if way == "command":
        job.command("ledger delete", *flags, "--yes")
    else:
        api.call("DELETE", route, status=204)
    assert ledgers(job) == [] and job.rows() == 2
    assert "there is no connector" in api.refusal("DELETE", route, status=404)


def test_a_connector_that_is_made_again_while_the_command_asks_keeps_its_ledger(cluster, job):
    api = deliver_and_delete(cluster, job)
    call = [*job.program, "ledger", "delete", job.file(), "--connector", job.name]
    with subprocess.Popen(call, stdin=PIPE, stdout=PIPE, stderr=PIPE, text=True) as command:
        assert "will lose the positions" in command.stdout.readline()
        cluster.create(api, initial_state="STOPPED")
        assert "has just been made again" in command.communicate("y\n", timeout=60)[1]
    assert ledgers(job) == [job.name]


@pytest.mark.parametrize("when", ["at once", "later"])
def test_a_deleted_connectors_config_can_be_erased_from_the_topic(cluster, job, when):
    job.sink["password"] = "in-plain-text"
    api, path = cluster.start(), f"/connectors/{job.name}"
    cluster.create(api, initial_state="STOPPED")

    def is_kept():
        newest = {record.key(): record.value() for record in job.kafka.read(cluster.topic)}
        return any(b"in-plain-text" in (value or b"") for value in newest.values())

    if when == "later":
        api.call("DELETE", path, status=204)
    assert is_kept()
    api.call("DELETE", f"{path}?forget=true", status=204)
    assert not is_kept()
    api.refusal("DELETE", f"{path}?forget=true", status=404)


def test_a_ledger_that_another_connector_has_taken_over_stays(cluster, job):
    api = deliver_and_delete(cluster, job)
    heir = job.connector | {"name": "heir", "ledger.name": job.name}
    api.call("POST", "/connectors", {"config": heir, "initial_state": "STOPPED"}, 201)
    assert "connector heir has the same" in api.refusal("DELETE", f"/connectors/{job.name}/ledger")
    job.command("ledger delete", "--connector", job.name, "--yes", status=1)
    assert ledgers(job) == [job.name]


def test_the_ledger_of_a_connector_that_has_left_the_file_is_removed(make_job):
    gone, job = make_job(), make_job()
    for each in gone, job:
        each.send(*events("0"))
        each.drain()
    assert "--name" in job.command("ledger delete", "--connector", gone.name, status=2).stderr
    refusal = job.command("ledger delete", "--name", job.name, "--yes", status=2).stderr
    assert f"the ledger of connector {job.name}" in refusal
    worker = gone.start()
    worker.await_log("taking over took")
    refusal = job.command("ledger delete", "--name", gone.name, "--yes", status=1).stderr
    assert "still has members" in refusal
    worker.terminate()
    job.command("ledger delete", "--name", gone.name, "--yes")
    assert ledgers(job) == [job.name]
    assert "check the name" in job.command("ledger delete", "--name", gone.name, status=1).stderr

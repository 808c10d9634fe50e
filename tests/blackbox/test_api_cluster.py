"""Kafka Connect's REST API, across the workers of a cluster."""

import json

import pytest
from api import Api
from job import events
from kafka_connect import KafkaConnect
from requests import HTTPError

from tests.harness import wait_for
from tests.harness.worker import Worker

PLUGIN = "oncesink.PostgresSink"


def flat_config(job):
    return {
        "connector.class": PLUGIN,
        "topics": job.topic,
        "tasks.max": "1",
        "dedup.id": "value.id",
        "dedup.ttl": "1h",
        "filter": '[{"field": "value.id", "exists": true}]',
        "sink.url": "${env:SINK_URL}",
        "sink.table": "events",
        "sink.mode": "insert",
    }


def test_a_client_of_kafka_connect_manages_a_connector_across_two_workers(
    cluster, job, monkeypatch
):
    monkeypatch.setenv("SINK_URL", job.db.url)
    cluster.file["api"]["token"] = "open-sesame"
    apis = cluster.start(), cluster.start()
    first, second = (KafkaConnect(api.url, auth="anyone:open-sesame") for api in apis)
    config = flat_config(job)

    assert (
        first.get_cluster_info()["kafka_cluster_id"]
        == job.kafka.admin.list_topics(timeout=30).cluster_id
    )
    assert PLUGIN in [plugin["class"] for plugin in first.list_connector_plugins()]
    assert first.validate_connector_config(PLUGIN, config | {"name": job.name})["error_count"] == 0
    wrong = first.validate_connector_config(
        PLUGIN, config | {"name": job.name, "dedup.ttl": "soon"}
    )
    assert [entry["value"]["name"] for entry in wrong["configs"] if entry["value"]["errors"]] == [
        "dedup.ttl"
    ]

    assert first.create_connector({"name": job.name, "config": config})["type"] == "sink"
    assert second.list_connectors() == [job.name]
    assert second.get_connector_config(job.name)["sink.url"] == "${env:SINK_URL}"
    with pytest.raises(HTTPError, match="409"):
        second.create_connector({"name": job.name, "config": config})
    for api in apis:
        api.await_states(job.name, "RUNNING", "RUNNING", "RUNNING")
    tasks = second.get_connector_status(job.name)["tasks"]
    assert [task["id"] for task in tasks] == [0, 1]
    assert {task["worker_id"].split(":")[1] for task in tasks} == {
        api.url.split(":")[2] for api in apis
    }
    job.send(*events("012"))
    job.await_rows(3)

    second.pause_connector(job.name)
    apis[0].await_states(job.name, "PAUSED", "PAUSED", "PAUSED")
    job.send(*events("234"))
    assert job.kafka.group_members(job.group) == [] and job.rows() == 3
    first.resume_connector(job.name)
    job.await_rows(5)

    starts = [api.worker.log.count(": starting") for api in apis]
    assert (
        second.restart_connector(job.name, include_tasks=True)["connector"]["state"] == "RESTARTING"
    )
    for api, count in zip(apis, starts, strict=True):
        api.worker.await_log(": starting", count + 1)
    job.send(*events("45"))
    job.await_read()
    job.assert_each_once(6)

    first.delete_connector(job.name)
    assert second.list_connectors() == []
    for api in apis:
        api.worker.await_log("deleted; its ledger stays")
    assert job.kafka.group_members(job.group) == []


def test_connectors_and_their_pauses_outlive_every_worker(cluster, job):
    api = cluster.start()
    cluster.create(api, initial_state="PAUSED")
    api.await_states(job.name, "PAUSED", "PAUSED")
    assert api.worker.terminate() == 0

    job.send(*events("01"))
    api = cluster.start()
    api.await_states(job.name, "PAUSED", "PAUSED")
    assert job.status() == []
    api.call("PUT", f"/connectors/{job.name}/resume", status=202)
    job.await_rows(2)
    api.worker.kill()

    job.send(*events("12"))
    assert "written 3" in job.drain().stdout
    assert job.name in job.command("status", "--connector", job.name).stdout


def test_a_changed_config_reaches_every_worker(cluster, job):
    first, second = cluster.start(), cluster.start()
    job.connector["filter"] = [{"field": "value.n", "equals": 1}]
    path = f"/connectors/{job.name}/config"
    first.call("PUT", path, job.connector, 201)
    job.send({"id": "a", "n": 1}, {"id": "b", "n": 2})
    job.await_read()
    # A worker that has not begun yet would go straight to the new config.
    for api in first, second:
        api.worker.await_log(": starting")

    config = second.get(path)
    assert all(isinstance(value, str) for value in config.values())
    config["filter"] = config["filter"].replace("1", "2")
    second.call("PUT", path, config)
    for api in first, second:
        api.worker.await_log(": starting", 2)
    job.send({"id": "c", "n": 1}, {"id": "d", "n": 2})
    job.await_read()
    assert job.ids() == ["a", "d"]


@pytest.mark.parametrize("unset", ["__TOPICS_REGEX_PLACEHOLDER", ""])
def test_what_a_console_sends_for_no_pattern_leaves_the_pattern(cluster, job, unset):
    job.connector["topics_regex"] = job.connector.pop("topics")[0]
    api, path = cluster.start(), f"/connectors/{job.name}/config"
    config = cluster.create(api)["config"]
    # Redpanda Console adds its placeholder when it finds neither topics nor topics.regex.
    assert api.call("PUT", path, config | {"topics.regex": unset})["config"] == config
    assert api.call("PUT", path, config | {"topics.regex": unset, "topics": ""})["config"] == config
    del config["topics_regex"]
    assert "exactly one of" in api.refusal("PUT", path, config | {"topics.regex": unset})


def test_a_reference_inside_a_variable_of_a_sent_config_is_warned_of(cluster, job, monkeypatch):
    monkeypatch.setenv("SINK_PASSWORD", "a-${file:/run/secrets/db}")
    job.sink["password"] = "${env:SINK_PASSWORD}"
    cluster.create(api := cluster.start())
    api.worker.await_log("sink.password: .* references inside a variable are not resolved")


def test_status_tells_where_a_connector_has_failed_and_forgets_a_worker_that_has_left(
    cluster, job, monkeypatch
):
    lacking = cluster.start()
    monkeypatch.setenv("SINK_URL", job.db.url)
    having = cluster.start()
    having.call("PUT", f"/connectors/{job.name}/config", flat_config(job), 201)
    wait_for(
        lambda: sorted(having.states(job.name)) == ["FAILED", "FAILED", "RUNNING"], "the failure"
    )
    assert (
        "SINK_URL is not set" in having.get(f"/connectors/{job.name}/status")["connector"]["trace"]
    )

    having.call("POST", f"/connectors/{job.name}/restart?onlyFailed=true", status=202)
    lacking.worker.await_log("SINK_URL is not set", 2)
    assert having.worker.log.count(": starting") == 1
    assert lacking.worker.terminate() == 1
    having.await_states(job.name, "RUNNING", "RUNNING")


def test_a_task_is_restarted_on_its_worker_only(cluster, job):
    apis = cluster.start(), cluster.start()
    cluster.create(apis[0])
    apis[0].await_states(job.name, "RUNNING", "RUNNING", "RUNNING")
    port = apis[0].get(f"/connectors/{job.name}/tasks/1/status")["worker_id"].split(":")[1]
    other, chosen = sorted(apis, key=lambda api: api.url.endswith(port))
    other.call("POST", f"/connectors/{job.name}/tasks/1/restart", status=204)
    chosen.worker.await_log(": starting", 2)
    assert other.worker.log.count(": starting") == 1
    assert "no task" in other.refusal("POST", f"/connectors/{job.name}/tasks/2/restart", status=404)


def test_offsets_are_moved_only_while_stopped(cluster, job):
    api = cluster.start()
    cluster.create(api)
    job.send(*events("012"))
    job.await_rows(3)
    path = f"/connectors/{job.name}"
    partition = {"kafka_topic": job.topic, "kafka_partition": 0}
    assert api.get(path + "/offsets") == {
        "offsets": [{"partition": partition, "offset": {"kafka_offset": 3}}]
    }
    assert "stop the connector first" in api.refusal("DELETE", path + "/offsets")

    def while_stopped(*call):
        api.call("PUT", path + "/stop", status=204)
        api.await_states(job.name, "STOPPED")
        message = api.call(*call)["message"]
        api.call("PUT", path + "/resume", status=202)
        wait_for(lambda: job.status()[0]["position"] == 3, "the records to be read again")
        return message

    assert "dropped as duplicates" in while_stopped("DELETE", path + "/offsets")
    assert job.ids() == ["0", "1", "2"]
    move = {"offsets": [{"partition": partition, "offset": {"kafka_offset": 2}}]}
    while_stopped("PATCH", path + "/offsets?redeliver=true", move)
    assert job.ids() == ["0", "1", "2", "2"]


def test_wrong_configs_are_refused_and_store_nothing(cluster, job):
    api = cluster.start()
    cluster.create(api)

    def refusal(name="other", **keys):
        return api.refusal(
            "PUT", f"/connectors/{name}/config", job.connector | {"name": name} | keys
        )

    assert 'dedup.tll: unknown key; did you mean "dedup.ttl"' in refusal(**{"dedup.tll": "1h"})
    assert f"group: connector {job.name} has the same" in refusal(group=job.group)
    assert "oncesink import" in refusal(
        **{"connector.class": "io.confluent.connect.jdbc.JdbcSinkConnector"}
    )
    assert "is not a name" in refusal("a b")
    assert 'name: must be "other"' in api.refusal(
        "PUT", "/connectors/other/config", job.connector | {"name": "third"}
    )
    assert "line 1" in api.refusal("POST", "/connectors", data="{")
    assert "deep" in api.refusal("POST", "/connectors", data="[" * 10_000)
    assert "256 KiB" in api.refusal("POST", "/connectors", data=" " * 300_000, status=413)
    assert api.get("/connectors") == [job.name]


def test_a_connector_of_the_file_is_paused_everywhere_but_not_changed(cluster, job):
    cluster.file["connectors"] = [job.connector]
    first, second = cluster.start(), cluster.start()
    path = f"/connectors/{job.name}"
    assert "comes from the worker's file" in first.refusal("DELETE", path, status=403)
    assert "comes from the worker's file" in first.refusal(
        "PUT", path + "/config", job.connector, 403
    )
    first.call("PUT", path + "/pause", status=202)
    second.await_states(job.name, "PAUSED", "PAUSED", "PAUSED")


def test_a_newer_format_is_refused_and_a_stray_record_is_not(cluster, job):
    api = cluster.start()
    cluster.create(api)
    job.kafka.send(cluster.topic, ["hello"], key="stray")
    api.worker.await_log("ignoring offset")
    job.kafka.send(cluster.topic, [json.dumps({"format": 2})], key="config later")
    api.worker.await_log("has format 2, .*; upgrade it; connectors go on as they are")
    job.send(*events("a"))
    job.await_rows(1)
    assert "upgrade it" in api.refusal("DELETE", f"/connectors/{job.name}", status=503)


def test_a_topic_that_would_lose_connectors_is_refused(cluster, job):
    job.kafka.create_topic(cluster.topic)
    job.workers.append(worker := Worker(cluster.write()))
    api = Api(worker)
    worker.await_log("set it to compact")
    assert "cluster's topic" in api.get("/readyz", 503)
    assert "set it to compact" in api.refusal("GET", "/connectors", status=503)


def test_running_workers_keep_the_connectors_of_a_deleted_topic(cluster, job):
    first = cluster.start()
    cluster.create(first, initial_state="PAUSED")
    job.kafka.admin.delete_topics([cluster.topic])[cluster.topic].result(30)
    second = cluster.start()
    first.worker.await_log("storing the connectors in it again")
    wait_for(lambda: second.get("/connectors") == [job.name], "the connector")
    second.await_states(job.name, "PAUSED", "PAUSED", "PAUSED")
    assert "deleted" not in first.worker.log

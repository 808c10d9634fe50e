"""The API of one worker: Connect's shapes, the probes and the metrics."""

from api import serve
from conftest import promtool
from job import events

from tests.harness import ROOT, wait_for
from tests.harness.postgres import Database


def test_with_no_cluster_the_file_is_the_only_source(job):
    api, other = serve(job), serve(job)
    path = f"/connectors/{job.name}"
    for call in [
        ("POST", "/connectors", {"name": "x", "config": {}}),
        ("PUT", path + "/config", {}),
        ("DELETE", path, None),
        ("DELETE", path + "/offsets", None),
    ]:
        assert "no cluster.name" in api.refusal(*call, 403)

    api.call("PUT", path + "/pause", status=202)
    api.await_states(job.name, "PAUSED", "PAUSED")
    job.send(*events("a"))
    job.await_rows(1)
    assert other.states(job.name) == ["RUNNING", "RUNNING"]
    assert job.owners() == [other.worker.process.pid]


def test_answers_have_connects_shapes(job):
    job.connector["tasks"] = 2
    api = serve(job)
    api.await_states(job.name, "RUNNING", "RUNNING", "RUNNING")
    path = f"/connectors/{job.name}"
    assert tuple(map(int, api.get("/")["version"].split("."))) >= (3, 7)
    assert api.get("/connectors/") == [job.name]
    info = api.get(path)
    assert info == {
        "name": job.name,
        "type": "sink",
        "tasks": [{"connector": job.name, "task": 0}, {"connector": job.name, "task": 1}],
        "config": api.get(path + "/config"),
    }
    assert (
        info["config"].items()
        >= {
            "connector.class": "oncesink.PostgresSink",
            "tasks": "2",
            "topics": job.topic,
            "dedup.ttl": "1h",
        }.items()
    )
    assert api.get("/connectors?expand=info&expand=status") == {
        job.name: {"info": info, "status": api.get(path + "/status")}
    }
    assert api.get(path + "/tasks") == [
        {"id": id, "config": info["config"]} for id in info["tasks"]
    ]
    assert api.get(path + "/tasks/1/status").keys() == {"id", "state", "worker_id"}
    assert api.get(path + "/topics") == {job.name: {"topics": [job.topic]}}
    api.call("PUT", path + "/topics/reset", status=202)
    assert "did you mean" in api.refusal("GET", path + "x", status=404)
    assert "takes only PUT" in api.refusal("GET", path + "/pause", status=405)
    assert "nothing at" in api.refusal("GET", "/nowhere", status=404)

    assert api.call("PUT", "/admin/loggers/root", {"level": "warn"}) == ["root"]
    assert api.get("/admin/loggers")["root"]["level"] == "WARN"


def test_every_plugin_validates_a_stub(job):
    api = serve(job)
    plugins = api.get("/connector-plugins")
    kinds = ["Postgres", "Redis", "Kafka", "Http", "Clickhouse", "Opensearch", "Elasticsearch"]
    kinds += ["Iceberg", "Delta"]
    assert [plugin["class"] for plugin in plugins] == [f"oncesink.{kind}Sink" for kind in kinds]
    for plugin in plugins:
        stub = {"connector.class": plugin["class"], "topics": "getPlugins"}
        path = f"/connector-plugins/{plugin['class'].split('.')[-1]}/config"
        answer = api.call("PUT", path + "/validate", stub)
        definitions = [entry["definition"] for entry in answer["configs"]]
        assert definitions == api.get(path)
        assert (
            answer["error_count"]
            == sum(len(entry["value"]["errors"]) for entry in answer["configs"])
            > 0
        )
        assert {definition["group"] for definition in definitions} == set(answer["groups"])
        assert {definition["type"] for definition in definitions} <= {
            "STRING",
            "LIST",
            "LONG",
            "BOOLEAN",
            "PASSWORD",
        }


def test_a_failed_connector_keeps_the_worker_and_is_restarted(job):
    job.connector["errors"] = {"on_reject": "stop"}
    job.send({"id": "a", "n": -1})
    api = serve(job)
    api.await_states(job.name, "FAILED", "FAILED")
    assert (
        f"oncesink offsets skip {job.path}"
        in api.get(f"/connectors/{job.name}/status")["tasks"][0]["trace"]
    )
    assert api.get("/healthz") == "ok\n" and "failed" in api.get("/readyz", 503)

    job.db.run("ALTER TABLE events DROP CONSTRAINT events_n_check")
    api.call("POST", f"/connectors/{job.name}/restart", status=204)
    job.await_rows(1)
    assert api.worker.terminate() == 0


def test_a_standby_is_ready(job):
    apis = serve(job, token="secret-token"), serve(job, token="secret-token")
    standby = wait_for(
        lambda: [
            api
            for api in apis
            if api.metric("connector_state", state="standby") and api.metric("lag_records") == 0
        ],
        "a standby",
    )[0]
    for probe in "/healthz", "/readyz":
        wait_for(
            lambda probe=probe: standby.request("GET", probe, headers={"Authorization": None}).ok,
            probe,
        )
    assert standby.states(job.name) == ["RUNNING", "RUNNING"]


def test_an_outage_shows_in_the_metrics_and_leaves_the_worker_healthy(make_job, own_postgres):
    job = make_job(db=Database(own_postgres.address))
    api = serve(job)
    job.send(*events("a"))
    job.await_rows(1)
    own_postgres.stop()
    job.send(*events("bcd"), timestamp=1_000_000)
    wait_for(lambda: api.metric("lag_records") == 3 and api.metric("retries_total") > 1, "the lag")
    assert api.metric("connector_state", state="retrying") == 1
    assert api.metric("lag_seconds") > 1e9
    assert api.get("/healthz") == "ok\n" and "retrying" in api.get("/readyz", 503)
    assert "Postgres" in api.get(f"/connectors/{job.name}/status")["connector"]["trace"]
    assert "Postgres" in api.refusal("GET", f"/connectors/{job.name}/offsets", status=503)

    own_postgres.start()
    api.await_state("running")
    # The first batch after a failure is a smaller one, and may leave a record.
    job.await_read()
    wait_for(lambda: (api.metric("lag_records"), api.metric("lag_seconds")) == (0, 0), "no lag")


def test_metrics_count_across_a_restart_and_satisfy_promtool(job):
    job.connector["filter"] = [{"field": "value.id", "equals": "f", "not": True}]
    api = serve(job)
    job.send(*events("abaf"), {"id": "c", "n": -1})
    job.await_read()
    job.command("offsets reset", "--to", "latest", "--yes")
    wait_for(lambda: api.metric("fences_total") == 1, "the fence")
    api.call("POST", f"/connectors/{job.name}/restart", status=204)
    api.worker.await_log(": starting", 2)
    job.send(*events("d"))
    wait_for(lambda: api.metric("records_total", outcome="written") == 3, "the count")

    assert [
        api.metric("records_total", outcome=outcome)
        for outcome in ("duplicate", "filtered", "rejected")
    ] == [1, 1, 1]
    assert api.metric("dead_letters_total") == api.metric("window_load_ratio") == 1
    assert api.metric("window_ids") == 3 and api.metric("window_bytes") > 0
    assert (
        api.metric("commit_duration_seconds_count")
        == api.metric("commit_duration_seconds_bucket", le="+Inf")
        >= 2
    )
    assert api.metric("last_commit_timestamp_seconds") > 1.7e9

    text = api.get("/metrics")
    documented = (ROOT / "docs/api.md").read_text()
    assert all(
        f"`{line.split()[2].removeprefix('oncesink_')}`" in documented
        for line in text.splitlines()
        if line.startswith("# TYPE")
    )
    promtool("check", "metrics", input=text)


def test_dead_letters_come_in_pages_and_cut_short(job):
    job.send("{" + "é" * 5000, "{b", "{c")
    api = serve(job)
    job.await_read()
    path = f"/connectors/{job.name}/dead-letters"
    page = api.get(path + "?limit=2")
    assert [(letter["truncated"], len(letter["value"])) for letter in page["dead_letters"]] == [
        (True, 2048),
        (False, 2),
    ]
    rest = api.get(f"{path}?from={page['next']}")
    assert [letter["value"] for letter in rest["dead_letters"]] == ["{c"] and rest["next"] is None
    assert api.get(f"/connectors/{job.name}/partitions")["partitions"] == job.status()


def test_a_port_that_is_taken_is_refused_but_until_idle_needs_none(job):
    job.worker_keys["api"] = {"listen": serve(job).url.removeprefix("http://")}
    assert "Address already in use" in job.command("run", status=1).stderr
    job.drain()


def test_health_needs_none_of_the_workers_variables(job):
    address = serve(job).url.removeprefix("http://")
    job.properties["bootstrap.servers"] = "${env:NOT_SET}"
    job.worker_keys["api"] = {"listen": address, "token": "${env:NOT_SET}"}
    assert job.command("health").stdout == "ok\n"

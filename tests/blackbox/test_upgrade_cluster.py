"""A cluster's connectors, across the first release and this build."""

import pytest
from api import Cluster
from job import events
from upgrade import BOTH_WAYS, NEW, OLD, start

from tests.harness import wait_for

pytestmark = pytest.mark.slow


@BOTH_WAYS
def test_connectors_and_their_states_outlive_the_version_that_made_them(
    cluster, job, monkeypatch, before, after
):
    monkeypatch.setenv("SINK_URL", job.db.url)
    job.sink["url"] = "${env:SINK_URL}"
    api = start(job, before)
    cluster.create(api)
    job.send(*events("01"))
    job.await_rows(2)
    path, stopped, deleted = f"/connectors/{job.name}", job.name + "-stopped", job.name + "-deleted"
    api.call("PUT", path + "/pause", status=202)
    api.await_states(job.name, "PAUSED", "PAUSED")
    for name in stopped, deleted:
        body = {"name": name, "config": job.connector | {"name": name}, "initial_state": "STOPPED"}
        api.call("POST", "/connectors", body, 201)
    api.call("DELETE", f"/connectors/{deleted}", status=204)
    config = api.get(path + "/config")
    assert api.worker.terminate() == 0

    job.send(*events("12"))
    api = start(job, after)
    assert api.get("/connectors") == [job.name, stopped]
    assert api.get(path + "/config") == config
    api.await_states(job.name, "PAUSED", "PAUSED")
    api.await_states(stopped, "STOPPED")
    assert job.rows() == 2
    api.call("DELETE", f"/connectors/{stopped}", status=204)
    api.call("PUT", path + "/resume", status=202)
    job.await_read()
    job.assert_each_once(3)


@pytest.mark.parametrize("through", [OLD, NEW])
def test_a_mixed_cluster_follows_changes_through_either_api(cluster, job, through):
    job.kafka.grow(job.topic, 2)
    job.partitions, job.dedup["scope"] = 2, "partition"
    apis = {version: start(job, version) for version in (OLD, NEW)}
    sender, other = apis[through], apis[NEW if through == OLD else OLD]
    path, count = f"/connectors/{job.name}", 0

    def await_states(*states):
        for api in apis.values():
            api.await_states(job.name, *states)

    def await_commits_by_both():
        def written():
            return [api.metric("records_total", outcome="written") or 0 for api in apis.values()]

        def both_have_committed():
            nonlocal count
            job.send_with_copies(range(count, count + 10), same_partition=True)
            count += 10
            return all(now > then for now, then in zip(written(), before, strict=True))

        before = written()
        wait_for(both_have_committed, "commits by both versions")

    def restart_both(*call, **options):
        starts = [api.worker.log.count(": starting") for api in apis.values()]
        sender.call(*call, **options)
        for api, before in zip(apis.values(), starts, strict=True):
            api.worker.await_log(": starting", before + 1)
        await_commits_by_both()

    cluster.create(sender)
    other.refusal("POST", "/connectors", {"name": job.name, "config": job.connector}, 409)
    await_states("RUNNING", "RUNNING", "RUNNING")
    await_commits_by_both()

    config = other.get(path + "/config") | {"batch.max_records": "7"}
    restart_both("PUT", path + "/config", config)
    assert other.get(path + "/config") == config
    restart_both("POST", path + "/restart?includeTasks=true", status=202)

    sender.call("PUT", path + "/pause", status=202)
    await_states("PAUSED", "PAUSED", "PAUSED")
    assert job.kafka.group_members(job.group) == []
    other.call("PUT", path + "/resume", status=202)
    await_commits_by_both()
    job.await_read()
    job.assert_each_once(count)

    other.call("PUT", path + "/stop", status=204)
    await_states("STOPPED")
    sender.call("DELETE", path + "/offsets")
    job.sent *= 2
    sender.call("PUT", path + "/resume", status=202)
    await_commits_by_both()
    job.await_read()
    job.assert_each_once(count)

    sender.call("PUT", "/admin/loggers/root?scope=cluster", {"level": "DEBUG"}, 204)
    wait_for(lambda: other.get("/admin/loggers/root")["level"] == "DEBUG", "the log level")
    sender.call("DELETE", path, status=204)
    for api in apis.values():
        api.worker.await_log("deleted; its ledger stays")
        assert "ignoring offset" not in api.worker.log
    assert other.get("/connectors") == []


def test_a_new_key_fails_the_connector_on_old_workers_only(cluster, job):
    old, new = start(job, OLD), start(job, NEW)
    job.connector["errors"] = {"retention": "30d"}
    cluster.create(new)
    job.send(*events("010"))
    job.await_read()
    job.assert_each_once(2)
    for api in old, new:
        wait_for(
            lambda api=api: sorted(api.states(job.name)) == ["FAILED", "FAILED", "RUNNING"],
            "the failure",
        )
    assert (
        "errors.retention: unknown key"
        in new.get(f"/connectors/{job.name}/status")["connector"]["trace"]
    )

    assert old.worker.terminate() == 1
    new.await_states(job.name, "RUNNING", "RUNNING")


@pytest.mark.parametrize(("read_from", "sent_to"), [(OLD, NEW), (NEW, OLD)])
def test_a_config_read_from_one_version_and_sent_to_the_other_never_loses_a_secret(
    http_job, read_from, sent_to
):
    """That happens behind a load balancer. The new version hides more of a config than the old."""
    job, cluster = http_job, Cluster(http_job)
    job.sink.update(
        url=job.endpoint.url + "/hooks/x7Kq",
        auth={"token": "open-sesame"},
        headers={"X-Tenant": "shop"},
        body={"id": "{{value.id}}", "routing": "9f3a"},
    )
    apis = {version: start(job, version) for version in (OLD, NEW)}
    job.kafka.created.add(cluster.topic)
    cluster.create(apis[read_from], initial_state="STOPPED")
    path = f"/connectors/{job.name}"
    edited = apis[read_from].get(path + "/config") | {"sink.method": "PUT"}
    if sent_to == OLD:
        assert "send the real one" in apis[OLD].refusal("PUT", path + "/config", edited)
    apis[NEW].call("PUT", path + "/config", edited)

    apis[sent_to].call("PUT", path + "/resume", status=202)
    job.send(*events("a"))
    job.await_rows(1)
    (sent,) = job.endpoint.applied.values()
    assert (sent.method, sent.path, sent.json) == (
        "PUT",
        "/hooks/x7Kq",
        {"id": "a", "routing": "9f3a"},
    )
    assert (sent.headers["Authorization"], sent.headers["X-Tenant"]) == (
        "Bearer open-sesame",
        "shop",
    )

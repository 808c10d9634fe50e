"""The alerts and the dashboard of docker/, against the manual's metrics and a worker's own."""

import json
import os
import re
import shutil

import pytest
import requests
from api import serve
from compose import DOCKER, compose_services, free_ports
from conftest import promtool, tool
from job import events

from tests.harness import ROOT, wait_for
from tests.harness.process import Process

PROMETHEUS = DOCKER / "prometheus"
ALERTS = (PROMETHEUS / "alerts.yml").read_text()
PANELS = json.loads((DOCKER / "grafana/oncesink.json").read_text())["panels"]
QUERIES = [
    target["expr"].replace("$__rate_interval", "1m").replace("$connector", ".*")
    for panel in PANELS
    for target in panel["targets"]
]

# No value of these is wrong by itself. OncesinkIdsOnDisk fires when they have reached their limit.
WITHOUT_ALERT = {"window_ids", "window_bytes"}


def listed_in(page):
    """The names in the first column of the table under the heading Metrics."""
    section = (ROOT / f"docs/{page}.md").read_text().split("\n## Metrics\n")[1].split("\n## ")[0]
    cells = re.findall(r"(?m)^\| (.*?) \|", section)[1:]
    return {name for cell in cells for name in re.findall(r"`(\w+)`", cell)}


def metrics_in(text):
    return {name.removesuffix("_bucket") for name in re.findall(r"oncesink_(\w+)", text)}


def values_in(text, label):
    choices = re.findall(rf'\b{label}=~?"([^"]+)"', text)
    return {value for choice in choices for value in choice.split("|")}


def test_each_metric_of_the_manual_has_a_panel_and_an_alert():
    assert metrics_in(" ".join(QUERIES)) == listed_in("api")
    assert metrics_in(ALERTS) == listed_in("api") - WITHOUT_ALERT


def test_each_event_of_a_sink_has_a_panel():
    documented = listed_in("clickhouse") | listed_in("opensearch")
    assert values_in(" ".join(QUERIES), "event") == documented
    # The first two are the ordinary work, and a lookup is a part of a repeat.
    assert values_in(ALERTS, "event") == documented - {"insert", "bulk", "lookup"}


def test_each_alert_fires_when_it_should_and_not_before():
    alerts = re.findall(r"alert: (\w+)", ALERTS)
    cases = PROMETHEUS / "alerts_test.yml"
    assert re.findall(r'alertname="(\w+)"', cases.read_text()) == alerts
    assert f"{len(alerts)} rules found" in promtool(
        "check", "config", PROMETHEUS / "prometheus.yml"
    )
    assert "SUCCESS" in promtool("test", "rules", cases)


def test_the_panels_have_valid_queries_and_do_not_overlap(tmp_path):
    rules = [{"record": f"panel_{n}", "expr": query} for n, query in enumerate(QUERIES)]
    file = tmp_path / "panels.yml"
    file.write_text(json.dumps({"groups": [{"name": "panels", "rules": rules}]}))
    assert f"{len(QUERIES)} rules found" in promtool("check", "rules", file)
    assert len({panel["id"] for panel in PANELS}) == len(PANELS)
    cells = [
        (place["x"] + x, place["y"] + y)
        for place in (panel["gridPos"] for panel in PANELS)
        for x in range(place["w"])
        for y in range(place["h"])
    ]
    assert len(set(cells)) == len(cells)


def test_prometheus_is_told_of_every_worker():
    config = (PROMETHEUS / "prometheus.yml").read_text()
    workers = {name: own for name, own in compose_services("*").items() if "build" in own}
    for name, own in workers.items():
        aliases = (own["networks"]["default"] or {}).get("aliases", [])
        ways = [f'"{name}:8083"', *(f"names: [{alias}], type: A, port: 8083" for alias in aliases)]
        assert sum(way in config for way in ways) == 1, name


def serve_all_metrics(job):
    api = serve(job)
    job.send(*events("a"))
    wait_for(lambda: api.metric("records_total", outcome="written"), "a commit")
    wait_for(lambda: api.metric("dead_letters_waiting") == 0, "a look at the ledger")
    return api


@pytest.mark.parametrize("sink", ["clickhouse", "opensearch"])
def test_a_worker_has_the_metrics_and_labels_that_are_asked_for(sink, request):
    metrics = serve_all_metrics(request.getfixturevalue(f"{sink}_job")).get("/metrics")
    assert set(re.findall(r"# TYPE oncesink_(\w+)", metrics)) == listed_in("api")
    assert values_in(metrics, "event") == listed_in(sink)
    for label in "state", "outcome":
        assert set() < values_in(ALERTS + " ".join(QUERIES), label) <= values_in(metrics, label)


@pytest.mark.slow
def test_prometheus_answers_each_panel_and_raises_no_alarm_for_clickhouse(clickhouse_job, tmp_path):
    api = serve_all_metrics(clickhouse_job)
    # The name of the stores' workers exists only in Docker's network.
    config = (PROMETHEUS / "prometheus.yml").read_text().partition("    dns_sd_configs:")[0]
    config = re.sub(r"targets: .*", f'targets: ["{api.url.split("//")[1]}"]', config)
    (tmp_path / "prometheus.yml").write_text(config)
    shutil.copy(PROMETHEUS / "alerts.yml", tmp_path)
    tool("promtool")
    path = f"{os.environ['PATH']}:{os.environ['ONCESINK_DEV_HOME']}/prometheus/usr/bin"
    address = f"127.0.0.1:{free_ports()}"
    call = [
        shutil.which("prometheus", path=path),
        f"--config.file={tmp_path}/prometheus.yml",
        f"--storage.tsdb.path={tmp_path}/data",
        f"--web.listen-address={address}",
    ]
    session = requests.Session()
    session.trust_env = False

    def ask(route, **parameters):
        answer = session.get(f"http://{address}/api/v1/{route}", params=parameters, timeout=30)
        return answer.json()["data"]

    def rules():
        (group,) = ask("rules")["groups"]
        return group["rules"]

    with Process(call, tmp_path / "prometheus.log") as prometheus:
        prometheus.await_log("ready to receive web requests")
        for query in QUERIES:
            wait_for(lambda query=query: ask("query", query=query)["result"], query)
        last = rules()[-1]["lastEvaluation"]
        wait_for(lambda: rules()[-1]["lastEvaluation"] != last, "the rules to see the samples")
        assert {(rule["health"], rule["state"]) for rule in rules()} == {("ok", "inactive")}

"""All of docker/ that can be tried with no Docker engine."""

import contextlib
import json
import os
import re
import socket
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest
from api import Api, serve
from compose import DOCKER, compose_services, image_commands, mounted
from conftest import give_up, promtool, service
from job import events, oncesink
from redis import Redis

from tests.harness import ROOT, wait_for
from tests.harness.worker import Worker

ORDERS = 80


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as spare:
        return spare.getsockname()[1]


def test_compose_accepts_the_file_and_it_keeps_its_rules():
    services = compose_services()
    for name, own in services.items():
        assert "build" in own or re.search(r":v?\d+\.\d+", own["image"]), name
        assert all(port["host_ip"] == "127.0.0.1" for port in own.get("ports", [])), name
        assert all(
            Path(volume["source"]).exists() for volume in own["volumes"] if volume["type"] == "bind"
        ), name
        for other, need in own.get("depends_on", {}).items():
            assert need["condition"] == "service_healthy" and "healthcheck" in services[other]
    for name in "kafka", "postgres", "redis", "receiver", "prometheus", "grafana":
        assert any(volume["type"] == "volume" for volume in services[name]["volumes"]), name
    assert all(
        image == "base" or re.search(r":\d+\.\d+", image)
        for image in re.findall(r"^FROM (\S+)", (DOCKER / "Dockerfile").read_text(), re.MULTILINE)
    )
    assert (DOCKER / "Dockerfile").read_text().endswith("\nFROM base\n")


@pytest.fixture
def java_tools(tmp_path, monkeypatch):
    """Kafka's scripts, by the names that its image gives them."""
    for name, tool in (
        ("kafka-topics.sh", "TopicCommand"),
        ("kafka-console-producer.sh", "ConsoleProducer"),
    ):
        (tmp_path / name).write_text(
            f'#!/bin/sh\nexec "{ROOT}/tools/dev/kafka.sh" tool {tool} "$@"\n'
        )
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")


def test_each_order_reaches_all_three_sinks_once(kafka, db, tmp_path, monkeypatch, java_tools):
    services = compose_services()
    command, health = image_commands()
    redis_url = service("REDIS_URL") + "/9"
    (redis := Redis.from_url(redis_url, decode_responses=True)).flushdb()
    if "orders" in kafka.admin.list_topics(timeout=30).topics:
        give_up("needs a broker with no topic orders; ./dev down deletes all")

    db.run(Path(mounted(services["postgres"], "/docker-entrypoint-initdb.d/init.sql")).read_text())
    config = tmp_path / "worker.json"
    config.symlink_to(mounted(services["worker-1"], command[-1]))
    port = free_port()
    environment = {
        "KAFKA_BOOTSTRAP": kafka.bootstrap,
        "POSTGRES_URL": db.url,
        "REDIS_URL": redis_url,
        "RECEIVER_URL": f"http://127.0.0.1:{port}",
    }
    assert environment.keys() | {"API_LISTEN"} == services["worker-1"]["environment"].keys()
    for name, value in (environment | {"ORDERS": str(ORDERS), "no_proxy": "*"}).items():
        monkeypatch.setenv(name, value)

    def is_healthy(status):
        return oncesink(*health[1:-1], config, status=status)

    with contextlib.ExitStack() as stack:

        def spawn(*call):
            process = stack.enter_context(subprocess.Popen(call))
            stack.callback(process.kill)
            return process

        spawn(
            sys.executable,
            mounted(services["receiver"], "/receiver.py"),
            tmp_path / "receiver.db",
            "--port",
            str(port),
        )
        producer = spawn("bash", mounted(services["producer"], services["producer"]["command"][-1]))
        kafka.created |= {"orders", "oncesink-cluster-compose", "oncesink-ledger-orders-to-http"}
        workers = []
        for _ in range(2):
            monkeypatch.setenv("API_LISTEN", f"127.0.0.1:{free_port()}")
            is_healthy(1)
            workers.append(stack.enter_context(Worker(config)))
            Api(workers[-1])
            is_healthy(0)
        wait_for(lambda: db.one("SELECT count(*) FROM orders"), "the first order")
        assert workers[0].terminate() == 0
        assert producer.wait(120) == 0
        totals = oncesink("run", config, "--until-idle").stdout
        assert workers[1].terminate() == 0

    assert totals.count(f"read {ORDERS * 6 // 5}, written {ORDERS}, duplicates {ORDERS // 5},") == 3
    sent = {
        order["event_id"]: order["cents"]
        for order in (json.loads(record.value()) for record in kafka.read("orders"))
    }
    assert (
        sorted(db.rows("SELECT event_id, cents FROM orders")) == sorted(sent.items())
        and len(sent) == ORDERS
    )
    assert (int(redis.get("orders")), sum(map(int, redis.hvals("spent")))) == (
        ORDERS,
        sum(sent.values()),
    )
    with contextlib.closing(sqlite3.connect(tmp_path / "receiver.db")) as received:
        assert sorted(
            json.loads(body)["event_id"] for (body,) in received.execute("SELECT body FROM effects")
        ) == sorted(sent)


def test_alerts_and_dashboard_are_valid_and_name_metrics_that_exist(job, tmp_path):
    assert "8 rules found" in promtool("check", "config", DOCKER / "prometheus/prometheus.yml")
    dashboard = (DOCKER / "grafana/oncesink.json").read_text()
    queries = [
        target["expr"].replace("$__rate_interval", "1m")
        for panel in json.loads(dashboard)["panels"]
        for target in panel["targets"]
    ]
    rules = [
        {"record": "panel", "labels": {"n": str(n)}, "expr": query}
        for n, query in enumerate(queries)
    ]
    (tmp_path / "panels.yml").write_text(
        json.dumps({"groups": [{"name": "panels", "rules": rules}]})
    )
    promtool("check", "rules", tmp_path / "panels.yml")

    api = serve(job)
    job.send(*events("a"))
    wait_for(lambda: api.metric("records_total", outcome="written"), "a commit")
    wait_for(lambda: api.metric("dead_letters_waiting") == 0, "a look at the ledger")
    metrics = api.get("/metrics")
    text = (DOCKER / "prometheus/alerts.yml").read_text() + dashboard.replace('\\"', '"')
    names = set(re.findall(r"oncesink_\w+", text))
    values = {
        f'{label}="{value}"'
        for label, choices in re.findall(r'(state|outcome)=~?"([^"]+)"', text)
        for value in choices.split("|")
    }
    assert len(names) >= 8 and len(values) >= 5
    assert [
        wanted for wanted in [*(f"\n{name}{{" for name in names), *values] if wanted not in metrics
    ] == []

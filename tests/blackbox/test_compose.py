"""The Compose file and its main stack, as far as they can be tried with no Docker engine."""

import contextlib
import json
import os
import re
import sqlite3
import stat
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from api import Api
from compose import DOCKER, compose, compose_services, free_ports, image_commands, mounted
from conftest import give_up, service
from job import oncesink
from redis import Redis

from tests.harness import ROOT, wait_for
from tests.harness.worker import Worker

ORDERS = 80
DOCKERFILE = (DOCKER / "Dockerfile").read_text()
MAIN_STACK = {"worker-1", "worker-2", "kafka", "postgres", "redis", "receiver", "producer"}
PROFILES = {
    "monitoring": {"prometheus", "grafana"},
    "clickhouse": {"clickhouse", "worker-clickhouse"},
    "opensearch": {"opensearch", "worker-opensearch"},
    "redis-cluster": {"redis-cluster", "worker-redis-cluster"},
    "redis-sentinel": {"redis-sentinel", "worker-redis-sentinel"},
    "valkey": {"valkey", "worker-valkey"},
    "iceberg": {"s3", "s3-bucket", "iceberg", "worker-iceberg"},
    "delta": {"s3", "s3-bucket", "worker-delta"},
}


def test_plain_up_starts_only_the_main_stack():
    assert compose_services().keys() == MAIN_STACK
    assert sorted(compose("config", "--profiles").split()) == sorted(PROFILES)


@pytest.mark.parametrize("profile", PROFILES)
def test_a_profile_adds_its_services_and_all_that_they_name(profile):
    services = compose_services(profile)
    assert services.keys() == MAIN_STACK | PROFILES[profile]
    for name, own in services.items():
        settings = json.dumps([own.get("environment"), own.get("healthcheck")])
        hosts = set(re.findall(r'(?:"|//)([a-z][\w-]*):\d+', settings))
        assert hosts <= {name, "localhost", *started_before(name, services)}, name


def started_before(name, services):
    for other in services[name].get("depends_on", {}):
        yield other
        yield from started_before(other, services)


def test_each_image_has_a_pinned_tag():
    images = [own["image"] for own in compose_services("*").values() if "build" not in own]
    images += re.findall(r"^FROM (?!base\b)(\S+)", DOCKERFILE, re.MULTILINE)
    # These three number their releases with two parts. For the others, such a tag moves on.
    pinned = r"(postgres|debian|chrislusf/seaweedfs):\d+\.\d+.*|.*:v?\d+\.\d+\.\d+.*"
    assert [image for image in images if not re.fullmatch(pinned, image)] == []


def test_ports_are_on_loopback_and_all_profiles_can_run_together():
    ports = [port for own in compose_services("*").values() for port in own.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    assert len({port["published"] for port in ports}) == len(ports)


def test_each_service_finds_its_files_keeps_its_data_and_is_waited_for():
    services = compose_services("*")
    for name, own in services.items():
        binds = [volume["source"] for volume in own["volumes"] if volume["type"] == "bind"]
        # The images' users do not own the checkout.
        assert all(Path(source).stat().st_mode & stat.S_IROTH for source in binds), name
        if "build" not in own and name not in ("producer", "s3-bucket"):
            assert any(volume["type"] == "volume" for volume in own["volumes"]), name
        for other, need in own.get("depends_on", {}).items():
            if need["condition"] == "service_healthy":
                assert "healthcheck" in services[other]
            else:
                assert need["condition"] == "service_completed_successfully"
                assert "restart" not in services[other]


def test_only_the_workers_that_need_parquet_get_the_larger_image():
    builds = {name: own["build"] for name, own in compose_services("*").items() if "build" in own}
    targets = {name: build["target"] for name, build in builds.items() if "target" in build}
    assert targets == {"worker-iceberg": "lakehouse", "worker-delta": "lakehouse"}
    assert "\nFROM base AS lakehouse\n" in DOCKERFILE and DOCKERFILE.endswith("\nFROM base\n")


def test_the_images_that_can_report_to_their_makers_do_not():
    services = compose_services("*")
    assert services["grafana"]["environment"]["GF_ANALYTICS_REPORTING_ENABLED"] == "false"
    assert "-master.telemetry=false" in services["s3"]["command"]
    file = mounted(services["clickhouse"], "/etc/clickhouse-server/config.d/no-crash-reports.xml")
    assert ElementTree.parse(file).findtext("send_crash_reports/enabled") == "false"


def test_the_manual_gives_each_profile_its_images_and_ports():
    manual = (ROOT / "docs/compose.md").read_text()
    services = compose_services("*")
    for profile, names in PROFILES.items():
        (row,) = re.findall(rf"(?m)^\| `{profile}` \|.*$", manual)
        for own in map(services.get, names):
            assert "build" in own or f"`{own['image']}`" in row
            assert all(port["published"] in row for port in own.get("ports", []))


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
    port = free_ports()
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
            monkeypatch.setenv("API_LISTEN", f"127.0.0.1:{free_ports()}")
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

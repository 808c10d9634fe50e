"""Each store's profile: its worker's file, its scripts and its health checks, on local servers."""

import contextlib
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import boto3
import pytest
from botocore.exceptions import ClientError
from compose import compose_services, free_ports
from compose_profile import Profile, docker_stop, programs_of
from conftest import service
from redis import Redis, RedisCluster, Sentinel

from tests.harness import ROOT, wait_for
from tests.harness.lakehouse import (
    ACCESS_KEY,
    BUCKET,
    REGION,
    SECRET_KEY,
    DeltaTable,
    Lakehouse,
)
from tests.harness.query_stores import ClickHouse, OpenSearch
from tests.harness.servers import Server


@pytest.fixture
def open_profile(kafka, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with contextlib.ExitStack() as stack:
        yield lambda name: stack.enter_context(Profile(name, kafka, tmp_path))


def test_clickhouse_has_each_order_once_also_in_its_view(open_profile):
    profile = open_profile("clickhouse")
    store = profile.services["clickhouse"]
    database = profile.enter_context(ClickHouse(service("CLICKHOUSE_URL")))
    profile.addresses["clickhouse:8123"] = database.url
    assert profile.is_healthy(store)
    for statement in profile.read(store, "/docker-entrypoint-initdb.d/init.sql").split(";")[:-1]:
        database.run(statement)

    assert store["environment"].items() <= profile.worker_service["environment"].items()
    # The local server has only this user.
    profile.variables |= {"CLICKHOUSE_USER": "default", "CLICKHOUSE_PASSWORD": ""}
    profile.addresses["clickhouse:8123"] += f"/?database={database.database}"
    profile.deliver_orders()
    columns = "event_id", "customer", "cents"
    rows = database.rows(f"SELECT {', '.join(columns)} FROM {profile.name}")
    profile.assert_each_once(dict(zip(columns, row, strict=True)) for row in rows)
    assert dict(database.rows("SELECT customer, cents FROM spent FINAL")) == profile.spent()


def test_opensearch_has_each_order_once(open_profile):
    profile = open_profile("opensearch")
    search = profile.enter_context(OpenSearch(service("OPENSEARCH_URL")))
    search.name = profile.name
    profile.addresses["opensearch:9200"] = search.url
    assert profile.is_healthy(profile.services["opensearch"])
    profile.deliver_orders()
    profile.assert_each_once(search.documents().values())


def assert_counters_are_exact(profile, redis):
    assert int(redis.get(profile.name)) == len(profile.orders)
    spent = profile.spent()
    assert {customer: int(redis.get(f"spent:{customer}")) for customer in spent} == spent


def test_valkey_counts_each_order_once(open_profile, monkeypatch):
    monkeypatch.setenv("PATH", f"{programs_of('valkey')}:{os.environ['PATH']}")
    profile, port = open_profile("valkey"), free_ports()
    store = profile.services["valkey"]
    store["healthcheck"]["test"][2:2] = "-p", str(port)
    profile.start(store, [*store["command"], "--bind", "127.0.0.1", "--port", str(port)])
    profile.addresses["valkey:6379"] = f"127.0.0.1:{port}"
    profile.deliver_orders()
    assert_counters_are_exact(profile, Redis("127.0.0.1", port))


def move_redis_to_loopback(profile, name):
    """Returns the service, and the first of the ports that it now has."""
    store, first = profile.services[name], free_ports(12)
    own = store["environment"]
    profile.variables |= {"HOST": "localhost", "BIND": "127.0.0.1", "FIRST_PORT": first}
    for n in range(6):
        address = f"{own['HOST']}:{int(own['FIRST_PORT']) + n}"
        profile.addresses[address] = f"localhost:{first + n}"
    assert not profile.is_healthy(store)
    return store, first


RESTARTS = [False, pytest.param(True, marks=pytest.mark.slow)]


@pytest.mark.parametrize("restarts", RESTARTS)
def test_redis_cluster_counts_each_order_once(open_profile, restarts):
    profile = open_profile("redis-cluster")
    store, first = move_redis_to_loopback(profile, "redis-cluster")
    servers = profile.start(store, store["command"])
    profile.deliver_orders()
    if restarts:
        servers.terminate()
        profile.start(store, store["command"])
        profile.deliver_orders()

    def announced_hosts():
        ranges = Redis("127.0.0.1", first).execute_command("CLUSTER", "SLOTS")
        return [node[0] for slots in ranges for node in slots[2:]]

    # A replica is listed only once the node has heard of its progress.
    wait_for(lambda: len(announced_hosts()) == 6, "all replicas")
    # A client in another container could do nothing with the nodes' own address.
    assert set(announced_hosts()) == {b"localhost"}
    assert_counters_are_exact(profile, RedisCluster("localhost", first))


@pytest.mark.parametrize("restarts", RESTARTS)
def test_redis_sentinel_counts_each_order_once(open_profile, restarts):
    profile = open_profile("redis-sentinel")
    store, first = move_redis_to_loopback(profile, "redis-sentinel")
    servers = profile.start(store, store["command"])
    profile.deliver_orders()
    sentinels = Sentinel([("127.0.0.1", first + 2)])
    if restarts:
        Redis("127.0.0.1", first + 2).execute_command("SENTINEL", "FAILOVER", "shop")
        old_primary = Redis("127.0.0.1", first)
        wait_for(lambda: old_primary.info().get("master_link_status") == "up", "the failover")
        servers.terminate()
        profile.start(store, store["command"])
        profile.deliver_orders()
    assert sentinels.discover_master("shop") == ("localhost", first + 1 if restarts else first)
    assert_counters_are_exact(profile, sentinels.master_for("shop"))


def make_bucket(profile, s3_url):
    profile.addresses["s3:8333"] = s3_url
    profile.variables |= {"AWS_ACCESS_KEY_ID": ACCESS_KEY, "AWS_SECRET_ACCESS_KEY": SECRET_KEY}
    maker = profile.services["s3-bucket"]
    subprocess.run(profile.call(maker, maker["entrypoint"]), check=True)


def start_seaweedfs(profile, port):
    """Runs the program of the image with the service's flags, on the eight ports from `port`."""
    store = profile.services["s3"]
    weed = programs_of("seaweedfs") + "/weed"
    assert f" {store['image'].split(':')[1]} " in subprocess.check_output(
        [weed, "version"], text=True
    )
    url = profile.addresses["s3:8333"] = f"http://127.0.0.1:{port}"
    profile.variables |= {"AWS_ACCESS_KEY_ID": ACCESS_KEY, "AWS_SECRET_ACCESS_KEY": SECRET_KEY}
    flags = [flag.replace("0.0.0.0", "127.0.0.1") for flag in store["command"]]
    for n, part in enumerate(["s3", "master", "volume", "filer"]):
        flags += [f"-{part}.port={port + n}", f"-{part}.port.grpc={port + 4 + n}"]
        # No flag moves these.
        socket = Path(f"/tmp/seaweedfs-{part}-grpc-{port + 4 + n}.sock")
        profile.callback(socket.unlink, missing_ok=True)
    # The image's entrypoint adds the first two.
    flags += ["-dir=.", "-volume.max=0", "-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock"]
    server = profile.start(store, [weed, *flags])
    make_bucket(profile, url)
    return server, url


def deliver_to_iceberg(profile, lake):
    profile.addresses["iceberg:8181"] = lake.catalog_url
    assert profile.is_healthy(profile.services["iceberg"])
    profile.deliver_orders()
    table = lake.catalog.load_table(f"shop.{profile.name}")
    profile.assert_each_once(table.scan().to_arrow().to_pylist())


def deliver_to_delta(profile, lake):
    profile.deliver_orders()
    table = DeltaTable(lake)
    table.path = f"s3://{BUCKET}/{profile.name}"
    profile.assert_each_once(table.rows())


def test_iceberg_has_each_order_once(open_profile, lake):
    profile = open_profile("iceberg")
    make_bucket(profile, lake.s3_url)
    deliver_to_iceberg(profile, lake)


def test_delta_has_each_order_once(open_profile, lake):
    profile = open_profile("delta")
    make_bucket(profile, lake.s3_url)
    deliver_to_delta(profile, lake)


def test_the_iceberg_image_gets_the_settings_of_the_catalog_that_the_tests_run():
    """The image's own launcher cannot listen on loopback alone, so it is not run."""
    launcher = (ROOT / "tools/dev/LoopbackCatalog.java").read_text()
    tested = dict(re.findall(r'settings\.put\("(.*)", "?(.*?)"?\);', launcher))
    given = {
        name.removeprefix("CATALOG_").replace("__", "-").replace("_", ".").lower(): value
        for name, value in compose_services("iceberg")["iceberg"]["environment"].items()
        if name.startswith("CATALOG_")
    }
    assert {key for key in given if given[key] != tested[key]} == {"uri", "s3.endpoint"}


@pytest.mark.slow
def test_iceberg_has_each_order_once_on_the_profiles_own_s3(open_profile):
    profile = open_profile("iceberg")
    _, url = start_seaweedfs(profile, free_ports(8))
    catalog = profile.enter_context(Server("iceberg"))
    deliver_to_iceberg(profile, Lakehouse(url, catalog.start(url)))


@pytest.mark.slow
def test_delta_has_each_order_once_across_a_restart_of_the_profiles_own_s3(open_profile):
    profile, port = open_profile("delta"), free_ports(8)
    for _ in range(2):
        server, url = start_seaweedfs(profile, port)
        deliver_to_delta(profile, Lakehouse(url, catalog_url=""))
        docker_stop(server)


@pytest.mark.slow
def test_the_profiles_own_s3_lets_only_one_writer_create_a_delta_commit(open_profile):
    _, url = start_seaweedfs(open_profile("delta"), free_ports(8))
    s3 = boto3.client(
        "s3",
        REGION,
        endpoint_url=url,
        aws_access_key_id=ACCESS_KEY,
        aws_secret_access_key=SECRET_KEY,
    )

    def creates(key, body):
        try:
            s3.put_object(Bucket=BUCKET, Key=key, Body=body, IfNoneMatch="*")
        except ClientError as error:
            assert error.response["ResponseMetadata"]["HTTPStatusCode"] in (409, 412)
            return False
        return True

    # A server that has just started takes some seconds over its first write.
    assert creates("first", b"x")
    bodies = [bytes([n]) * 2000 for n in range(8)]
    with ThreadPoolExecutor(len(bodies)) as pool:
        for key in map(str, range(8)):
            outcomes = list(pool.map(creates, [key] * len(bodies), bodies))
            assert outcomes.count(True) == 1
            stored = s3.get_object(Bucket=BUCKET, Key=key)["Body"].read()
            assert stored == bodies[outcomes.index(True)]

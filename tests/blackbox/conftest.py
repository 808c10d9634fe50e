import contextlib
import fcntl
import os
import subprocess

import pytest
from api import Cluster
from browser import QUIET
from confluent_kafka.schema_registry import SchemaRegistryClient
from http_job import HttpJob
from job import PostgresJob
from kafka_job import KafkaJob
from lake_jobs import DeltaJob, IcebergJob
from playwright.sync_api import sync_playwright
from query_store_jobs import ClickHouseJob, OpenSearchJob
from redis_job import RedisClusterJob, RedisJob
from sqlite_job import SqliteJob

from tests.harness import ROOT
from tests.harness.kafka import Kafka
from tests.harness.lakehouse import Lakehouse
from tests.harness.postgres import Database
from tests.harness.query_stores import ClickHouse, OpenSearch
from tests.harness.redis_nodes import RedisCluster
from tests.harness.registry import Registry
from tests.harness.servers import Server


def give_up(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def service(variable):
    address = os.environ.get(variable)
    if not address:
        give_up(f"needs the real server that {variable} names; see ./dev up")
    return address


def tool(name):
    """Returns the script that runs it. The first call unpacks it."""
    script = ROOT / f"tools/dev/{name}.sh"
    with script.open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        result = subprocess.run([script, "--version"], capture_output=True, text=True)
    if result.returncode != 0:
        give_up(f"needs {name}: {result.stderr}")
    return script


def promtool(*arguments, input=None):
    script = tool("promtool")
    result = subprocess.run([script, *arguments], input=input, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=tool("chromium"), args=QUIET)


@pytest.fixture
def kafka():
    cluster = Kafka(service("KAFKA_BOOTSTRAP"))
    yield cluster
    cluster.delete_created()


@pytest.fixture
def db():
    with Database(service("POSTGRES_URL")) as database:
        yield database


@pytest.fixture
def make_job(kafka, db, tmp_path):
    jobs = []

    def make(kafka=kafka, db=db, **options):
        jobs.append(PostgresJob(kafka, db, tmp_path, **options))
        return jobs[-1]

    yield make
    for job in jobs:
        job.close()


@pytest.fixture
def job(make_job):
    return make_job()


@pytest.fixture
def own_postgres():
    with Server("postgres") as server:
        server.start()
        yield server


@pytest.fixture
def own_kafka(kafka):
    with Server("kafka") as server:
        server.start()
        yield server


@pytest.fixture
def redis_job(kafka, tmp_path):
    with Server("redis") as server:
        server.start()
        job = RedisJob(kafka, server, tmp_path, partitions=3)
        yield job
        job.close()


@pytest.fixture(scope="session")
def shared_redis_cluster():
    with RedisCluster() as server:
        server.start()
        yield server


@pytest.fixture
def redis_cluster_job(kafka, shared_redis_cluster, tmp_path):
    job = RedisClusterJob(kafka, shared_redis_cluster, tmp_path, partitions=3)
    yield job
    job.close()
    job.redis.flushall()
    kafka.delete_matching(job.name)


@pytest.fixture
def clickhouse_job(kafka, tmp_path):
    with ClickHouse(service("CLICKHOUSE_URL")) as database:
        job = ClickHouseJob(kafka, database, tmp_path, partitions=3)
        yield job
        job.close()
        kafka.delete_matching(job.name)


@pytest.fixture
def opensearch_job(kafka, tmp_path):
    with OpenSearch(service("OPENSEARCH_URL")) as search:
        job = OpenSearchJob(kafka, search, tmp_path, partitions=3)
        yield job
        job.close()
        kafka.delete_matching(job.name)


@pytest.fixture(scope="session")
def lake():
    return Lakehouse(service("S3_URL"), service("ICEBERG_URL"))


@pytest.fixture
def iceberg_job(kafka, lake, tmp_path):
    with contextlib.closing(IcebergJob(kafka, tmp_path, lake)) as job:
        yield job


@pytest.fixture
def delta_job(kafka, tmp_path):
    with contextlib.closing(DeltaJob(kafka, tmp_path, lake=None)) as job:
        yield job


@pytest.fixture
def delta_s3_job(kafka, lake, tmp_path):
    with contextlib.closing(DeltaJob(kafka, tmp_path, lake)) as job:
        yield job


@pytest.fixture(params=["iceberg", "delta"])
def lake_job(request):
    return request.getfixturevalue(f"{request.param}_job")


@pytest.fixture(params=["iceberg", "delta_s3"])
def s3_job(request):
    """A job of each lakehouse sink, all of whose requests can go through a proxy."""
    return request.getfixturevalue(f"{request.param}_job")


@pytest.fixture
def no_aws_settings(monkeypatch, tmp_path):
    """A worker then finds no credentials but those that the test gives it."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "aws-config"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "aws-credentials"))


def jobs_with_ledger_topics(kind, kafka, folder):
    jobs = []

    def make(source=kafka, **options):
        jobs.append(kind(source, folder, **options))
        return jobs[-1]

    yield make
    for job in jobs:
        job.close()
        kafka.delete_matching(job.name)


@pytest.fixture
def make_kafka_job(kafka, tmp_path):
    yield from jobs_with_ledger_topics(KafkaJob, kafka, tmp_path)


@pytest.fixture
def kafka_job(make_kafka_job):
    return make_kafka_job()


@pytest.fixture
def make_http_job(kafka, tmp_path):
    yield from jobs_with_ledger_topics(HttpJob, kafka, tmp_path)


@pytest.fixture
def http_job(make_http_job):
    return make_http_job()


@pytest.fixture
def cluster(job, kafka):
    cluster = Cluster(job, "env:SINK_*")
    yield cluster
    job.close()
    job.workers.clear()
    kafka.delete_matching(cluster.name)


@pytest.fixture
def sqlite_job(kafka, tmp_path):
    job = SqliteJob(kafka, tmp_path, partitions=3)
    yield job
    job.close()


@pytest.fixture(
    params=[
        "postgres",
        "redis",
        "redis_cluster",
        "kafka",
        "http",
        "http with its ledger in postgres",
        "sqlite",
        "clickhouse",
        "opensearch",
        "iceberg",
        "delta",
    ]
)
def any_job(request):
    """A job of each sink, and of each ledger."""
    kind = request.param.split()[0]
    job = request.getfixturevalue("job" if kind == "postgres" else f"{kind}_job")
    if request.param.endswith("in postgres"):
        job.connector["ledger"] = {"url": request.getfixturevalue("db").url}
    return job


@pytest.fixture
def registry(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Registry() as server:
        server.client = SchemaRegistryClient({"url": server.url})
        yield server

"""The files of examples/routes, with the real Pinot, Druid and Hudi behind the Kafka sink.

Pinot listens on every interface, and the examples name fixed ports. So each test runs whole in a
network namespace with only loopback, beside a Kafka of its own.
"""

import contextlib
import json
import os
import subprocess
import sys
import urllib.error
import urllib.request

import pytest
from conftest import give_up
from job import load_example
from kafka_job import KafkaJob
from test_kafka_faults import freeze_in_a_transaction

from tests.harness import ROOT, wait_for
from tests.harness.kafka import Kafka
from tests.harness.process import Process
from tests.harness.servers import Server
from tests.harness.spark import SCRIPT as SPARK
from tests.harness.spark import Spark

EXAMPLES = ROOT / "examples/routes"
TOTALS = "SELECT count(*) AS n, count(DISTINCT event_id) AS ids, sum(cents) AS cents FROM {}"
PATIENCE = 300

# All processes of a PID namespace end with its first, so no server can outlive its test.
UNSHARE = "unshare --map-root-user --net --uts --pid --mount-proc --kill-child"
SET_UP = 'ip link set lo up && hostname localhost && "$@"'
ISOLATED = [*UNSHARE.split(), "sh", "-c", SET_UP, "-"]


def on_loopback_alone(tool):
    """Makes a test start pytest again in a namespace, where it gets a Route and a folder."""

    def decorate(test):
        @pytest.mark.slow
        @pytest.mark.xdist_group("routes")
        def outer(request, tmp_path):
            if os.environ.get("ONCESINK_TEST_ISOLATED"):
                return test(request.getfixturevalue("route"), tmp_path)
            if subprocess.run([*ISOLATED, "true"]).returncode != 0:
                give_up("needs ip on PATH, and the right to make namespaces")
            # Nothing can be downloaded from inside.
            for name in ("kafka", tool):
                subprocess.run([ROOT / f"tools/dev/{name}.sh", "fetch"], check=True)
            call = [sys.executable, "-m", "pytest", f"{__file__}::{test.__name__}"]
            inner = subprocess.run(
                [*ISOLATED, *call, f"--basetemp={tmp_path}/inner"],
                env=os.environ | {"ONCESINK_TEST_ISOLATED": "1"},
                timeout=1800,
            )
            assert inner.returncode == 0, "its report is in the captured output"

        return outer

    return decorate


class Route(KafkaJob):
    """clean-orders.json, and a producer that repeats itself."""

    def __init__(self, kafka, folder):
        super().__init__(kafka, folder, partitions=2)
        load_example(self, "routes/clean-orders")
        self.output = "orders-clean"
        self.count = 0

    def send_orders(self, size=2000):
        """Every third order is followed by a copy of an older one, in the other partition."""
        sender = self.kafka.sender(self.topic)
        for new in range(self.count, self.count + size):
            sender.send(self.topic, order(new), partition=new % 2)
            if new % 3 == 0:
                sender.send(self.topic, order(new // 2), partition=1 - new // 2 % 2)
                self.sent += 1
        sender.flush()
        self.count += size
        self.sent += size

    def deliver_more(self):
        self.send_orders()
        self.await_read()
        self.await_markers()

    def begin(self):
        self.worker = self.start()
        wait_for(lambda: self.output in self.kafka.admin.list_topics(timeout=30).topics, "a topic")
        self.send_keyed(("e0", None))
        self.deliver_more()

    def kill_in_a_transaction(self):
        """Its successor aborts the transaction, and writes the same records again."""
        before = self.aborted()

        def left_aborted_records():
            freeze_in_a_transaction(self, self.worker, self.send_orders)
            self.worker.kill()
            self.worker = self.start()
            self.deliver_more()
            return self.aborted() > before

        # A busy broker can still apply a commit that was sent before the freeze.
        wait_for(left_aborted_records, "an aborted transaction", PATIENCE)

    def aborted(self):
        return len(self.kafka.read(self.output, "read_uncommitted")) - self.rows()

    def await_all(self, totals):
        """Returns the totals of a table once it has every order, however often."""

        def complete():
            found = totals()
            return found if found and found["ids"] >= self.count else None

        return wait_for(complete, f"{self.count} orders", PATIENCE)

    def assert_each_once_in(self, totals):
        counts = self.counts()
        assert counts["filtered"] == 1, "the tombstone"
        assert counts["duplicates"] == self.sent - self.count - 1 > 0
        expected = {"n": self.count, "ids": self.count, "cents": sum(range(self.count))}
        assert self.await_all(totals) == expected

    def assert_aborted_rows_in(self, totals):
        """Shows that the setting is needed, and that the totals would reveal a double."""
        assert self.await_all(totals)["n"] == self.count + self.aborted()


def order(number):
    return {
        "event_id": f"e{number}",
        "region": ("eu", "us", "asia")[number % 3],
        "cents": number,
        "at": 1728047100000 + number,
    }


@pytest.fixture
def route(tmp_path, monkeypatch):
    with Server("kafka") as broker:
        (broker.dir / "port").write_text("9092")
        monkeypatch.setenv("KAFKA_BOOTSTRAP", broker.start())
        job = Route(Kafka(broker.address), tmp_path)
        with contextlib.closing(job):
            job.begin()
            yield job


@contextlib.contextmanager
def running(kind):
    with Server(kind) as server:
        try:
            server.start()
            yield server
        finally:
            for log in server.dir.glob("*/log"):
                print(f"--- {log.parent.name}\n{log.read_text()[-6000:]}")


def example(name):
    return json.loads((EXAMPLES / name).read_text())


def http(url, body=None):
    """Sends a GET, or a POST if there is a body."""
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"Content-Type": "application/json"})
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(request, timeout=60) as response:
            return json.loads(response.read() or "null")
    except urllib.error.HTTPError as error:
        error.add_note(error.read().decode())
        raise


def pinot_totals(table="orders"):
    answer = http("http://127.0.0.1:8099/query/sql", {"sql": TOTALS.format(table)})
    # A table that is still loading answers with an error, or with a part of its rows.
    if answer["exceptions"] or not answer.get("resultTable", {}).get("rows"):
        return None
    return dict(zip(("n", "ids", "cents"), answer["resultTable"]["rows"][0], strict=True))


@on_loopback_alone("pinot")
def test_pinot(route, _):
    with running("pinot") as pinot:
        table = example("pinot-table.json")
        http(f"{pinot.address}/schemas", example("pinot-schema.json"))
        http(f"{pinot.address}/tables", table)
        route.assert_each_once_in(pinot_totals)
        route.kill_in_a_transaction()
        route.assert_each_once_in(pinot_totals)

        # New segments start at stored offsets, and a restarted server reads them again from there.
        http(f"{pinot.address}/tables/orders/forceCommit", {})
        segments = f"{pinot.address}/segments/orders"
        wait_for(lambda: len(http(segments)[0]["REALTIME"]) == 4, "new segments", PATIENCE)
        route.kill_in_a_transaction()
        pinot.script("stop", "KILL", "server")
        route.deliver_more()
        pinot.start()
        route.assert_each_once_in(pinot_totals)

        del table["tableIndexConfig"]["streamConfigs"]["stream.kafka.isolation.level"]
        http(f"{pinot.address}/tables", table | {"tableName": "careless"})
        route.assert_aborted_rows_in(lambda: pinot_totals("careless"))


def druid_sql(query):
    exact = {"useApproximateCountDistinct": False}
    # A table is unknown until it has rows, and a query fails while a server is gone.
    with contextlib.suppress(urllib.error.HTTPError):
        rows = http("http://127.0.0.1:8082/druid/v2/sql", {"query": query, "context": exact})
        return rows[0] if rows else None


def druid_totals(table="orders"):
    return druid_sql(TOTALS.format(table))


@on_loopback_alone("druid")
def test_druid(route, _):
    with running("druid") as druid:
        supervisors = f"{druid.address}/druid/indexer/v1/supervisor"

        def takes_supervisors():
            with contextlib.suppress(urllib.error.HTTPError):
                return http(supervisors) == []

        wait_for(takes_supervisors, "the overlord to lead")
        supervisor = example("druid-supervisor.json")
        http(supervisors, supervisor)
        route.assert_each_once_in(druid_totals)
        route.kill_in_a_transaction()
        route.assert_each_once_in(druid_totals)

        # The task hands its rows to the historical, and the next starts at the stored offsets.
        http(f"{supervisors}/orders/suspend", {})
        handed_on = "SELECT sum(num_rows) AS n FROM sys.segments WHERE is_realtime = 0"
        wait_for(lambda: druid_sql(handed_on) == {"n": route.count}, "the handoff", PATIENCE)
        route.kill_in_a_transaction()
        http(f"{supervisors}/orders/resume", {})
        route.assert_each_once_in(druid_totals)

        supervisor["spec"]["dataSchema"]["dataSource"] = "careless"
        supervisor["spec"]["ioConfig"]["consumerProperties"]["isolation.level"] = "read_uncommitted"
        http(supervisors, supervisor)
        route.assert_aborted_rows_in(lambda: druid_totals("careless"))


class HudiTable:
    """A table in a folder, with the Spark job that fills it."""

    def __init__(self, folder, reader, source):
        self.folder, self.reader, self.source = folder, reader, source
        self.table, self.checkpoint = folder / "table", folder / "checkpoint"
        folder.mkdir()

    def start_job(self):
        arguments = ["localhost:9092", self.table, self.checkpoint]
        call = [SPARK, "run", self.folder, self.source, *arguments]
        self.job = Process(call, self.folder / "job.log")
        return self.job

    def totals(self):
        assert self.job.process.poll() is None, self.job.log
        if not self.batches("commits"):
            return None
        view = f"CREATE OR REPLACE TEMPORARY VIEW orders USING hudi OPTIONS (path '{self.table}')"
        self.reader.sql(view)
        return self.reader.sql(TOTALS.format("orders"))[0]

    def batches(self, kind):
        """Spark notes a batch under `offsets` before it writes, and under `commits` afterwards."""
        return sorted(int(path.name) for path in self.checkpoint.glob(f"{kind}/[0-9]*"))

    def forget_last_commit(self):
        """Leaves the checkpoint as a crash just after Hudi's commit does."""
        last = self.batches("commits")[-1]
        for name in (str(last), f".{last}.crc"):
            (self.checkpoint / "commits" / name).unlink()

    def is_idle(self):
        return self.batches("commits") == self.batches("offsets")


@on_loopback_alone("spark")
def test_hudi(route, folder):
    source = EXAMPLES / "OrdersToHudi.java"
    kryo = {"spark.serializer": "org.apache.spark.serializer.KryoSerializer"}
    with Spark(folder / "reader", kryo) as reader:
        orders = HudiTable(folder / "orders", reader, source)
        with orders.start_job():
            route.assert_each_once_in(orders.totals)
            route.kill_in_a_transaction()
            route.assert_each_once_in(orders.totals)
            wait_for(orders.is_idle, "the job's last batch", PATIENCE)

        orders.forget_last_commit()
        route.kill_in_a_transaction()
        with orders.start_job():
            route.assert_each_once_in(orders.totals)

        lines = source.read_text().splitlines(keepends=True)
        changed = folder / source.name
        changed.write_text("".join(line for line in lines if "isolation.level" not in line))
        careless = HudiTable(folder / "careless", reader, changed)
        with careless.start_job():
            route.assert_aborted_rows_in(careless.totals)

"""ClickHouse and OpenSearch, each on a server of its own that is killed as well."""

import contextlib
import random
from collections.abc import Callable
from typing import ClassVar

from tests.chaos.brokers import Brokers
from tests.chaos.sinks import PLACE, Faults, HoldingSink
from tests.harness.http_proxy import HttpProxy, Request
from tests.harness.proxy import Proxy
from tests.harness.query_stores import ClickHouse, OpenSearch
from tests.harness.servers import Server


class QuerySink(HoldingSink):
    """A part of a batch may be stored before the rest, which is sent again."""

    keeps_order = False

    def connect(self, stack: contextlib.ExitStack, kind: str, *options: str) -> str:
        """Returns the server's own URL. Workers go through two proxies."""
        self.server = stack.enter_context(Server(kind))
        self.requests = stack.enter_context(HttpProxy(self.server.start(*options)))
        self.proxies = [stack.enter_context(Proxy(self.requests.server_port))]
        self.restart = lambda: self.server.restart(*options)
        self.config = {
            "type": kind,
            "url": f"http://127.0.0.1:{self.proxies[0].port}",
            "timeout": "5s",
        }
        return self.server.address

    def hold_next_write(self) -> Callable[[], object] | None:
        self.requests.requests.clear()
        held = self.requests.hold_next_write()
        try:
            held.request(timeout=10)
        except TimeoutError:
            self.requests.on_write = Request.forward
            return None
        return held.release

    def count_writes(self) -> int:
        return len(self.requests.writes())

    def own_faults(self, rng: random.Random) -> Faults:
        return {"server forgets": self.forget}


class ClickHouseSink(QuerySink):
    """Its table remembers so little that inserts in doubt must be looked for."""

    commit_mark = b"INSERT"
    WINDOW: ClassVar = 10

    def __init__(self, stack: contextlib.ExitStack, brokers: Brokers, rng: random.Random) -> None:
        self.db = ClickHouse(self.connect(stack, "clickhouse"))
        self.db.run(
            "CREATE TABLE events (partition Int32, offset Int64, id String, kind String, n Int32, "
            "at DateTime64(3), turn DateTime64(6) MATERIALIZED now64(6), "
            "CONSTRAINT has_n CHECK n > 0) ENGINE = MergeTree PARTITION BY offset % 2 ORDER BY id "
            f"SETTINGS non_replicated_deduplication_window = {self.WINDOW}"
        )
        columns = {name: name for name in PLACE} | {"at": "timestamp"}
        self.config |= {"database": self.db.database, "table": "events", "columns": columns}
        self.others = 0

    def forget(self) -> None:
        """Another writer shares the window. Its rows are removed, since no record has them."""
        for _ in range(12):
            self.others += 1
            self.db.run(f"INSERT INTO events VALUES (-1, {2 * self.others}, '', '', 1, 0)")
        self.db.run("DELETE FROM events WHERE partition = -1")

    def effects(self) -> list[dict[str, int]]:
        rows = self.db.rows(
            "SELECT partition, offset FROM events WHERE partition >= 0 ORDER BY turn, at, offset"
        )
        return [dict(zip(PLACE, row, strict=True)) for row in rows]


class ClickHouseViewSink(ClickHouseSink):
    """A materialized view adds the rows up."""

    WINDOW = 10_000

    def __init__(self, stack: contextlib.ExitStack, brokers: Brokers, rng: random.Random) -> None:
        super().__init__(stack, brokers, rng)
        self.db.run(
            "CREATE MATERIALIZED VIEW totals ENGINE = SummingMergeTree ORDER BY partition "
            f"SETTINGS non_replicated_deduplication_window = {self.WINDOW} AS SELECT partition, "
            "count() AS records, sum(offset) AS offsets FROM events GROUP BY partition"
        )

    def problems(self) -> list[str]:
        """The auditor checks the effects, so the view is exact if it agrees with those."""
        rest = "WHERE partition >= 0 GROUP BY partition ORDER BY partition"
        found = self.db.rows(f"SELECT sum(records), sum(offsets) FROM totals {rest}")
        wanted = self.db.rows(f"SELECT count(), sum(offset) FROM events {rest}")
        return [] if found == wanted else [f"the view has {found}, not {wanted}"]


class OpenSearchSink(QuerySink):
    """Records go to a data stream that rolls over, where the same ID can be stored again."""

    commit_mark = b"_bulk"
    # A record that has no `n` gets one that the mapping refuses.
    transform: ClassVar = [
        {"type": "default", "fields": {"value.n": "none"}},
        {"type": "set", "fields": {f"value.{name}": hole for name, hole in PLACE.items()}},
        {"type": "set", "fields": {"value.@timestamp": "{{timestamp}}"}},
    ]

    def __init__(self, stack: contextlib.ExitStack, brokers: Brokers, rng: random.Random) -> None:
        self.search = OpenSearch(self.connect(stack, "opensearch", "-XX:TieredStopAtLevel=1"))
        # It takes as long as ten other faults, so it is mostly left out.
        restart = self.restart
        assert restart is not None
        self.restart = lambda: rng.random() < 0.3 and restart()
        self.search.make_data_stream_template(
            settings={"number_of_replicas": 0}, mappings={"properties": {"n": {"type": "integer"}}}
        )
        self.search.call("PUT", f"/_data_stream/{self.search.name}")
        self.config |= {"index": self.search.name, "mode": "create"}

    def forget(self) -> None:
        self.search.call("POST", f"/{self.search.name}/_rollover")

    def effects(self) -> list[dict[str, int]]:
        hits = sorted(self.search.hits(), key=lambda hit: (hit["_index"], hit["_seq_no"]))
        return [{name: hit["_source"][name] for name in PLACE} for hit in hits]

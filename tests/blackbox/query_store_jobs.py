"""Jobs whose sinks are ClickHouse and OpenSearch."""

from job import Job

from tests.harness.http_proxy import HttpProxy


class QueryStoreJob(Job):
    def __init__(self, kafka, folder, partitions):
        super().__init__(kafka, folder, partitions)
        self.connector["batch"] = {"linger": "20ms"}
        self.proxy = None

    def use_proxy(self):
        self.proxy = HttpProxy(self.sink["url"])
        self.sink["url"] = self.proxy.url
        return self.proxy

    def leave_in_doubt(self, *, landed):
        """Kills a worker whose first write has no answer yet, and returns that request."""
        held = (self.proxy or self.use_proxy()).hold_next_write()
        worker = self.start()
        request = held.request()
        worker.kill()
        if landed:
            request.forward()
        return request

    def freeze_in_mid_write(self):
        """Returns a frozen worker, and its write that has yet to reach the server."""
        held = (self.proxy or self.use_proxy()).hold_next_write()
        self.sink["timeout"] = "5m"
        worker = self.start()
        held.request()
        worker.freeze()
        return worker, held

    def take_over_at_once(self):
        """A worker of another group does not wait for the owner's session to end."""
        self.connector["group"] = self.group + "-next"
        self.start()
        self.await_read()

    def close(self):
        super().close()
        if self.proxy:
            self.proxy.__exit__()


class ClickHouseJob(QueryStoreJob):
    """By default it appends to a MergeTree, which would show any duplicate."""

    def __init__(self, kafka, db, folder, partitions):
        super().__init__(kafka, folder, partitions)
        self.db = db
        self.sink.update(type="clickhouse", url=db.url, database=db.database, table="events")
        self.create("events", "id String, n Int32, pad String, CONSTRAINT natural CHECK n >= 0")

    def create(self, name, columns, engine="MergeTree ORDER BY tuple()", window=1000):
        settings = f"non_replicated_deduplication_window = {window}, fsync_after_insert = 1"
        self.db.run(
            f"CREATE OR REPLACE TABLE {name} ({columns}) ENGINE = {engine} SETTINGS {settings}"
        )

    def use_table(self, definition, engine="MergeTree ORDER BY tuple()", **sink):
        """Writes to a table `t`, with no dedup."""
        self.create("t", definition, engine)
        self.sink.update({"table": "t"} | sink)
        self.connector.pop("dedup", None)

    def ids(self):
        return sorted(self.db.column("SELECT id FROM events"))

    def rows(self):
        return self.db.one("SELECT count() FROM events")


class OpenSearchJob(QueryStoreJob):
    """By default each record creates a document of its own, which would show any duplicate."""

    def __init__(self, kafka, search, folder, partitions):
        super().__init__(kafka, folder, partitions)
        self.search, self.index = search, search.name
        self.sink.update(type="opensearch", url=search.url, index=self.index, mode="create")

    def create_index(self, **settings):
        mappings = {"properties": {"n": {"type": "integer"}}}
        self.search.create(settings={"number_of_replicas": 0} | settings, mappings=mappings)

    def use(self, mode="index", **sink):
        """Writes by key, with no dedup."""
        self.sink.update({"mode": mode} | sink)
        self.connector.pop("dedup", None)

    def ids(self):
        return sorted(hit["_source"]["id"] for hit in self.search.hits())

    def rows(self):
        return self.search.count()

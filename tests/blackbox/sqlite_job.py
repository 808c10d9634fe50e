"""A Job whose sink is that of examples/sqlite-sink."""

import sqlite3

from job import Job

from tests.harness import BINARY


class SqliteJob(Job):
    def __init__(self, kafka, folder, partitions=1):
        super().__init__(kafka, folder, partitions)
        self.program = [BINARY.with_name("oncesink-sqlite")]
        path = folder / f"{self.name}.db"
        self.db = sqlite3.connect(path, isolation_level=None, timeout=60)
        self.db.executescript(
            "PRAGMA journal_mode = WAL; CREATE TABLE events (id TEXT, n INTEGER CHECK (n >= 0))"
        )
        self.sink.update(
            type="sqlite", path=str(path), statement="INSERT INTO events VALUES (:id, :n)"
        )

    def ids(self):
        return sorted(id for (id,) in self.db.execute("SELECT id FROM events"))

    def rows(self):
        return self.db.execute("SELECT count(*) FROM events").fetchone()[0]

    def survive_kills(self):
        self.connector["batch"] = {"max_records": 100}
        count = self.kill_in_mid_stream(rounds=3, size=20_000)
        del self.connector["batch"]
        self.drain()
        self.assert_each_once(count)

    def close(self):
        super().close()
        self.db.close()

"""Wherever a worker freezes in a transaction, its successor gets past it and writes each ID once.

Every timeout is an hour, so only the successor can free what the frozen worker holds."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import pytest
from conftest import give_up
from job import oncesink
from server_features import need_postgres

from tests.harness import ROOT, unique, wait_for
from tests.harness.postgres import Database
from tests.harness.postgres_proxy import FreezingProxy
from tests.harness.servers import Server
from tests.harness.worker import Worker

RECORDS = 40
# Of these two, a constraint refuses the first and a type the second.
BAD = {20: {"n": -1}, 39: {"mood": "cross"}}
COLUMNS = "id int, n int CONSTRAINT positive CHECK (n >= 0), mood mood"


@dataclass
class Scene:
    mark: str  # A part of a statement in each transaction that is to freeze.
    rejects: bool = False
    columns: str | None = COLUMNS
    sink: dict = field(default_factory=dict)
    replays: bool = False
    copies_letters: bool = False


# An inet column rules out COPY.
UPSERT = {"columns": COLUMNS + ", host inet, PRIMARY KEY (id)", "sink": {"mode": "upsert"}}
# To read a default takes a lock, so the successor's check waits behind an ALTER TABLE.
WITH_DEFAULT = "id int, at timestamptz DEFAULT now()"
STATEMENT = "INSERT INTO TABLE_NAME VALUES ({{value.id}}, {{value.n}}, {{value.mood}})"
SCENES = {
    "copy": Scene("COPY"),
    "copy with rejects": Scene("COPY", rejects=True),
    "statements": Scene('ON CONFLICT ("id")', **UPSERT),
    "statements with rejects": Scene('ON CONFLICT ("id")', rejects=True, **UPSERT),
    "mode sql": Scene("SAVEPOINT", sink={"mode": "sql", "statement": STATEMENT}),
    "create": Scene("CREATE TABLE", columns=None, sink={"create": True}),
    # With the first check and the first claim, which come before the commit.
    "add_column": Scene("BEGIN", columns=WITH_DEFAULT, sink={"on_unknown_field": "add_column"}),
    "replay": Scene("BEGIN", rejects=True, replays=True),
    "tending": Scene('UPDATE "oncesink".partitions p', rejects=True, copies_letters=True),
}


class Stage:
    """Plays one scene many times over one topic, each time with its own table and ledger."""

    def __init__(self, scene, kafka, db, folder, port=None):
        self.scene, self.kafka, self.db, self.folder = scene, kafka, db, folder
        self.port = port or db.port
        self.topic = kafka.create_topic(unique("topic"))
        self.errors = scene.copies_letters and kafka.create_topic(unique("errors"))
        bad = BAD if scene.rejects else {}
        fields = {"n": 1, "mood": "calm"} | (
            {"host": "::1"} if "inet" in str(scene.columns) else {}
        )
        kafka.send(self.topic, ({"id": i} | fields | bad.get(i, {}) for i in range(RECORDS)))
        self.rejected = [39] if scene.replays else list(bad)
        if not db.column("SELECT 1 FROM pg_type WHERE typname = 'mood'"):
            db.run("CREATE TYPE mood AS ENUM ('calm')")
        self.steps = self.rehearse()

    def file(self, name, port):
        sink = {"type": "postgres", "mode": "insert", "timeout": "1h"} | self.scene.sink
        sink["url"] = self.db.url_at(port) + "?sslmode=disable&gssencmode=disable"
        if "statement" in sink:
            sink["statement"] = sink["statement"].replace("TABLE_NAME", name)
        else:
            sink["table"] = name
        connector = {
            "name": name,
            # In a group of its own, a successor need not wait for the owner's session to run out.
            "group": unique("group"),
            "topics": [self.topic],
            "dedup": {"id": "value.id", "ttl": "1h"},
            "batch": {"linger": "1h"},
            "sink": sink,
        } | ({"errors": {"topic": self.errors}} if self.errors else {})
        path = self.folder / f"{connector['group']}.json"
        worker = {"kafka": {"bootstrap.servers": self.kafka.bootstrap}, "connectors": [connector]}
        path.write_text(json.dumps(worker))
        return path

    def set_up(self):
        name = unique("t")
        if self.scene.columns:
            self.db.run(f"CREATE TABLE {name} ({self.scene.columns})")
        if self.scene.replays:
            oncesink("run", self.file(name, self.port), "--until-idle")
            self.db.run(f"ALTER TABLE {name} DROP CONSTRAINT positive")
            oncesink("dead-letters", "replay", self.file(name, self.port))
        return name

    def rehearse(self):
        with FreezingProxy(self.port) as proxy:
            oncesink("run", self.file(self.set_up(), proxy.port), "--until-idle")
        marked = sorted({s.transaction for s in proxy.steps if self.scene.mark in s.sql})
        if self.scene.copies_letters:
            marked = marked[1:]  # The commit comes first.
        assert marked
        return [step for step in proxy.steps if step.transaction in marked]

    def last(self, kind, sql=""):
        return [step for step in self.steps if step.kind == kind and sql in step.sql][-1]

    def play(self, step):
        """Returns what went wrong, if anything."""
        name = self.set_up()
        with FreezingProxy(self.port, at=step) as proxy:
            with Worker(self.file(name, proxy.port), "--until-idle"):
                wait_for(proxy.frozen.is_set, f"the owner to reach {step}")
            assert proxy.steps[-1] == step._replace(sql=proxy.steps[-1].sql)
            with Worker(self.file(name, self.port), "--until-idle") as successor:
                try:
                    assert successor.wait(timeout=40) == 0, successor.log
                except subprocess.TimeoutExpired:
                    return f"no takeover after {step}"
        ids = self.db.column(f"SELECT id FROM {name} ORDER BY id")
        letters = self.db.column(
            "SELECT record_offset FROM oncesink.dead_letters WHERE ledger = %s ORDER BY 1", [name]
        )
        if letters != self.rejected or ids != [i for i in range(RECORDS) if i not in letters]:
            return f"rows {ids} and letters {letters} after {step}"
        return None


def play_side_by_side(plays, width=24):
    with ThreadPoolExecutor(width) as pool:
        outcomes = list(pool.map(lambda play: play[0].play(play[1]), plays))
    assert outcomes and [outcome for outcome in outcomes if outcome] == []


def hardest_steps(kafka, db, folder, port=None):
    """No timeout that Postgres has would end the first, and the others hold the most."""
    copy, statements, add_column = (
        Stage(SCENES[name], kafka, db, folder, port)
        for name in ("copy", "statements with rejects", "add_column")
    )
    return [
        (copy, copy.last("copy data")),
        (copy, copy.last("execute", "chunks")),
        (statements, statements.last("execute", "dead_letters")),
        (add_column, add_column.last("execute", "SET owner")),
        (add_column, add_column.last("copy data")),
    ]


def test_frozen_at_the_hardest_steps(kafka, db, tmp_path):
    play_side_by_side(hardest_steps(kafka, db, tmp_path))


@pytest.mark.slow
def test_frozen_behind_pgbouncer(kafka, db, tmp_path):
    if subprocess.run([ROOT / "tools/dev/pgbouncer.sh", "fetch"]).returncode != 0:
        give_up("needs PgBouncer")
    with Server("pgbouncer") as pooler:
        pooler.start(str(db.port))
        plays = hardest_steps(kafka, db, tmp_path, pooler.port)
        copy = plays[0][0]
        # Its pool has 20 connections.
        play_side_by_side(plays + [(copy, step) for step in copy.steps], width=8)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "value"),
    [("statement_timeout", "1s"), ("transaction_timeout", "2s"), ("lock_timeout", "100ms")],
)
def test_frozen_under_a_short_timeout(kafka, db, tmp_path, name, value):
    if name == "transaction_timeout":
        need_postgres(db, 17, name)
    plays = hardest_steps(kafka, db, tmp_path)
    db.set_default(name, value)
    play_side_by_side(plays)


@pytest.mark.slow
@pytest.mark.parametrize("scene", SCENES)
def test_frozen_at_every_step(kafka, own_postgres, tmp_path, scene):
    stage = Stage(SCENES[scene], kafka, Database(own_postgres.address), tmp_path)
    play_side_by_side([(stage, step) for step in stage.steps])

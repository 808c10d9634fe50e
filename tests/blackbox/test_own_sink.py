"""A sink of a user's own, by the example of SQLite."""

from job import events, oncesink

from tests.harness import ROOT


def test_kills_lose_and_double_nothing(sqlite_job):
    sqlite_job.survive_kills()


def test_a_frozen_worker_writes_nothing_once_it_has_been_replaced(sqlite_job):
    job = sqlite_job
    job.send_with_copies(range(100))
    zombie = job.start()
    job.await_read()
    # With the write lock held here, the zombie cannot be frozen inside a transaction of its own.
    job.db.execute("BEGIN IMMEDIATE")
    job.send_with_copies(range(100, 200))
    zombie.await_log("database is locked; retrying")
    zombie.freeze()
    job.db.execute("COMMIT")
    job.start()
    job.await_read()
    zombie.thaw()
    zombie.await_log("fenced|reading|standing by", 2)
    job.send_with_copies(range(200, 300))
    job.await_read()
    job.assert_each_once(300)


def test_values_tombstones_and_rejects(sqlite_job):
    job = sqlite_job
    del job.connector["dedup"]
    job.db.execute("CREATE TABLE t (k PRIMARY KEY, v, at)")
    job.db.execute(
        "CREATE TRIGGER no AFTER INSERT ON t WHEN NEW.v = 'no' BEGIN SELECT RAISE(FAIL, 'not that'); END"
    )
    job.sink.update(
        statement="REPLACE INTO t VALUES ($key, :v, $offset)",
        tombstone_statement="DELETE FROM t WHERE k = $key",
    )
    job.send_keyed(
        ("a", '{"v": 9007199254740993}'),
        ("b", '{"v": 1.10}'),
        ("c", {"v": ["x"]}),
        ("d", {"v": "no"}),
        ("e", {}),
        ("f", {}),
        ("e", None),
    )
    job.drain()
    assert job.db.execute("SELECT * FROM t ORDER BY k").fetchall() == [
        ("a", 9007199254740993, 0),
        ("b", "1.10", 1),
        ("c", '["x"]', 2),
        ("f", None, 5),
    ]
    assert job.reasons() == {3: "SQLite: not that"}


def test_a_deferred_foreign_key_rejects_its_own_record(sqlite_job):
    job = sqlite_job
    job.db.executescript(
        "CREATE TABLE p (n PRIMARY KEY); INSERT INTO p VALUES (1); DROP TABLE events; CREATE TABLE events (id, n REFERENCES p DEFERRABLE INITIALLY DEFERRED)"
    )
    job.send({"id": "a", "n": 2}, {"id": "b", "n": 1})
    job.drain()
    assert job.ids() == ["b"] and list(job.reasons()) == [0]


def test_a_wrong_config_is_named_and_makes_no_letter(sqlite_job):
    job = sqlite_job
    job.send(*events("a"))
    job.command("check")
    assert job.db.execute("SELECT name FROM sqlite_master").fetchall() == [("events",)]
    for statement, message in [
        ("COMMIT", "one statement that writes"),
        ("INSERT INTO t VALUES (1)", "no such table"),
        ("INSERT INTO events VALUES ($nothing, 1)", 'selects "nothing"'),
    ]:
        job.sink["statement"] = statement
        assert message in job.refusal()
    assert job.letters() == []
    job.sink["pth"] = job.sink.pop("path")
    assert 'sink.pth: unknown key; did you mean "path"' in job.command("check", status=2).stderr
    assert "## Sink `sqlite`" in oncesink("config", "reference", program=job.program).stdout


def test_the_example_is_short():
    assert (
        sum(
            len(path.read_text().splitlines()) for path in (ROOT / "examples/sqlite-sink").iterdir()
        )
        < 400
    )

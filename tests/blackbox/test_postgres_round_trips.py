"""A commit waits for the server a few times, however many rows it has and however many are bad."""

import pytest
from job import events

from tests.harness import wait_for
from tests.harness.proxy import RoundTripCounter

INSERT = "INSERT INTO t (id, n) VALUES ({{value.id}}, {{value.n}})"


def round_trips(job, records):
    """Returns those of the commit of these records, by a worker that already knows its table."""
    job.connector["batch.linger"] = "300ms"
    with RoundTripCounter(job.db.port) as proxy:
        job.sink["url"] = job.db.url_at(proxy.port) + "?sslmode=disable&gssencmode=disable"
        worker = job.start()
        for some in events(["first"], n=1), records:
            first = len(proxy.requests) - 1
            job.send(*some)
            sql = "SELECT sum(next_offset) FROM oncesink.partitions"
            worker.await_log("reading")
            wait_for(lambda sql=sql: job.db.one(sql) == job.sent, "the commit")
        worker.terminate()
    job.sink["url"] = job.db.url
    requests = proxy.requests[first:]
    begins = [i for i, request in enumerate(requests) if b"SET CONSTRAINTS" in request]
    assert len(begins) == 1, "the records must make one batch"
    return 1 + next(i for i, request in enumerate(requests[begins[0] :]) if b"COMMIT\0" in request)


@pytest.mark.parametrize(
    ("columns", "sink"),
    [
        ("", {}),
        (", host inet DEFAULT '::1'", {"columns": {"host": "value.host"}}),
        ("", {"on_unknown_field": "add_column"}),
        ("", {"mode": "sql", "statement": INSERT}),
    ],
    ids=["copy", "statements", "add_column", "sql"],
)
def test_clean_commit_takes_three(job, columns, sink):
    job.use_table(f"(id text PRIMARY KEY, n int{columns})", **sink)
    if "statement" in sink:
        del job.sink["table"]
    host = {"host": "::2"} if columns else {}
    assert round_trips(job, events(range(100), n=1, **host)) <= 3
    assert job.db.one("SELECT count(*) FROM t") == 101


RAISE = """
    CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS
        'BEGIN IF NEW.n < 0 THEN RAISE ''negative''; END IF; RETURN NEW; END';
    CREATE TRIGGER refuse BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION refuse()"""
NO_ROW = "INSERT INTO t SELECT {{value.id}}::text, {{value.n}}::int WHERE {{value.n}}::int > 0"


@pytest.mark.parametrize(
    ("column", "setup", "sink", "reason"),
    [
        ("int REFERENCES parents", "", {}, "foreign key"),
        ("int CHECK (n > 0)", "", {}, "check constraint"),
        ("positive", "", {}, "column n"),
        ("int", RAISE, {}, "negative"),
        ("int REFERENCES parents", "", {"mode": "sql", "statement": INSERT}, "foreign key"),
        ("int", "", {"mode": "sql", "statement": NO_ROW, "on_no_rows": "reject"}, "no row"),
    ],
    ids=["foreign key", "check", "domain", "trigger", "sql", "no row"],
)
def test_refused_rows_cost_none_each(job, column, setup, sink, reason):
    job.db.run("""CREATE TABLE parents (id int PRIMARY KEY); INSERT INTO parents VALUES (1);
                  CREATE DOMAIN positive AS int CHECK (VALUE > 0)""")
    job.use_table(f"(id text PRIMARY KEY, n {column}); {setup}", **sink)
    if "statement" in sink:
        del job.sink["table"]
    bad = range(0, 300, 4)
    assert round_trips(job, [{"id": str(i), "n": -1 if i in bad else 1} for i in range(300)]) < 20
    reasons = job.reasons()
    assert list(reasons) == [i + 1 for i in bad]
    assert all(reason in text for text in reasons.values()), reasons
    stored = job.db.column("SELECT id::int FROM t WHERE id <> 'first' ORDER BY 1")
    assert stored == [i for i in range(300) if i not in bad]

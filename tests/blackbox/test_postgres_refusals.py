"""Names and values that only the server can refuse. Each costs one dead letter, which says where."""

import contextlib

import pytest
from conftest import service
from job import events

from tests.harness import unique, wait_for
from tests.harness.postgres import Database


@pytest.fixture
def job_in(make_job):
    with contextlib.ExitStack() as databases:
        yield lambda encoding: make_job(
            db=databases.enter_context(Database(service("POSTGRES_URL"), encoding))
        )


def run(job):
    """Returns the reasons. A record that is retried for ever fails this soon."""
    worker = job.start()

    def done():
        assert "retrying" not in worker.log and worker.process.poll() is None, worker.log
        return job.counts()["read"] == job.sent

    worker.await_log("reading")
    wait_for(done, "all records to be committed")
    worker.terminate()
    return job.reasons()


def columns_of(job, table):
    return job.db.column(
        "SELECT attname FROM pg_attribute WHERE attrelid = %s::regclass AND attnum > 0 ORDER BY attnum",
        [table],
    )


# In EUC_JP an é takes three bytes, so Postgres would cut that name short.
NAMES = pytest.mark.parametrize(
    ("encoding", "good", "bad"),
    [("LATIN1", "é", "日本"), ("EUC_JP", "日本", "é" * 30)],
    ids=["LATIN1", "EUC_JP"],
)


@NAMES
@pytest.mark.parametrize("create", [False, True])
def test_table_name_that_the_encoding_cannot_hold(job_in, encoding, good, bad, create):
    job = job_in(encoding)
    job.sink.update(table="{{value.kind}}", create=create)
    if not create:
        job.db.run(f'CREATE TABLE "{good}" (id text)')
    job.send(*({"id": str(i), "kind": kind} for i, kind in enumerate([good, bad, "events", good])))
    reasons = run(job)
    assert list(reasons) == [1] and "in this database's encoding" in reasons[1]
    assert (job.db.column(f'SELECT id FROM "{good}"'), job.ids()) == (["0", "3"], ["2"])
    assert job.db.one("SELECT count(*) FROM pg_tables WHERE schemaname = 'public'") == 2


@NAMES
@pytest.mark.parametrize("exists", [False, True])
def test_field_name_that_the_encoding_cannot_hold(job_in, encoding, good, bad, exists):
    job = job_in(encoding)
    job.sink.update(table="made", create=True, on_unknown_field="add_column")
    if exists:
        job.db.run("CREATE TABLE made (id text)")
    job.send({"id": "0"}, {"id": "1", bad: 1}, {"id": "2", good: 2, bad: None})
    assert "cannot get one" in run(job)[1]
    assert columns_of(job, "made") == ["id", good]
    assert job.db.rows("TABLE made") == [("0", None), ("2", 2)]


def test_table_whose_definition_cannot_be_read(job_in):
    job = job_in("SQL_ASCII")
    job.db.run(r"""DO $$ BEGIN EXECUTE format('CREATE TABLE old (id text, %I text)',
                   convert_from('\xe9', 'SQL_ASCII')); END $$""")
    job.sink["table"] = "{{value.kind}}"
    job.send(*events("a", kind="events"), *events("b", kind="old"), *events("c", kind="events"))
    assert (list(run(job)), job.ids()) == ([1], ["a", "c"])


def test_dropped_columns_leave_no_room_for_a_field(job):
    names = [f"c{i}" for i in range(1598)]
    job.db.run(f"CREATE TABLE worn (id text, {', '.join(f'{name} int' for name in names)})")
    job.db.run(f"ALTER TABLE worn {', '.join(f'DROP {name}' for name in names)}")
    job.sink.update(table="worn", on_unknown_field="add_column")
    job.send({"id": "0", "fits": 1}, {"id": "1", "too_many": 1}, {"id": "2"})
    assert "cannot get one" in run(job)[1]
    assert job.db.rows("TABLE worn") == [("0", 1), ("2", None)]


def test_record_key_that_cannot_be_a_primary_key(job):
    job.connector |= {"envelope": "debezium", "errors.on_reject": "dead_letter"}
    job.sink.update(table="made", mode="upsert", create=True)
    del job.connector["dedup"]
    keys = [{"a\0b": 1}, {"xmin": 1}, {"k": 1, "K": 2}, {f"k{i}": i for i in range(33)}, {"id": 1}]
    job.send_keyed(*((key, {"op": "c", "source": {}, "after": key}) for key in keys))
    assert list(run(job)) == [0, 1, 2, 3]
    assert job.db.rows("TABLE made") == [(1,)]


TYPES = """CREATE TYPE mood AS ENUM ('calm'); CREATE DOMAIN positive AS int CHECK (VALUE > 0);
           CREATE DOMAIN code AS char(2); CREATE DOMAIN filled AS jsonb CHECK (VALUE <> '{}');
           CREATE DOMAIN needed AS text NOT NULL"""
# A type, a value that it takes, and one that only the server refuses.
COPIED = [
    ("mood", "calm", "cross"),
    ("positive", 1, 0),
    ("filled", {"a": 1}, {}),
    ("jsonb", "x", "\0"),
    ("text", "é", "日本"),
    ("code", "ab", "abc"),
]
NEVER_COPIED = [
    ("inet", "::1", "::g"),
    ("int4range", "[1,2)", "[2,1)"),
    ("mood[]", ["calm"], ["calm", "cross"]),
    ("positive[]", [1], [1, 0]),
    ("integer[]", [[1], [2]], [[1], [2, 3]]),
    ("tsquery", "a & b", "a &"),
]
# A hole has no length, and the worker itself refuses a null for one.
OF_COLUMNS = [("needed", "x", None), ("character(2)", "ab", "abc")]


@pytest.mark.parametrize(
    ("mode", "kinds"),
    [
        ("insert", COPIED + OF_COLUMNS),
        ("upsert", [*COPIED, *NEVER_COPIED, *OF_COLUMNS, ("bit(2)", "10", "101")]),
        ("sql", COPIED + NEVER_COPIED),
    ],
    ids=["copy", "statements", "sql"],
)
def test_reason_names_the_value_that_the_server_refused(job_in, mode, kinds):
    job = job_in("LATIN1")
    job.db.run(TYPES)
    # Each type twice, so that the type does not give the column away.
    columns = {f"{side}{i}": kind for i, kind in enumerate(kinds) for side in "ab"}
    definition = ", ".join(f"{name} {kind[0]}" for name, kind in columns.items())
    job.use_table(f"(k int PRIMARY KEY, {definition})", mode=mode)
    if mode == "sql":
        holes = ", ".join(f"{{{{value.{name}}}}}" for name in ["k", *columns])
        job.sink["statement"] = f"INSERT INTO t VALUES ({holes})"
        del job.sink["table"]

    good = {name: kind[1] for name, kind in columns.items()}
    expected = {}
    for name, (type, _, bad) in columns.items():
        job.send(*(good | {"k": job.sent + i} for i in range(20)))
        expected[job.sent] = f"value.{name} (" if mode == "sql" else f"column {name} ({type}): "
        job.send(good | {"k": job.sent, name: bad})
    reasons = run(job)
    assert {at: reason[: len(expected[at])] for at, reason in reasons.items()} == expected
    assert job.db.one("SELECT count(*) FROM t") == 20 * len(columns)


def test_named_column_is_that_of_the_error(job):
    job.db.run(TYPES)
    job.use_table(
        "(k int PRIMARY KEY CHECK (k < 9), mood mood, host inet, note needed, n positive)"
    )
    job.send(
        {"k": 1},
        {"k": 2, "note": "x", "mood": "cross", "host": "::g"},
        {"k": 3, "note": "x", "mood": "calm", "n": 0, "host": "::g"},
        {"k": 9, "note": "x"},
    )
    absent, *two_faults, constraint = run(job).values()
    assert absent.startswith("column note (needed): ")
    for reason in two_faults:
        type = reason.split("(")[1].split(")")[0]
        assert reason.startswith("column ") and type in reason.split("Postgres: ")[1]
    assert constraint.startswith("Postgres: ") and "t_k_check" in constraint


def test_column_is_named_with_no_right_on_its_domains_schema(job):
    role = unique("role")
    job.db.run(f"""CREATE SCHEMA hidden; CREATE DOMAIN hidden.positive AS int CHECK (VALUE > 0);
        ALTER TABLE events ADD amount hidden.positive; CREATE ROLE {role} LOGIN;
        GRANT CREATE ON DATABASE {job.db.name} TO {role}; GRANT INSERT ON events TO {role}""")
    job.sink["url"] = job.db.url_at(user=role)
    job.send({"id": "a", "amount": 0})
    reasons = run(job)
    job.db.run(f"DROP OWNED BY {role}; DROP ROLE {role}")
    assert reasons[0].startswith("column amount (hidden.positive): ")


def test_copy_that_ends_the_batch_between_two_refusals(job):
    """A table that may get columns takes a refused record's copy only in the next commit."""
    job.sink["on_unknown_field"] = "add_column"
    job.connector["batch.linger"] = "1h"
    values = [{"id": str(id), "n": -1 if id in (100, 102) else 1} for id in range(300)]
    values[105]["id"] = "100"
    job.send(*values)
    job.drain()
    assert list(job.reasons()) == [100, 102]
    assert job.ids() == sorted(str(id) for id in range(300) if id not in (102, 105))

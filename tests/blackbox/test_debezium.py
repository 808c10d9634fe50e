"""Replicas behind the real Debezium connector."""

import json

import psycopg
import pytest

from tests.harness import ROOT, unique, wait_for
from tests.harness.postgres import Database
from tests.harness.servers import Server

# fmt: off
COLUMNS = {
    "flag boolean": ["true", "false"],
    "small smallint": ["-32768", "1"],
    "big bigint": ["9007199254740993", "-1"],
    "single real": ["0.1", "'NaN'"],
    "precise double precision": ["1e-300", "'-Infinity'"],
    "price numeric(24, 2)": ["-1234567890123456789012.30", "0"],
    "free numeric": ["0.0000000000000000000012", "-1e30"],
    "note text": ["E'a\\n\"b\" é😀'", "''"],
    "code varchar(5)": ["'abc'", "'NULL'"],
    "with_default integer DEFAULT 7": ["1", "DEFAULT"],
    "raw bytea": ["'\\x00ff'", "''"],
    "uid uuid": ["md5('one')::uuid", "md5('other')::uuid"],
    "day date": ["'1969-12-31'", "'infinity'"],
    "last_day date": ["'9999-12-31'", "'-infinity'"],
    "clock time": ["'23:59:59.999999'", "'24:00'"],
    "zoned_clock timetz": ["'13:05:00+00'", "'00:00:00.5+00'"],
    "coarse timestamp(3)": ["'2023-11-14 22:13:20.004'", "'-infinity'"],
    "fine timestamp": ["'1969-12-31 23:59:59.999999'", "'infinity'"],
    "moment timestamptz": ["'2023-11-14 22:13:20.004005+05:30'", "'infinity'"],
    "span interval": ["'1 year 2 mons 3 days 04:05:06.7'", "'-00:00:01.5'"],
    "document jsonb": ["'{\"a\": [1.50, null]}'", "'null'"],
    "mood mood": ["'fine'", "'so so'"],
    "address inet": ["'10.0.0.0/8'", "'::1/64'"],
    "bits bit(10)": ["B'0000000101'", "B'1000000000'"],
    "tags text[]": ["ARRAY['x,y', 'q\"r', NULL, 'NULL', '']", "'{}'"],
    "numbers integer[]": ["'{1,2}'", "'{NULL}'"],
    "amounts numeric(6, 2)[]": ["'{1.50}'", "'{-0.01,2}'"],
}
# fmt: on
LARGE = "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 3000) n)"
MANY_DAYS = "ARRAY(SELECT current_date + abs(hashint4(n)) % 99999 FROM generate_series(1, 3000) n)"
SCHEMA = f"""
    CREATE TYPE mood AS ENUM ('fine', 'so so');
    CREATE TABLE kinds (id integer PRIMARY KEY, {", ".join(COLUMNS)});
    CREATE TABLE pages (id integer PRIMARY KEY, n integer, body text, blob bytea, document jsonb, words text[], days date[]);
    CREATE TABLE whole_pages (id integer PRIMARY KEY, body text);
    ALTER TABLE whole_pages REPLICA IDENTITY FULL;
    CREATE TABLE lines ("Order" text, line integer, n integer, PRIMARY KEY ("Order", line));
"""
TABLES = ["kinds", "pages", "whole_pages", "lines"]


def add_rows(source, first):
    for i in range(3):
        values = [choices[i] if i < 2 else "NULL" for choices in COLUMNS.values()]
        source.run(f"INSERT INTO kinds VALUES ({first + i}, {', '.join(values)})")
    source.run(f"""
        INSERT INTO pages SELECT {first}, 0, t, t::bytea, to_jsonb(t), ARRAY[t], {MANY_DAYS} FROM {LARGE} large(t);
        INSERT INTO whole_pages VALUES ({first}, {LARGE})""")
    with source.connection().cursor().copy("COPY lines FROM STDIN") as copy:
        for line in range(2000):
            copy.write_row([f"o{first}", line, 0])


def change_rows(source, first):
    source.run(f"""
        UPDATE pages SET n = n + 1;
        UPDATE pages SET n = n + 1;
        UPDATE kinds SET id = id + 500 WHERE id = {first};
        UPDATE whole_pages SET id = id + 500 WHERE id = {first};
        UPDATE lines SET n = n + 1 WHERE line % 3 = 0;
        UPDATE lines SET line = -line WHERE "Order" = 'o{first}' AND line % 100 = 1;
        DELETE FROM lines WHERE "Order" = 'o{first}' AND line % 7 = 0""")


def contents(db):
    there = db.column("SELECT relname FROM pg_class WHERE relname = ANY(%s)", [TABLES])
    return {table: sorted(db.column(f"SELECT to_jsonb(t)::text FROM {table} t")) for table in there}


def cells(db):
    """Shows a difference more briefly than whole rows do."""
    rows = [json.loads(row, parse_float=str) for table in contents(db).values() for row in table]
    return {(row.get("id"), name, str(value)[:80]) for row in rows for name, value in row.items()}


@pytest.fixture
def source(own_postgres):
    Database(own_postgres.address).on_server("ALTER SYSTEM SET wal_level = logical")
    own_postgres.stop()
    return Database(own_postgres.start())


def configure(debezium, source, prefix, more):
    (debezium.dir / "connector.properties").write_text(f"""
        name=source
        connector.class=io.debezium.connector.postgresql.PostgresConnector
        plugin.name=pgoutput
        database.hostname=127.0.0.1
        database.port={source.port}
        database.user=postgres
        database.password=unused
        database.dbname={source.name}
        topic.prefix={prefix}
        topic.creation.default.partitions=3
        topic.creation.default.replication.factor=1
        {more}
    """)


@pytest.mark.slow
def test_replica_equals_its_source(job, source):
    """examples/replica.json, with both the worker and Debezium killed on the way."""
    source.run(SCHEMA)
    add_rows(source, 10)

    prefix = unique("shop")
    text = (
        (ROOT / "examples/replica.json")
        .read_text()
        .replace('"shop\\', f'"{prefix}\\')
        .replace('"replica"', f'"{job.name}"')
    )
    text = text.replace('"${env:POSTGRES_URL}"', json.dumps(job.db.url))
    job.path.write_text(text.replace('"kafka": {', '"kafka": {"session.timeout.ms": 3000, '))
    job.file = lambda: job.path

    def await_equal():
        def equal():
            assert worker.process.poll() is None, worker.log
            return contents(job.db) == contents(source)

        try:
            wait_for(equal, "the replica to catch up")
        except TimeoutError:
            assert cells(job.db) - cells(source) == cells(source) - cells(job.db) == set()
            raise

    with Server("debezium") as debezium:
        configure(debezium, source, prefix, "interval.handling.mode=string")
        # A clean stop saves the offset after the snapshot, to which the kill then goes back.
        debezium.start(job.kafka.bootstrap)
        worker = job.start()
        add_rows(source, 20)
        await_equal()
        debezium.stop()

        debezium.start(job.kafka.bootstrap)
        change_rows(source, 10)
        add_rows(source, 30)
        read = job.counts()["read"]
        wait_for(lambda: job.counts()["read"] > read, "changes to arrive")
        worker.kill()
        worker = job.start()
        await_equal()
        assert job.counts()["duplicates"] == 0

        change_rows(source, 20)
        debezium.crash()
        source.run("ALTER TABLE lines ADD COLUMN added date; UPDATE lines SET added = '2024-10-04'")
        change_rows(source, 30)
        debezium.start(job.kafka.bootstrap)
        await_equal()

    counts = job.counts()
    assert counts["duplicates"] > 2000 and counts["rejected"] == 0
    assert worker.terminate() == 0
    job.kafka.delete_matching(prefix)


@pytest.mark.slow
def test_the_recipe_for_stale_events(job, source):
    """As docs/debezium.md gives it, with a snapshot that is taken while a transaction is open."""
    source.run("""
        CREATE TABLE accounts (id integer PRIMARY KEY, balance integer);
        CREATE TABLE signals (id text PRIMARY KEY, type text, data text);
        INSERT INTO accounts VALUES (1, 0), (2, 0), (3, 0);
        CREATE PUBLICATION dbz_publication FOR ALL TABLES""")
    # Making the slot would wait for the open transaction.
    source.run("SELECT pg_create_logical_replication_slot('debezium', 'pgoutput')")
    prefix = unique("bank")
    topic = f"{prefix}.public.accounts"
    job.use_table(
        "(id integer PRIMARY KEY, balance integer, lsn bigint, deleted boolean)",
        version="lsn",
        columns={"lsn": "envelope.source.lsn"},
        soft_delete="deleted",
    )
    job.connector |= {"envelope": "debezium", "topics": [topic]}

    def await_equal():
        def read_all():
            assert worker.process.poll() is None, worker.log
            return job.counts()["read"] == len(job.kafka.read(topic))

        def replica():
            return job.db.rows("SELECT id, balance FROM t WHERE NOT deleted ORDER BY id")

        wait_for(lambda: replica() == source.rows("TABLE accounts ORDER BY id"), "equal rows", 30)
        wait_for(read_all, "the topic to be read")
        assert replica() == source.rows("TABLE accounts ORDER BY id")

    def changes(op):
        payloads = [json.loads(m.value())["payload"] for m in job.kafka.read(topic) if m.value()]
        return [payload["source"]["lsn"] for payload in payloads if payload["op"] == op]

    with Server("debezium") as debezium, psycopg.connect(source.url) as slow:
        slow.execute("UPDATE accounts SET balance = 100 WHERE id = 1")
        source.run("CREATE TABLE filler AS SELECT generate_series(1, 1000)")
        configure(debezium, source, prefix, "signal.data.collection=public.signals")
        debezium.start(job.kafka.bootstrap)
        worker = job.start()
        await_equal()
        slow.commit()
        wait_for(lambda: changes("u"), "the open transaction's update")
        assert changes("u")[0] < min(changes("r"))
        await_equal()

        # An incremental snapshot mends a row, though it has no LSN.
        source.run("UPDATE accounts SET balance = 7 WHERE id = 2")
        await_equal()
        job.db.run("UPDATE t SET balance = -1")
        wanted = json.dumps({"data-collections": ["public.accounts"], "type": "incremental"})
        source.run("INSERT INTO signals VALUES ('1', 'execute-snapshot', %s)", [wanted])
        await_equal()
        assert changes("r").count(None) == 3

        source.run("UPDATE accounts SET balance = 8 WHERE id > 1")
        await_equal()
        stale = [m for m in job.kafka.read(topic) if b'"op":"u"' in m.value()]
        source.run("UPDATE accounts SET balance = 9; DELETE FROM accounts WHERE id = 3")
        await_equal()
        for message in stale:
            job.send(message.value(), key=message.key(), topic=topic)
        await_equal()
    job.kafka.delete_matching(prefix)


ORDERS = """
    CREATE TABLE orders (id bigint PRIMARY KEY, note text, total numeric(10, 2), paid boolean,
                         placed timestamptz, day date, ref uuid, tags text[], weight float8)"""
SOME_ORDERS = """
    INSERT INTO orders SELECT i, nullif('é' || i % 5, 'é0'), i / 4.0, i % 2 = 0,
        '2024-10-04 13:05:00.123456Z'::timestamptz + i * interval '1 h', date '1960-01-01' + i,
        md5(i::text)::uuid, ARRAY['a', i::text], i / 8.0 FROM generate_series({}, {}) i"""


@pytest.mark.slow
def test_clickhouse_and_opensearch_follow_a_real_source(clickhouse_job, opensearch_job, source):
    tables, documents = jobs = clickhouse_job, opensearch_job
    source.run(ORDERS)
    source.run(SOME_ORDERS.format(1, 200))
    prefix = unique("shop")
    tables.sink.update(
        table="{{topic[2]}}", create=True, version="lsn", columns={"lsn": "envelope.source.lsn"}
    )
    documents.use(id="{{key.id}}", version="envelope.source.lsn")
    for job in jobs:
        job.connector.update(
            topics=[f"{prefix}.public.orders"],
            envelope="debezium",
            dedup={"id": "auto", "ttl": "1h"},
        )

    def in_source():
        return source.rows("""SELECT id, note, (total * 100)::int, paid, (extract(epoch FROM placed) * 1e6)::bigint,
                                     day::text, ref::text, tags, (weight * 8)::int FROM orders ORDER BY id""")

    def are_equal():
        if "orders" not in tables.db.column("SHOW TABLES"):
            return False
        rows = tables.db.rows("""SELECT id, note, toInt32(total * 100), paid, toUnixTimestamp64Micro(placed),
                                        day, ref, tags, toInt32(weight * 8) FROM orders FINAL ORDER BY id""")
        notes = {int(id): document["note"] for id, document in documents.search.documents().items()}
        return rows == [list(row) for row in in_source()] and notes == {
            row[0]: row[1] for row in rows
        }

    with Server("debezium") as debezium:
        configure(debezium, source, prefix, "")
        debezium.start(tables.kafka.bootstrap)
        workers = [job.start() for job in jobs]
        wait_for(are_equal, "the snapshot")
        source.run(SOME_ORDERS.format(201, 400))
        source.run("""UPDATE orders SET note = 'changed', total = -total WHERE id % 3 = 0;
                      UPDATE orders SET id = id + 1000 WHERE id % 10 = 1;
                      DELETE FROM orders WHERE id % 7 = 0""")
        for job, worker in zip(jobs, workers, strict=True):
            worker.kill()
            job.start()
        source.run(SOME_ORDERS.format(7, 7))
        wait_for(are_equal, "the changes")
    assert tables.findings() == documents.findings() == {}

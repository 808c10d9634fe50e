"""A batch has the effect of its records one by one: random streams against plain SQL."""

import random

import psycopg
import pytest

COLUMNS = "k int, code text, name text NOT NULL, n int DEFAULT 7 CHECK (n >= 0), v int, parent int"
LOG_TRIGGER = """
    CREATE TABLE {t}_log (place serial, op text, k int, total bigint);
    CREATE FUNCTION {t}_log() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        IF NEW.n = 13 THEN RAISE 'unlucky'; END IF;
        INSERT INTO {t}_log (op, k, total) SELECT TG_OP, coalesce(NEW.k, OLD.k), sum(n) FROM {t};
        RETURN NULL;
    END $$;
    CREATE TRIGGER log AFTER INSERT OR DELETE OR UPDATE OF n ON {t} FOR EACH ROW EXECUTE FUNCTION {t}_log()"""

# The table's constraints, what else it needs, and the sink's keys.
CASES = {
    "plain": ("PRIMARY KEY (k)", "", {}),
    "second_unique": ("PRIMARY KEY (k), UNIQUE (code)", "", {}),
    "version": ("PRIMARY KEY (k)", "", {"version": "v"}),
    "soft_delete": ("gone boolean, PRIMARY KEY (k)", "", {"soft_delete": "gone"}),
    "self_reference": ("PRIMARY KEY (k), FOREIGN KEY (parent) REFERENCES {t}", "", {}),
    "foreign_key": (
        "PRIMARY KEY (k)",
        """CREATE TABLE {t}_parents AS SELECT generate_series(0, 1999, 2) AS id;
           ALTER TABLE {t}_parents ADD PRIMARY KEY (id);
           ALTER TABLE {t} ADD FOREIGN KEY (parent) REFERENCES {t}_parents""",
        {},
    ),
    "trigger": ("PRIMARY KEY (k)", LOG_TRIGGER, {}),
    "insert": ("PRIMARY KEY (k)", "", {"mode": "insert", "on_tombstone": "delete"}),
    "insert_ignore": ("PRIMARY KEY (k), UNIQUE (code)", "", {"mode": "insert_ignore"}),
    "update": (
        "PRIMARY KEY (k)",
        "INSERT INTO {t} (k, name) SELECT generate_series(0, 9999, 2), 'first'",
        {"mode": "update", "version": "v"},
    ),
}


def random_records(rng, count):
    """Pairs of a key and a value. Stretches of new, whole rows let COPY have its turn."""
    keys = rng.choice([5, 50, 2000])
    fresh = rng.random() < 0.3
    bad_rate = rng.choice([0, 0.02, 0.2])
    for _ in range(count):
        k = rng.randrange(10**6 if fresh else keys)
        if not fresh and rng.random() < 0.1:
            yield k, None
            continue
        value = {
            "code": f"c{rng.randrange(10**6 if fresh else keys)}",
            "name": rng.choice("abc"),
            "n": rng.choice([None, rng.randrange(100)]),
            "parent": None if fresh else rng.choice([None, rng.randrange(keys)]),
        }
        value = {name: v for name, v in value.items() if fresh or rng.random() < 0.7}
        value |= {
            "event": rng.randrange(4000),
            "k": rng.choice([k, f" {k:03}"]),
            "v": rng.randrange(20),
        }
        if rng.random() < bad_rate:
            value |= rng.choice([{"n": -1}, {"n": "many"}, {"name": None}, {"n": 2**40}]) | {
                "v": 20
            }
        yield k, value


class Oracle:
    def __init__(self, db, sink):
        self.db, self.sink = db, sink
        self.delivered, self.rejected = set(), []

    def take(self, offset, k, value):
        if value and value["event"] in self.delivered:
            return
        try:
            self.apply(
                k, value and {name: v for name, v in value.items() if name not in ("event", "k")}
            )
            self.delivered.add(value and value["event"])
        except (
            psycopg.DataError,
            psycopg.IntegrityError,
            psycopg.errors.RaiseException,
            LookupError,
        ):
            self.rejected.append(offset)

    def apply(self, k, fields):
        mode, soft = self.sink.get("mode", "upsert"), "soft_delete" in self.sink
        if fields is None:
            self.db.run(
                ("UPDATE twin SET gone = true" if soft else "DELETE FROM twin") + " WHERE k = %s",
                [k],
            )
            return
        fields |= {"gone": False} if soft else {}
        old = self.db.column("SELECT v FROM twin WHERE k = %s", [k])
        if old and mode in ("upsert", "update"):
            if "version" not in self.sink or old[0] is None or old[0] <= fields["v"]:
                sets = ", ".join(f"{name} = %s" for name in fields)
                self.db.run(f"UPDATE twin SET {sets} WHERE k = %s", [*fields.values(), k])
        elif mode == "update":
            raise LookupError
        else:
            ignore = " ON CONFLICT (k) DO NOTHING" if mode == "insert_ignore" else ""
            sql = f"INSERT INTO twin (k, {', '.join(fields)}) VALUES (%s{', %s' * len(fields)})"
            self.db.run(sql + ignore, [k, *fields.values()])


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(
    "seed", [1, *(pytest.param(s, marks=pytest.mark.slow) for s in range(2, 7))]
)
def test_batches_equal_one_by_one(job, case, seed):
    constraints, setup, sink = CASES[case]
    job.db.run("SET synchronous_commit = off")
    for t in "t", "twin":
        job.db.run(f"CREATE TABLE {t} ({COLUMNS}, {constraints}); {setup}".replace("{t}", t))
    job.sink.update({"table": "t", "mode": "upsert"} | sink)
    job.dedup["id"] = "value.event"
    oracle = Oracle(job.db, sink)
    rng = random.Random(f"{case} {seed}")

    for _ in range(4):
        records = [
            record for _ in range(5) for record in random_records(rng, rng.randrange(20, 200))
        ]
        for i, (k, value) in enumerate(records):
            oracle.take(job.sent + i, k, value)
        job.send_keyed(*records)
        job.connector["batch.max_records"] = rng.choice([2, 7, 40, 150, 1000])
        job.drain()

        assert job.db.rows("SELECT * FROM t ORDER BY k") == job.db.rows(
            "SELECT * FROM twin ORDER BY k"
        )
        assert list(job.reasons()) == oracle.rejected
        if case == "trigger":
            log = "SELECT op, k, total FROM {}_log ORDER BY place"
            assert job.db.rows(log.format("t")) == job.db.rows(log.format("twin"))
    assert oracle.rejected and oracle.delivered

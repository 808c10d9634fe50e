"""Orders whose items come, go and are deleted end up as if they were applied one by one."""

import random

import pytest

from tests.harness import wait_for

ORDERS = 40
# Each makes the sink group its statements in another way.
SCHEMAS = {
    "foreign key": "ALTER TABLE items ADD FOREIGN KEY (order_id) REFERENCES t",
    "no foreign key": "",
    "unique sku": "CREATE UNIQUE INDEX ON items (sku)",
    "trigger": """
        CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
        CREATE TRIGGER pass BEFORE INSERT ON items FOR EACH ROW EXECUTE FUNCTION pass()""",
}


class Model:
    def __init__(self, has_versions, has_unique_skus):
        self.has_versions, self.has_unique_skus = has_versions, has_unique_skus
        self.versions, self.items = {}, {}
        self.seen, self.rejected = set(), set()

    def apply(self, place, event_id, id, version, value):
        if event_id in self.seen:
            return
        items = (value or {}).get("items")
        is_held_back = self.has_versions and self.versions.get(id, 0) > version
        # The worker sees a wrong type in any case. The server sees only the rows that it stores.
        if any(item["n"] == "x" for item in items or []) or (
            not is_held_back and items and self.is_refused(id, items)
        ):
            self.rejected.add(place)
            return
        self.seen.add(event_id)
        if is_held_back:
            return
        if value is None:
            self.versions.pop(id, None)
            self.items.pop(id, None)
            return
        self.versions[id] = version
        if items is not None:
            self.items[id] = items

    def is_refused(self, id, items):
        skus = [item["sku"] for item in items]
        skus += [item["sku"] for other, own in self.items.items() if other != id for item in own]
        return any(item["n"] == 0 for item in items) or (
            self.has_unique_skus and len(set(skus)) < len(skus)
        )

    def check(self, job):
        assert dict(job.db.rows("SELECT id, v FROM t")) == self.versions
        assert job.db.rows("SELECT order_id, line, sku, n, note FROM items ORDER BY 1, 2") == [
            (id, line, item["sku"], item["n"], item.get("note", "none"))
            for id in sorted(self.items)
            for line, item in enumerate(self.items[id])
        ]
        assert {
            (letter["partition"], letter["offset"]) for letter in job.letters()
        } == self.rejected


class Traffic:
    """Sends random changes, and applies them to the model. An order keeps to one partition."""

    def __init__(self, job, seed, schema, has_versions):
        self.job, self.rng = job, random.Random(seed)
        self.model = Model(has_versions, schema == "unique sku")
        self.offsets = [0] * job.partitions
        job.db.run(f"""
            CREATE TABLE t (id int PRIMARY KEY, v int);
            CREATE TABLE items (order_id int, line int, sku int, n int CHECK (n > 0),
                                note text DEFAULT 'none', PRIMARY KEY (order_id, line));
            {SCHEMAS[schema]}""")
        child = {"table": "items", "each": "value.items", "parent": {"order_id": "id"}}
        job.dedup["id"] = "headers.event"
        job.sink |= {"table": "t", "mode": "upsert", "columns": {"v": "headers.v"}}
        job.sink["children"] = [child | {"position": "line"}]
        if has_versions:
            job.sink["version"] = "v"

    def item(self):
        rng = self.rng
        item = {
            "sku": rng.randrange(12 * ORDERS),
            "n": rng.choices([1, 2, 0, "x"], [30, 30, 1, 1])[0],
        }
        return item | ({"note": "gift"} if rng.random() < 0.2 else {})

    def send(self, count):
        rng, job = self.rng, self.job
        sender = job.kafka.sender(job.topic)
        for _ in range(count):
            # Runs of new orders go by COPY.
            id = ORDERS + job.sent if job.sent % 100 < 30 else rng.randrange(ORDERS)
            kind, partition = rng.random(), id % job.partitions
            items = {"items": [self.item() for _ in range(rng.randrange(4))]} if kind < 0.75 else {}
            value = {"id": id} | items if kind < 0.9 or id >= ORDERS else None
            version = job.sent // 50 + rng.randrange(4)
            # A copy may differ from its original. A tombstone's ID is never a write's.
            number = self.offsets[partition] - (rng.randrange(5) if rng.random() < 0.1 else 0)
            event_id = f"{partition}/{number}/{value is None}"
            headers = {"event": event_id, "v": str(version)}
            sender.send(job.topic, value, id, partition=partition, headers=headers)
            self.model.apply((partition, self.offsets[partition]), event_id, id, version, value)
            self.offsets[partition] += 1
            job.sent += 1
        sender.flush()


@pytest.mark.parametrize("has_versions", [False, True])
@pytest.mark.parametrize("schema", SCHEMAS)
@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(i, marks=pytest.mark.slow) for i in range(1, 6))]
)
def test_batches_of_any_size_equal_one_by_one(job, seed, schema, has_versions):
    traffic = Traffic(job, f"{seed} {schema} {has_versions}", schema, has_versions)
    for largest in (1000, traffic.rng.randint(1, 12), traffic.rng.randint(13, 200)):
        job.connector["batch.max_records"] = largest
        traffic.send(300)
        job.drain()
        traffic.model.check(job)
    assert traffic.model.rejected and traffic.model.items


@pytest.mark.parametrize("tasks", [1, 3])
def test_so_they_do_under_kills(make_job, tasks):
    job = make_job(partitions=3)
    job.connector["tasks"] = tasks
    traffic = Traffic(job, tasks, "foreign key", has_versions=True)
    traffic.send(12_000)
    read = 0
    total = "SELECT sum(written + duplicates + rejected) FROM oncesink.partitions"
    for _ in range(3):
        job.connector["batch.max_records"] = traffic.rng.randint(10, 60)
        worker = job.start()
        worker.await_log("reading")
        wait_for(lambda goal=read + 500: job.db.one(total) >= goal, "more commits")
        worker.kill()
        read = job.db.one(total)
    assert read < job.sent, "the kills must come in mid-stream"
    del job.connector["batch.max_records"]
    job.drain()
    traffic.model.check(job)

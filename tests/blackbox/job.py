"""One connector under test: its topic, its sink, its file and its workers."""

import contextlib
import itertools
import json
import random
import re
import subprocess
import threading

from server_features import need_kafka_4

from tests.harness import BINARY, ROOT, unique, wait_for
from tests.harness.worker import Worker


def oncesink(*arguments, status=0, program=(BINARY,), **options):
    result = subprocess.run(
        [*program, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=120,
        input="",
        **options,
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result


def events(ids, **fields):
    return [{"id": str(id), **fields} for id in ids]


@contextlib.contextmanager
def in_background(work):
    """Runs `work(done)` on a thread. The block's end sets that event, and waits for the thread."""
    done = threading.Event()
    (thread := threading.Thread(target=work, args=[done])).start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def example_text(name):
    """Returns it without its comments."""
    return re.sub(r"(?m)^ *//.*", "", (ROOT / f"examples/{name}.json").read_text())


def load_example(job, name):
    """Runs the example as it is, but on the job's topic and group."""
    text = (ROOT / f"examples/{name}.json").read_text()
    own = f'"topics": ["{job.topic}"], "group": "{job.group}", "kafka.session.timeout.ms": 3000'
    job.path.write_text(re.sub(r'"topics": \[.*?\]', own, text))
    job.file = lambda: job.path


class Job:
    """A subclass fills in `sink`, and reads it back with ids() and rows()."""

    def __init__(self, kafka, folder, partitions):
        self.kafka, self.partitions = kafka, partitions
        self.name = unique("job")
        self.group = "oncesink-" + self.name
        self.topic = kafka.create_topic(unique("topic"), partitions)
        self.path = folder / f"{self.name}.json"
        self.properties = {"bootstrap.servers": kafka.bootstrap, "session.timeout.ms": 3000}
        self.dedup = {"id": "value.id", "ttl": "1h"}
        self.sink = {}
        self.connector = {
            "name": self.name,
            "topics": [self.topic],
            "dedup": self.dedup,
            "sink": self.sink,
        }
        self.worker_keys = {}
        self.program = [BINARY]
        self.workers = []
        self.sent = 0

    def use_protocol(self, protocol):
        self.properties["group.protocol"] = protocol
        if protocol == "consumer":
            need_kafka_4(self.kafka, "group.protocol: consumer")
            del self.properties["session.timeout.ms"]

    def file(self):
        return self.save(
            {"kafka": self.properties, "connectors": [self.connector]} | self.worker_keys
        )

    def save(self, worker):
        """Replaces the file in one step, since a worker that was just started may be reading it."""
        draft = self.path.with_suffix(".draft")
        draft.write_text(json.dumps(worker))
        return draft.replace(self.path)

    def send(self, *values, topic=None, **options):
        self.kafka.send(topic or self.topic, values, **{"partition": 0} | options)
        self.sent += len(values)

    def send_keyed(self, *pairs):
        sender = self.kafka.sender(self.topic)
        for key, value in pairs:
            sender.send(self.topic, value, key, partition=0)
        sender.flush()
        self.sent += len(pairs)

    def send_with_copies(self, ids, same_partition=False, **fields):
        """A third of the records are followed by a copy of that or any earlier ID."""
        rng = random.Random(ids.start)
        sender = self.kafka.sender(self.topic)
        for id in ids:
            for sent in (id, rng.randint(0, id)) if id % 3 == 0 else (id,):
                partition = (
                    sent % self.partitions if same_partition else rng.randrange(self.partitions)
                )
                sender.send(self.topic, {"id": str(sent), **fields}, partition=partition)
                self.sent += 1
        sender.flush()

    @contextlib.contextmanager
    def under_load(self):
        """Keeps sending. It gives a list with the number of IDs so far."""
        sent = [0]

        def send(done):
            for start in itertools.count(0, 300):
                self.send_with_copies(range(start, start + 300))
                sent[0] = start + 300
                if done.wait(0.05):
                    return

        with in_background(send):
            yield sent

    def start(self, *flags):
        self.workers.append(Worker(self.file(), *flags, program=self.program))
        return self.workers[-1]

    def command(self, words, *flags, status=0):
        return oncesink(*words.split(), self.file(), *flags, status=status, program=self.program)

    def drain(self):
        return self.command("run", "--until-idle")

    def refusal(self):
        """Why a run stops."""
        return self.command("run", "--until-idle", status=1).stderr

    def status(self):
        return json.loads(self.command("status", "--json").stdout)["partitions"]

    def counts(self):
        partitions = self.status()
        names = ("read", "written", "duplicates", "filtered", "rejected")
        return {name: sum(partition[name] for partition in partitions) for name in names}

    def owners(self):
        """The process ID that holds each partition."""
        return [p["owner"] and int(p["owner"].split(":")[1].split("/")[0]) for p in self.status()]

    def letters(self):
        return [
            json.loads(line)
            for line in self.command("dead-letters list", "--json").stdout.splitlines()
        ]

    def reasons(self):
        return {letter["offset"]: letter["reason"] for letter in self.letters()}

    def verify(self, status=0):
        return json.loads(self.command("verify", "--json", status=status).stdout)

    def findings(self, status=0):
        """The counts of `verify` that are not 0."""
        report = self.verify(status)
        names = ("missing", "doubled", "different", "unexplained", "undecided")
        return {name: report[name] for name in names if report[name]}

    def trace(self, *flags, status=0):
        lines = self.command("trace", "--json", *flags, status=status).stdout.splitlines()
        return [json.loads(line) for line in lines]

    def reset(self, *flags):
        self.command("offsets reset", "--yes", *flags)

    def await_rows(self, count):
        wait_for(lambda: self.rows() >= count, f"{count} rows")

    def await_read(self):
        wait_for(lambda: self.counts()["read"] >= self.sent, "all records to be committed")

    def kill_in_mid_stream(self, rounds, size):
        """Returns how many IDs were sent, of which the workers have committed only some."""
        for round in range(rounds):
            self.send_with_copies(range(round * size, (round + 1) * size))
            before = self.rows()
            worker = self.start()
            self.await_rows(before + size // 40)
            worker.kill()
        assert self.rows() < rounds * size, "the kills must come in mid-stream"
        return rounds * size

    def assert_each_once(self, count):
        assert self.ids() == sorted(map(str, range(count)))
        assert self.counts() == {
            "read": self.sent,
            "written": count,
            "duplicates": self.sent - count,
            "filtered": 0,
            "rejected": 0,
        }

    def close(self):
        for worker in self.workers:
            worker.kill()
            print(f"--- worker {worker.process.pid}\n{worker.log}")
        assert not [worker for worker in self.workers if worker.has_crashed()]


class PostgresJob(Job):
    """By default it appends to a table with no key, which would show any duplicate."""

    def __init__(self, kafka, db, folder, partitions=1):
        super().__init__(kafka, folder, partitions)
        self.db = db
        self.sink.update(type="postgres", url=db.url, table="events", mode="insert")
        db.run("CREATE TABLE IF NOT EXISTS events (id text, n integer CHECK (n >= 0), pad text)")

    def use_table(self, definition, **sink):
        """Upserts into a table `t`, with no dedup."""
        self.db.run(f"CREATE TABLE t {definition}")
        self.sink.update({"table": "t", "mode": "upsert"} | sink)
        del self.connector["dedup"]

    def ids(self):
        return sorted(self.db.column("SELECT id FROM events"))

    def rows(self):
        return self.db.one("SELECT count(*) FROM events")


def expire_ids(job):
    """Runs a worker until the ledger in Postgres has dropped every chunk."""
    worker = job.start()
    job.await_read()
    wait_for(lambda: job.db.one("SELECT count(*) FROM oncesink.chunks") == 0, "the IDs to expire")
    worker.terminate()


class Gate:
    """Holds every insert into a table for as long as it is closed."""

    def __init__(self, db, table="events"):
        self.db = db
        db.run(f"""
            CREATE FUNCTION gate() RETURNS trigger LANGUAGE plpgsql AS
                'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NEW; END';
            CREATE TRIGGER gate BEFORE INSERT ON {table} FOR EACH ROW EXECUTE FUNCTION gate();
            SELECT pg_advisory_lock(1)""")

    def await_writer(self, wait_event="advisory", statement="%"):
        """Returns the process ID of a backend that waits inside such a statement."""
        sql = """SELECT pid FROM pg_stat_activity WHERE datname = current_database()
                 AND state = 'active' AND wait_event = %s AND query LIKE %s"""
        return wait_for(lambda: self.db.column(sql, [wait_event, statement]), "a waiting writer")[0]

    def open(self):
        self.db.run("SELECT pg_advisory_unlock(1)")

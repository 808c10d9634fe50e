"""One busy topic and a slow table, shared among workers as in examples/scale-out.json."""

import dataclasses
import json
import tempfile
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from tests.harness import unique, wait_for
from tests.harness.kafka import Kafka
from tests.harness.postgres import Database
from tests.harness.worker import Worker
from tools.bench import postgres
from tools.bench.events import PARTITIONS, make_orders, publish
from tools.bench.measure import Run, Setup, ratio_target, take_turns
from tools.bench.race import watch
from tools.bench.slow_table import TRIGGER, seconds_per_row

WORKERS = 3
KEYED_PARTITIONS = 12


def recipe(setup: Setup, name: str, source: str, keyed: str, db: Database) -> str:
    rekey = {"type": "kafka", "topic": keyed, "key": "{{value.event_id}}"}
    dedup = {"id": "value.event_id", "ttl": "24h", "scope": "partition"}
    connectors = [
        {"name": f"{name}-rekey", "topics": [source], "sink": rekey},
        {"name": f"{name}-store", "topics": [keyed], "dedup": dedup, "sink": postgres.sink_for(db)},
    ]
    return json.dumps({"kafka": {"bootstrap.servers": setup.bootstrap}, "connectors": connectors})


def is_shared_evenly(db: Database, workers: int) -> bool:
    if db.one("SELECT to_regclass('oncesink.partitions') IS NULL"):
        return False
    shares = Counter(db.column("SELECT owner FROM oncesink.partitions"))
    return all(shares) and list(shares.values()) == [KEYED_PARTITIONS // workers] * workers


def more_workers(setup: Setup, kafka: Kafka) -> bool:
    setup = dataclasses.replace(setup, rows=setup.rows // 30)
    print(
        f"Re-keyed into Postgres, a trigger that sleeps 1 ms a row, {setup.rows:,} new rows and "
        f"10% duplicates; one worker gets {setup.rows // WORKERS:,}",
        flush=True,
    )

    def contender(workers: int) -> Callable[[], Run]:
        orders = make_orders(setup.rows * workers // WORKERS, seed=1)

        def race(db: Database) -> Run:
            name = unique("bench")
            source = kafka.create_topic(unique("bench"), PARTITIONS)
            keyed = kafka.create_topic(unique("bench"), KEYED_PARTITIONS)
            with ExitStack() as stack:
                stack.callback(kafka.delete_matching, name)
                config = Path(stack.enter_context(tempfile.TemporaryDirectory()), "worker.json")
                config.write_text(recipe(setup, name, source, keyed, db))
                running = [stack.enter_context(Worker(config)) for _ in range(workers)]
                wait_for(lambda: is_shared_evenly(db, workers), "even shares")
                publish(kafka, orders, topic=source)
                watch(
                    running[0],
                    lambda: db.one("SELECT count(*) FROM orders") == len(orders),
                    pause=0.05,
                )
                peak = max(worker.peak_memory() for worker in running)
                return Run(seconds_per_row(db) * setup.rows, peak)

        return postgres.trial(orders, race, schema=TRIGGER)

    one, many = take_turns(
        setup, {"one worker": contender(1), f"{WORKERS} workers": contender(WORKERS)}
    )
    return ratio_target("one worker", one, many, 2.5)

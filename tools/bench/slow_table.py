"""A table whose trigger takes a millisecond a row, so that only more connections go faster."""

import dataclasses
from collections.abc import Callable
from contextlib import AbstractContextManager

from tests.harness.kafka import Kafka
from tests.harness.postgres import Database
from tests.harness.process import Process
from tools.bench import postgres
from tools.bench.beside_peers import Start
from tools.bench.events import make_orders, publish
from tools.bench.measure import Run, Setup, ratio_target, started_worker, take_turns
from tools.bench.peers import programs
from tools.bench.race import WARM_UP, watch

TASKS = 8
PARTITIONS = 8
TRIGGER = """
    ALTER TABLE orders ADD written_at timestamptz;
    CREATE FUNCTION slow_down() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        PERFORM pg_sleep(0.001);
        NEW.written_at = clock_timestamp();
        RETURN NEW;
    END $$;
    CREATE TRIGGER slow_down BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION slow_down()"""


def seconds_per_row(db: Database) -> float:
    """From the writing of the first quarter until now, when the last row has been committed.

    One commit may hold most of the rows, so the start is told by the trigger's clock.
    """
    sql = """
        SELECT extract(epoch FROM clock_timestamp() - min(written_at)) / count(*) FROM orders
        WHERE written_at > (
            SELECT percentile_disc(%s) WITHIN GROUP (ORDER BY written_at) FROM orders)"""
    return float(db.one(sql, [WARM_UP]))


def oncesink(tasks: int) -> Start:
    return lambda setup, topic, db: started_worker(setup, topic, postgres.sink_for(db), tasks=tasks)


def connect(setup: Setup, topic: str, db: Database) -> AbstractContextManager[Process]:
    # With larger polls, the first task to start would keep the others waiting to join its group.
    return programs.connect(setup, topic, db, tasks=TASKS, batch=500)


def more_tasks(setup: Setup, kafka: Kafka) -> bool:
    setup = dataclasses.replace(setup, rows=setup.rows // 25)
    print(
        f"Postgres, a trigger that sleeps 1 ms a row, {setup.rows:,} new rows and 10% duplicates "
        f"on {PARTITIONS} partitions; one task gets {setup.rows // TASKS:,}",
        flush=True,
    )

    def contender(start: Start, count: int) -> Callable[[], Run]:
        orders = make_orders(count, seed=1)
        # Otherwise Connect's tasks would contend for rows.
        topic = publish(kafka, orders, partitions=PARTITIONS, copies_share_key=True)

        def race(db: Database) -> Run:
            with start(setup, topic, db) as process:
                watch(process, lambda: db.one("SELECT count(*) FROM orders") == count, pause=0.05)
                return Run(seconds_per_row(db) * setup.rows, process.peak_memory())

        return postgres.trial(orders, race, schema=TRIGGER)

    contenders = {
        "oncesink, 1 task": contender(oncesink(1), setup.rows // TASKS),
        f"oncesink, {TASKS} tasks": contender(oncesink(TASKS), setup.rows),
    }
    if setup.with_peers:
        contenders[f"Kafka Connect, {TASKS} tasks"] = contender(connect, setup.rows)
    one, many, *peers = take_turns(setup, contenders)
    met = ratio_target("one task", one, many, 6)
    for peer in peers:
        met &= ratio_target("Connect", peer, many, 1)
    return met

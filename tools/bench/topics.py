"""The Kafka sink beside a bare transactional copy."""

from collections.abc import Callable, Sequence

from tests.harness import unique, wait_for
from tests.harness.kafka import Kafka
from tools.bench.events import PARTITIONS, Order, make_orders, publish
from tools.bench.measure import Run, Setup, expect, run_baseline, run_worker, take_turns, target

RECORDS_PER_TRANSACTION = 50_000  # The sink's default batch.


def trial(
    kafka: Kafka, orders: Sequence[Order], work: Callable[[str], Run], count: int
) -> Callable[[], Run]:
    """Runs `work` on a new output topic, and checks that this gets `count` records."""
    wanted = {order.json() for order in orders}

    def run() -> Run:
        output = kafka.create_topic(unique("copy"), PARTITIONS)
        result = work(output)
        wait_for(lambda: not kafka.has_open_transaction(output), "the last markers")
        values = [record.value() for record in kafka.read(output)]
        expect("the number of records", len(values), count)
        expect("the number of wrong or missing values", len(wanted ^ set(values)), 0)
        kafka.delete_topic(output)
        kafka.delete_matching("-ledger-bench_")
        kafka.delete_matching("-bench-ids-changelog")
        return result

    return run


def topic_to_topic(setup: Setup, kafka: Kafka) -> bool:
    print(f"Kafka, {setup.rows:,} records and 10% duplicates", flush=True)
    orders = make_orders(setup.rows, seed=1)
    source = publish(kafka, orders)
    sent = sum(kafka.end(source, partition) for partition in range(PARTITIONS))

    def bare(output: str) -> Run:
        return run_baseline(
            "bare_copy", setup.bootstrap, source, output, sent, RECORDS_PER_TRANSACTION
        )

    def worker(output: str) -> Run:
        return run_worker(setup, source, {"type": "kafka", "topic": output})

    baseline, ours = take_turns(
        setup,
        {
            "bare transactional copy": trial(kafka, orders, bare, sent),
            "oncesink, with dedup": trial(kafka, orders, worker, setup.rows),
        },
    )
    return target("ratio of 0.8 or more", baseline.seconds / ours.seconds >= 0.8)

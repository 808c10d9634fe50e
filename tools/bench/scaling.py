"""Whether a record costs more among more records, or on more partitions."""

import statistics

from tests.harness.kafka import Kafka
from tools.bench.events import make_orders, publish
from tools.bench.measure import Setup, target
from tools.bench.postgres import trial, worker


def cpu_per_record(setup: Setup, kafka: Kafka) -> bool:
    print("The worker's processor time for a new row in Postgres", flush=True)
    few = setup.rows // 2
    orders = make_orders(10 * few, seed=1)
    trials = {
        (count, partitions): trial(
            orders[:count], worker(setup, publish(kafka, orders[:count], partitions=partitions))
        )
        for count, partitions in ((few, 4), (10 * few, 4), (few, 256))
    }
    turns = [{case: run() for case, run in trials.items()} for _ in range(setup.runs)]

    print(f"  {'rows':>10}{'partitions':>12}{'µs':>8}{'ratio':>7}")
    costs = []
    for count, partitions in trials:
        cost = statistics.median(turn[count, partitions].cpu_seconds for turn in turns) / count
        costs.append(cost)
        print(f"  {count:>10,}{partitions:>12}{cost * 1e6:>8.2f}{cost / costs[0]:>7.2f}")
    return target("ratios of 1.3 or less", max(costs) <= 1.3 * costs[0])

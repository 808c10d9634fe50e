"""The worker's processor time, beside the first release's."""

import statistics

from tests.harness import first_release
from tests.harness.kafka import Kafka
from tools.bench import postgres
from tools.bench.events import make_orders, publish
from tools.bench.measure import Setup, run_worker, target


def cpu_per_row(setup: Setup, kafka: Kafka) -> bool:
    print(f"The worker's processor time, {setup.rows:,} new rows and 10% duplicates", flush=True)
    first = first_release.program()
    orders = make_orders(setup.rows, seed=1)
    topic = publish(kafka, orders)
    trials = {
        "the first release": postgres.trial(
            orders, lambda db: run_worker(setup, topic, postgres.sink_for(db), program=first)
        ),
        "oncesink": postgres.trial(orders, postgres.worker(setup, topic)),
    }
    turns = [{name: run() for name, run in trials.items()} for _ in range(setup.runs)]

    print(f"  {'':44}{'µs a row':>10}{'ratio':>7}   µs, each run")
    medians = []
    for name in trials:
        costs = [turn[name].cpu_seconds / setup.rows * 1e6 for turn in turns]
        medians.append(statistics.median(costs))
        print(
            f"  {name:44}{medians[-1]:>10.2f}{medians[-1] / medians[0]:>7.2f}  ",
            *(f"{cost:.2f}" for cost in costs),
        )
    return target("ratio of 0.65 or less", medians[1] <= 0.65 * medians[0])

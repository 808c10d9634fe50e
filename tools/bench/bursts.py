"""Times a load that is so short that the worker's start would hide its cost."""

import time
from collections.abc import Sequence
from typing import Any

from tests.harness import unique
from tests.harness.kafka import Kafka
from tests.harness.postgres import Database
from tools.bench.events import PARTITIONS, Order, send_with_copies
from tools.bench.measure import Run, Setup, started_worker
from tools.bench.postgres import ledger_total
from tools.bench.race import watch


def run_burst(
    setup: Setup,
    kafka: Kafka,
    db: Database,
    sink: dict[str, Any],
    orders: Sequence[Order],
    **more: Any,
) -> Run:
    """The first order shows that the worker is ready. The rest reach it all at once.

    They are sent in one Kafka transaction, and the clock runs from its commit until the ledger
    has counted them all.
    """
    topic = kafka.create_topic(unique("bench"), PARTITIONS)
    with started_worker(setup, topic, sink, **more) as worker:
        kafka.send(topic, [orders[0].json()], key=str(orders[0].order_id))
        watch(worker, lambda: ledger_total(db, "written") == 1)

        sender = kafka.transactional()
        sender.producer.begin_transaction()
        # A copy on another partition could overtake its original, and change a key's last value.
        sent = 1 + send_with_copies(sender, topic, orders[1:], copies_share_key=True)
        sender.producer.commit_transaction(60)
        start = time.perf_counter()
        counted = "written + duplicates + rejected"
        watch(worker, lambda: ledger_total(db, counted) >= sent, pause=0.005)
        return Run(time.perf_counter() - start, worker.peak_memory())

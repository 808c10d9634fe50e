"""What the connectors read: transactions, some aborted, with copies and bad records in them."""

import contextlib
import random
import threading

from confluent_kafka import KafkaException

from tests.chaos.variant import Variant
from tests.harness.kafka import Kafka, Sender

PARTITIONS = 6


def send_until(
    stop: threading.Event, kafka: Kafka, topic: str, variant: Variant, rng: random.Random
) -> None:
    """Whatever a fault makes of a transaction, the audit goes by what the log holds."""
    newest = 0

    def send_one(sender: Sender) -> None:
        nonlocal newest
        newest += 1
        # Some copies come at once, and some after the TTL.
        id = newest - rng.randrange(rng.choice([1] * 7 + [30, 1000, newest]))
        value: dict[str, object] = {"id": str(id), "kind": "wanted", "n": 1}
        if (fate := rng.random()) < 0.02:
            del value["n"]
        elif fate < 0.05:
            value["kind"] = "unwanted"
        partition = id % PARTITIONS if rng.random() < 0.7 else rng.randrange(PARTITIONS)
        sender.send(topic, value, partition=partition)

    backlog = Sender(kafka.bootstrap)
    for _ in range(variant.backlog):
        send_one(backlog)
    backlog.flush()

    tries_after_stop = 3
    while tries_after_stop > 0:
        tries_after_stop -= stop.is_set()
        with contextlib.suppress(KafkaException):
            # A new producer ends the last one's transaction.
            sender = kafka.transactional(topic, transaction_timeout_ms=15_000)
            while not stop.wait(0.2):
                sender.producer.begin_transaction()
                for _ in range(variant.records_per_transaction):
                    send_one(sender)
                sender.producer.flush(15)
                if rng.random() < 0.1:
                    sender.producer.abort_transaction(15)
                else:
                    sender.producer.commit_transaction(15)
            return
    raise RuntimeError("the brokers have not recovered")

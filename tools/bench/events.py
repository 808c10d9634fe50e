"""The benchmark's data: orders of about 200 bytes a row, of which a tenth are sent twice."""

import random
import uuid
from collections.abc import Callable, Iterable
from typing import NamedTuple

from tests.harness import unique
from tests.harness.kafka import Kafka, Sender

PARTITIONS = 6


class Order(NamedTuple):
    event_id: uuid.UUID
    order_id: uuid.UUID
    customer_id: int
    cents: int
    status: str
    second: int  # Of one fixed minute.
    note: str

    def json(self) -> bytes:
        return (
            f'{{"event_id":"{self.event_id}","order_id":"{self.order_id}",'
            f'"customer_id":{self.customer_id},"cents":{self.cents},"status":"{self.status}",'
            f'"placed_at":"2024-10-04T13:05:{self.second:02}Z","note":"{self.note}"}}'
        ).encode()


def make_orders(count: int, seed: int) -> list[Order]:
    rng = random.Random(seed)
    return [
        Order(
            uuid.UUID(int=rng.getrandbits(128)),
            uuid.UUID(int=rng.getrandbits(128)),
            rng.randrange(1_000_000),
            rng.randrange(1, 100_000),
            rng.choice(["placed", "paid", "shipped"]),
            rng.randrange(60),
            rng.randbytes(60).hex(),
        )
        for _ in range(count)
    ]


def publish(
    kafka: Kafka,
    orders: Iterable[Order],
    encode: Callable[[Order], bytes] = Order.json,
    partitions: int = PARTITIONS,
    copies_share_key: bool = False,
    topic: str = "",
) -> str:
    """Returns the topic, by default a new one."""
    topic = topic or kafka.create_topic(unique("bench"), partitions)
    send_with_copies(kafka.sender(topic), topic, orders, encode, partitions, copies_share_key)
    return topic


def send_with_copies(
    sender: Sender,
    topic: str,
    orders: Iterable[Order],
    encode: Callable[[Order], bytes] = Order.json,
    partitions: int = PARTITIONS,
    copies_share_key: bool = False,
) -> int:
    """Returns the number of records. A copy comes up to 50,000 records late."""
    rng = random.Random(0)
    sent: list[tuple[bytes, str]] = []
    for order in orders:
        sent.append((encode(order), str(order.order_id)))
        sender.send(topic, *sent[-1])
        if len(sent) % 10 == 0:
            copy = sent[-rng.randrange(min(len(sent), 50_000)) - 1]
            sender.send(
                topic, *copy, partition=-1 if copies_share_key else rng.randrange(partitions)
            )
    sender.flush()
    return len(sent) + len(sent) // 10

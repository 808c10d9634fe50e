"""What transforms and child tables cost, beside the same load without them."""

import dataclasses
import hmac
from collections.abc import Callable
from typing import Any

from tests.harness.kafka import Kafka
from tests.harness.postgres import Database
from tools.bench import postgres
from tools.bench.events import Order, make_orders, publish
from tools.bench.measure import Run, Setup, expect, ratio_target, run_worker, take_turns

SECRET = "a secret for the benchmark"
STEPS = [
    {"type": "flatten"},
    {"type": "case", "to": "snake"},
    {"type": "hash", "fields": ["value.note"], "secret": SECRET},
    {"type": "cast", "fields": {"value.cents": "integer"}},
    {"type": "default", "fields": {"value.status": "placed"}},
]
ITEMS_PER_ORDER = 3
ITEMS = """
    CREATE TABLE order_items (
        order_id uuid {}, line integer, sku text NOT NULL, quantity integer NOT NULL,
        cents integer NOT NULL, PRIMARY KEY (order_id, line))"""


def nested_json(order: Order) -> bytes:
    """Each of the steps has something to do in it."""
    return (
        f'{{"event_id":"{order.event_id}","orderId":"{order.order_id}",'
        f'"customer":{{"id":{order.customer_id}}},"cents":"{order.cents}","status":"{order.status}",'
        f'"placedAt":"2024-10-04T13:05:{order.second:02}Z","note":"{order.note}"}}'
    ).encode()


def transforms(setup: Setup, kafka: Kafka) -> bool:
    print(f"Postgres, {setup.rows:,} new rows and 10% duplicates", flush=True)
    orders = make_orders(setup.rows, seed=1)
    hashed = [
        order._replace(note=hmac.new(SECRET.encode(), order.note.encode(), "sha256").hexdigest())
        for order in orders
    ]
    shaped = postgres.worker(setup, publish(kafka, orders, nested_json), transform=STEPS)
    plain, ours = take_turns(
        setup,
        {
            "no steps": postgres.trial(hashed, postgres.worker(setup, publish(kafka, hashed))),
            "five steps, to the same rows": postgres.trial(hashed, shaped),
        },
    )
    return ratio_target("no steps", plain, ours, 0.8)


def json_with_items(order: Order) -> bytes:
    items = ",".join(
        f'{{"sku":"SKU-{order.customer_id + line}","quantity":{line + 1},"cents":{order.cents}}}'
        for line in range(ITEMS_PER_ORDER)
    )
    return order.json()[:-1] + f',"items":[{items}]}}'.encode()


def children(setup: Setup, kafka: Kafka) -> bool:
    count = setup.rows // (1 + ITEMS_PER_ORDER)
    setup = dataclasses.replace(setup, rows=count * (1 + ITEMS_PER_ORDER))
    print(f"Postgres, {setup.rows:,} new rows and 10% duplicates", flush=True)
    flat = make_orders(setup.rows, seed=1)
    orders = flat[:count]
    topic = publish(kafka, orders, json_with_items)
    child: dict[str, Any] = {"table": "order_items", "each": "value.items", "position": "line"}
    child["parent"] = {"order_id": "order_id"}

    def family(constraint: str) -> Callable[[], Run]:
        def work(db: Database) -> Run:
            run = run_worker(setup, topic, postgres.sink_for(db) | {"children": [child]})
            expected = (count * ITEMS_PER_ORDER, sum(o.cents for o in orders) * ITEMS_PER_ORDER)
            expect("the items", db.rows("SELECT count(*), sum(cents) FROM order_items"), [expected])
            return run

        return postgres.trial(orders, work, schema=ITEMS.format(constraint))

    one_table, linked, unlinked = take_turns(
        setup,
        {
            "one flat table": postgres.trial(flat, postgres.worker(setup, publish(kafka, flat))),
            "orders with three items, and a foreign key": family("REFERENCES orders"),
            "the same with no foreign key": family(""),
        },
    )
    met = ratio_target("one flat table, with a foreign key", one_table, linked, 0.6)
    return ratio_target("one flat table, with none", one_table, unlinked, 0.6) and met

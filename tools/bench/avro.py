"""The same orders into Postgres, as Avro and as plain JSON."""

import io
import json
from datetime import UTC, datetime

import fastavro

from tests.harness.kafka import Kafka
from tests.harness.registry import Registry
from tools.bench.events import Order, make_orders, publish
from tools.bench.measure import Setup, take_turns, target
from tools.bench.postgres import trial, worker

UUID = {"type": "string", "logicalType": "uuid"}
FIELDS = {
    "event_id": UUID,
    "order_id": UUID,
    "customer_id": "long",
    "cents": "long",
    "status": "string",
    "placed_at": {"type": "long", "logicalType": "timestamp-millis"},
    "note": ["null", "string"],
}
SCHEMA = {
    "type": "record",
    "name": "Order",
    "fields": [{"name": name, "type": kind} for name, kind in FIELDS.items()],
}


def beside_json(setup: Setup, kafka: Kafka) -> bool:
    print(f"Avro into Postgres, {setup.rows:,} new rows and 10% duplicates", flush=True)
    orders = make_orders(setup.rows, seed=1)
    parsed = fastavro.parse_schema(SCHEMA)
    with Registry() as registry:
        schema_id: int = registry.register("orders", {"schema": json.dumps(SCHEMA)})["id"]

        def encode(order: Order) -> bytes:
            placed_at = datetime(2024, 10, 4, 13, 5, order.second, tzinfo=UTC)
            out = io.BytesIO()
            fastavro.schemaless_writer(out, parsed, order._asdict() | {"placed_at": placed_at})
            return b"\0" + schema_id.to_bytes(4) + out.getvalue()

        framed = worker(
            setup, publish(kafka, orders, encode), schema_registry={"url": registry.url}
        )
        plain, avro = take_turns(
            setup,
            {
                "oncesink, plain JSON": trial(orders, worker(setup, publish(kafka, orders))),
                "oncesink, Avro": trial(orders, framed),
            },
        )
    return target("ratio of 0.9 or more", plain.seconds / avro.seconds >= 0.9)

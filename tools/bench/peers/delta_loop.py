"""delta_loop.py BOOTSTRAP TOPIC TABLE STORAGE_OPTIONS: appends a topic to a Delta table.

It prints the seconds from its first records to its last commit.
"""

import json
import sys
import time

from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from tests.harness import unique
from tests.harness.lakehouse import library

RECORDS_PER_POLL = 10_000
RECORDS_PER_COMMIT = 250_000

arrow, arrow_json, delta = library("pyarrow"), library("pyarrow.json"), library("deltalake")
bootstrap, topic, path, storage_options = sys.argv[1:]
table = delta.DeltaTable(path, storage_options=json.loads(storage_options))
parsing = arrow_json.ParseOptions(explicit_schema=arrow.schema(table.schema().to_arrow()))
codec = delta.WriterProperties(compression="ZSTD", compression_level=1)
consumer = Consumer(
    {
        "bootstrap.servers": bootstrap,
        "group.id": unique("loop"),
        "enable.auto.commit": False,
        "isolation.level": "read_committed",
        "fetch.queue.backoff.ms": 10,
        "fetch.wait.max.ms": 10,
        "max.partition.fetch.bytes": 4 << 20,
    }
)
numbers = consumer.list_topics(topic).topics[topic].partitions
partitions = [TopicPartition(topic, number, OFFSET_BEGINNING) for number in numbers]
left = sum(consumer.get_watermark_offsets(partition)[1] for partition in partitions)
consumer.assign(partitions)

start = 0.0
while left:
    pieces, wanted = [], min(left, RECORDS_PER_COMMIT)
    left -= wanted
    while wanted:
        records = consumer.consume(min(wanted, RECORDS_PER_POLL))
        start = start or time.perf_counter()
        wanted -= len(records)
        lines = b"\n".join([record.value() or b"" for record in records])
        pieces.append(arrow_json.read_json(arrow.py_buffer(lines), parse_options=parsing))
    offsets = [
        delta.Transaction(f"{topic}-{position.partition}", position.offset)
        for position in consumer.position(partitions)
    ]
    delta.write_deltalake(
        table,
        arrow.concat_tables(pieces),
        mode="append",
        writer_properties=codec,
        commit_properties=delta.CommitProperties(app_transactions=offsets),
    )
print(f"took {time.perf_counter() - start} s", flush=True)
consumer.close()

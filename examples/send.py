"""Sends each line of the standard input to a topic, which it creates if need be."""

import argparse
import os
import sys

from tests.harness.kafka import Kafka


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m examples.send", description=__doc__)
    parser.add_argument("topic")
    parser.add_argument("--partitions", type=int, default=1, help="of a new topic")
    parser.add_argument(
        "--keyed", action="store_true", help="lines are KEY|VALUE, or a KEY alone for a tombstone"
    )
    arguments = parser.parse_args()

    kafka = Kafka(os.environ["KAFKA_BOOTSTRAP"])
    if arguments.topic not in kafka.admin.list_topics(timeout=30).topics:
        kafka.create_topic(arguments.topic, arguments.partitions)
    sender = kafka.sender(arguments.topic)
    for line in sys.stdin.buffer.read().splitlines():
        if arguments.keyed:
            key, bar, value = line.partition(b"|")
            sender.send(arguments.topic, value if bar else None, key)
        else:
            sender.send(arguments.topic, line)
    sender.flush()


if __name__ == "__main__":
    main()

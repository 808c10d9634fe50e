"""A Job whose sink is a topic, of the same cluster or another."""

import json
import subprocess

from job import Job

from tests.harness import ROOT, unique, wait_for


class KafkaJob(Job):
    """By default each output says where it came from, so that order can be checked."""

    def __init__(self, kafka, folder, partitions=1, destination=None, **settings):
        super().__init__(kafka, folder, partitions)
        self.destination = destination or kafka
        self.output = self.destination.create_topic(unique("out"), partitions, **settings)
        self.ledger = f"oncesink-ledger-{self.name}"
        self.replayed = set()  # Offsets that come after later ones.
        self.sink.update(
            type="kafka",
            topic=self.output,
            value={"id": "{{value.id}}", "partition": "{{partition}}", "offset": "{{offset}}"},
            kafka={"transaction.timeout.ms": 4000},
        )
        if destination:
            self.sink["kafka"]["bootstrap.servers"] = destination.bootstrap

    def copy_bytes(self):
        del self.sink["value"], self.connector["dedup"]
        self.connector["format"] = {"key": "bytes", "value": "bytes"}

    def records(self):
        return self.destination.read(self.output)

    def values(self):
        return [json.loads(record.value()) for record in self.records()]

    def drain(self):
        result = super().drain()
        self.await_markers()
        return result

    def await_markers(self):
        """A commit is acknowledged a moment before readers can see it."""
        wait_for(lambda: not self.has_open_transaction(), "transactions to end")

    def has_open_transaction(self):
        return self.destination.has_open_transaction(self.output)

    def rows(self):
        return len(self.records())

    def ids(self):
        self.await_markers()
        return self.ids_in_order(self.values())

    def ids_by_java(self, count):
        """What Kafka's own console consumer sees before a last record that we add to each partition."""
        for partition in range(self.partitions):
            self.destination.send(self.output, ["end"], partition=partition)
        tool = [ROOT / "tools/dev/kafka.sh", "tool", "consumer.ConsoleConsumer"]
        flags = f"""--bootstrap-server {self.destination.bootstrap} --topic {self.output}
            --from-beginning --isolation-level read_committed --timeout-ms 60000
            --max-messages {count + self.partitions}"""
        lines = subprocess.run(
            tool + flags.split(), capture_output=True, text=True, check=True
        ).stdout.splitlines()
        assert lines.count("end") == self.partitions
        return self.ids_in_order([json.loads(line) for line in lines if line != "end"])

    def ids_in_order(self, values):
        for partition in range(self.partitions):
            offsets = [value["offset"] for value in values if value["partition"] == partition]
            offsets = [offset for offset in offsets if offset not in self.replayed]
            assert offsets == sorted(offsets)
        return sorted(value["id"] for value in values)

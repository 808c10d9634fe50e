"""Gathers what the auditor of tests/simulation needs, and has it judge."""

import json
import subprocess
from typing import Any

from tests.chaos.subject import Subject
from tests.harness import BINARY
from tests.harness.kafka import Kafka

# A record counts as appended once it is replicated, which a frozen broker delays.
LONGEST_REPLICATION_SECONDS = 20


def read_sent(kafka: Kafka, topic: str) -> list[dict[str, Any]]:
    committed = {(record.partition(), record.offset()) for record in kafka.read(topic)}
    sent = []
    for record in kafka.read(topic, "read_uncommitted"):
        value = json.loads(record.value() or b"")
        kind = "good" if "n" in value else "refusable"
        if value["kind"] != "wanted":
            kind = "filtered"
        if (record.partition(), record.offset()) not in committed:
            kind = "aborted"
        place = {"partition": record.partition(), "offset": record.offset()}
        sent.append(place | {"id": value["id"], "kind": kind, "appended_ms": record.timestamp()[1]})
    return sent


def audit(subject: Subject, sent: list[dict[str, Any]]) -> list[str]:
    evidence = {
        "ttl_ms": subject.variant.ttl_seconds * 1000,
        "slack_ms": LONGEST_REPLICATION_SECONDS * 1000,
        "scope": subject.scope,
        "keeps_order": subject.sink.keeps_order,
        "sent": sent,
        "effects": subject.sink.effects(),
        "letters": subject.letters(),
        "partitions": [
            p | {"log_end": subject.kafka.end(subject.topic, p["partition"])}
            for p in subject.positions()
        ],
    }
    path = subject.config.with_name("evidence.json")
    path.write_text(json.dumps(evidence))
    call = [BINARY.with_name("audit"), path]
    return subprocess.run(call, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()

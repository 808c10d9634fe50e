"""What only the newer of the supported servers have. docs/versions.md lists the versions."""

import pytest


def need_postgres(db, version, feature):
    if db.version < version:
        pytest.skip(f"{feature} needs Postgres {version}")


def need_kafka_4(kafka, feature):
    if kafka.is_before_4():
        pytest.skip(f"{feature} needs Kafka 4")

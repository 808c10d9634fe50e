"""Topics and producers."""

import contextlib
import json
from collections.abc import Iterable
from typing import Any

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    ConsumerGroupTopicPartitions,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AdminClient,
    ConfigResource,
    OffsetSpec,
)
from confluent_kafka.cimpl import NewPartitions, NewTopic

from tests.harness import unique, wait_for


def encode(value: object) -> bytes | None:
    """Bytes and None go as they are, text as UTF-8, and anything else as JSON."""
    if value is None or isinstance(value, bytes):
        return value
    return (value if isinstance(value, str) else json.dumps(value)).encode()


class Sender:
    """A producer whose flush fails if any record was not stored."""

    def __init__(self, bootstrap: str, **settings: Any) -> None:
        self._errors: list[object] = []
        self.producer = Producer(
            {
                "bootstrap.servers": bootstrap,
                "enable.idempotence": True,
                "delivery.report.only.error": True,
                "on_delivery": lambda error, _: self._errors.append(error),
                "log_level": 0,
                **{name.replace("_", "."): value for name, value in settings.items()},
            }
        )

    def send(self, topic: str, value: object, key: object = None, **options: Any) -> None:
        while True:
            try:
                return self.producer.produce(topic, encode(value), encode(key), **options)
            except BufferError:
                self.producer.poll(0.01)

    def flush(self) -> None:
        if self.producer.flush(60) or self._errors:
            raise RuntimeError(f"records were not stored: {self._errors[:3]}")


class Kafka:
    def __init__(self, bootstrap: str) -> None:
        self.bootstrap = bootstrap
        self.admin = AdminClient({"bootstrap.servers": bootstrap, "log_level": 0})
        self.created: set[str] = set()
        self._senders: dict[str, Sender] = {}

    def create_topic(
        self,
        name: str,
        partitions: int = 1,
        replicas: list[list[int]] | None = None,
        **settings: object,
    ) -> str:
        config = {key.replace("_", "."): str(value) for key, value in settings.items()}
        placing: dict[str, Any] = {"replica_assignment": replicas} if replicas else {}
        topic = NewTopic(name, partitions, config=config, **placing)

        def is_made() -> bool:
            try:
                self.admin.create_topics([topic])[name].result(30)
            except KafkaException as error:
                # With ZooKeeper, a deleted topic leaves the list before its name is free.
                is_taken = error.args[0].code() == KafkaError.TOPIC_ALREADY_EXISTS
                if not is_taken or name in self.admin.list_topics(timeout=30).topics:
                    raise
                return False
            return True

        wait_for(is_made, f"the name {name} to be free")
        self.created.add(name)
        self._await_leaders(name, partitions)
        return name

    def setting(self, topic: str, name: str) -> str:
        (result,) = self.admin.describe_configs([ConfigResource("topic", topic)]).values()
        return str(result.result(30)[name].value)

    def is_before_4(self) -> bool:
        """No request tells a broker's version, but Kafka 4 has dropped this setting."""
        node = next(iter(self.admin.list_topics(timeout=30).brokers))
        (result,) = self.admin.describe_configs([ConfigResource("broker", str(node))]).values()
        return "inter.broker.protocol.version" in result.result(30)

    def grow(self, topic: str, partitions: int) -> None:
        self.admin.create_partitions([NewPartitions(topic, partitions)])[topic].result(30)
        self._await_leaders(topic, partitions)

    def delete_topic(self, name: str) -> None:
        self.admin.delete_topics([name])[name].result(30)
        self.created.discard(name)
        self._senders.pop(name, None)
        wait_for(lambda: name not in self.admin.list_topics(timeout=30).topics, "the deletion")

    def delete_created(self) -> None:
        for name in list(self.created):
            self.delete_topic(name)

    def delete_matching(self, part: str) -> None:
        """For the topics that a worker has made."""
        for name in self.admin.list_topics(timeout=30).topics:
            if part in name:
                self.delete_topic(name)

    def read(self, topic: str, isolation: str = "read_committed") -> list[Message]:
        """All that is readable now, each partition in its order."""
        consumer = Consumer(
            {
                "bootstrap.servers": self.bootstrap,
                "group.id": unique("reader"),
                "isolation.level": isolation,
                "enable.auto.commit": False,
                "enable.partition.eof": True,
                "fetch.wait.max.ms": 10,
                "fetch.queue.backoff.ms": 10,
                "log_level": 0,
            }
        )
        with contextlib.closing(consumer):
            unread = set(consumer.list_topics(topic, timeout=30).topics[topic].partitions)
            consumer.assign([TopicPartition(topic, p, OFFSET_BEGINNING) for p in unread])
            records = []
            while unread:
                if (record := consumer.poll(60)) is None:
                    raise TimeoutError(f"{topic} could not be read")
                if (error := record.error()) is None:
                    records.append(record)
                elif error.code() == KafkaError._PARTITION_EOF:
                    unread.discard(record.partition())
            return records

    def delete_records(self, topic: str, partition: int, before: int) -> None:
        def try_once() -> bool:
            (result,) = self.admin.delete_records(
                [TopicPartition(topic, partition, before)]
            ).values()
            error = result.exception(30)
            # A broker applies a new cleanup.policy a moment after it has confirmed it.
            if error is not None and "POLICY_VIOLATION" not in str(error):
                raise error
            return error is None

        wait_for(try_once, f"{topic} to let records be deleted")

    def end(self, topic: str, partition: int = 0, stable: bool = False) -> int:
        """With `stable`, the start of the first open transaction counts as the end."""
        request = {TopicPartition(topic, partition): OffsetSpec.latest()}  # type: ignore[no-untyped-call]
        level = IsolationLevel.READ_COMMITTED if stable else IsolationLevel.READ_UNCOMMITTED
        (result,) = self.admin.list_offsets(request, isolation_level=level).values()
        return int(result.result(30).offset)

    def stable_ends(self, topic: str, partitions: int) -> list[int]:
        request = {TopicPartition(topic, p): OffsetSpec.latest() for p in range(partitions)}  # type: ignore[no-untyped-call]
        ends = self.admin.list_offsets(request, isolation_level=IsolationLevel.READ_COMMITTED)
        return [end.result(30).offset for end in ends.values()]

    def has_open_transaction(self, topic: str) -> bool:
        partitions = self.admin.list_topics(topic, timeout=30).topics[topic].partitions
        return any(self.end(topic, p) > self.end(topic, p, stable=True) for p in partitions)

    def group_offsets(self, group: str) -> dict[int, int]:
        found = self.admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(group)])
        return {p.partition: p.offset for p in found[group].result(30).topic_partitions}

    def group_members(self, group: str) -> list[str]:
        described = self.admin.describe_consumer_groups([group])[group].result(30)
        return sorted(member.member_id for member in described.members)

    def sender(self, topic: str) -> Sender:
        if topic not in self._senders:
            self._senders[topic] = Sender(self.bootstrap)
            # Or the first flush would wait for the client's next look at the metadata.
            self._senders[topic].producer.list_topics(topic, timeout=30)
        return self._senders[topic]

    def send(self, topic: str, values: Iterable[object], **options: Any) -> None:
        sender = self.sender(topic)
        for value in values:
            sender.send(topic, value, **options)
        sender.flush()

    def transactional(self, transactional_id: str = "", **settings: Any) -> Sender:
        sender = Sender(
            self.bootstrap, transactional_id=transactional_id or unique("tx"), **settings
        )
        sender.producer.init_transactions(60)
        return sender

    def _await_leaders(self, topic: str, partitions: int) -> None:
        def all_answer() -> bool:
            with contextlib.suppress(KafkaException):
                known = self.admin.list_topics(topic, timeout=30).topics[topic].partitions
                return len(known) == partitions and min(self.stable_ends(topic, partitions)) >= 0
            return False

        wait_for(all_answer, f"the leaders of {topic}")
        self._senders.pop(topic, None)

"""oncesink import."""

import json
import re

import pytest
from confluent_kafka import Consumer, TopicPartition
from job import events, oncesink

CONFLUENT = {
    "connector.class": "io.confluent.connect.jdbc.JdbcSinkConnector",
    "topics": "orders",
    "connection.url": "jdbc:postgresql://db/shop",
    "key.converter": "org.apache.kafka.connect.storage.StringConverter",
    "value.converter": "org.apache.kafka.connect.json.JsonConverter",
}


@pytest.fixture
def translate(tmp_path, monkeypatch):
    monkeypatch.setenv("KAFKA_BOOTSTRAP", "127.0.0.1:1")

    def run(config, status=0):
        """Returns the connector, which must be a valid one, and the keys that were not carried over."""
        source, target = tmp_path / "connect", tmp_path / "worker.json"
        source.write_text(
            config if isinstance(config, str) else json.dumps({"name": "sink", "config": config})
        )
        result = oncesink("import", source, status=status)
        target.write_text(result.stdout)
        oncesink("check", target, "--offline")
        return json.loads(result.stdout)["connectors"][0], re.findall(
            r"not carried over: (\S+):", result.stderr
        )

    return run


def test_it_takes_over_from_the_sinks_group_with_no_gap(make_job, tmp_path):
    job = make_job(partitions=3)
    for partition in range(3):
        job.send(*events(range(partition * 10, partition * 10 + 10)), partition=partition)
    # What Connect had stored and committed: part of one partition, all of another, none of the third.
    job.db.run(
        "INSERT INTO events (id) SELECT i FROM generate_series(0, 19) i WHERE i < 4 OR i >= 10"
    )
    connect = Consumer(
        {"bootstrap.servers": job.kafka.bootstrap, "group.id": f"connect-{job.name}"}
    )
    connect.commit(
        offsets=[TopicPartition(job.topic, 0, 4), TopicPartition(job.topic, 1, 10)],
        asynchronous=False,
    )
    connect.close()

    config = CONFLUENT | {
        "topics": job.topic,
        "connection.url": "jdbc:" + job.db.url.replace("postgres@", ""),
        "connection.user": "postgres",
        "table.name.format": "events",
        "tasks.max": "2",
        "batch.size": "3000",
    }
    (tmp_path / "connect.json").write_text(json.dumps({"name": job.name, "config": config}))
    job.path.write_text(oncesink("import", tmp_path / "connect.json").stdout)
    job.file = lambda: job.path
    assert "written 16" in job.drain().stdout
    assert job.ids() == sorted(map(str, range(30)))

    job.command("ledger delete", "--yes")
    assert "has offsets, but the sink has no ledger" in job.refusal()


def test_confluents_keys(translate):
    connector, lost = translate(
        CONFLUENT
        | {
            "topics": "orders, shop.sales.items",
            "value.converter": "io.confluent.connect.avro.AvroConverter",
            "value.converter.schema.registry.url": "http://registry:8081",
            "value.converter.basic.auth.user.info": "me:p:w",
            "insert.mode": "UPSERT",
            "pk.mode": "record_key",
            "pk.fields": "a,b",
            "delete.enabled": "true",
            "auto.create": True,
            "auto.evolve": "true",
            "errors.tolerance": "all",
            "errors.deadletterqueue.topic.name": "dlq",
            "consumer.override.group.id": "old",
            "consumer.override.client.rack": "a",
            "max.retries": "10",
        }
    )
    assert lost == []
    assert connector == {
        "name": "sink",
        "topics": ["orders", "shop.sales.items"],
        "start": "group:old",
        "format": {"key": "text"},
        "schema_registry": {
            "url": ["http://registry:8081"],
            "auth": {"user": "me", "password": "p:w"},
        },
        "errors": {"on_reject": "dead_letter", "topic": "dlq"},
        "kafka": {"client.rack": "a"},
        "sink": {
            "type": "postgres",
            "url": "jdbc:postgresql://db/shop",
            "table": "{{topic}}",
            "tables": {"shop.sales.items": {"table": "sales.items"}},
            "mode": "upsert",
            "key": ["a", "b"],
            "on_tombstone": "delete",
            "create": True,
            "on_unknown_field": "add_column",
            "on_precision_loss": "round",
            "on_json_text": "parse",
            "time_zone": "UTC",
        },
    }


def test_debeziums_keys_from_a_properties_file(translate):
    connector, lost = translate(
        "# The sink.\r\nname=sink\r\nconnector.class = io.debezium.connector.jdbc.JdbcSinkConnector\r\n"
        "topics=shop.public.orders,\\\r\n  plain\r\nconnection.url=jdbc\\:postgresql://db/shop\r\n"
        "connection.username=me\r\ninsert.mode=upsert\r\nprimary.key.mode=kafka\r\nschema.evolution=basic\r\n"
    )
    sink = connector["sink"]
    assert lost == [] and (connector["envelope"], connector["topics"]) == (
        "debezium",
        ["shop.public.orders", "plain"],
    )
    assert sink["tables"] == {"shop.public.orders": {"table": "shop_public_orders"}}
    assert (sink["user"], sink["create"], sink["on_tombstone"]) == ("me", True, "ignore")
    assert sink["columns"] == {
        "__connect_topic": "topic",
        "__connect_partition": "partition",
        "__connect_offset": "offset",
    }


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_properties_are_read_as_java_reads_them(tmp_path, end, encoding):
    lines = [
        "# For the café.",
        "name sink",
        "connector.class : JdbcSink",
        "topics=a,\\",
        "\tb",
        r"connection\.url=jdbc\:postgresql://db/shop",
        r"connection.password=é\u00e9\ud83d\ude00\\\t ",
        "table.name.format=last\\",
    ]
    (source := tmp_path / "sink.properties").write_bytes(end.join(lines).encode(encoding))
    (connector,) = json.loads(oncesink("import", source).stdout)["connectors"]
    sink = connector["sink"]
    assert (connector["name"], connector["topics"], sink["table"]) == ("sink", ["a", "b"], "last")
    assert (sink["url"], sink["password"]) == ("jdbc:postgresql://db/shop", "éé😀\\")

    source.write_bytes(end.join([*lines[:2], "stray"]).encode(encoding))
    assert "line 3: is neither" in oncesink("import", source, status=2).stderr


def test_each_key_and_transform_that_is_lost_is_named(translate):
    more = {
        "transforms": "early,unwrap,own,route",
        "transforms.early.type": "org.apache.kafka.connect.transforms.Flatten$Value",
        "transforms.unwrap.type": "io.debezium.transforms.ExtractNewRecordState",
        "transforms.unwrap.drop.fields.header.name": "h",
        "transforms.own.type": "com.example.Filter",
        "transforms.own.key": "1",
        "transforms.route.type": "org.apache.kafka.connect.transforms.RegexRouter",
        "transforms.route.regex": "(?!a).*",
        "transforms.route.replacement": "b",
        "date.timezone": "UTC",
        "consumer.override.sasl.jaas.config": "secret",
    }
    connector, lost = translate(CONFLUENT | more, status=1)
    assert connector["envelope"] == "debezium"
    assert sorted(lost) == [
        "consumer.override.sasl.jaas.config",
        "date.timezone",
        "transforms.early",
        "transforms.own",
        "transforms.route.regex",
        "transforms.unwrap.drop.fields.header.name",
    ]


def test_key_that_the_sink_ignores_is_only_noted(tmp_path):
    more = {"name": "sink", "made.up": "1", "primary.key.mode": "kafka", "transforms.old.type": "x"}
    (tmp_path / "connect.json").write_text(json.dumps(CONFLUENT | more))
    notes = oncesink("import", tmp_path / "connect.json").stderr
    assert re.findall(r"note: (\S+): is left out", notes) == sorted(more.keys() - {"name"})


def test_providers_and_placeholders_become_references(tmp_path):
    more = {
        "name": "sink",
        "connection.url": "jdbc:postgresql://${DB_HOST}/${env:DB}",
        "connection.user": "${directory:/run/secrets:user}",
        "connection.password": "${vault:db:password}",
    }
    (tmp_path / "connect.json").write_text(json.dumps(CONFLUENT | more))
    result = oncesink("import", tmp_path / "connect.json", status=1)
    sink = json.loads(result.stdout)["connectors"][0]["sink"]
    assert sink["url"] == "jdbc:postgresql://${env:DB_HOST}/${env:DB}"
    assert sink["user"] == "${file:/run/secrets/user}"
    assert re.findall(r"not carried over: (\S+):", result.stderr) == ["connection.password"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"connector.class": "io.confluent.connect.s3.S3SinkConnector"},
            "only a JdbcSinkConnector",
        ),
        ({"connection.url": "jdbc:mysql://me:hunter22@db/shop"}, "only a sink into Postgres"),
        ({"connector.class": '"JdbcSink"'}, "remove the quotes"),
        ({"topics": ""}, "exactly one of"),
        ({"name": None}, "name: is required"),
    ],
)
def test_other_connectors_are_refused(tmp_path, change, message):
    (tmp_path / "connect.json").write_text(json.dumps(CONFLUENT | {"name": "sink"} | change))
    result = oncesink("import", tmp_path / "connect.json", status=2)
    assert message in result.stderr and "hunter22" not in result.stderr and result.stdout == ""

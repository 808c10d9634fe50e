"""Imported sinks for ClickHouse, Elasticsearch and OpenSearch, run on the real stores."""

import json
import re
from urllib.parse import urlsplit

import pytest
from job import oncesink

from tests.harness import unique

JSON = {
    "key.converter": "org.apache.kafka.connect.storage.StringConverter",
    "value.converter": "org.apache.kafka.connect.json.JsonConverter",
}
CLICKHOUSE = "com.clickhouse.kafka.connect.ClickHouseSinkConnector"
CONFLUENT = "io.confluent.connect.elasticsearch.ElasticsearchSinkConnector"
AIVEN = "io.aiven.kafka.connect.opensearch.OpensearchSinkConnector"


def translate(folder, config, status=0):
    (folder / "connect.json").write_text(
        json.dumps({"name": "sink", "topics": "t"} | JSON | config)
    )
    result = oncesink("import", folder / "connect.json", status=status)
    lost = re.findall(r"not carried over: (\S+):", result.stderr)
    return json.loads(result.stdout)["connectors"][0], lost


def run_imported(job, config):
    own = {"name": job.name, "topics": job.topic}
    job.connector, _ = translate(job.path.parent, own | config)
    del job.connector["start"]
    job.drain()
    assert job.findings() == {}


def clickhouse_keys(job):
    server = urlsplit(job.db.url)
    keys = {
        "hostname": server.hostname,
        "port": server.port,
        "ssl": False,
        "database": job.db.database,
    }
    return keys | {"connector.class": CLICKHOUSE, "username": "default", "exactlyOnce": True}


def test_clickhouse(clickhouse_job):
    job = clickhouse_job
    job.create("`a.b`", "id String")
    job.send_keyed(("k", {"id": "a", "more": "x"}), ("k", None))
    settings = "async_insert=1, max_threads=2"
    more = {
        "topic2TableMap": f"{job.topic}=a.b",
        "auto.evolve": True,
        "clickhouseSettings": settings,
    }
    run_imported(job, clickhouse_keys(job) | more)
    assert job.db.rows("SELECT * FROM `a.b`") == [["a", "x"]]
    assert job.connector["sink"]["url"].endswith("/?max_threads=2")


def test_clickhouse_with_debezium(clickhouse_job):
    job = clickhouse_job
    job.create(
        job.topic,
        "id UInt8, _version UInt64, is_deleted UInt8",
        "ReplacingMergeTree(_version, is_deleted) ORDER BY id",
    )
    for lsn, (op, side, id) in enumerate(
        [("c", "after", 1), ("c", "after", 2), ("d", "before", 1)]
    ):
        job.send({"op": op, side: {"id": id}, "source": {"lsn": lsn}}, key={"id": id})
    keys = {"debeziumCDCEnabled": True, "key.converter": JSON["value.converter"]}
    run_imported(job, clickhouse_keys(job) | keys)
    assert job.db.rows(f"SELECT id, _version FROM {job.topic} FINAL") == [[2, 1]]


@pytest.mark.parametrize(
    "kind, method", [(CONFLUENT, "write.method"), (AIVEN, "index.write.method")]
)
def test_upserts_and_deletes_in_the_index_of_a_topic_with_capitals(opensearch_job, kind, method):
    job = opensearch_job
    job.topic = job.kafka.create_topic(job.index.upper())
    job.send_keyed(("a", {"v": 1}), ("a", {"w": 2}), ("b", {"v": 1}), ("b", None))
    keys = {"connector.class": kind, "connection.url": job.search.url, "batch.size": 5}
    run_imported(job, keys | {method: "UPSERT", "behavior.on.null.values": "delete"})
    assert job.search.documents("") == {"a": {"v": 1, "w": 2}}


@pytest.mark.parametrize("kind", [CONFLUENT, AIVEN])
def test_data_streams(opensearch_job, kind):
    job = opensearch_job
    job.search.make_data_stream_template()
    job.send({"at": "2024-10-04T13:05:00Z"}, key="k", timestamp=5000)
    keys = {"connector.class": kind, "connection.url": job.search.url, "key.ignore": True}
    if kind == CONFLUENT:
        keys |= {
            "data.stream.type": job.index,
            "data.stream.dataset": "shop",
            "data.stream.timestamp.field": "when,at",
        }
    else:
        keys |= {"data.stream.enabled": True, "data.stream.prefix": f"{job.index}-shop"}
    run_imported(job, keys)
    ((id, document),) = job.search.documents(f"-shop-{job.topic}").items()
    assert id == f"{job.topic}+0+0"
    assert document["@timestamp"] == ("2024-10-04T13:05:00Z" if kind == CONFLUENT else 5000)


def test_a_mapped_index_with_routing(opensearch_job):
    job = opensearch_job
    job.send({"shop": {"id": "north"}}, key="k")
    keys = {
        "connector.class": AIVEN,
        "connection.url": job.search.url,
        "existing.resource.type": "index",
    }
    keys |= {"topic.to.existing.resource.mapping": f"{job.topic}:{job.index},{unique('other')}:x"}
    run_imported(
        job, keys | {"routing.type": "value", "routing.type.record.value.path": "/shop/id"}
    )
    assert [(hit["_id"], hit["_routing"]) for hit in job.search.hits("")] == [("k", "north")]


@pytest.mark.parametrize(
    "keys, lost",
    [
        ({"connector.class": CLICKHOUSE, "hostname": "h"}, {"dateTimeFormats": "at=yyyy", "suppressTableExistenceException": True, "topic2TableMap": "a"}),
        ({"connector.class": CONFLUENT, "connection.url": "https://h"}, {"topic.key.ignore": "other", "compact.map.entries": False, "kerberos.keytab.path": "/k"}),
        ({"connector.class": AIVEN, "connection.url": "https://h"}, {"connection.ssl.truststore.location": "/t"}),
    ],
)  # fmt: skip
def test_what_has_no_counterpart_is_named(tmp_path, keys, lost):
    assert sorted(translate(tmp_path, keys | lost, status=1)[1]) == sorted(lost)

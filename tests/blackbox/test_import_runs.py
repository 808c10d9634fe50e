"""Imported configs of each kind of sink, run against real servers."""

import json

from job import oncesink
from test_envelopes import event

SMT = "org.apache.kafka.connect.transforms."


def adopt(job, config):
    source = job.path.with_suffix(".connect")
    source.write_text(json.dumps({"topics": job.topic} | config))
    (connector,) = json.loads(oncesink("import", source, "--name", job.name).stdout)["connectors"]
    del connector["start"]
    job.connector = connector


def jdbc(job, vendor="confluent.connect"):
    return {
        "connector.class": f"io.{vendor}.jdbc.JdbcSinkConnector",
        "connection.url": "jdbc:" + job.db.url.replace("postgres@", "") + "?user=postgres",
    }


def test_key_from_the_records_key_and_a_field_list(job):
    config = {"insert.mode": "upsert", "pk.mode": "record_key", "delete.enabled": "true"}
    config |= {"auto.create": "true", "table.name.format": "t", "fields.whitelist": "id, n"}
    adopt(job, jdbc(job) | config)
    job.send_keyed(*(({"id": id}, {"id": 0, "n": 1, "x": 2}) for id in (1, 2)), ({"id": 1}, None))
    job.drain()
    assert job.db.rows("TABLE t") == [(2, 1)]


def test_key_of_all_the_values_fields(job):
    config = {"insert.mode": "upsert", "pk.mode": "record_value", "auto.create": "true"}
    adopt(job, jdbc(job) | config | {"table.name.format": "t"})
    job.send(*({"a": 1, "b": b} for b in (1, 2, 1)))
    job.drain()
    assert job.db.rows("TABLE t ORDER BY b") == [(1, 1), (1, 2)]


def test_debeziums_sink_with_a_router_and_marked_deletes(job):
    config = {
        "insert.mode": "upsert",
        "primary.key.mode": "record_key",
        "schema.evolution": "basic",
    }
    config |= {
        "topics": "",
        "topics.regex": job.topic,
        "field.exclude.list": "all.orders:secret",
        "transforms": "route,unwrap",
        "transforms.route.type": SMT + "RegexRouter",
        "transforms.route.regex": "topic_.*",
        "transforms.route.replacement": "all.orders",
        "transforms.unwrap.type": "io.debezium.transforms.ExtractNewRecordState",
        "transforms.unwrap.delete.handling.mode": "rewrite",
        "transforms.unwrap.add.fields": "op",
    }
    adopt(job, jdbc(job, "debezium.connector") | config)
    key, row = {"id": 1}, {"id": 1, "secret": "x"}
    job.send_keyed((key, event("c", row)), (key, event("d", before=row)), (key, None))
    job.drain()
    assert job.db.rows("SELECT to_jsonb(o) FROM all_orders o") == [
        ({"id": 1, "__op": "d", "__deleted": "true"},)
    ]


def test_file_provider_reads_one_key_of_a_properties_file(job, tmp_path):
    config = jdbc(job)
    (secrets := tmp_path / "db.properties").write_text(
        f"# Ours.\nurl = {config['connection.url']}\n"
    )
    adopt(
        job, config | {"connection.url": f"${{file:{secrets}:url}}", "table.name.format": "events"}
    )
    job.send({"id": "a"})
    job.drain()
    assert job.ids() == ["a"]
    secrets.write_text("other=hunter22")
    error = job.command("check", status=2).stderr
    assert "has no key url" in error and "hunter22" not in error


def test_aivens_http_sink(http_job):
    config = {
        "connector.class": "io.aiven.kafka.connect.http.HttpSinkConnector",
        "value.converter": "org.apache.kafka.connect.storage.StringConverter",
        "http.url": http_job.endpoint.url + "/in",
        "http.authorization.type": "static",
        "http.headers.authorization": "Bearer abcd",
        "http.headers.additional": "X-A:1,X-B: b:c",
        "batching.enabled": "true",
        "batch.max.size": "2",
    }
    adopt(http_job, config)
    http_job.send("one", "two", "three")
    http_job.drain()
    assert [request.body for request in http_job.requests] == [b"one\ntwo\n", b"three\n"]
    headers = http_job.requests[0].headers
    assert (headers["Authorization"], headers["X-B"]) == ("Bearer abcd", "b:c")


def test_confluents_http_sink(http_job):
    config = {
        "connector.class": "io.confluent.connect.http.HttpSinkConnector",
        "http.api.url": http_job.endpoint.url + "/users/${key}",
        "request.method": "put",
        "request.body.format": "json",
        "behavior.on.null.values": "delete",
        "auth.type": "BASIC",
        "connection.user": "me",
        "connection.password": "pass",
        "confluent.topic.replication.factor": "1",
    }
    adopt(http_job, config)
    http_job.send_keyed(("a", {"n": 1}), ("a", None))
    http_job.drain()
    assert [(r.method, r.path, r.body) for r in http_job.requests] == [
        ("PUT", "/users/a", b'[{"n":1}]'),
        ("DELETE", "/users/a", b""),
    ]
    assert http_job.requests[0].headers["Authorization"] == "Basic bWU6cGFzcw=="


def test_redis_hashes(redis_job):
    config = {"connector.class": "com.redis.kafka.connect.RedisSinkConnector"}
    config |= {
        "redis.uri": redis_job.server.address,
        "redis.type": "HASH",
        "redis.keyspace": "user",
    }
    adopt(redis_job, config | {"redis.key.ttl": "600"})
    redis_job.send_keyed(("a", {"n": 1}), ("b", {"n": 2}), ("a", None))
    redis_job.drain()
    assert redis_job.data_keys() == ["user:b"] and redis_job.redis.hgetall("user:b") == {"n": "2"}
    assert 0 < redis_job.redis.ttl("user:b") <= 600


def test_redis_cluster(redis_cluster_job):
    job = redis_cluster_job
    config = {"connector.class": "RedisSinkConnector", "redis.type": "HASH", "redis.keyspace": "u"}
    adopt(job, config | {"redis.uri": job.server.address.split(",")[0], "redis.cluster": "true"})
    job.send_keyed(("a", {"n": 1}))
    job.drain()
    assert job.redis.hgetall("u:a") == {"n": "1"}


def test_redis_json_behind_sentinels(job):
    config = {"connector.class": "RedisSinkConnector", "redis.type": "JSON"}
    adopt(job, config | {"redis.uri": "redis-sentinel://one:26380,two/2#main"})
    assert job.connector["sink"] == {
        "type": "redis",
        "url": "redis:///2",
        "sentinel": {"master": "main", "addresses": "one:26380,two"},
        "command": "json.set",
        "key": "{{topic}}:{{key}}",
    }


def test_redis_sorted_set_by_the_older_keys(redis_job):
    config = {"connector.class": "RedisSinkConnector", "redis.uri": redis_job.server.address}
    adopt(redis_job, config | {"redis.command": "ZADD", "redis.key": "top-${topic}"})
    redis_job.send_keyed(("a", "1.5"))
    redis_job.drain()
    assert redis_job.redis.zscore(f"top-{redis_job.topic}", "a") == 1.5

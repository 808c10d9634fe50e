"""Float counters, sorted sets that count, JSON documents and capped lists, with and without a cluster."""

import json

import pytest
from job import events

from tests.harness import BINARY


@pytest.fixture(params=["redis_job", "redis_cluster_job"])
def job(request):
    return request.getfixturevalue(request.param)


def test_float_counters_and_zincrby_add_each_message_once(job):
    job.use(
        commands=[
            {"command": "incrbyfloat", "key": "sum:{{value.k}}", "value": "{{value.n}}"},
            {"command": "hincrbyfloat", "key": "h", "field": "{{value.k}}", "value": "{{value.n}}"},
            {"command": "zincrby", "key": "top", "value": "{{value.k}}", "score": "{{value.n}}"},
        ]
    )
    spoiled = {"word": "many", "spaced": " 1", "empty": "", "endless": "inf"}
    for name, text in spoiled.items():
        job.redis.set(f"sum:{name}", text)
    job.redis.hset("h", "field", "nan")
    amounts = [("a", 1.5), ("a", 1.5), ("b", "-0.25"), ("c", 1e2), ("d", "lots"), ("e", 1e30)]
    job.send(*[{"id": id, "k": "x", "n": n} for id, n in amounts])
    job.send(*[{"id": k, "k": k, "n": 1} for k in [*spoiled, "field"]])
    job.drain()
    assert job.redis.get("sum:x") == job.redis.hget("h", "x") == "101.25"
    assert job.redis.zrange("top", 0, -1, withscores=True) == [("x", 101.25)]
    assert job.reasons().keys() == set(range(4, 11)) and job.redis.get("sum:field") is None


def test_maxlen_keeps_the_newest(job):
    job.use(
        commands=[
            {"command": "rpush", "key": "list", "value": "{{value.id}}", "maxlen": 3},
            {"command": "xadd", "key": "exact", "maxlen": 3},
            {"command": "xadd", "key": "about", "maxlen": 150, "maxlen_approximate": True},
            {"command": "xadd", "key": "also", "field": "v", "maxlen_approximate": 150},
        ]
    )
    job.send(*events(map(str, range(1000))))
    job.drain()
    newest = ["997", "998", "999"]
    assert job.redis.lrange("list", 0, -1) == newest
    assert [fields["id"] for _, fields in job.redis.xrange("exact")] == newest
    assert 150 < job.redis.xlen("about") < 300 and 150 < job.redis.xlen("also") < 300


def test_check_says_when_the_server_lacks_json(job):
    job.use(command="json.set")
    assert "this server has no JSON.SET" in job.command("check", status=1).stdout


def test_json_set_on_a_stand_in_for_the_module(redis_job):
    job = redis_job
    job.server.restart("--loadmodule", str(BINARY.with_name("libjson_stand_in.so")))
    job.use_without_dedup(
        commands=[
            {"command": "json.set", "key": "all:{{key}}"},
            {"command": "json.set", "key": "name:{{key}}", "value": "{{value.name}}"},
        ]
    )
    job.redis.set("name:taken", "a string")
    document = {"name": 'O"Neil', "tags": [1, None]}
    job.send_keyed(
        *[(key, document) for key in ("a", "a", "gone", "taken")],
        ("gone", None),
        ("huge", b'{"name": 1e999}'),
    )
    job.drain()
    assert job.data_keys() == ["all:a", "name:a", "name:taken"]
    connection = job.redis.connection_pool.get_connection()
    for key, wanted in ("all:a", document), ("name:a", 'O"Neil'):
        connection.send_command("JSON.GET", key)
        assert json.loads(connection.read_response()) == wanted
    reasons = job.reasons()
    assert reasons.keys() == {3, 5} and "wrong type" in reasons[3] and "too large" in reasons[5]


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"command": "zincrby"}, "score: is required"),
        ({"command": "hincrbyfloat"}, "field: is required"),
        ({"command": "incrbyfloat", "value": "1,5"}, "is not a number"),
        ({"command": "sadd", "maxlen": 5}, "maxlen: has no meaning"),
        ({"command": "rpush", "maxlen": 5, "maxlen_approximate": True}, "has no meaning"),
        ({"command": "xadd", "maxlen_approximate": True}, "maxlen: is required"),
        ({"command": "xadd", "maxlen_approximate": 1}, "may mean true or a length"),
        ({"command": "json.set", "value": "name={{key}}"}, "not valid JSON"),
        ({"url": "redis://a,redis://b"}, "takes several only with cluster"),
        ({"url": "redis:///1"}, "it has no host"),
        ({"sentinel": {"master": "m"}}, "sentinel.addresses: is required"),
        ({"cluster": True, "sentinel": {"master": "m", "addresses": "a"}}, "cannot go with"),
    ],
)
def test_a_wrong_config_is_refused(redis_job, keys, problem):
    redis_job.use(**keys)
    assert problem in redis_job.command("check", "--offline", status=2).stderr

"""What each command stores, and which records Redis would refuse."""

import json
import random

import pytest
import redis
from job import load_example

MAX = 2**63 - 1


@pytest.fixture
def job(redis_job):
    return redis_job


def test_set_keeps_the_bytes_and_the_order_of_deletes(job):
    job.use_without_dedup()
    exact = '{"id": 9007199254740993,  "amount": 1234567890123456789.01}'
    job.send_keyed(("a", "1"), ("a", None), ("b", None), ("b", "1"), ("b", exact), (None, "1"))
    job.drain()
    assert job.data_keys() == [f"{job.topic}:b"]
    assert job.redis.get(f"{job.topic}:b") == exact
    assert "key is null" in job.reasons()[5]


@pytest.mark.parametrize("command", ["set", "rpush"])
def test_ttl_from_the_record(job, command):
    job.use_without_dedup(command=command, key="{{key}}", ttl="{{value.ttl?}}s")
    job.send_keyed(
        ("a", {"ttl": 1000}),
        ("b", {}),
        ("c", {"ttl": 0}),
        ("d", {"ttl": "soon"}),
        ("e", {"ttl": 1e300}),
    )
    job.drain()
    assert (job.data_keys(), list(job.reasons())) == (["a", "b"], [2, 3, 4])
    assert 900 < job.redis.ttl("a") <= 1000
    assert job.redis.ttl("b") == -1


def test_every_command(job):
    job.use_without_dedup(
        commands=[
            {"command": "set", "key": "set", "value": "{{value.who}}!", "ttl": "1h"},
            {"command": "hset", "key": "hash"},
            {"command": "hset", "key": "by-who", "field": "{{key}}", "value": "{{value.n}}"},
            {"command": "xadd", "key": "stream"},
            {"command": "xadd", "key": "raw", "value": "{{value.n}}"},
            {"command": "rpush", "key": "list", "value": "{{value.n}}"},
            {"command": "sadd", "key": "members", "value": "{{value.who}}"},
            {"command": "zadd", "key": "ranks", "value": "{{value.who}}", "score": "{{value.n}}"},
            {"command": "incrby", "key": "total", "value": "{{value.n}}"},
            {"command": "hincrby", "key": "visits", "field": "{{value.who}}"},
        ]
    )
    odd = "')\r\nredis.call('FLUSHALL') --\0"
    job.send_keyed(
        ("a", {"who": "a", "n": 2, "tags": ["x"], "old": 1}),
        ("b", {"who": odd, "n": "-7", "old": None}),
    )
    job.drain()
    r = job.redis
    assert (r.get("set"), r.ttl("set") > 0) == (odd + "!", True)
    assert r.hgetall("hash") == {"who": odd, "n": "-7", "tags": '["x"]'}
    assert r.hgetall("by-who") == {"a": "2", "b": "-7"}
    assert [fields for _, fields in r.xrange("stream")] == [
        {"who": "a", "n": "2", "tags": '["x"]', "old": "1"},
        {"who": odd, "n": "-7"},
    ]
    assert [fields for _, fields in r.xrange("raw")] == [{"value": "2"}, {"value": "-7"}]
    assert (r.lrange("list", 0, -1), r.smembers("members")) == (["2", "-7"], {"a", odd})
    assert r.zrange("ranks", 0, -1, withscores=True) == [(odd, -7), ("a", 2)]
    assert (r.get("total"), r.hgetall("visits")) == ("-5", {"a": "1", odd: "1"})

    job.send_keyed(("a", None))
    job.drain()
    assert (r.exists("set", "hash"), r.hgetall("by-who"), r.get("total")) == (0, {"b": "-7"}, "-5")


def test_json_in_a_string_keeps_its_bytes_and_no_record_changes_its_structure(job):
    value = '{"n":"{{value.u}}", "raw": {{value.raw}}}'
    job.use_without_dedup(
        commands=[
            {"command": "set", "key": "{{key}}", "value": value},
            {"command": "rpush", "key": "list", "value": value},
            {"command": "sadd", "key": "members", "value": value},
            {"command": "zadd", "key": "ranks", "value": value, "score": 1},
            {"command": "hset", "key": "hash", "field": "{{key}}", "value": value},
            {"command": "xadd", "key": "stream", "value": value},
        ]
    )
    job.send_keyed(
        ("a", {"u": 7, "raw": "12"}),
        ("b", {"u": 'O"Neil', "raw": '{"x": 1}'}),
        ("c", {"u": '","admin":"yes', "raw": [True]}),
        ("d", {"u": "", "raw": '1, "admin": true'}),
        ("e", {"u": "", "raw": "word"}),
    )
    job.drain()
    stored = [
        '{"n":"7", "raw": 12}',
        r'{"n":"O\"Neil", "raw": {"x": 1}}',
        r'{"n":"\",\"admin\":\"yes", "raw": [true]}',
    ]
    r = job.redis
    assert r.mget(*"abc") == r.lrange("list", 0, -1) == r.hmget("hash", list("abc")) == stored
    assert r.smembers("members") == set(r.zrange("ranks", 0, -1)) == set(stored)
    assert [fields["value"] for _, fields in r.xrange("stream")] == stored
    assert [offset for offset, why in job.reasons().items() if "is not JSON" in why] == [3, 4]


def test_a_value_that_is_written_as_an_object_is_a_json_template(job):
    value = {"n": "{{value.n}}", "say": "hi {{value.u}}", "no": "{{value.no?}}"}
    job.use_without_dedup(
        commands=[
            {"command": verb, "key": verb, "value": value} for verb in ("set", "hset", "xadd")
        ]
    )
    job.send({"n": MAX, "u": 'O"Neil'})
    job.drain()
    assert json.loads(job.redis.get("set")) == {"n": MAX, "say": 'hi O"Neil', "no": None}
    fields = {"n": str(MAX), "say": 'hi O"Neil'}
    assert job.redis.hgetall("hset") == job.redis.xrange("xadd")[0][1] == fields

    job.use(command="incrby", value=value)
    assert "must be a whole number" in job.command("check", "--offline", status=2).stderr


def test_wrong_type_is_one_dead_letter_and_nothing_is_applied_twice(job):
    job.use_without_dedup(
        commands=[{"command": "incrby", "key": "count"}, {"command": "hset", "key": "{{key}}"}]
    )
    job.redis.set("b", "a string")
    job.send_keyed(*((key, {"v": key}) for key in "abc"))
    job.drain()
    assert [job.redis.hgetall(key) for key in "ac"] == [{"v": "a"}, {"v": "c"}]
    assert (job.redis.get("b"), job.redis.get("count")) == ("a string", "2")
    assert job.reasons() == {1: 'Redis key "b": wrong type: it holds a string, not a hash'}


def test_counters_keep_every_digit_and_refuse_what_is_no_integer(job):
    job.use_without_dedup(command="incrby", key="{{key}}", value="{{value}}")
    job.redis.mset({"text": "12 ", "empty": "", "long": "1" * 30})
    job.send_keyed(
        ("big", 2**53), ("big", 1), ("top", MAX), ("top", 1), ("top", -1), ("top", 1),
        ("low", -MAX), ("low", -1), ("low", -1), ("text", 1), ("empty", 1), ("long", 1), ("big", 1.5), ("big", '"x"'), ("big", 2**64),
    )  # fmt: skip
    job.drain()
    assert job.redis.mget("big", "top", "low") == [str(2**53 + 1), str(MAX), str(-MAX - 1)]
    assert list(job.reasons()) == [3, *range(8, 15)]
    assert "overflow" in job.reasons()[3]


@pytest.mark.parametrize(
    ("start", "amounts", "end", "rejected"),
    [
        (0, [1, 2, -5, 4, 4], 6, []),
        (MAX - 1, [1, 1, -1, -1], MAX - 2, [1]),
        (MAX - 2, [1, 1, 1, 1], MAX, [2, 3]),
        (-MAX, [MAX, MAX, MAX], MAX, [2]),
    ],
    ids=["plain", "overflow on the way", "sum too large", "sum beyond 64 bits"],
)
def test_counters_that_are_summed_end_as_one_by_one(job, start, amounts, end, rejected):
    job.use_without_dedup(command="hincrby", key="h", field="{{key}}", value="{{value}}")
    job.redis.hset("h", "a", start)
    job.send_keyed(*(("a", amount) for amount in amounts), ("b", 1), ("b", 1))
    job.drain()
    assert job.redis.hgetall("h") == {"a": str(end), "b": "2"}
    assert list(job.reasons()) == rejected


def test_version_compares_exactly(job):
    job.use_without_dedup(command="hset", key="{{key}}", version="v", ttl="1h")
    pairs = [
        (10, 9),
        (9, 10),
        (2**53 + 1, 2**53),
        ("1.5", "1.25"),
        (-1, -2),
        (-1, 0),
        ("2.50", "2.5"),
        (0, "-0"),
    ]
    for i, (old, new) in enumerate(pairs):
        job.send_keyed(
            (i, {"v": old, "by": "old", "kept": 1}), (i, {"v": new, "by": "new", "kept": None})
        )
    job.redis.hset("bad", "v", "soon")
    job.send_keyed(("bad", {"v": 1}), ("none", {"by": "new"}), ("long", {"v": "1" * 101}))
    job.drain()
    assert [job.redis.hget(i, "by") for i in range(len(pairs))] == [
        "old",
        "new",
        "old",
        "old",
        "old",
        "new",
        "new",
        "new",
    ]
    assert job.redis.hgetall(0) == {"v": "10", "by": "old", "kept": "1"}
    assert list(job.reasons()) == [16, 17, 18]


@pytest.mark.parametrize("command", ["set", "hset"])
def test_no_record_reaches_a_ledger(job, command):
    job.use_without_dedup(command=command, key="{{key}}")
    job.drain()
    ledger = [*job.redis.keys(), "other:~ledger:connector:state"]
    job.send_keyed(
        *((key, value) for key in ledger for value in ({"format": 9}, None)),
        ("oncesink:mine", {"a": 1}),
    )
    job.drain()
    assert job.data_keys() == ["oncesink:mine"]
    assert ["reserved" in reason for reason in job.reasons().values()] == [True] * 2 * len(ledger)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_steps_equal_one_by_one(job, seed):
    """The oracle tries each record on a copy of its keys, in another database of the same server."""
    rng = random.Random(seed)
    verbs = {
        "set": lambda r, key, n: r.set(key, n),
        "incrby": lambda r, key, n: r.incrby(key, n),
        "hincrby": lambda r, key, n: r.hincrby(key, "f", n),
        "hset": lambda r, key, n: r.hset(key, "f", n),
        "rpush": lambda r, key, n: r.rpush(key, n),
    }
    job.use(
        commands=[
            {
                "command": verb,
                "key": f"{{{{value.{verb}}}}}",
                "value": "{{value.n}}",
                "filter": {"field": f"value.{verb}", "exists": True},
            }
            | ({"field": "f"} if verb.startswith("h") else {})
            for verb in verbs
        ]
    )
    twin, trial = (
        redis.Redis(host="127.0.0.1", port=job.server.port, db=db, decode_responses=True)
        for db in (1, 2)
    )
    delivered, rejected, records = set(), [], []
    for offset in range(1500):
        n = rng.choice([1, -1, 10**9, -(10**9), 999_999_999, MAX // 2, -MAX // 2, MAX])
        keys = {
            verb: f"k{rng.randrange(60)}" for verb in rng.sample(list(verbs), rng.randint(1, 2))
        }
        records.append({"id": rng.randrange(2000), "n": n} | keys)
        if records[-1]["id"] in delivered:
            continue
        trial.flushdb()
        for key in keys.values():
            twin.copy(key, key, 2)
        try:
            for database in trial, twin:
                for verb in (verb for verb in verbs if verb in keys):
                    verbs[verb](database, keys[verb], n)
            delivered.add(records[-1]["id"])
        except redis.ResponseError:
            rejected.append(offset)
    job.connector["batch.max_records"] = rng.choice([7, 100, 2000])
    job.send(*records)
    job.drain()

    def contents(r, key):
        read = {"string": r.get, "hash": r.hgetall, "list": lambda key: r.lrange(key, 0, -1)}
        return read[r.type(key)](key)

    assert list(job.reasons()) == rejected
    assert {key: contents(job.redis, key) for key in job.data_keys()} == {
        key: contents(twin, key) for key in twin.scan_iter()
    }


@pytest.mark.parametrize(
    ("sink", "message"),
    [
        ({"command": "zadd"}, "sink.score: is required for command zadd"),
        ({"field": "f"}, "sink.field: has no meaning for command set"),
        ({"key": "user:{key}"}, "two braces"),
        ({"command": "hset", "version": "value.v"}, "not a selector"),
        (
            {"command": "rpush", "key": "{{topic}}", "on_tombstone": "delete"},
            "what all records share",
        ),
        ({"ttl": 60}, "is not a duration"),
        ({"command": "incrby", "value": "one"}, "not a whole number"),
        ({"key": "k", "commands": [{}]}, "move it into the list"),
        ({"tls.ca_file": "ca.pem"}, "rediss://"),
        ({"url": "redis://:swordfish@127.0.0.1:0"}, "its port"),
    ],
)
def test_config_mistakes(job, sink, message):
    job.use(**sink)
    errors = job.command("check", "--offline", status=2).stderr
    assert message in errors and "swordfish" not in errors


def test_profiles_example(job, monkeypatch):
    monkeypatch.setenv("REDIS_URL", job.server.address)
    load_example(job, "profiles")
    purchase = {"event_id": "e1", "kind": "purchase", "cents": 1990}
    job.send_keyed(
        ("ada", purchase),
        ("ada", {"event_id": "e2", "kind": "profile", "profile": {"rev": 3, "city": "Paris"}}),
        ("ada", {"event_id": "e3", "kind": "profile", "profile": {"rev": 2, "city": "Rome"}}),
        ("ada", purchase),
        ("ada", {"event_id": "e4", "kind": "purchase", "cents": 19.9}),
        ("bob", {"event_id": "e5", "kind": "profile", "profile": {"rev": 1}}),
        ("bob", None),
    )
    job.drain()
    assert job.redis.hgetall("user:ada:events") == {"purchase": "1", "profile": "2"}
    assert job.redis.get("user:ada:cents") == "1990"
    assert job.redis.hgetall("user:ada:profile") == {"rev": "3", "city": "Paris"}
    assert job.redis.ttl("user:ada:profile") > 0
    assert not job.redis.exists("user:bob:profile")
    assert [json.loads(letter["value"])["event_id"] for letter in job.letters()] == ["e4"]


def test_hash_that_lost_its_last_field_is_gone(job):
    job.use_without_dedup(
        commands=[
            {"command": "hset", "key": "{{key}}", "filter": {"field": "value.n", "exists": False}},
            {"command": "incrby", "key": "{{key}}", "filter": {"field": "value.n", "exists": True}},
        ]
    )
    job.redis.hset("emptied", "a", 1)
    job.redis.hset("kept", mapping={"a": 1, "b": 1})
    job.send_keyed(
        *(
            (key, value)
            for key in ("emptied", "kept")
            for value in ({"a": None, "c": None}, {"n": 1})
        )
    )
    job.drain()
    assert (job.redis.get("emptied"), list(job.reasons())) == ("1", [3])


def test_tombstone_removes_only_its_own_member(job):
    member = {"value": "{{key}}", "on_tombstone": "delete"}
    job.use_without_dedup(
        commands=[
            {"command": "zadd", "key": "board", "score": "{{value}}"} | member,
            {"command": "sadd", "key": "all"} | member,
        ]
    )
    job.send_keyed(("z", None), ("a", 1), ("b", 2), ("a", None))
    job.drain()
    assert (job.redis.zrange("board", 0, -1), job.redis.smembers("all"), job.letters()) == (
        ["b"],
        {"b"},
        [],
    )


def test_tombstone_cannot_delete_a_key_that_is_built_from_the_value(job):
    job.use_without_dedup(key="{{key}}:{{value.kind?}}")
    job.send_keyed(("a", {"kind": "x"}), ("a", None))
    job.drain()
    assert "a tombstone has none" in job.reasons()[1]

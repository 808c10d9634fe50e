"""The same records go through Connect's real transforms, and through the imported config."""

import json
import subprocess
from decimal import Decimal
from pathlib import Path

import pytest
from conftest import give_up
from job import oncesink

from tests.harness import ROOT, unique

KAFKA = "org.apache.kafka.connect.transforms."
LOGICAL = "org.apache.kafka.connect.data."
UNWRAP = "io.debezium.transforms.ExtractNewRecordState"
TIMESTAMP = 1728047100123


def chain(*transforms, **predicates):
    """A transform or a predicate is its class, and then its keys."""
    config = {"transforms": ",".join(f"t{i}" for i in range(len(transforms)))}
    parts = [(f"transforms.t{i}", KAFKA, own) for i, own in enumerate(transforms)]
    parts += [
        (f"predicates.{name}", KAFKA + "predicates.", own) for name, own in predicates.items()
    ]
    for prefix, package, (kind, keys) in parts:
        config[f"{prefix}.type"] = kind if kind.startswith("io.") else package + kind
        config |= {f"{prefix}.{key}": value for key, value in keys.items()}
    return config | ({"predicates": ",".join(predicates)} if predicates else {})


def struct(name=None, /, **fields):
    fields = [
        {"field": field, "optional": True} | ({"type": kind} if isinstance(kind, str) else kind)
        for field, kind in fields.items()
    ]
    return {"type": "struct", "fields": fields} | ({"name": name} if name else {})


def typed(schema, payload):
    return {"schema": schema, "payload": payload}


def change(op, before=None, after=None):
    row = struct("shop.Value", id="int32", kind="string")
    source = struct(
        "io.debezium.connector.postgresql.Source", table="string", lsn="int64", ts_ms="int64"
    )
    schema = struct(
        "shop.Envelope", before=row, after=row, source=source, op="string", ts_ms="int64"
    )
    payload = {"before": before, "after": after, "op": op, "ts_ms": 9}
    return typed(schema, payload | {"source": {"table": "orders", "lsn": 2408, "ts_ms": 8}})


ORDER = {"id": 7, "price": "19.5", "paid": True, "buyer": {"name": "Zoë", "at": {"zip": 10}}}
ORDER |= {"tags": ["a"], "note": None, "ms": TIMESTAMP, "day": "04/10/2024 13:05:07.250"}
TYPED = typed(
    struct(
        id="int64",
        sum={"type": "bytes", "name": LOGICAL + "Decimal", "parameters": {"scale": "2"}},
        at={"type": "int64", "name": LOGICAL + "Timestamp"},
        ms="int64",
        note="string",
        buyer=struct(name="string"),
    ),
    {
        "id": 8,
        "sum": "B8Y=",
        "at": TIMESTAMP,
        "ms": TIMESTAMP,
        "note": "x",
        "buyer": {"name": "Bo"},
    },
)
PLAIN = [({"id": 7, "shop": {"n": 1}}, ORDER, {"trace": "t-1"}), (None, ORDER, {})]
WRITES = [*PLAIN, ({"id": 8}, TYPED, {})]
ALL = [*WRITES, ({"id": 7}, None, {"trace": "t-2"})]
ROW, KEY = {"id": 1, "kind": "paid"}, typed(struct("shop.Key", id="int32"), {"id": 1})
CHANGES = [
    (KEY, value, {})
    for value in (change("c", after=ROW), change("u", ROW, ROW), change("d", before=ROW), None)
]


def time(field, target, **keys):
    return "TimestampConverter$Value", {"field": field, "target.type": target} | keys


def unwrap(mode, **keys):
    return chain((UNWRAP, {"delete.tombstone.handling.mode": mode} | keys))


ALIKE = {
    "cast": (chain(("Cast$Value", {"spec": "id:string,price:float64,paid:int8,note:string"})), ALL),
    "cast key": (
        chain(("ExtractField$Key", {"field": "id"}), ("Cast$Key", {"spec": "string"})),
        ALL,
    ),
    "drop headers": (chain(("DropHeaders", {"headers": "trace,other"})), ALL),
    "extract": (chain(("ExtractField$Value", {"field": "buyer"})), ALL),
    "extract null": (chain(("ExtractField$Value", {"field": "note"})), ALL),
    "extract path": (
        chain(("ExtractField$Value", {"field": "buyer.name", "field.syntax.version": "V2"})),
        PLAIN,
    ),
    "flatten": (chain(("Flatten$Value", {}), ("Flatten$Key", {"delimiter": "_"})), ALL),
    "header from": (
        chain(("HeaderFrom$Value", {"fields": "id,ms", "headers": "i,m", "operation": "move"})),
        WRITES,
    ),
    "hoist": (
        chain(("HoistField$Value", {"field": "row"}), ("HoistField$Key", {"field": "k"})),
        WRITES,
    ),
    "insert": (
        chain(
            (
                "InsertField$Value",
                {"topic.field": "t", "partition.field": "p!", "offset.field": "o"},
            ),
            ("InsertField$Key", {"static.field": "s", "static.value": "web 1"}),
            ("InsertHeader", {"header": "app", "value.literal": "shop"}),
        ),
        ALL,
    ),
    "insert time": (chain(("InsertField$Value", {"timestamp.field": "seen"})), PLAIN),
    "mask": (chain(("MaskField$Value", {"fields": "id,price,paid,tags,note"})), PLAIN),
    "mask typed": (chain(("MaskField$Value", {"fields": "id,at,sum,note"})), WRITES[2:]),
    "mask with": (chain(("MaskField$Value", {"fields": "id,price", "replacement": "99"})), PLAIN),
    "router": (
        chain(
            (
                "RegexRouter",
                {"regex": r"shop\.(?<schema>\w+)\.(.*)", "replacement": r"$2_${schema}"},
            ),
            ("RegexRouter", {"regex": "public", "replacement": "never"}),
        ),
        ALL,
    ),
    "replace": (
        chain(
            ("ReplaceField$Value", {"exclude": "buyer", "renames": "id:ms,ms:id"}),
            ("ReplaceField$Value", {"include": "id,ms,note,sum"}),
        ),
        ALL,
    ),
    "schema name": (chain(("SetSchemaMetadata$Value", {"schema.name": "x"})), WRITES[2:]),
    "times": (
        chain(
            time("ms", "string", format="yyyy-MM-dd'T'HH:mm:ss.SSSXXX EEE MMM yy hh a"),
            time(
                "day",
                "unix",
                format="dd/MM/yyyy HH:mm:ss.SSS",
                **{"unix.precision": "microseconds"},
            ),
        ),
        ALL,
    ),
    "typed times": (chain(time("ms", "Timestamp"), time("at", "Date")), ALL[2:]),
    "time of day": (chain(time("ms", "Time"), time("at", "unix")), ALL[2:]),
    "time router": (chain(("TimestampRouter", {"topic.format": "${timestamp}_${topic}"})), WRITES),
    "value to key": (chain(("ValueToKey", {"fields": "id,note"})), WRITES),
    "predicates": (
        chain(
            ("Filter", {"predicate": "gone"}),
            ("InsertField$Value", {"offset.field": "o", "predicate": "traced", "negate": "true"}),
            ("Flatten$Value", {"predicate": "shop"}),
            ("Filter", {"predicate": "part"}),
            gone=("RecordIsTombstone", {}),
            traced=("HasHeaderKey", {"name": "trace"}),
            shop=("TopicNameMatches", {"pattern": "other|shop.*"}),
            part=("TopicNameMatches", {"pattern": "shop"}),
        ),
        ALL,
    ),
    **{f"unwrap {mode}": (unwrap(mode), CHANGES) for mode in ("drop", "tombstone", "rewrite")},
    "unwrap fields": (
        unwrap(
            "rewrite",
            **{"add.fields": "op,table,lsn:at,source.ts_ms,ts_ms", "add.headers": "op,table"},
            **{"add.headers.prefix": "cdc_", "route.by.field": "kind"},
        ),
        CHANGES,
    ),
    "logical table": (
        chain(
            (
                "io.debezium.transforms.ByLogicalTableRouter",
                {"topic.regex": r"(shop)\..*", "topic.replacement": "$1.all"},
            ),
            (UNWRAP, {"delete.tombstone.handling.mode": "tombstone"}),
        ),
        CHANGES,
    ),
}

# Each is in docs/from-connect.md. It has the config, the value, and the two results for field x.
DIFFERENT = {
    "fraction": (chain(("Cast$Value", {"spec": "x:int32"})), {"x": 1.5}, 1, "failed"),
    "overflow": (chain(("Cast$Value", {"spec": "x:int8"})), {"x": 300}, 44, 300),
    "word": (chain(("Cast$Value", {"spec": "x:boolean"})), {"x": "maybe"}, False, "failed"),
    "clash": (chain(("ReplaceField$Value", {"renames": "y:x"})), {"x": 1, "y": 1}, 1, "failed"),
    "part of a unit": (
        chain(time("x", "unix", format="yyyy-MM-dd ss.SSS", **{"unix.precision": "seconds"})),
        {"x": "1970-01-01 01.500"},
        1,
        Decimal("1.5"),
    ),
    "microseconds": (
        chain(time("x", "Timestamp", format="yyyy-MM-dd HH:mm:ss.SSSSSS")),
        {"x": "2024-10-04 13:05:00.123456"},
        "2024-10-04T13:07:03.456Z",
        "2024-10-04T13:05:00.123456Z",
    ),
    "no such day": (
        chain(time("x", "Timestamp", format="yyyy-MM-dd")),
        {"x": "2024-09-31"},
        "2024-10-01T00:00:00Z",
        "failed",
    ),
    "masked absence": (chain(("MaskField$Value", {"fields": "x"})), {}, None, "absent"),
    "hoisted tombstone": (chain(("HoistField$Value", {"field": "x"})), None, None, "tombstone"),
}


def text(part):
    return None if part is None else json.dumps(part)


def parse(output):
    return json.loads(output, parse_float=Decimal)


def through_connect(cases):
    jars = subprocess.run(
        [ROOT / "tools/dev/debezium.sh", "fetch"], stdout=subprocess.PIPE, text=True
    )
    if jars.returncode != 0:
        give_up("needs Kafka Connect's jars")
    program = Path(__file__).with_name("ConnectTransforms.java")
    call = [
        "java",
        "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
        "-cp",
        jars.stdout.strip() + "/*",
        program,
    ]
    return parse(subprocess.check_output(call, input=json.dumps(cases), text=True, timeout=120))


def through_import(job, case):
    for sent in case["records"]:
        options = {name: sent[name] for name in ("key", "headers", "timestamp")}
        job.send(sent["value"], topic=case["topic"], **options)
    sink = {
        "connector.class": "HttpSink",
        "http.url": "http://127.0.0.1:1",
        "topics": case["topic"],
    }
    job.path.write_text(json.dumps(case["config"] | sink | {"name": job.name}))
    (imported,) = json.loads(oncesink("import", job.path).stdout)["connectors"]
    del imported["start"]
    job.connector = imported | {"sink": {"type": "kafka", "topic": job.output}}
    outcomes = []
    for line in job.command("preview", "--steps", "--json").stdout.splitlines():
        shown = parse(line)
        if shown["verdict"] != "write":
            outcomes.append({"filtered": "dropped", "rejected": "failed"}[shown["verdict"]])
            continue
        record = {"headers": {}} | shown["steps"][-1]["record"]
        outcomes.append(record | ({"value": None} if record.pop("tombstone", False) else {}))
    return outcomes


def run_both(job, configs_and_records):
    cases = [
        {
            "config": config,
            "topic": job.kafka.create_topic("shop.public." + unique("orders")),
            "records": [
                {"key": text(key), "value": text(value), "headers": headers, "timestamp": TIMESTAMP}
                for key, value, headers in records
            ],
        }
        for config, records in configs_and_records
    ]
    return zip(through_connect(cases), (through_import(job, case) for case in cases), strict=True)


@pytest.mark.slow
def test_imported_transforms_give_connects_values(kafka_job):
    differences = {}
    for name, (theirs, ours) in zip(ALIKE, run_both(kafka_job, ALIKE.values()), strict=True):
        # A case in which Connect does nothing but fail would show nothing.
        if theirs != ours or "failed" in theirs:
            differences[name] = [
                pair for pair in zip(theirs, ours, strict=True) if pair[0] != pair[1]
            ]
    assert not differences, json.dumps(differences, default=str, indent=1)


@pytest.mark.slow
def test_differences_that_are_meant(kafka_job):
    def field_x(outcome):
        if isinstance(outcome, str):
            return outcome
        return "tombstone" if outcome["value"] is None else outcome["value"].get("x", "absent")

    cases = [(config, [(None, value, {})]) for config, value, *_ in DIFFERENT.values()]
    found = [(field_x(theirs), field_x(ours)) for (theirs,), (ours,) in run_both(kafka_job, cases)]
    assert dict(zip(DIFFERENT, found, strict=True)) == {
        n: case[2:] for n, case in DIFFERENT.items()
    }

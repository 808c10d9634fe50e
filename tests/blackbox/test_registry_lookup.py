"""Which schema and which message a frame means, and frames that are not Confluent's."""

import base64
import importlib
import json
import pkgutil
import subprocess
import uuid

import google.type
import pytest
from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    SchemaRegistryClient,
    record_subject_name_strategy,
)
from confluent_kafka.schema_registry.confluent import meta_pb2
from confluent_kafka.schema_registry.confluent.types import decimal_pb2
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from test_registry_formats import BY_TOPIC, avro, record, send

from tests.harness import unique
from tests.harness.servers import Server


@pytest.fixture
def job(job, registry):
    job.connector["schema_registry.url"] = registry.url
    job.use_table(
        "(topic text, at bigint, value jsonb)",
        mode="insert",
        columns={"topic": "topic", "at": "offset", "value": "value"},
        on_unknown_field="ignore",
    )
    return job


def stored(job, topic=None):
    sql = "SELECT value FROM t WHERE topic = %s ORDER BY at"
    return job.db.column(sql, [topic or job.topic])


def prefix(schema):
    return b"\0" + schema["id"].to_bytes(4)


def second_topic(job):
    job.connector["topics"].append(job.kafka.create_topic(unique("topic")))
    return job.connector["topics"][-1]


# Two Avro integers, which only the schema tells apart.
ONE_TWO = b"\2\4"
XY = {"schema": json.dumps(record("Point", x="int", y="int"))}
YX = {"schema": json.dumps(record("Point", y="int", x="int"))}
AT_POINT = {
    "schema": json.dumps(record(at="Point")),
    "references": [{"name": "Point", "subject": "point", "version": 1}],
}


@pytest.mark.parametrize("part", ["key", "value"])
def test_same_id_in_two_contexts(job, registry, part):
    job.sink["columns"]["value"] = part
    other = second_topic(job)
    first = registry.register(f"{job.topic}-{part}", XY)
    second = registry.register(f":.eu:{other}-{part}", YX)
    assert first["id"] == second["id"]
    data = prefix(first) + ONE_TWO
    for topic in [job.topic, other] * 2:
        job.send(data if part == "value" else {}, key=data if part == "key" else None, topic=topic)
    job.drain()
    assert stored(job) == [{"x": 1, "y": 2}] * 2
    assert stored(job, other) == [{"y": 1, "x": 2}] * 2


@pytest.mark.parametrize("by", ["id", "id alone", "guid", "shared guid"])
def test_references_stay_in_their_context(job, registry, by):
    registry.tells_subject = by != "id alone"
    registry.register("point", XY)
    if by == "shared guid":
        registry.register("elsewhere-value", AT_POINT)
    registry.register(":.eu:point", YX)
    schema = registry.register(f":.eu:{job.topic}-value", AT_POINT)
    frame = b"\1" + uuid.UUID(schema["guid"]).bytes if "guid" in by else prefix(schema)
    job.send(frame + ONE_TWO)
    job.drain()
    assert stored(job) == [{"at": {"y": 1, "x": 2}}]


@pytest.mark.parametrize("path", ["", "/contexts/.eu"])
def test_subjects_named_after_records(job, registry, path):
    registry.register(":.other:point", XY)
    job.connector["schema_registry.url"] += path
    registry.client = SchemaRegistryClient({"url": registry.url + path})
    registry.client.register_schema("point", Schema(YX["schema"], "AVRO"))
    serializer = avro(
        registry,
        record(at="Point"),
        [SchemaReference("Point", "point", 1)],
        **{"subject.name.strategy": record_subject_name_strategy},
    )
    send(job, serializer, {"at": {"x": 1, "y": 2}})
    job.drain()
    assert stored(job) == [{"at": {"x": 1, "y": 2}}]


def compile_proto(folder, text, imports=()):
    """Returns the file's descriptor. `imports` are descriptors too."""
    package = unique("p")
    (folder / f"{package}.proto").write_text(f'syntax = "proto3"; package {package}; {text}')
    given = {}
    for file in [d for imported in imports for d in [*imported.dependencies, imported]]:
        given[file.name] = descriptor_pb2.FileDescriptorProto.FromString(file.serialized_pb)
    files = descriptor_pb2.FileDescriptorSet(file=given.values())
    (folder / "given").write_bytes(files.SerializeToString())
    call = ["protoc", "-I.", "--descriptor_set_in=given", "-obuilt", f"{package}.proto"]
    subprocess.run(call, cwd=folder, check=True)
    (file,) = descriptor_pb2.FileDescriptorSet.FromString((folder / "built").read_bytes()).file
    return descriptor_pool.Default().AddSerializedFile(file.SerializeToString())


WITH_MAPS = """message Outer {
  map<string, int32> unit_prices = 1;
  message First { string first = 1; }
  message Second { string second = 1; map<int32, First> by_number = 2; }
}"""


@pytest.mark.parametrize("form", ["text", "descriptor"])
def test_protobuf_maps_as_a_serializer_registers_them(job, registry, tmp_path, form):
    file = compile_proto(tmp_path, WITH_MAPS)
    outer = message_factory.GetMessageClass(file.message_types_by_name["Outer"])
    for message in [
        outer(unit_prices={"b": 2, "a": 1}),
        outer.First(first="f"),
        outer.Second(second="s", by_number={7: {"first": "f"}}),
    ]:
        send(job, ProtobufSerializer(type(message), registry.client, BY_TOPIC), message)
    (schema,) = registry.schemas
    assert "option map_entry = true;" in schema["schema"]
    if form == "descriptor":
        schema["schema"] = base64.b64encode(file.serialized_pb).decode()
    job.drain()
    assert stored(job) == [
        {"unit_prices": {"a": 1, "b": 2}},
        {"first": "f"},
        {"second": "s", "by_number": {"7": {"first": "f"}}},
    ]


def test_message_indexes_count_only_what_the_text_declares(job, registry):
    text = f'syntax = "proto3"; {WITH_MAPS}'
    schema = registry.register(f"{job.topic}-value", {"schemaType": "PROTOBUF", "schema": text})
    # Paths of two indexes, in zigzag. The third is Second to a producer that counts the map too.
    job.send(*[prefix(schema) + bytes([4, 0, 2 * index]) + b"\n\1x" for index in range(4)])
    job.drain()
    assert stored(job) == [{"first": "x"}] + [{"second": "x", "by_number": {}}] * 2
    assert "a message that the schema does not have" in job.reasons()[3]


def fill(message, choice):
    """Sets every field, or of a oneof that choice. Returns what the worker should make of it."""
    expected = {}
    for field in message.DESCRIPTOR.fields:
        name, number, oneof = field.name, field.number, field.containing_oneof
        if oneof and oneof.fields[choice] != field:
            expected[name] = None
        elif field.message_type and field.message_type.GetOptions().map_entry:
            getattr(message, name)["k"] = "v"
            expected[name] = {"k": "v"}
        elif field.message_type:
            expected[name] = fill(getattr(message, name), choice)
        elif field.is_repeated and field.enum_type:
            getattr(message, name).extend(value.number for value in field.enum_type.values)
            expected[name] = [value.name for value in field.enum_type.values]
        elif field.is_repeated:
            getattr(message, name).append(name)
            expected[name] = [name]
        else:
            kinds = {field.TYPE_STRING: name, field.TYPE_BYTES: b"\1", field.TYPE_INT64: 2**33}
            expected[name] = kinds.get(field.type, number)
            setattr(message, name, expected[name])
    return AS_SCALARS.get(message.DESCRIPTOR.full_name, expected)


AS_SCALARS = {
    "google.protobuf.FloatValue": 1,
    "google.protobuf.Duration": "PT2386092H56M32.000000002S",
    "google.protobuf.Timestamp": "2242-03-16T12:56:32.000000002Z",
    "google.type.Date": "0001-02-03",
    "google.type.Decimal": "value",
    "google.type.TimeOfDay": "01:02:03.000000004",
    "confluent.type.Decimal": 0.001,
}


def test_imports_that_a_registry_takes_for_granted(job, registry, tmp_path):
    names = [module.name for module in pkgutil.iter_modules(google.type.__path__)]
    modules = [importlib.import_module(f"google.type.{name}") for name in names]
    files = [module.DESCRIPTOR for module in [*modules, meta_pb2, decimal_pb2]]
    assert len(files) >= 19
    types = [m.full_name for file in files for m in file.message_types_by_name.values()]
    types += [f"repeated {e.full_name}" for file in files for e in file.enum_types_by_name.values()]
    fields = [
        f"{type} {type.replace('.', '_').split()[-1]} = {n};" for n, type in enumerate(types, 1)
    ]
    imports = "".join(f'import "{file.name}";' for file in files)
    file = compile_proto(tmp_path, f"{imports} message All {{ {''.join(fields)} }}", files)
    kind = message_factory.GetMessageClass(file.message_types_by_name["All"])
    messages = [kind(), kind()]
    expected = [fill(message, choice) for choice, message in enumerate(messages)]
    for value in expected:
        value["confluent_Meta"].setdefault("rules", [])  # Python's copy of the file lacks them.
    send(job, ProtobufSerializer(kind, registry.client, BY_TOPIC), *messages)
    assert len(registry.schemas) == 1

    # What only Java's client has, and both names of the decimal.
    java = """syntax = "proto3"; import "confluent/type/variant.proto";
        import "confluent/type/decimal.proto"; import "confluent/types/decimal.proto";
        import "google/protobuf/api.proto";
        message M { confluent.type.Variant v = 1; google.protobuf.Mixin m = 2; }"""
    schema = registry.register(f"{job.topic}-value", {"schemaType": "PROTOBUF", "schema": java})
    job.send(prefix(schema) + b"\0\n\6\n\1a\x12\1b")
    job.drain()
    assert job.letters() == []
    assert stored(job) == [*expected, {"v": {"metadata": "YQ==", "value": "Yg=="}, "m": None}]


GLUE = b"\3\0" + uuid.UUID("b7b4a7f0-9c96-4e4a-a687-fb5de9ef0c63").bytes
APICURIO = b"\0" + (7).to_bytes(8)


def apicurio_headers(part, id="globalId", **more):
    headers = {id: (7).to_bytes(8)} | more
    return [(f"apicurio.{part}.{name}", value) for name, value in headers.items()]


def foreign_frames(part):
    """The bytes, their headers, and the name that the reason must have."""
    return [
        (GLUE + ONE_TWO, [], "AWS Glue"),
        (b"\3\5" + GLUE[2:] + b"x\x9c", [], "AWS Glue"),
        (APICURIO + ONE_TWO, [], "Apicurio"),
        (ONE_TWO, apicurio_headers(part), "Apicurio"),
        # Avro's -1 looks like the prefix of a GUID, and its 25 like JSON.
        (b"\1" + b"\2" * 20, apicurio_headers(part), "Apicurio"),
        (b"2", apicurio_headers(part, encoding=b"BINARY"), "Apicurio"),
    ]


@pytest.mark.parametrize(
    "format", ["auto", "avro", "auto with no registry", "json with no registry"]
)
def test_foreign_framing_is_named(job, registry, format):
    registry.register("other", XY)
    job.connector["format"] = dict.fromkeys(["key", "value"], format.split()[0])
    if "no registry" in format:
        del job.connector["schema_registry.url"]
    expected = []
    for data, headers, name in foreign_frames("value"):
        job.send(data, headers=headers)
        expected.append(("value", name))
    for data, headers, name in foreign_frames("key"):
        # Under auto, a prefix may as well be the start of a binary key.
        if "auto" not in format or headers or (format, name) == ("auto", "AWS Glue"):
            job.send({}, key=data, headers=headers)
            expected.append(("key", name))
    job.drain()
    for reason, (part, name) in zip(job.reasons().values(), expected, strict=True):
        assert reason.startswith(f"{part}: it has {name}") and "framing" in reason
    assert registry.gets == []


def test_confluents_prefix_under_apicurios_headers(job, registry):
    """A stream processor may have passed those on. Or Avro's zeros only look like a prefix."""
    headers = apicurio_headers("value", "contentId") + apicurio_headers("key")
    job.send(prefix(registry.register("other", XY)) + ONE_TWO, key="user-1", headers=headers)
    job.send(b"\0\0\0\0\1" + ONE_TWO * 2, headers=headers)
    job.drain()
    assert stored(job) == [{"x": 1, "y": 2}]
    assert job.reasons()[1].startswith("value: it has Apicurio's framing")


def test_apicurios_name_of_a_protobuf_message(job, registry):
    text = 'syntax = "proto3"; message Row { string id = 1; }'
    schema = registry.register("row", {"schemaType": "PROTOBUF", "schema": text})
    job.send(prefix(schema) + b"\5\n\3Row" + b"\n\1a")
    job.drain()
    assert "Apicurio's framing" in job.reasons()[0]


def test_what_only_resembles_a_foreign_framing_is_read(job):
    del job.connector["schema_registry.url"]
    window = (7).to_bytes(8) + (1700000000000).to_bytes(8)
    job.send({"n": 1}, key="7", headers=apicurio_headers("value") + apicurio_headers("key"))
    job.send({"n": 2}, key=window, headers=apicurio_headers("value", encoding=b"BINARY"))
    job.send({"n": 3}, key=GLUE + bytes(14))
    job.drain()
    job.connector["format.value"] = "bytes"
    job.send(GLUE, key=ONE_TWO, headers=apicurio_headers("key"))
    job.drain()
    assert job.letters() == []
    assert stored(job) == [{"n": 1}, {"n": 2}, {"n": 3}, base64.b64encode(GLUE).decode()]


@pytest.mark.slow
def test_on_apicurio_registry(job, tmp_path):
    with Server("apicurio") as registry:
        job.connector["schema_registry.url"] = registry.start()
        registry.client = SchemaRegistryClient({"url": registry.address})
        job.command("check")

        registry.client.register_schema("point", Schema(YX["schema"], "AVRO"))
        by_record = {"subject.name.strategy": record_subject_name_strategy}
        point = [SchemaReference("Point", "point", 1)]
        send(job, avro(registry, record(id="string")), {"id": "a"})
        send(job, avro(registry, record(at="Point"), point, **by_record), {"at": {"x": 1, "y": 2}})
        schema = json.dumps(
            {
                "$schema": "http://json-schema.org/draft-07/schema#",
                "title": "Plain",
                "type": "object",
            }
        )
        send(job, JSONSerializer(schema, registry.client, conf=by_record), {"n": 1})
        file = compile_proto(tmp_path, WITH_MAPS)
        outer = message_factory.GetMessageClass(file.message_types_by_name["Outer"])
        send(
            job, ProtobufSerializer(outer, registry.client, by_record), outer(unit_prices={"a": 1})
        )
        job.send(b"\0\0\0\0\x63x")
        job.drain()

    assert job.reasons() == {4: "value: schema 99: the registry does not have it"}
    assert stored(job) == [
        {"id": "a"},
        {"at": {"x": 1, "y": 2}},
        {"n": 1},
        {"unit_prices": {"a": 1}},
    ]

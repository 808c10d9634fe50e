"""The text that Confluent's registry stores for a Protobuf schema."""

import base64
from typing import Any

from google.protobuf import descriptor_pb2  # type: ignore[import-untyped]


def as_stored(schema: str) -> str:
    """Serializers register the base64 of a descriptor. Only proto3 is written out."""
    if ";" in schema:
        return schema
    file = descriptor_pb2.FileDescriptorProto.FromString(base64.b64decode(schema))
    lines = ['syntax = "proto3";']
    if file.package:
        lines.append(f"package {file.package};")
    lines += [f'import "{name}";' for name in file.dependency]
    lines += [*map(message_text, file.message_type), *map(enum_text, file.enum_type)]
    return "\n".join(lines)


def block(head: str, lines: list[str]) -> str:
    return "\n".join([head + " {", *lines, "}"])


def enum_text(enum: Any) -> str:
    return block(f"enum {enum.name}", [f"{value.name} = {value.number};" for value in enum.value])


def field_text(field: Any) -> str:
    label = "optional " if field.proto3_optional else ""
    if field.label == field.LABEL_REPEATED:
        label = "repeated "
    scalar = field.Type.Name(field.type).removeprefix("TYPE_").lower()
    return f"{label}{field.type_name or scalar} {field.name} = {field.number};"


def message_text(message: Any) -> str:
    """A map stays what it is in a descriptor: a repeated field of a nested message."""
    lines = ["option map_entry = true;"] if message.options.map_entry else []
    oneofs: dict[str, list[str]] = {}
    for field in message.field:
        if field.HasField("oneof_index") and not field.proto3_optional:
            oneof = message.oneof_decl[field.oneof_index].name
            oneofs.setdefault(oneof, []).append(field_text(field))
        else:
            lines.append(field_text(field))
    lines += [block(f"oneof {name}", fields) for name, fields in oneofs.items()]
    lines += [*map(message_text, message.nested_type), *map(enum_text, message.enum_type)]
    return block(f"message {message.name}", lines)

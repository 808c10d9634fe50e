// Pieces of an Avro schema, with the IDs by which Iceberg's readers find fields.
#pragma once

#include "sinks/lake/json.h"

namespace oncesink::iceberg_sink {

// A type is JSON, or else a bare word such as "long".
inline std::string TypeJson(std::string_view type) {
  return type.starts_with('{') ? std::string(type) : lake::JsonText(type);
}

inline std::string RequiredField(std::string_view name, int32_t id, std::string_view type) {
  return lake::JsonObject()
      .Text("name", name)
      .Json("type", TypeJson(type))
      .Number("field-id", id)
      .text();
}

inline std::string OptionalField(std::string_view name, int32_t id, std::string_view type) {
  return lake::JsonObject()
      .Text("name", name)
      .Json("type", lake::JsonList({R"("null")", TypeJson(type)}))
      .Json("default", "null")
      .Number("field-id", id)
      .text();
}

inline std::string RecordType(std::string_view name, const std::vector<std::string>& fields) {
  return lake::JsonObject()
      .Text("type", "record")
      .Text("name", name)
      .Json("fields", lake::JsonList(fields))
      .text();
}

inline std::string ArrayType(int32_t element_id, std::string_view element) {
  return lake::JsonObject()
      .Text("type", "array")
      .Json("items", TypeJson(element))
      .Number("element-id", element_id)
      .text();
}

}  // namespace oncesink::iceberg_sink

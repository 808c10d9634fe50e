#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "record/formats/meaning.h"

namespace oncesink {

enum class SchemaType { kAvro, kProtobuf, kJson };

// A schema as a registry holds it.
struct SchemaText {
  std::string name;  // By which others refer to it.
  std::string text;
};

// Decodes the data that was written with one schema. It is thread-safe.
class Schema {
 public:
  virtual ~Schema() = default;

  virtual SchemaType type() const = 0;
  // `frame` is what follows the schema's ID in a header, or nothing if the ID was a prefix. The
  // value points into the schema too.
  virtual absl::StatusOr<Value> Decode(std::string_view data, std::optional<std::string_view> frame,
                                       ValueMaker& make) const = 0;
};

// Where schemas come from. It is thread-safe.
class SchemaSource {
 public:
  virtual ~SchemaSource() = default;

  // `id` is as in a frame: 0 and four bytes, or 1 and sixteen. IDs repeat among a registry's
  // contexts, and `subject` tells which is meant; the schema need not be registered under it.
  //
  // This waits only for a moment. It is then Unavailable, with no text unless something has failed.
  // It is bad data if the schema is unknown, or cannot be used.
  virtual absl::StatusOr<std::shared_ptr<const Schema>> Find(std::string_view id,
                                                             std::string_view subject) = 0;
};

}  // namespace oncesink

#pragma once

#include <memory>

#include "record/formats/schema.h"

namespace oncesink {

// Parsing takes many times this much memory, before any other limit can apply.
inline constexpr size_t kMaxProtobufBytes = 4 << 20;

// The schema is the last text. Each comes after those that it imports, and is a .proto file or the
// base64 of its descriptor. It fails with bad data.
absl::StatusOr<std::shared_ptr<const Schema>> CompileProtobuf(absl::Span<const SchemaText> texts);

}  // namespace oncesink

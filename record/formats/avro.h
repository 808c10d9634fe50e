#pragma once

#include <memory>

#include "record/formats/schema.h"

namespace oncesink {

// The schema is the last text. Each comes after those that it refers to. It fails with bad data.
absl::StatusOr<std::shared_ptr<const Schema>> CompileAvro(absl::Span<const SchemaText> texts);

}  // namespace oncesink

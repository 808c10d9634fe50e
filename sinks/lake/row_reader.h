#pragma once

#include <functional>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "clients/storage/storage.h"
#include "record/value.h"
#include "sinks/lake/layout.h"

namespace oncesink::lake {

// Returns the name under which a file's field is wanted, or nothing if it is not. `depth` is 0 for
// a column.
using NameField = std::function<std::optional<std::string_view>(const Field& field, int depth)>;
// The row is an object, and lasts until this returns. A map is an array of pairs.
using VisitValue = absl::FunctionRef<absl::Status(const Value& row)>;

// Visits the rows of a Parquet file, whoever has written it.
absl::Status ReadRows(parquet::Reader& file, const NameField& name, VisitValue visit);
absl::Status ReadRows(storage::Storage& storage, const std::string& location, int64_t size,
                      const NameField& name, VisitValue visit);

}  // namespace oncesink::lake

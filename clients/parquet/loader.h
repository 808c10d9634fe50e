#pragma once

#include "base/status.h"
#include "clients/parquet/module.h"

namespace oncesink::parquet {

// Loads the module at the first call that succeeds. It is thread-safe.
absl::StatusOr<const Module*> LoadModule();

// A failure of the module's needs an operator.
template <typename T>
absl::StatusOr<T> Checked(Result<T> result) {
  if (!result) return NeedsOperator("Parquet: ", result.error());
  return *std::move(result);
}
inline absl::Status Checked(const Result<void>& result) {
  return result ? absl::OkStatus() : NeedsOperator("Parquet: ", result.error());
}

}  // namespace oncesink::parquet

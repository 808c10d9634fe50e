// The module's files, as they call each other. Failures are exceptions until Catching.
#pragma once

#include <arrow/result.h>
#include <parquet/exception.h>
#include <parquet/schema.h>

#include "clients/parquet/module.h"

namespace oncesink::parquet {

namespace lib = ::parquet;

template <typename Work>
auto Catching(Work work) -> Result<decltype(work())> {
  try {
    if constexpr (std::is_void_v<decltype(work())>) {
      work();
      return {};
    } else {
      return work();
    }
  } catch (const std::exception& error) {
    return std::unexpected(error.what());
  }
}

template <typename T>
T ValueOrThrow(arrow::Result<T> result) {
  if (!result.ok()) throw lib::ParquetException(result.status().message());
  return std::move(result).ValueUnsafe();
}

// These two are in schema.cc.
std::shared_ptr<lib::schema::GroupNode> RootOf(const Field& schema);
Field SchemaOf(const lib::schema::GroupNode& root);

std::unique_ptr<Writer> MakeWriter(const Field& schema, Codec codec, size_t room);
std::unique_ptr<Reader> MakeReader(int64_t size, Module::ReadRange read);

}  // namespace oncesink::parquet

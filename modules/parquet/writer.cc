#include <arrow/io/interfaces.h>
#include <arrow/memory_pool.h>
#include <parquet/column_writer.h>
#include <parquet/file_writer.h>

#include <utility>

#include "modules/parquet/parts.h"

namespace oncesink::parquet {
namespace {

// A column of unique values gives up its dictionary at this size, and each entry until then is
// wasted work.
constexpr int64_t kDictionaryBytes = 256 << 10;

class StringStream final : public arrow::io::OutputStream {
 public:
  arrow::Status Write(const void* data, int64_t size) override {
    bytes.append(static_cast<const char*>(data), size);
    return arrow::Status::OK();
  }
  arrow::Result<int64_t> Tell() const override { return std::ssize(bytes); }
  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }

  std::string bytes;
};

std::vector<Int128> DecimalsOf(const Column& column) {
  std::vector<Int128> numbers(column.values.size() / sizeof(Int128));
  column.values.copy(reinterpret_cast<char*>(numbers.data()), column.values.size());
  return numbers;
}

template <typename Typed>
void WriteValues(const Column& column, const typename Typed::T* values, lib::ColumnWriter& to) {
  dynamic_cast<Typed&>(to).WriteBatch(std::ssize(column.definitions), column.definitions.data(),
                                      column.repetitions.data(), values);
}

template <typename Typed>
void WriteNumbers(const Column& column, lib::ColumnWriter& to) {
  using Number = Typed::T;
  if constexpr (std::is_integral_v<Number> && sizeof(Number) > 1) {
    if (to.descr()->logical_type()->is_decimal()) {
      const std::vector<Int128> wide = DecimalsOf(column);
      return WriteValues<Typed>(column, std::vector<Number>(wide.begin(), wide.end()).data(), to);
    }
  }
  // A string's bytes are aligned for any of these.
  WriteValues<Typed>(column, reinterpret_cast<const Number*>(column.values.data()), to);
}

void WriteFixed(const Column& column, lib::ColumnWriter& to) {
  const int width = to.descr()->type_length();
  std::string_view bytes = column.values;
  std::string big_endian;
  if (to.descr()->logical_type()->is_decimal()) {
    for (const Int128 number : DecimalsOf(column)) {
      for (int byte = width; byte-- > 0;) big_endian += static_cast<char>(number >> (8 * byte));
    }
    bytes = big_endian;
  }
  std::vector<lib::FixedLenByteArray> values;
  values.reserve(bytes.size() / width);
  for (size_t at = 0; at < bytes.size(); at += width)
    values.emplace_back(reinterpret_cast<const uint8_t*>(&bytes[at]));
  WriteValues<lib::FixedLenByteArrayWriter>(column, values.data(), to);
}

void WriteSized(const Column& column, lib::ColumnWriter& to) {
  std::vector<lib::ByteArray> values;
  values.reserve(column.sizes.size());
  const auto* next = reinterpret_cast<const uint8_t*>(column.values.data());
  for (const uint32_t size : column.sizes) {
    values.emplace_back(size, next);
    next += size;
  }
  WriteValues<lib::ByteArrayWriter>(column, values.data(), to);
}

void WriteColumn(const Column& column, lib::ColumnWriter& to) {
  switch (to.type()) {
    case lib::Type::BOOLEAN:
      return WriteNumbers<lib::BoolWriter>(column, to);
    case lib::Type::INT32:
      return WriteNumbers<lib::Int32Writer>(column, to);
    case lib::Type::INT64:
      return WriteNumbers<lib::Int64Writer>(column, to);
    case lib::Type::FLOAT:
      return WriteNumbers<lib::FloatWriter>(column, to);
    case lib::Type::DOUBLE:
      return WriteNumbers<lib::DoubleWriter>(column, to);
    case lib::Type::FIXED_LEN_BYTE_ARRAY:
      return WriteFixed(column, to);
    default:
      return WriteSized(column, to);
  }
}

class FileWriter final : public Writer {
 public:
  FileWriter(const Field& schema, Codec codec, size_t room) {
    out_->bytes.reserve(room);
    lib::WriterProperties::Builder properties;
    properties.memory_pool(&pool_);
    properties.dictionary_pagesize_limit(kDictionaryBytes);
    // Spark's reader for Iceberg fails on the encodings that come with version 2.
    properties.data_page_version(lib::ParquetDataPageVersion::V1);
    if (codec == Codec::kZstd) properties.compression(lib::Compression::ZSTD);
    if (codec == Codec::kSnappy) properties.compression(lib::Compression::SNAPPY);
    const auto root = RootOf(schema);
    lib::SchemaDescriptor leaves;
    leaves.Init(root);
    for (int i = 0; i < leaves.num_columns(); ++i) {
      // Iceberg's Java library compares UUIDs as signed, and would skip rows by their true bounds.
      if (leaves.Column(i)->logical_type()->is_UUID())
        properties.disable_statistics(leaves.Column(i)->path());
    }
    file_ = lib::ParquetFileWriter::Open(out_, root, properties.build());
  }

  Result<void> Write(std::span<const Column> columns) override {
    return Catching([&] {
      if (group_ == nullptr) group_ = file_->AppendBufferedRowGroup();
      for (int i = 0; i < std::ssize(columns); ++i) WriteColumn(columns[i], *group_->column(i));
    });
  }

  Result<void> EndRowGroup() override {
    return Catching([&] {
      if (group_ != nullptr) std::exchange(group_, nullptr)->Close();
    });
  }

  size_t size() const override { return out_->bytes.size(); }
  size_t memory() const override { return size() + pool_.bytes_allocated(); }

  Result<std::string> Finish() override {
    return Catching([&] {
      file_->Close();
      return std::move(out_->bytes);
    });
  }

 private:
  // It counts this file's buffers. Arrow's own allocator would keep a second heap beside the
  // worker's.
  arrow::ProxyMemoryPool pool_{arrow::system_memory_pool()};
  const std::shared_ptr<StringStream> out_ = std::make_shared<StringStream>();
  std::unique_ptr<lib::ParquetFileWriter> file_;
  lib::RowGroupWriter* group_ = nullptr;
};

}  // namespace

std::unique_ptr<Writer> MakeWriter(const Field& schema, Codec codec, size_t room) {
  return std::make_unique<FileWriter>(schema, codec, room);
}

}  // namespace oncesink::parquet

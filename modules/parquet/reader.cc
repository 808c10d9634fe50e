#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <arrow/memory_pool.h>
#include <parquet/column_reader.h>
#include <parquet/file_reader.h>
#include <parquet/metadata.h>

#include <array>

#include "modules/parquet/parts.h"

namespace oncesink::parquet {
namespace {

constexpr size_t kLevelsPerRead = 1024;

class RangeFile final : public arrow::io::RandomAccessFile {
 public:
  RangeFile(int64_t size, Module::ReadRange read) : size_(size), read_(std::move(read)) {}

  arrow::Result<std::shared_ptr<arrow::Buffer>> Read(int64_t size) override {
    if (position_ < 0 || position_ > size_ || size < 0)
      return arrow::Status::IOError("it points outside itself");
    Result<std::string> bytes = read_(position_, std::min(size, size_ - position_));
    if (!bytes) return arrow::Status::IOError(bytes.error());
    position_ += std::ssize(*bytes);
    return arrow::Buffer::FromString(*std::move(bytes));
  }
  arrow::Result<int64_t> Read(int64_t size, void* out) override {
    ARROW_ASSIGN_OR_RAISE(const std::shared_ptr<arrow::Buffer> bytes, Read(size));
    std::copy_n(bytes->data(), bytes->size(), static_cast<uint8_t*>(out));
    return bytes->size();
  }
  arrow::Status Seek(int64_t position) override {
    position_ = position;
    return arrow::Status::OK();
  }
  arrow::Result<int64_t> Tell() const override { return position_; }
  arrow::Result<int64_t> GetSize() override { return size_; }
  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }

 private:
  const int64_t size_;
  const Module::ReadRange read_;
  int64_t position_ = 0;
};

template <typename Number>
void AppendNumber(Number number, Column& out) {
  out.values.append(reinterpret_cast<const char*>(&number), sizeof number);
}

// Unsigned numbers wrap, where a damaged file's would overflow.
int64_t MicrosOf(int64_t count, const lib::LogicalType& meaning) {
  using Unit = lib::LogicalType::TimeUnit;
  const auto* timestamp = dynamic_cast<const lib::TimestampLogicalType*>(&meaning);
  if (timestamp == nullptr || timestamp->time_unit() == Unit::MICROS) return count;
  if (timestamp->time_unit() == Unit::NANOS) return count / 1000;
  return static_cast<int64_t>(static_cast<uint64_t>(count) * 1000);
}

void AppendBytes(const uint8_t* data, size_t size, const lib::ColumnDescriptor& leaf, Column& out) {
  if (!leaf.logical_type()->is_decimal()) {
    out.values.append(reinterpret_cast<const char*>(data), size);
    if (leaf.physical_type() == lib::Type::BYTE_ARRAY) out.sizes.push_back(size);
    return;
  }
  if (size > sizeof(Int128)) throw lib::ParquetException("a decimal has more than 38 digits");
  Int128 number = size > 0 && data[0] >= 0x80 ? -1 : 0;
  for (size_t i = 0; i < size; ++i) number = number << 8 | data[i];
  AppendNumber(number, out);
}

template <typename T>
void AppendValue(const T& value, const lib::ColumnDescriptor& leaf, Column& out) {
  if constexpr (std::is_same_v<T, lib::ByteArray>) {
    AppendBytes(value.ptr, value.len, leaf, out);
  } else if constexpr (std::is_same_v<T, lib::FixedLenByteArray>) {
    AppendBytes(value.ptr, leaf.type_length(), leaf, out);
  } else if constexpr (std::is_same_v<T, lib::Int96>) {
    AppendNumber(lib::Int96GetMicroSeconds(value), out);
  } else if (leaf.logical_type()->is_decimal()) {
    AppendNumber(static_cast<Int128>(value), out);
  } else if constexpr (std::is_same_v<T, int64_t>) {
    AppendNumber(MicrosOf(value, *leaf.logical_type()), out);
  } else {
    AppendNumber(value, out);
  }
}

template <typename Typed>
void ReadValues(lib::ColumnReader& from, Column& out) {
  const lib::ColumnDescriptor& leaf = *from.descr();
  std::array<typename Typed::T, kLevelsPerRead> values{};
  out.definitions.resize(kLevelsPerRead);
  out.repetitions.resize(kLevelsPerRead);
  int64_t count = 0;
  const int64_t levels = dynamic_cast<Typed&>(from).ReadBatch(
      kLevelsPerRead, out.definitions.data(), out.repetitions.data(), values.data(), &count);
  out.definitions.resize(levels);
  out.repetitions.resize(leaf.max_repetition_level() > 0 ? levels : 0);
  for (int64_t i = 0; i < count; ++i) AppendValue(values.at(i), leaf, out);
}

void ReadColumn(lib::ColumnReader& from, Column& out) {
  switch (from.type()) {
    case lib::Type::BOOLEAN:
      return ReadValues<lib::BoolReader>(from, out);
    case lib::Type::INT32:
      return ReadValues<lib::Int32Reader>(from, out);
    case lib::Type::INT64:
      return ReadValues<lib::Int64Reader>(from, out);
    case lib::Type::INT96:
      return ReadValues<lib::Int96Reader>(from, out);
    case lib::Type::FLOAT:
      return ReadValues<lib::FloatReader>(from, out);
    case lib::Type::DOUBLE:
      return ReadValues<lib::DoubleReader>(from, out);
    case lib::Type::FIXED_LEN_BYTE_ARRAY:
      return ReadValues<lib::FixedLenByteArrayReader>(from, out);
    default:
      return ReadValues<lib::ByteArrayReader>(from, out);
  }
}

class FileReader final : public Reader {
 public:
  FileReader(int64_t size, Module::ReadRange read)
      : file_(lib::ParquetFileReader::Open(std::make_shared<RangeFile>(size, std::move(read)),
                                           lib::ReaderProperties(arrow::system_memory_pool()))),
        schema_(SchemaOf(*file_->metadata()->schema()->group_node())),
        leaves_(file_->metadata()->num_columns()) {}

  const Field& schema() const override { return schema_; }

  Result<void> Next(size_t leaf, Column& out) override {
    return Catching([&] {
      out = {};
      Place& place = leaves_.at(leaf);
      while (place.column == nullptr || !place.column->HasNext()) {
        if (place.next_group >= file_->metadata()->num_row_groups()) return;
        place.column = file_->RowGroup(place.next_group++)->Column(static_cast<int>(leaf));
      }
      ReadColumn(*place.column, out);
    });
  }

 private:
  struct Place {
    int next_group = 0;
    std::shared_ptr<lib::ColumnReader> column;
  };

  const std::unique_ptr<lib::ParquetFileReader> file_;
  const Field schema_;
  std::vector<Place> leaves_;
};

}  // namespace

std::unique_ptr<Reader> MakeReader(int64_t size, Module::ReadRange read) {
  return std::make_unique<FileReader>(size, std::move(read));
}

}  // namespace oncesink::parquet

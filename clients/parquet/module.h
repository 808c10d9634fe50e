// What the worker asks of libparquet. That library brings many others, so it is behind this
// interface, in a module that only Iceberg and Delta Lake sinks load. The module links nothing of
// the worker's, so only the standard library's types cross over.
#pragma once

#include <cstdint>
#include <expected>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace oncesink::parquet {

// A column, or a part of one.
struct Field {
  enum class Kind {
    kBoolean,
    kInt8,
    kInt16,
    kInt32,
    kInt64,
    kFloat,
    kDouble,
    kDecimal,
    kDate,       // It counts days since 1970.
    kTime,       // This and the next two count microseconds.
    kTimestamp,  // It has no zone.
    kInstant,
    kString,
    kUuid,
    kFixed,
    kBinary,
    kStruct,
    kList,
    kMap,
  };

  bool is_leaf() const { return kind < Kind::kStruct; }
  bool is_repeated() const { return kind > Kind::kStruct; }

  // Returns how many leaves a file has for it. Parquet cannot hold a struct with no fields, nor a
  // list or map of such.
  size_t leaves() const {
    size_t count = is_leaf() ? 1 : 0;
    for (const Field& part : parts) {
      const size_t own = part.leaves();
      if (own == 0 && is_repeated()) return 0;
      count += own;
    }
    return count;
  }

  // Returns the size of each value in a Column, or 0 if that varies.
  size_t width() const {
    using enum Kind;
    if (kind == kBoolean) return 1;
    if (kind <= kInt32 || kind == kFloat || kind == kDate) return 4;
    if (kind == kDecimal || kind == kUuid) return 16;
    if (kind == kFixed) return size;
    return kind < kString ? 8 : 0;
  }

  friend bool operator==(const Field&, const Field&) = default;

  std::string name;
  Kind kind = Kind::kStruct;
  bool is_required = false;
  int32_t id = -1;  // It is negative if there is none.
  // A decimal's digits, a fixed's bytes, or if positive, the most characters of a string.
  int32_t size = 0;
  int32_t scale = 0;
  std::vector<Field> parts;  // A struct's fields, a list's element, or a map's key and value.
};

__extension__ using Int128 = __int128;

// Returns the fewest bytes that hold every decimal of so many digits, with its sign.
inline int32_t BytesForDigits(int32_t digits) { return (digits * 33'220 / 10'000 + 9) / 8; }

// Some values of one leaf, with Parquet's levels.
struct Column {
  std::vector<int16_t> definitions;  // There is one for each value, null and empty list.
  std::vector<int16_t> repetitions;  // There are as many inside a list or map, and else none.
  // Numbers are as the machine has them. A decimal is the Int128 of its digits.
  std::string values;
  std::vector<uint32_t> sizes;  // Only values that have no fixed width have one.
};

template <typename T>
using Result = std::expected<T, std::string>;

enum class Codec { kZstd, kSnappy, kNone, kDeflate };

// Makes one file in memory. One thread at a time uses it.
class Writer {
 public:
  virtual ~Writer() = default;

  // Encodes whole rows, from a Column for each leaf, into the open row group or a new one.
  virtual Result<void> Write(std::span<const Column> columns) = 0;
  virtual Result<void> EndRowGroup() = 0;
  // The first leaves out the open row group, and the second does not.
  virtual size_t size() const = 0;
  virtual size_t memory() const = 0;
  virtual Result<std::string> Finish() = 0;
};

// Reads one file, whoever has written it. One thread at a time uses it.
class Reader {
 public:
  virtual ~Reader() = default;

  // Returns a struct of the file's columns.
  virtual const Field& schema() const = 0;
  // Replaces `out` with the leaf's next values. It has no definitions once there are none left.
  virtual Result<void> Next(size_t leaf, Column& out) = 0;
};

// It is thread-safe.
class Module {
 public:
  using ReadRange = std::function<Result<std::string>(int64_t offset, int64_t size)>;

  virtual ~Module() = default;

  // `schema` is a struct. The file's first `room` bytes are never moved as it grows.
  virtual Result<std::unique_ptr<Writer>> NewWriter(const Field& schema, Codec codec,
                                                    size_t room) const = 0;
  virtual Result<std::unique_ptr<Reader>> NewReader(int64_t size, ReadRange read) const = 0;
  // It fails if the result would be larger than `most`.
  virtual Result<std::string> Decompress(Codec codec, std::string_view bytes,
                                         size_t most) const = 0;
};

// The module exports a function of this name and type. The number changes with this header.
inline constexpr char kEntryName[] = "oncesink_parquet_1";
using Entry = const Module* (*)();

}  // namespace oncesink::parquet

// What goes to the server with a statement, and what comes back.
#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/types/span.h"
#include "libpq-fe.h"

namespace oncesink::postgres {

// Built-in types, whose OIDs never change.
namespace oid {
inline constexpr Oid kBool = 16, kBytea = 17, kName = 19, kInt8 = 20, kInt2 = 21, kInt4 = 23,
                     kText = 25, kJson = 114, kFloat4 = 700, kFloat8 = 701, kMoney = 790,
                     kBpchar = 1042, kVarchar = 1043, kDate = 1082, kTime = 1083, kTimestamp = 1114,
                     kTimestampTz = 1184, kInterval = 1186, kTimeTz = 1266, kNumeric = 1700,
                     kUuid = 2950, kJsonb = 3802, kChar = 18, kPoint = 600, kBit = 1560,
                     kVarbit = 1562;
}  // namespace oid

// A statement's parameter. Text must hold no NUL.
struct Param {
  std::optional<std::string> bytes;
  bool binary = false;
};
using Params = std::vector<Param>;

inline Param TextParam(std::string_view text) { return {std::string(text)}; }
inline Param IntParam(int64_t number) { return {std::to_string(number)}; }

// Builds a one-dimensional array in the binary format.
class Array {
 public:
  explicit Array(Oid element);

  // Adds an element in its binary form, or NULL.
  void Add(std::optional<std::string_view> element);
  // Adds an element to an array of bigint.
  void AddInt(int64_t element);

  Param Finish() &&;

 private:
  std::string bytes_;
  int32_t size_ = 0;
};

// A statement's rows, in the binary format.
class Rows {
 public:
  virtual ~Rows() = default;

  virtual int rows() const = 0;

  // These read text and bytea columns.
  virtual std::optional<std::string_view> NullableBytes(int row, int column) const = 0;
  std::string_view Bytes(int row, int column) const {
    return NullableBytes(row, column).value_or("");
  }
  std::string String(int row, int column) const { return std::string(Bytes(row, column)); }
  // Reads an integer, oid or boolean column. NULL is 0.
  int64_t Int(int row, int column) const;
  bool Bool(int row, int column) const { return Int(row, column) != 0; }
};

// What libpq has returned for a statement.
class Result final : public Rows {
 public:
  explicit Result(PGresult* result = nullptr) : result_(result, PQclear) {}

  int rows() const override { return PQntuples(get()); }
  int64_t rows_affected() const;
  std::optional<std::string_view> NullableBytes(int row, int column) const override;

  // Returns the types of a statement that has been described.
  std::vector<Oid> ParameterTypes() const;

  PGresult* get() const { return result_.get(); }

 private:
  std::unique_ptr<PGresult, void (*)(PGresult*)> result_;
};

// Returns a name in double quotes, safe to put into SQL.
std::string QuoteName(std::string_view name);
// These return SQL for a value, for statements that go in a script and so can have no parameters.
std::string QuoteText(std::string_view text);
std::string TextArray(absl::Span<const std::string> texts);

// Postgres cuts longer names short without an error.
inline constexpr size_t kMaxNameBytes = 63;

}  // namespace oncesink::postgres

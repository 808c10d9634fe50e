// A table's columns and partitioning, whichever format describes them.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "clients/parquet/module.h"

namespace oncesink::lake {

using parquet::Column;
using parquet::Field;
using parquet::Int128;

// How one value of a file's partition comes from a row.
struct PartitionField {
  enum class Transform { kIdentity, kBucket, kTruncate, kYear, kMonth, kDay, kHour, kVoid };

  // Reads an entry of partition_by, such as "day(at)" or "bucket(8, id)".
  static absl::StatusOr<PartitionField> Parse(std::string_view text);
  // Returns it as partition_by has it.
  std::string text() const;
  bool takes_times() const {
    return transform >= Transform::kYear && transform <= Transform::kHour;
  }

  friend bool operator==(const PartitionField&, const PartitionField&) = default;

  Transform transform = Transform::kIdentity;
  int32_t parameter = 0;            // The number of buckets, or the width to cut to.
  std::vector<std::string> source;  // A column's name, and then those of the structs' fields.
  std::string name;
  int32_t id = -1;
};

// They are by Transform, as Iceberg spells them.
inline constexpr std::array<std::string_view, 8> kTransformNames = {
    "identity", "bucket", "truncate", "year", "month", "day", "hour", "void"};

struct Layout {
  const std::vector<Field>& columns() const { return schema.parts; }
  // Returns the field at that path through structs, or null.
  const Field* Find(const std::vector<std::string>& path) const;

  friend bool operator==(const Layout&, const Layout&) = default;

  std::string table_id;
  Field schema = {.is_required = true};
  std::vector<PartitionField> partitioning;
  int32_t partitioning_id = 0;
  std::vector<std::string> key;  // The table itself says that these columns identify a row.
};

// Returns the type as messages name it. For a leaf, that is Iceberg's name too.
std::string TypeText(const Field& field);
// Gives the field the leaf's type of that name. Returns false if there is none.
bool ParseTypeText(std::string_view text, Field& field);

}  // namespace oncesink::lake

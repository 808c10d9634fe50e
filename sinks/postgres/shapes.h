#pragma once

#include <map>
#include <utility>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "sinks/postgres/binding.h"
#include "sinks/postgres/row.h"
#include "sinks/table/row_mapper.h"

namespace oncesink::postgres_sink {

using table::Action;

// Writes the SQL for each set of columns that one table's rows turn out to have.
class Shapes {
 public:
  explicit Shapes(const Binding& binding);

  // `columns` are in order. The shape lasts until Trim.
  const Shape& For(Action action, const std::vector<uint32_t>& columns);
  // Bounds the cache.
  void Trim();

 private:
  using Key = std::pair<Action, std::vector<uint32_t>>;

  Shape Make(Action action, const std::vector<uint32_t>& columns);
  void SetJoinSql(Action action, const std::vector<uint32_t>& columns, Shape& shape) const;
  bool Has(const std::vector<uint32_t>& columns, const Column& column) const;
  bool OnlyChecksRows() const;
  bool IsPartial(const std::vector<uint32_t>& columns) const;
  const CopyPlan* CopyFor(const std::vector<uint32_t>& columns);

  const Binding& binding_;
  const Order order_;
  absl::node_hash_map<Key, Shape> shapes_;
  const std::pair<const Key, Shape>* last_ = nullptr;
  std::map<std::vector<uint32_t>, CopyPlan> copies_;
};

}  // namespace oncesink::postgres_sink

#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "sinks/postgres/child_shapes.h"
#include "sinks/postgres/table_target.h"

namespace oncesink::postgres_sink {

// Makes a parent's row from a record, and as its parts the rows that replace its children. It does
// no I/O.
class FamilyTarget final : public Target {
 public:
  // All that is passed must outlive it.
  FamilyTarget(const Definition& family, const SinkContext& context,
               table::MisleadingKeys& misleading_keys);

  bool Ignores(const Record& record) const override { return parent_.Ignores(record); }
  absl::Status Build(const Record& record, Row& row, Cells& cells) override;
  void ObserveReplaced(const Record& record) override { parent_.ObserveReplaced(record); }
  std::string KeyOf(const Row& row, const Cells& cells) const override {
    return parent_.KeyOf(row, cells);
  }
  std::vector<Destination> Destinations() const override { return parent_.Destinations(); }
  std::vector<std::string> TakeWarnings() override;
  void OnNewBatch() override;
  absl::StatusOr<std::string> Preview(const Record& record) override;

 private:
  // A child that has no table yet has no target and no shapes.
  struct Member {
    const Child& child;
    std::optional<TableTarget> target;
    std::optional<ChildShapes> shapes;
  };

  // Returns nothing if the child's rows stay. Otherwise it fills key_ from the parent's values.
  absl::StatusOr<std::optional<absl::Span<const Value>>> NewItems(const Member& member,
                                                                  const Record& record);
  absl::Status BuildChild(Member& member, const Record& record, const Row& row, Cells& cells);

  const Binding& binding_;
  TableTarget parent_;
  std::deque<Member> members_;
  std::vector<Value> key_;
  std::vector<Row> parts_;
};

}  // namespace oncesink::postgres_sink

#include "sinks/postgres/table_target.h"

#include "base/bytes.h"

namespace oncesink::postgres_sink {

TableTarget::TableTarget(const Binding& binding, History& history, const SinkContext& context,
                         table::MisleadingKeys& misleading_keys)
    : Target(history),
      binding_(binding),
      shapes_(binding_),
      mapper_(binding_, context, misleading_keys,
              [this](size_t column, const Value& value, std::string& out) {
                return Encode(value, binding_.table.columns[column].type,
                              binding_.encodings[column], out);
              }) {}

std::vector<Destination> TableTarget::Destinations() const {
  std::vector<Destination> all;
  all.reserve(binding_.table.columns.size());
  for (const Column& column : binding_.table.columns) {
    all.push_back({absl::StrCat("column ", column.name, " (", column.declared_type, ")"),
                   &column.type, binding_.encodings[all.size()].binary, !column.has_default});
  }
  return all;
}

absl::Status TableTarget::Build(const Record& record, Row& row, Cells& cells) {
  ASSIGN_OR_RETURN(const Action action, mapper_.Map(record));
  const absl::Span<const Value> values = mapper_.values();
  present_.clear();
  for (uint32_t i = 0; i < values.size(); ++i) {
    if (values[i].is_absent()) continue;
    const Column& column = binding_.table.columns[i];
    const absl::Status status = cells.Add(row, i, values[i], column.type, binding_.encodings[i]);
    if (!status.ok())
      return At(absl::StrCat("column ", column.name, " (", column.declared_type, ")"), status);
    present_.push_back(i);
  }
  mapper_.ObserveConverted(record);
  row.shape = &shapes_.For(action, present_);
  return absl::OkStatus();
}

absl::StatusOr<std::string> TableTarget::Preview(const Record& record) {
  if (Ignores(record)) return "";
  Row row;
  Cells cells;
  RETURN_IF_ERROR(Build(record, row, cells));
  return mapper_.Preview(record);
}

std::string TableTarget::KeyOf(const Row& row, const Cells& cells) const {
  constexpr size_t kNumericScaleAt = 6;
  std::string key;
  size_t found = 0;
  for (const Cells::Cell& cell : cells.Of(row)) {
    if (!binding_.is_key(cell.column) || cell.size < 0) continue;
    ++found;
    AppendSized(*cells.Bytes(cell), key);
    // 1.0 and 1.00 differ only in their display scale.
    if (binding_.table.columns[cell.column].type.oid == postgres::oid::kNumeric)
      key.replace(key.size() - cell.size + kNumericScaleAt, 2, 2, '\0');
  }
  return found == binding_.key.size() ? key : "";
}

}  // namespace oncesink::postgres_sink

#include "sinks/postgres/statement_target.h"

#include <algorithm>

#include "sinks/table/mapping.h"

namespace oncesink::postgres_sink {
namespace {

bool HoldsMoney(const SqlType& type) {
  return type.oid == postgres::oid::kMoney ||
         (type.element != nullptr && HoldsMoney(*type.element)) ||
         std::ranges::any_of(type.parts, HoldsMoney);
}

}  // namespace

StatementTarget::StatementTarget(const TableConfig& config, const SinkContext& context)
    : context_(context) {
  for (const Template::Part& part : config.statement->parts()) {
    shape_.sql += part.text;
    if (!part.hole) continue;
    // As text: the server infers the types anew for each run, and binary would be misread if one
    // changed.
    Encoding encoding = {.rules = table::RulesFor(config, context)};
    if (const auto unit = config.time_units.find(part.hole->selector.text());
        unit != config.time_units.end())
      encoding.rules.unit = unit->second;
    parameters_.push_back({&*part.hole, encoding});
    absl::StrAppend(&shape_.sql, "$", parameters_.size(), " ");
  }
  shape_.no_rows = config.on_no_rows == OnNoRows::kReject ? NoRows::kAffectsNone : NoRows::kFine;
  shape_.no_rows_reason = "the statement changed no row";
}

absl::StatusOr<bool> StatementTarget::Describe(postgres::Connection& db, Catalog& catalog) {
  constexpr std::string_view kAboutHoles =
      "; write each hole outside quotes, with a cast such as {{value.id}}::text where its type is "
      "unclear";
  const absl::StatusOr<std::vector<Oid>> oids = db.ParameterTypes(shape_.sql);
  if (OutcomeOf(oids.status()) == Outcome::kUnavailable) return oids.status();
  if (!oids.ok()) {
    const bool about_a_hole =
        db.last_error().sqlstate == "42P18" || db.last_error().message.contains('$');
    return NeedsOperator("sink.statement: ", oids.status().message(),
                         about_a_hole ? kAboutHoles : "");
  }
  if (oids->size() != parameters_.size()) {
    return NeedsOperator("sink.statement has ", parameters_.size(), " holes, but Postgres sees ",
                         oids->size(), " parameters", kAboutHoles);
  }
  // The server's lc_monetary may have changed.
  if (*oids == oids_ && std::ranges::none_of(types_, HoldsMoney)) return false;
  ASSIGN_OR_RETURN(types_, catalog.Types(*oids, {}));
  oids_ = *oids;
  return true;
}

absl::Status StatementTarget::Rehearse(postgres::Connection& db) const {
  const absl::Status status =
      db.Run("EXPLAIN " + shape_.sql, postgres::Params(parameters_.size())).status();
  if (db.last_error().sqlstate == "42501")
    return NeedsOperator("sink.statement: ", status.message());
  // CALL cannot be explained, and the NULLs may not suit a domain.
  return OutcomeOf(status) == Outcome::kUnavailable ? status : absl::OkStatus();
}

absl::Status StatementTarget::Build(const Record& record, Row& row, Cells& cells) {
  Selector::Scratch scratch;
  for (uint32_t i = 0; i < parameters_.size(); ++i) {
    const auto& [hole, encoding] = parameters_[i];
    ASSIGN_OR_RETURN(Value value, hole->Pick(record, scratch));
    if (context_.unavailable.Matches(value)) {
      if (!hole->optional)
        return BadData(hole->selector.text(),
                       " is Debezium's marker for a value that has not "
                       "changed; to allow that, write {{",
                       hole->selector.text(), "?}}");
      value = {};
    }
    const absl::Status status = cells.Add(row, i, value, types_[i], encoding);
    if (!status.ok())
      return At(absl::StrCat(hole->selector.text(), " (", types_[i].name, ")"), status);
  }
  row.shape = &shape_;
  return absl::OkStatus();
}

std::vector<Destination> StatementTarget::Destinations() const {
  std::vector<Destination> all;
  all.reserve(parameters_.size());
  for (const auto& [hole, encoding] : parameters_) {
    const SqlType& type = types_[all.size()];
    all.push_back(
        {absl::StrCat(hole->selector.text(), " (", type.name, ")"), &type, encoding.binary});
  }
  return all;
}

absl::StatusOr<std::string> StatementTarget::Preview(const Record& record) {
  Row row;
  Cells cells;
  RETURN_IF_ERROR(Build(record, row, cells));
  std::string text = shape_.sql;
  for (const Cells::Cell& cell : cells.Of(row))
    absl::StrAppend(&text, "\n$", cell.column + 1, " = ", cells.Bytes(cell).value_or("NULL"));
  return text;
}

}  // namespace oncesink::postgres_sink

#include "sinks/postgres/statement_target.h"

#include <algorithm>

#include "sinks/table/mapping.h"

namespace oncesink::postgres_sink {
namespace {

constexpr std::string_view kAboutHoles =
    "; write each hole outside quotes, with a cast such as {{value.id}}::text where its type is "
    "unclear";

}  // namespace

std::string StatementSql(const TableConfig& config) {
  std::string sql;
  int holes = 0;
  for (const Template::Part& part : config.statement->parts()) {
    sql += part.text;
    if (part.hole) absl::StrAppend(&sql, "$", ++holes, " ");
  }
  return sql;
}

absl::Status ExplainDescribing(const TableConfig& config, const absl::Status& failure,
                               const postgres::ServerError& error) {
  if (OutcomeOf(failure) == Outcome::kUnavailable) return failure;
  const bool about_a_hole = error.sqlstate == "42P18" || error.message.contains('$');
  return NeedsOperator(config.statement_key(), ": ", failure.message(),
                       about_a_hole ? kAboutHoles : "");
}

void StatementTypes::QueueQuestions(const TableConfig& config, postgres::Connection& db) {
  db.QueueDescribe(StatementSql(config));
  // It decides how money is spelled.
  db.Queue("SELECT current_setting('lc_monetary')");
}

bool StatementTypes::AreAsIn(absl::Span<const postgres::Result> answers) const {
  return answers[1].ParameterTypes() == oids && answers[2].Bytes(0, 0) == monetary_locale;
}

absl::StatusOr<StatementTypes> StatementTypes::Ask(const TableConfig& config,
                                                   postgres::Connection& db, Catalog& catalog) {
  QueueQuestions(config, db);
  const absl::StatusOr<std::vector<postgres::Result>> results = db.Flush();
  if (!results.ok()) return ExplainDescribing(config, results.status(), db.last_error());
  const auto answers = absl::MakeConstSpan(*results).last(kQuestions);
  StatementTypes found = {answers[1].ParameterTypes(), answers[2].String(0, 0)};
  const auto holes = std::ranges::count_if(
      config.statement->parts(), [](const Template::Part& part) { return part.hole.has_value(); });
  if (std::ssize(found.oids) != holes) {
    return NeedsOperator(config.statement_key(), " has ", holes, " holes, but Postgres sees ",
                         found.oids.size(), " parameters", kAboutHoles);
  }
  ASSIGN_OR_RETURN(found.types, catalog.Types(found.oids, {}));
  return found;
}

absl::Status Rehearse(const TableConfig& config, const StatementTypes& types,
                      postgres::Connection& db) {
  const absl::Status status =
      db.Run("EXPLAIN " + StatementSql(config), postgres::Params(types.oids.size())).status();
  if (db.last_error().sqlstate == "42501")
    return NeedsOperator(config.statement_key(), ": ", status.message());
  // CALL cannot be explained, and the NULLs may not suit a domain.
  return OutcomeOf(status) == Outcome::kUnavailable ? status : absl::OkStatus();
}

StatementTarget::StatementTarget(const TableConfig& config, const StatementTypes& types,
                                 History& history, const SinkContext& context)
    : Target(history),
      context_(context),
      takes_tombstones_(config.is_for_tombstones),
      types_(types.types) {
  for (const Template::Part& part : config.statement->parts()) {
    if (!part.hole) continue;
    // As text: the server infers the types anew for each run, and binary would be misread if one
    // changed.
    Encoding encoding = {.rules = table::RulesFor(config, context)};
    if (const auto unit = config.time_units.find(part.hole->selector.text());
        unit != config.time_units.end())
      encoding.rules.unit = unit->second;
    parameters_.push_back({&*part.hole, encoding});
  }
  shape_.sql = StatementSql(config);
  shape_.no_rows = config.on_no_rows == OnNoRows::kReject ? NoRows::kAffectsNone : NoRows::kFine;
  shape_.no_rows_reason = "the statement changed no row";
}

absl::Status StatementTarget::Build(const Record& record, Row& row, Cells& cells) {
  if (record.is_tombstone() && record.value.is_nullish() && !record.deleted_row().is_nullish()) {
    Record with_row = record;
    with_row.value = record.deleted_row();
    return Build(with_row, row, cells);
  }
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

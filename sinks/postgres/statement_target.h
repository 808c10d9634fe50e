#pragma once

#include <vector>

#include "sinks/context.h"
#include "sinks/postgres/catalog.h"
#include "sinks/postgres/config.h"
#include "sinks/postgres/row.h"

namespace oncesink::postgres_sink {

// Returns the user's statement, with a parameter in place of each hole.
std::string StatementSql(const TableConfig& config);
// Returns what to tell the operator if the server has failed to describe that.
absl::Status ExplainDescribing(const TableConfig& config, const absl::Status& failure,
                               const postgres::ServerError& error);

// The types that the parameters of a user's statement have.
struct StatementTypes {
  // It must be called in a transaction.
  static absl::StatusOr<StatementTypes> Ask(const TableConfig& config, postgres::Connection& db,
                                            Catalog& catalog);
  // Adds kQuestions statements to the pipeline, whose results tell whether they are still the same.
  static void QueueQuestions(const TableConfig& config, postgres::Connection& db);
  static constexpr size_t kQuestions = 3;
  bool AreAsIn(absl::Span<const postgres::Result> answers) const;

  std::vector<Oid> oids;
  std::string monetary_locale;
  std::vector<SqlType> types;
};

// Has the server plan the statement, which checks the rights, without running it.
absl::Status Rehearse(const TableConfig& config, const StatementTypes& types,
                      postgres::Connection& db);

// Binds records to the parameters of the user's statement. It does no I/O.
class StatementTarget final : public Target {
 public:
  // All that is passed must outlive it.
  StatementTarget(const TableConfig& config, const StatementTypes& types, History& history,
                  const SinkContext& context);

  bool Ignores(const Record& record) const override {
    return record.is_tombstone() && !takes_tombstones_;
  }
  absl::Status Build(const Record& record, Row& row, Cells& cells) override;
  std::string KeyOf(const Row&, const Cells&) const override { return ""; }
  std::vector<Destination> Destinations() const override;
  absl::StatusOr<std::string> Preview(const Record& record) override;

 private:
  struct Parameter {
    const Template::Hole* hole;
    Encoding encoding;
  };

  const SinkContext& context_;
  const bool takes_tombstones_;
  Shape shape_;
  std::vector<Parameter> parameters_;
  const std::vector<SqlType>& types_;
};

}  // namespace oncesink::postgres_sink

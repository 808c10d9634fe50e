#pragma once

#include <vector>

#include "sinks/context.h"
#include "sinks/postgres/catalog.h"
#include "sinks/postgres/config.h"
#include "sinks/postgres/row.h"

namespace oncesink::postgres_sink {

// Binds records to the parameters of the user's statement.
class StatementTarget final : public Target {
 public:
  StatementTarget(const TableConfig& config, const SinkContext& context);

  // Asks which types the parameters have now, and returns whether they may have changed. It must be
  // called in a transaction, and must have succeeded before Build.
  absl::StatusOr<bool> Describe(postgres::Connection& db, Catalog& catalog);
  // Has the server plan the statement, which checks the rights, without running it.
  absl::Status Rehearse(postgres::Connection& db) const;

  bool Ignores(const Record& record) const override { return record.is_tombstone(); }
  absl::Status Build(const Record& record, Row& row, Cells& cells) override;
  std::string KeyOf(const Row&, const Cells&) const override { return ""; }
  std::vector<Destination> Destinations() const override;
  absl::StatusOr<std::string> Preview(const Record& record);

 private:
  struct Parameter {
    const Template::Hole* hole;
    Encoding encoding;
  };

  const SinkContext& context_;
  Shape shape_;
  std::vector<Parameter> parameters_;
  std::vector<Oid> oids_;
  std::vector<SqlType> types_;
};

}  // namespace oncesink::postgres_sink

#include "absl/log/check.h"
#include "absl/strings/substitute.h"
#include "clients/postgres/connection.h"
#include "sinks/postgres/postgres.h"
#include "tests/support/sink_contract.h"

namespace oncesink {
namespace {

class PostgresRig final : public SinkRig {
 public:
  PostgresRig() {
    CHECK_OK(db_.RunScript(absl::Substitute(
        "CREATE SCHEMA $0; CREATE TABLE $0.t (place serial, id text, n int CHECK (n > 0))",
        schema_)));
  }
  ~PostgresRig() override {
    CHECK_OK(db_.RunScript(absl::Substitute("DROP SCHEMA $0 CASCADE", schema_)));
  }

  std::unique_ptr<Sink> Connect(const std::string& ledger_name) override {
    const std::string json = absl::Substitute(
        R"({"type": "postgres", "url": "$0", "table": "$1.t", "mode": "insert"})", url_, schema_);
    return ParseSinkConfig(postgres_sink::Type(), json).make({{ledger_name, schema_}, Log()});
  }

  std::vector<std::string> Stored() override {
    const postgres::Result rows =
        db_.Run(absl::Substitute("SELECT id FROM $0.t ORDER BY place", schema_)).value();
    std::vector<std::string> ids(rows.rows());
    for (int i = 0; i < rows.rows(); ++i) ids[i] = rows.String(i, 0);
    return ids;
  }

  std::string RefusedNumber() const override { return "-1"; }

 private:
  const std::string url_ = ServiceAddress("POSTGRES_URL");
  const std::string schema_ = UniqueName();
  postgres::Connection db_{{.url = {url_}}};
};

INSTANTIATE_TEST_SUITE_P(Postgres, SinkContract,
                         testing::Values([] { return std::make_unique<PostgresRig>(); }));

}  // namespace
}  // namespace oncesink

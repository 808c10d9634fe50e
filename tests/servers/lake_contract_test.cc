#include "absl/strings/substitute.h"
#include "sinks/delta/delta.h"
#include "sinks/delta/table.h"
#include "sinks/iceberg/iceberg.h"
#include "sinks/iceberg/table.h"
#include "tests/support/lake_rows.h"

namespace oncesink {
namespace {

// Files have no order, so each row has its place in Kafka.
class LakeRig final : public SinkRig {
 public:
  LakeRig(const SinkType& type, const std::string& json, std::unique_ptr<lake::Table> table)
      : config_(ParseSinkConfig(type, json)), table_(std::move(table)) {
    using enum lake::Field::Kind;
    CHECK_OK(table_->Refresh());
    CHECK_OK(table_->Create());
    lake::Layout layout = *table_->Refresh().value()->layout;
    layout.schema.parts = {{"id", kString}, {"n", kInt32}, {"at", kInt64}};
    CHECK_OK(table_->Alter(layout));
  }

  std::unique_ptr<Sink> Connect(const std::string& ledger_name) override {
    return config_.make({.ledger = {.name = ledger_name}, .log = Log()});
  }
  std::vector<std::string> Stored() override { return IdsIn(*table_); }
  std::string RefusedNumber() const override { return "3000000000"; }

 private:
  const SinkConfig config_;
  const std::unique_ptr<lake::Table> table_;
};

std::unique_ptr<SinkRig> IcebergRig() {
  using namespace iceberg_sink;
  const std::string json = absl::Substitute(
      R"({"type": "iceberg", "catalog": {"url": "$0"}, "s3": {"endpoint": "$1"},
          "table": "$2.events", "columns": {"at": "offset"}})",
      ServiceAddress("ICEBERG_URL"), ServiceAddress("S3_URL"), UniqueName());
  return std::make_unique<LakeRig>(
      Type(), json, OpenTable(ParseAs(json, DeclareConfig, CheckConfig), {.log = Log()}));
}

// `place` has the keys that say where the table is.
std::unique_ptr<SinkRig> DeltaRig(const std::string& place) {
  using namespace delta_sink;
  const std::string json = R"({"type": "delta", "columns": {"at": "offset"}, )" + place + "}";
  return std::make_unique<LakeRig>(
      Type(), json, OpenTable(ParseAs(json, DeclareConfig, CheckConfig), {.log = Log()}));
}

INSTANTIATE_TEST_SUITE_P(Iceberg, SinkContract, testing::Values(IcebergRig));
INSTANTIATE_TEST_SUITE_P(DeltaInAFolder, SinkContract, testing::Values([] {
                           static const ScratchFolder kFolder;
                           return DeltaRig(
                               absl::Substitute(R"("path": "$0/$1")", kFolder.path, UniqueName()));
                         }));
// S3 signs a key's other characters only if they are escaped just so.
INSTANTIATE_TEST_SUITE_P(DeltaInS3, SinkContract, testing::Values([] {
                           return DeltaRig(absl::Substitute(
                               R"("path": "s3://$0/$1/a=b +%é", "s3": {"endpoint": "$2"})",
                               ServiceAddress("S3_BUCKET"), UniqueName(),
                               ServiceAddress("S3_URL")));
                         }));

}  // namespace
}  // namespace oncesink

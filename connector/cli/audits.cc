// The commands that show whether and how records took effect.

#include "absl/cleanup/cleanup.h"
#include "base/text.h"
#include "connector/audit/read_backs.h"
#include "connector/audit/views.h"
#include "connector/cli/commands.h"
#include "connector/cli/table.h"
#include "connector/source/kafka_cluster.h"

namespace oncesink::cli {
namespace {

constexpr size_t kLongestDetail = 500;

std::string PlaceText(const Json& place) {
  return absl::StrCat(place["topic"].get<std::string>(), ":", place["partition"].dump(), ":",
                      place["offset"].dump());
}

void PrintVerification(const std::string& name, const Json& view) {
  absl::PrintF("%s: checked %s", name, view["checked"].dump());
  for (const std::string_view finding : audit::kFindingNames)
    absl::PrintF(", %s %s", finding, view[finding].dump());
  absl::PrintF("\n");
  // A partition's lowest offset covers its others.
  std::map<std::pair<Json, Json>, Json> first_of_partition;
  for (const Json& example : view["examples"]) {
    absl::PrintF("  %-11s  %s%s: %s\n", example["finding"].get<std::string>(),
                 example["topic"].is_null() ? "" : PlaceText(example) + "  ",
                 Printable(example["table"].get<std::string>(), kLongestDetail),
                 Printable(example["detail"].get<std::string>(), kLongestDetail));
    if (example["command"].is_null()) continue;
    Json& first = first_of_partition[{example["topic"], example["partition"]}];
    if (first.is_null() || example["offset"] < first["offset"]) first = example;
  }
  for (const Json& note : view["notes"]) absl::PrintF("  note: %s\n", note.get<std::string>());
  if (first_of_partition.empty()) return;
  absl::PrintF("To deliver those examples again, with every later record of their partitions:\n");
  for (const auto& [partition, example] : first_of_partition)
    absl::PrintF("  %s\n", example["command"].get<std::string>());
  absl::PrintF("The later records then take effect twice, unless they overwrite a row or a key.\n");
}

std::string RemarkOn(const audit::TracedCopy& copy) {
  std::string remark = Printable(copy.reason, 2000);
  if (copy.winner) remark = absl::StrCat("of ", copy.winner->first, ":", copy.winner->second);
  if (copy.differs) remark += *copy.differs ? ", with another body" : ", with the same body";
  if (copy.winner && !copy.reason.empty()) absl::StrAppend(&remark, ", ", copy.reason);
  if (copy.is_tombstone) absl::StrAppend(&remark, remark.empty() ? "" : " ", "(tombstone)");
  if (!copy.is_in_topic) absl::StrAppend(&remark, remark.empty() ? "" : " ", "(from the ledger)");
  return remark;
}

}  // namespace

absl::Status Verify(const ConnectorConfig& config, bool json) {
  ASSIGN_OR_RETURN(const auto cluster, KafkaCluster::Create(config.kafka, Log(config.name)));
  const absl::StatusOr<audit::Verification> result = audit::Verify(
      config, *cluster,
      [&](std::string_view stage) { ShowProgress(absl::StrCat(config.name, ": ", stage)); });
  ShowProgress("");
  // Here a refusal of the server's is no fault in the command's usage.
  if (!result.ok()) return NeedsOperator(result.status().message());
  const Json view = audit::ViewVerification(config, *result);
  if (json) {
    absl::PrintF("%s\n", Dump(view));
  } else {
    PrintVerification(config.name, view);
  }
  if (!result->findings.has_alarms()) return absl::OkStatus();
  return NeedsOperator("the sink does not match the topic");
}

absl::Status Trace(const ConnectorConfig& config, audit::TraceRequest request, bool json) {
  ASSIGN_OR_RETURN(const auto cluster, KafkaCluster::Create(config.kafka, Log(config.name)));
  request.progress = [&](std::string_view stage) {
    ShowProgress(absl::StrCat(config.name, ": ", stage));
  };
  const absl::StatusOr<audit::Trace> trace =
      audit::TraceMessage(config, request, audit::MakeReadBack(config)->ledger(), *cluster);
  ShowProgress("");
  RETURN_IF_ERROR(trace.status());
  std::vector<Row> rows = {{"RECORD", "TIME", "OUTCOME", ""}};
  for (const audit::TracedCopy& copy : trace->copies) {
    if (json) absl::PrintF("%s\n", Dump(audit::ViewCopy(copy)));
    rows.push_back({absl::StrCat(copy.partition, ":", copy.offset), TimeText(copy.timestamp_ms),
                    std::string(copy.outcome), RemarkOn(copy)});
  }
  if (!json && !trace->copies.empty()) PrintTable(rows);
  if (!json && trace->copies.empty()) {
    absl::PrintF(
        "%s: the ledger does not have this ID%s\n", config.name,
        request.since && trace->gap.empty() ? ", and nor does any record that was read" : "");
  }
  return trace->gap.empty() ? absl::OkStatus()
                            : Unavailable("there may be more copies: ", trace->gap);
}

}  // namespace oncesink::cli

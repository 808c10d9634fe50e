#include "connector/audit/views.h"

#include "base/secrets.h"

namespace oncesink::audit {
namespace {

Json PlaceJson(const Partition& partition, Offset offset) {
  return {{"topic", partition.topic}, {"partition", partition.index}, {"offset", offset}};
}

}  // namespace

Json ViewVerification(const ConnectorConfig& config, const Verification& verification) {
  Json json = {{"connector", config.name}, {"checked", verification.checked}};
  Json examples = Json::array();
  for (size_t i = 0; i < kFindingNames.size(); ++i) {
    const auto finding = static_cast<Finding>(i);
    json[kFindingNames.at(i)] = verification.findings.count(finding);
    for (const Example& example : verification.findings.examples(finding)) {
      Json& view = examples.emplace_back(Json{{"finding", kFindingNames.at(i)},
                                              {"topic", nullptr},
                                              {"partition", nullptr},
                                              {"offset", nullptr},
                                              {"table", example.table},
                                              {"detail", Redact(example.detail)},
                                              {"command", nullptr}});
      if (!example.place) continue;
      const Partition& partition = verification.partitions[example.place->first];
      view.update(PlaceJson(partition, example.place->second));
      if (finding != Finding::kMissing && finding != Finding::kDifferent) continue;
      view["command"] = absl::StrCat("oncesink offsets reset ", config.command_target, " --topic ",
                                     partition.topic, " --partition ", partition.index, " --to ",
                                     example.place->second, " --redeliver");
    }
  }
  json["not_read_back"] = verification.not_read_back;
  json["examples"] = std::move(examples);
  json["notes"] = verification.notes;
  return json;
}

Json ViewCopy(const TracedCopy& copy) {
  Json json = PlaceJson(copy.partition, copy.offset);
  json["timestamp"] = copy.timestamp_ms;
  json["outcome"] = copy.outcome;
  json["reason"] = copy.reason.empty() ? Json() : Json(copy.reason);
  json["winner"] = copy.winner ? PlaceJson(copy.winner->first, copy.winner->second) : Json();
  json["differs"] = copy.differs ? Json(*copy.differs) : Json();
  json["tombstone"] = copy.is_tombstone;
  json["source"] = copy.is_in_topic ? "topic" : "ledger";
  return json;
}

}  // namespace oncesink::audit

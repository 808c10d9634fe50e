// audit EVIDENCE.json
//
// Prints the auditor's findings, one a line, for what ./dev chaos has gathered.

#include <fstream>
#include <iostream>

#include "nlohmann/json.hpp"
#include "tests/simulation/audit.h"

namespace oncesink::audit {
namespace {

using nlohmann::json;

Place PlaceOf(const json& entry) { return {entry.at("partition"), entry.at("offset")}; }
absl::Duration Millis(const json& number) { return absl::Milliseconds(number.get<int64_t>()); }

Promise ReadPromise(const json& file) {
  return {.ttl = Millis(file.at("ttl_ms")),
          .scope_is_partition = file.at("scope") == "partition",
          .keeps_order = file.at("keeps_order"),
          .clocks_differ_by = Millis(file.at("slack_ms"))};
}

Evidence ReadEvidence(const json& file) {
  const std::map<std::string, Sent::Kind> kinds = {{"good", Sent::Kind::kGood},
                                                   {"refusable", Sent::Kind::kRefusable},
                                                   {"filtered", Sent::Kind::kFiltered},
                                                   {"aborted", Sent::Kind::kAborted}};
  Evidence evidence;
  for (const json& sent : file.at("sent")) {
    const absl::Duration appended = Millis(sent.at("appended_ms"));
    evidence.sent[PlaceOf(sent)] = {sent.at("id"), kinds.at(sent.at("kind")), appended, appended};
  }
  for (const json& effect : file.at("effects")) {
    // Sinks keep no times, but nothing takes effect before it is appended.
    const auto sent = evidence.sent.find(PlaceOf(effect));
    evidence.effects.push_back({PlaceOf(effect), sent == evidence.sent.end()
                                                     ? absl::ZeroDuration()
                                                     : sent->second.appended_at});
  }
  for (const json& letter : file.at("letters")) evidence.letters.insert(PlaceOf(letter));
  for (const json& entry : file.at("partitions")) {
    evidence.partitions[entry.at("partition")] = {
        entry.at("position"),
        entry.at("log_end"),
        {entry.at("written"), entry.at("duplicates"), entry.at("filtered"), entry.at("rejected")}};
  }
  return evidence;
}

}  // namespace
}  // namespace oncesink::audit

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  using namespace oncesink::audit;
  if (argc != 2) {
    std::cerr << "usage: audit EVIDENCE.json\n";
    return EXIT_FAILURE;
  }
  const nlohmann::json file = nlohmann::json::parse(std::ifstream(argv[1]));
  for (const Finding& finding : Audit(ReadPromise(file), ReadEvidence(file)))
    std::cout << finding.text << '\n';
}

#include "connector/cli/version.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "clients/libraries.h"
#include "google/protobuf/stubs/common.h"
#include "idempotency/ledger/ledger.h"
#include "simdjson.h"

namespace oncesink::cli {

std::string DescribeBuild() {
  constexpr int kProtobuf = GOOGLE_PROTOBUF_VERSION;
  return absl::StrCat(
      "oncesink ", kVersion, "\nbuild: ", kCommit, ", compiler ", __VERSION__, ", ledger format ",
      kLedgerFormat, "\nlibraries: ", absl::StrJoin(ClientLibraries(), ", "),
      ", simdjson " SIMDJSON_VERSION ", protobuf ", kProtobuf / 1'000'000, ".",
      kProtobuf / 1000 % 1000, ".", kProtobuf % 1000, "\nKafka features: ", KafkaFeatures(),
      "\nCA certificates: ", SystemCaFile().empty() ? "none found" : SystemCaFile());
}

}  // namespace oncesink::cli

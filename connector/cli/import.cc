#include "absl/strings/str_format.h"
#include "config/node.h"
#include "connector/cli/commands.h"
#include "connector/import/jdbc.h"

namespace oncesink::cli {

absl::Status Import(const std::string& path) {
  ASSIGN_OR_RETURN(const std::string text, config::ReadSmallFile(path));
  ASSIGN_OR_RETURN(ConnectConfig keys, ParseConnectConfig(text));
  ASSIGN_OR_RETURN(const Imported imported, ImportJdbcSink(std::move(keys)));
  absl::PrintF("%s", imported.worker_file);
  for (const std::string& note : imported.notes) Complain("note", note);
  for (const std::string& loss : imported.not_carried) Complain("not carried over", loss);
  if (imported.not_carried.empty()) return absl::OkStatus();
  return NeedsOperator(
      "the output would not do all that this sink does; mend it before you run it");
}

}  // namespace oncesink::cli

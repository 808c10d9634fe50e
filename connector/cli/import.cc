#include "connector/import/import.h"

#include "absl/strings/str_format.h"
#include "config/node.h"
#include "connector/api/submission.h"
#include "connector/cli/commands.h"
#include "connector/cli/sinks.h"

namespace oncesink::cli {
namespace {

// The output must hold them to work, but such a file is easily committed or passed around.
absl::Status NoteSecrets(const std::string& worker_file) {
  ASSIGN_OR_RETURN(const config::Node file, config::ParseJson(worker_file));
  const Json shown = api::ShowConfig(file.Find("connectors")->children.front(), BuiltInSinks());
  for (const auto& [key, value] : shown.items()) {
    if (!value.get<std::string>().contains(kMask)) continue;
    Complain(
        "note",
        absl::StrCat(
            key, ": the output has a secret here; write ${env:NAME} or ${file:PATH} in its place"));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Import(const std::string& path, const std::optional<std::string>& name) {
  ASSIGN_OR_RETURN(const std::string text, config::ReadSmallFile(path));
  ASSIGN_OR_RETURN(ConnectConfig keys, ParseConnectConfig(text));
  if (name) keys["name"] = *name;
  ASSIGN_OR_RETURN(const Imported imported, ImportSink(std::move(keys)));
  absl::PrintF("%s", imported.worker_file);
  for (const std::string& note : imported.notes) Complain("note", note);
  RETURN_IF_ERROR(NoteSecrets(imported.worker_file));
  for (const std::string& loss : imported.not_carried) Complain("not carried over", loss);
  if (imported.not_carried.empty()) return absl::OkStatus();
  return NeedsOperator(
      "the output would not do all that this sink does; mend it before you run it");
}

}  // namespace oncesink::cli

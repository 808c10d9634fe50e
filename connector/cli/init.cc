#include "absl/strings/str_format.h"
#include "connector/cli/commands.h"

namespace oncesink::cli {

absl::Status Init(const init::Request& request, absl::Span<const SinkType> sinks) {
  ASSIGN_OR_RETURN(const init::Result made, init::WriteWorkerFile(request, sinks));
  absl::PrintF("%s", made.worker_file);
  for (const std::string& note : made.notes) Complain("note", note);
  return absl::OkStatus();
}

}  // namespace oncesink::cli

#include "sinks/delta/history.h"

#include "base/bytes.h"
#include "sinks/lake/json.h"

namespace oncesink::delta_sink {

History History::Unpack(std::string_view note) {
  if (note.empty()) return {};
  ByteReader in(note);
  return {in.SignedVarint(), in.SignedVarint(), in.SignedVarint(), in.SignedVarint()};
}

std::string History::Pack() const {
  std::string note;
  for (const int64_t version : {last_rows, read_through, rolled_back_by, restored})
    AppendSignedVarint(version, note);
  return note;
}

absl::Status History::CatchUp(DeltaLog& log) {
  if (last_rows < 0 || read_through >= log.segment().version) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::vector<int64_t> versions, log.CommitsFrom(read_through + 1));
  for (const int64_t version : versions) {
    const auto take_in = [&](std::string_view kind, const Value& action) {
      const std::string_view operation = lake::TextIn(action, "operation");
      if (kind != "commitInfo" || (operation != "RESTORE" && !operation.contains("REPLACE TABLE")))
        return absl::OkStatus();
      // One that goes by a timestamp names no version.
      const int64_t to =
          lake::IntegerIn(action.Field("operationParameters"), "version").value_or(-1);
      if (to >= last_rows && (rolled_back_by < 0 || to < rolled_back_by)) {
        rolled_back_by = -1;
      } else if (rolled_back_by < 0) {
        rolled_back_by = version;
      }
      restored = to;
      return absl::OkStatus();
    };
    RETURN_IF_ERROR(log.ReadCommit(version, take_in).status());
  }
  read_through = log.segment().version;
  return absl::OkStatus();
}

absl::StatusOr<std::string> OffsetsAt(DeltaLog& log, int64_t version, std::string_view key) {
  constexpr int64_t kMostCommitsRead = 100;
  std::string offsets;
  const auto take = [&](std::string_view kind, const Value& action) {
    if (kind == "commitInfo") offsets = lake::TextIn(action, key);
    return absl::OkStatus();
  };
  for (int64_t at = version; at >= 0 && at > version - kMostCommitsRead && offsets.empty(); --at)
    RETURN_IF_ERROR(log.ReadCommit(at, take).status());
  return offsets;
}

}  // namespace oncesink::delta_sink

#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "sinks/delta/actions.h"

namespace oncesink::delta_sink {

// The files that make up one version of a table.
struct Segment {
  // Takes a listing of the log, which must have no gap after a checkpoint or `first_commit`.
  static absl::StatusOr<Segment> In(const std::vector<storage::Listed>& files,
                                    int64_t first_commit = 0);

  std::vector<storage::Listed> checkpoint;  // These are its parts.
  int64_t checkpoint_version = -1;
  int64_t version = -1;  // Each one after the checkpoint's has a commit. It is -1 with no table.
};

// A table's _delta_log. One thread at a time uses it.
class DeltaLog {
 public:
  // `storage` must outlive it.
  DeltaLog(storage::Storage& storage, const std::string& table)
      : storage_(storage), folder_(table + "/_delta_log") {}

  // Goes to the newest version, and visits the actions on the way, the oldest first. If it cannot
  // go on from the last call, it calls `start_over`, and begins at a checkpoint, without its files.
  absl::Status Follow(absl::FunctionRef<void()> start_over, VisitAction visit);
  // Makes the next Follow start over.
  void Forget() { segment_ = {}; }
  const Segment& segment() const { return segment_; }

  // Returns false if it is gone.
  absl::StatusOr<bool> ReadCommit(int64_t version, VisitAction visit);
  // Returns the versions from `first` up to the segment's whose commits are still there.
  absl::StatusOr<std::vector<int64_t>> CommitsFrom(int64_t first);
  // Visits the action that holds for each subject, in no order.
  absl::Status ForEachCurrent(VisitAction visit);

  // Writes the commit after the segment's. Returns false if another has come first.
  absl::StatusOr<bool> Append(std::string_view actions);
  // Stores the checkpoint of the segment's version.
  absl::Status StoreCheckpoint(std::string_view bytes, int64_t actions);

 private:
  std::string LocationOf(int64_t version, std::string_view ending) const;
  absl::StatusOr<std::vector<storage::Listed>> ListFrom(int64_t version);
  absl::StatusOr<int64_t> ReadHint();
  absl::StatusOr<std::optional<Segment>> FindContinuation();
  absl::StatusOr<Segment> FindNewest();
  absl::Status ReadCheckpoint(const Segment& segment, bool with_files, VisitAction visit);
  absl::StatusOr<std::string> RequireCommit(int64_t version, VisitAction visit);

  storage::Storage& storage_;
  const std::string folder_;
  Segment segment_;
  std::string last_hash_;  // It is of the commit of the segment's version.
};

}  // namespace oncesink::delta_sink

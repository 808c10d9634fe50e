#include "sinks/delta/log.h"

#include "absl/container/flat_hash_set.h"
#include "base/hash.h"
#include "base/regex.h"
#include "sinks/lake/json.h"
#include "sinks/lake/row_reader.h"

namespace oncesink::delta_sink {
namespace {

constexpr size_t kVersionDigits = 20;

std::string NameOf(int64_t version) { return absl::StrCat(absl::Dec(version, absl::kZeroPad20)); }

// Returns the version that a file's name begins with, and what follows it.
std::optional<std::pair<int64_t, std::string_view>> SplitName(std::string_view name) {
  int64_t version = 0;
  if (name.size() <= kVersionDigits || !name.starts_with("00") ||
      !absl::SimpleAtoi(name.substr(0, kVersionDigits), &version))
    return std::nullopt;
  return std::pair(version, name.substr(kVersionDigits));
}

}  // namespace

absl::StatusOr<Segment> Segment::In(const std::vector<storage::Listed>& files,
                                    int64_t first_commit) {
  static const Regex kCheckpoint = *Regex::Parse(R"(\.checkpoint(?:\.\d{10}\.(\d{10}))?\.parquet)");
  Segment segment = {.version = first_commit - 1};
  std::set<int64_t> commits;
  std::map<std::pair<int64_t, int64_t>, std::vector<storage::Listed>>
      parts;  // By version and count.
  bool has_other_checkpoint = false;
  for (const storage::Listed& file : files) {
    const auto name = SplitName(file.name);
    if (!name) continue;
    const auto [version, ending] = *name;
    if (ending == ".json") commits.insert(version);
    const auto groups = kCheckpoint.GroupsIn(ending);
    has_other_checkpoint |= !groups && ending.starts_with(".checkpoint.");
    if (!groups) continue;
    const int64_t count = ParseInt64((*groups)[1]).value_or(1);
    std::vector<storage::Listed>& own = parts[{version, count}];
    own.push_back(file);
    // Its writer may not have finished.
    if (std::ssize(own) != count || version <= segment.checkpoint_version) continue;
    segment = {own, version, version};
  }
  while (commits.contains(segment.version + 1)) ++segment.version;
  if (commits.empty() || *commits.rbegin() <= segment.version) return segment;
  if (has_other_checkpoint)
    return NeedsOperator("it uses the feature v2Checkpoint, which oncesink does not implement");
  // A listing is not atomic, so it may have missed a commit or a checkpoint that was being written.
  return Unavailable("its log lacks version ", segment.version + 1);
}

std::string DeltaLog::LocationOf(int64_t version, std::string_view ending) const {
  return absl::StrCat(folder_, "/", NameOf(version), ending);
}

absl::StatusOr<std::vector<storage::Listed>> DeltaLog::ListFrom(int64_t version) {
  return storage_.List(folder_, "0", version > 0 ? NameOf(version) : "");
}

// Returns the version of a checkpoint, which need not be the newest, or -1.
absl::StatusOr<int64_t> DeltaLog::ReadHint() {
  ASSIGN_OR_RETURN(const std::optional<std::string> text,
                   storage_.Find(folder_ + "/_last_checkpoint"));
  lake::Document document;
  return lake::IntegerIn(document.Parse(text.value_or("")).value_or(Value()), "version")
      .value_or(-1);
}

// Returns nothing unless the log simply goes on from what was read. Below a newer checkpoint, a
// commit may be a frozen writer's, made after the true one was cleaned up.
absl::StatusOr<std::optional<Segment>> DeltaLog::FindContinuation() {
  if (segment_.version < 0) return std::nullopt;
  ASSIGN_OR_RETURN(const std::vector<storage::Listed> files, ListFrom(segment_.version));
  const absl::StatusOr<Segment> rest = Segment::In(files, segment_.version);
  if (!rest.ok() || rest->checkpoint_version > segment_.version) return std::nullopt;
  // The table may have been removed and made again.
  ASSIGN_OR_RETURN(const std::optional<std::string> last,
                   storage_.Find(LocationOf(segment_.version, ".json")));
  if (!last || ShortHash(*last) != last_hash_) return std::nullopt;
  if (rest->checkpoint_version >= 0) return *rest;
  return Segment{segment_.checkpoint, segment_.checkpoint_version,
                 std::max(rest->version, segment_.version)};
}

absl::StatusOr<Segment> DeltaLog::FindNewest() {
  ASSIGN_OR_RETURN(const int64_t hint, ReadHint());
  ASSIGN_OR_RETURN(std::vector<storage::Listed> files, ListFrom(hint));
  absl::StatusOr<Segment> segment = Segment::In(files);
  if (segment.ok() && (hint <= 0 || segment->checkpoint_version >= 0)) return segment;
  ASSIGN_OR_RETURN(files, ListFrom(0));
  return Segment::In(files);
}

absl::Status DeltaLog::ReadCheckpoint(const Segment& segment, bool with_files, VisitAction visit) {
  const lake::NameField name = [&](const lake::Field& field,
                                   int depth) -> std::optional<std::string_view> {
    // These repeat the statistics and the partition, by column.
    if (depth == 1 && field.name.ends_with("_parsed")) return std::nullopt;
    if (depth == 0 && !with_files && (field.name == "add" || field.name == "remove"))
      return std::nullopt;
    return field.name;
  };
  Arena arena;
  for (const storage::Listed& part : segment.checkpoint) {
    RETURN_IF_ERROR(lake::ReadRows(storage_, absl::StrCat(folder_, "/", part.name), part.size, name,
                                   [&](const Value& row) { return VisitRow(row, arena, visit); }));
  }
  return absl::OkStatus();
}

// Returns its hash.
absl::StatusOr<std::string> DeltaLog::RequireCommit(int64_t version, VisitAction visit) {
  const std::string location = LocationOf(version, ".json");
  ASSIGN_OR_RETURN(const std::string text, storage_.Get(location));
  RETURN_IF_ERROR(At(location, ForEachActionIn(text, visit)));
  return ShortHash(text);
}

absl::StatusOr<bool> DeltaLog::ReadCommit(int64_t version, VisitAction visit) {
  const std::string location = LocationOf(version, ".json");
  ASSIGN_OR_RETURN(const std::optional<std::string> text, storage_.Find(location));
  if (text) RETURN_IF_ERROR(At(location, ForEachActionIn(*text, visit)));
  return text.has_value();
}

absl::Status DeltaLog::Follow(absl::FunctionRef<void()> start_over, VisitAction visit) {
  ASSIGN_OR_RETURN(std::optional<Segment> newest, FindContinuation());
  // After a failure, the caller has only a part of the actions.
  int64_t known = std::exchange(segment_, {}).version;
  if (!newest) {
    start_over();
    ASSIGN_OR_RETURN(newest, FindNewest());
    RETURN_IF_ERROR(ReadCheckpoint(*newest, /*with_files=*/false, visit));
    known = newest->checkpoint_version;
    if (known >= 0 && known == newest->version) {
      ASSIGN_OR_RETURN(const auto last, storage_.Find(LocationOf(known, ".json")));
      last_hash_ = ShortHash(last.value_or(""));
    }
  }
  while (known < newest->version) {
    ASSIGN_OR_RETURN(last_hash_, RequireCommit(++known, visit));
  }
  segment_ = *std::move(newest);
  return absl::OkStatus();
}

absl::StatusOr<std::vector<int64_t>> DeltaLog::CommitsFrom(int64_t first) {
  std::vector<int64_t> versions;
  ASSIGN_OR_RETURN(const std::vector<storage::Listed> files, ListFrom(first));
  for (const storage::Listed& file : files) {
    const auto name = SplitName(file.name);
    if (name && name->second == ".json" && name->first <= segment_.version)
      versions.push_back(name->first);
  }
  return versions;
}

// The newest come first, so only the commits' subjects are held, and the checkpoint is streamed.
absl::Status DeltaLog::ForEachCurrent(VisitAction visit) {
  absl::flat_hash_set<std::string> seen;
  for (int64_t version = segment_.version; version > segment_.checkpoint_version; --version) {
    RETURN_IF_ERROR(RequireCommit(version, [&](std::string_view kind, const Value& action) {
                      const std::string subject = SubjectOf(kind, action);
                      return !subject.empty() && seen.insert(subject).second ? visit(kind, action)
                                                                             : absl::OkStatus();
                    }).status());
  }
  return ReadCheckpoint(
      segment_, /*with_files=*/true, [&](std::string_view kind, const Value& action) {
        const std::string subject = SubjectOf(kind, action);
        return !subject.empty() && !seen.contains(subject) ? visit(kind, action) : absl::OkStatus();
      });
}

absl::StatusOr<bool> DeltaLog::Append(std::string_view actions) {
  const int64_t version = segment_.version + 1;
  ASSIGN_OR_RETURN(const bool is_first,
                   storage_.PutIfAbsent(LocationOf(version, ".json"), actions));
  if (!is_first) return false;
  // The name is free again once the log has been cleaned up, and no reader looks there any more.
  const absl::StatusOr<std::vector<storage::Listed>> files = ListFrom(version + 1);
  if (!files.ok()) return ReplyLost(files.status().message());
  if (std::ranges::any_of(*files,
                          [](const auto& file) { return file.name.contains(".checkpoint."); }))
    return ReplyLost("the log has a checkpoint after version ", version,
                     ", which may have been written too late to count");
  return true;
}

absl::Status DeltaLog::StoreCheckpoint(std::string_view bytes, int64_t actions) {
  // A reader may be in the middle of another writer's.
  ASSIGN_OR_RETURN(
      const bool is_first,
      storage_.PutIfAbsent(LocationOf(segment_.version, ".checkpoint.parquet"), bytes));
  ASSIGN_OR_RETURN(const int64_t hint, ReadHint());
  if (!is_first || hint >= segment_.version) return absl::OkStatus();
  return storage_.Put(
      folder_ + "/_last_checkpoint",
      lake::JsonObject().Number("version", segment_.version).Number("size", actions).text(),
      storage::PutMode::kReplace);
}

}  // namespace oncesink::delta_sink

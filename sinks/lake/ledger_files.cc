#include "sinks/lake/ledger_files.h"

#include "absl/random/random.h"
#include "base/bytes.h"
#include "base/hash.h"
#include "base/regex.h"
#include "base/text.h"

namespace oncesink::lake {
namespace {

constexpr uint64_t kStateVersion = 1;
constexpr int kRandomBits = 37;
constexpr uint64_t kBlockBytes = 1 << 20;
constexpr size_t kMostBlocksKept = 16;
// Each commit writes all keys, and they are all in memory.
constexpr size_t kMostRows = 2'000'000;
// It is well below the age at which another worker takes a file that no state names for garbage.
constexpr absl::Duration kLongestReuse = absl::Minutes(10);

std::string NameOfFile(int64_t id, std::string_view kind) {
  return absl::StrCat(absl::Hex(id, absl::kZeroPad16), ".", kind);
}

std::string ChecksumOf(std::string_view bytes) {
  const std::array<char, 16> hash = StableHash(bytes);
  return {hash.data(), hash.size()};
}

}  // namespace

int64_t NewFileId(absl::Time now) {
  return absl::ToUnixSeconds(now) / 60 << kRandomBits |
         absl::Uniform<int64_t>(absl::BitGen(), 1, int64_t{1} << kRandomBits);
}

absl::Time TimeOfId(int64_t id) { return absl::FromUnixSeconds((id >> kRandomBits) * 60); }

std::optional<absl::Time> TimeOfFile(std::string_view name) {
  static const Regex kName = *Regex::Parse(R"([0-7][0-9a-f]{15}\.(state|chunks|letters))");
  int64_t id = 0;
  if (!kName.MatchesAll(name) || !absl::SimpleHexAtoi(name.substr(0, 16), &id)) return std::nullopt;
  return TimeOfId(id);
}

std::string LedgerFiles::Pack(const State& state) {
  std::string bytes;
  AppendVarint(kStateVersion, bytes);
  std::string_view before;
  for (const auto& [key, entry] : state) {
    const size_t shared = std::ranges::mismatch(key, before).in1 - key.begin();
    AppendVarint(shared, bytes);
    AppendSized(std::string_view(key).substr(shared), bytes);
    AppendVarint(entry.file, bytes);
    if (entry.file == 0) {
      AppendSized(entry.value, bytes);
    } else {
      AppendVarint(entry.offset, bytes);
      AppendVarint(entry.size, bytes);
    }
    before = key;
  }
  return bytes + ChecksumOf(bytes);
}

absl::StatusOr<LedgerFiles::State> LedgerFiles::Unpack(std::string_view bytes) {
  const std::string_view body = bytes.substr(0, std::max<size_t>(bytes.size(), 16) - 16);
  ByteReader in(body);
  if (bytes.substr(body.size()) != ChecksumOf(body)) return NeedsOperator("it is damaged");
  if (const uint64_t version = in.Varint(); version != kStateVersion)
    return NeedsOperator("it has version ", version, ", and this oncesink knows only ",
                         kStateVersion, "; upgrade it");
  State state;
  for (std::string key; in.has_more();) {
    key.resize(std::min<uint64_t>(in.Varint(), key.size()));
    key += in.Sized();
    Entry& entry = state.try_emplace(state.end(), key)->second;
    entry.file = static_cast<int64_t>(in.Varint());
    if (entry.file == 0) {
      entry.value = in.Sized();
    } else {
      entry.offset = in.Varint();
      entry.size = in.Varint();
    }
  }
  if (!in.ok()) return NeedsOperator("it is damaged");
  return state;
}

// A transaction that fails leaves its writes staged. Its caller drops them all.
absl::Status LedgerFiles::Transact(bool /*writes*/, absl::FunctionRef<absl::Status()> work) {
  return work();
}

absl::Status LedgerFiles::Put(std::string_view key, std::string_view value) {
  staged_bytes_ += key.size() + value.size();
  staged_[std::string(key)] = value;
  return absl::OkStatus();
}

absl::Status LedgerFiles::Erase(std::string_view key) {
  staged_bytes_ += key.size();
  staged_[std::string(key)].reset();
  return absl::OkStatus();
}

absl::Status LedgerFiles::Walk(std::string_view first, std::string_view end, bool with_values,
                               Visitor visit) {
  auto old = stored_.lower_bound(first);
  auto fresh = staged_.lower_bound(first);
  for (bool goes_on = true; goes_on;) {
    const bool has_old = old != stored_.end() && old->first < end;
    const bool has_fresh = fresh != staged_.end() && fresh->first < end;
    if (!has_old && !has_fresh) break;
    if (has_fresh && (!has_old || fresh->first <= old->first)) {
      if (has_old && old->first == fresh->first) ++old;
      if (fresh->second) {
        ASSIGN_OR_RETURN(goes_on, visit(fresh->first, *fresh->second));
      }
      ++fresh;
    } else {
      ASSIGN_OR_RETURN(const std::string value,
                       with_values ? ValueOf(old->first, old->second) : "");
      ASSIGN_OR_RETURN(goes_on, visit(old->first, value));
      ++old;
    }
  }
  return absl::OkStatus();
}

// Another worker may just have removed it, but then no state that is loaded later names it.
absl::Status LedgerFiles::OnMissing(const std::string& location) {
  const std::string problem = absl::StrCat("the ledger's file ", location, " is missing");
  if (missing_.first != location) missing_ = {location, loads_};
  if (missing_.second == loads_) return Unavailable(problem);
  return NeedsOperator(problem, "; put it back, or give it up with: oncesink ledger ",
                       location.ends_with("chunks") ? "forget-ids" : "delete", " FILE");
}

// Values that are read together mostly lie together, so whole blocks are fetched and kept.
absl::StatusOr<std::string> LedgerFiles::ValueOf(std::string_view key, const Entry& entry) {
  if (entry.file == 0) return entry.value;
  const std::string location = absl::StrCat(folder_, "/", NameOfFile(entry.file, kind_of_(key)));
  std::string value;
  while (value.size() < entry.size) {
    const uint64_t at = entry.offset + value.size();
    const std::pair name = {location, at / kBlockBytes};
    if (!blocks_.contains(name)) {
      if (blocks_.size() >= kMostBlocksKept) blocks_.clear();
      const storage::Range range = {static_cast<int64_t>(name.second * kBlockBytes), kBlockBytes};
      ASSIGN_OR_RETURN(std::optional<std::string> block, storage_.Find(location, range));
      if (!block) return OnMissing(location);
      blocks_[name] = *std::move(block);
    }
    const std::string& block = blocks_[name];
    if (block.size() <= at % kBlockBytes)
      return NeedsOperator("the ledger's file ", location, " has been cut short");
    value.append(block, at % kBlockBytes, entry.size - value.size());
  }
  return value;
}

std::string LedgerFiles::LocationOfState(std::string_view folder, int64_t id) {
  return absl::StrCat(folder, "/", NameOfFile(id, "state"));
}

absl::StatusOr<bool> LedgerFiles::Load(const std::string& folder, std::optional<int64_t> id) {
  ++loads_;
  if (folder == folder_ && id == id_) return true;
  State state;
  if (id) {
    const std::string location = LocationOfState(folder, *id);
    ASSIGN_OR_RETURN(const std::optional<std::string> bytes, storage_.Find(location));
    if (!bytes) return false;
    absl::StatusOr<State> unpacked = Unpack(*bytes);
    RETURN_IF_ERROR(At("the ledger's file " + location, unpacked.status()));
    state = *std::move(unpacked);
  }
  // Each update writes the positions of its partitions, so the small values show every conflict.
  for (const auto& [key, value] : staged_) {
    const auto before = stored_.find(key);
    const auto now = state.find(key);
    const bool is_same = before == stored_.end() || now == state.end()
                             ? (before == stored_.end()) == (now == state.end())
                             : before->second == now->second;
    has_conflict_ |= !is_same && kind_of_(key).empty();
  }
  folder_ = folder;
  id_ = id;
  stored_ = std::move(state);
  return true;
}

void LedgerFiles::DropStaged() {
  staged_.clear();
  written_.clear();
  blocks_.clear();
  staged_bytes_ = 0;
  has_conflict_ = false;
}

absl::Status LedgerFiles::WriteStagedValues() {
  const absl::Time now = absl::Now();
  if (!written_.empty() && now - written_at_ < kLongestReuse) return absl::OkStatus();
  const int64_t id = NewFileId(now);
  State written;
  std::map<std::string_view, std::string> files;
  for (const auto& [key, value] : staged_) {
    if (!value || kind_of_(key).empty()) continue;
    std::string& bytes = files[kind_of_(key)];
    if (bytes.empty()) bytes.reserve(staged_bytes_);
    written[key] = {id, bytes.size(), value->size()};
    bytes += *value;
  }
  for (const auto& [kind, bytes] : files)
    RETURN_IF_ERROR(storage_.Put(absl::StrCat(folder_, "/", NameOfFile(id, kind)), bytes));
  written_ = std::move(written);
  written_at_ = now;
  return absl::OkStatus();
}

// A letter that is purged must be gone, so its neighbours move to a new file.
absl::Status LedgerFiles::RewriteLetters(State& state) {
  std::map<int64_t, std::vector<State::value_type*>> neighbours;
  for (const auto& [key, value] : staged_) {
    const auto old = stored_.find(key);
    if (old != stored_.end() && kind_of_(key) == "letters") neighbours[old->second.file];
  }
  if (neighbours.empty()) return absl::OkStatus();
  for (State::value_type& row : state) {
    const auto file = neighbours.find(row.second.file);
    if (file != neighbours.end() && kind_of_(row.first) == "letters") file->second.push_back(&row);
  }
  for (const auto& [file, rows] : neighbours) {
    if (rows.empty()) continue;
    const int64_t id = NewFileId(absl::Now());
    std::string bytes;
    for (State::value_type* row : rows) {
      ASSIGN_OR_RETURN(const std::string value, ValueOf(row->first, row->second));
      row->second = {id, bytes.size(), value.size()};
      bytes += value;
    }
    RETURN_IF_ERROR(storage_.Put(absl::StrCat(folder_, "/", NameOfFile(id, "letters")), bytes));
  }
  return absl::OkStatus();
}

absl::StatusOr<LedgerFiles::State> LedgerFiles::Write(int64_t id, const Changes& more) {
  RETURN_IF_ERROR(WriteStagedValues());
  State state = stored_;
  for (const Changes* changes : {&std::as_const(staged_), &more}) {
    for (const auto& [key, value] : *changes) {
      if (!value) {
        state.erase(key);
      } else {
        state[key] = kind_of_(key).empty() ? Entry{.value = *value} : written_.at(key);
      }
    }
  }
  RETURN_IF_ERROR(RewriteLetters(state));
  // Claims and purges must still get through.
  if (state.size() > kMostRows && !written_.empty() && state.size() > stored_.size())
    return NeedsOperator("the ledger would have more than ", kMostRows,
                         " rows; purge dead letters, or shorten dedup.ttl");
  RETURN_IF_ERROR(storage_.Put(LocationOfState(folder_, id), Pack(state)));
  return state;
}

void LedgerFiles::Adopt(int64_t id, State state) {
  id_ = id;
  stored_ = std::move(state);
  DropStaged();
}

std::set<std::string> LedgerFiles::NamesInUse() const {
  std::set<std::string> names;
  if (id_) names.insert(NameOfFile(*id_, "state"));
  for (const auto& [key, entry] : stored_) {
    if (entry.file != 0) names.insert(NameOfFile(entry.file, kind_of_(key)));
  }
  return names;
}

}  // namespace oncesink::lake

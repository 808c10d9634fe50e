#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "clients/storage/storage.h"
#include "idempotency/ledger/keyed_ledger.h"

namespace oncesink::lake {

// Returns a positive number that no other file has. It tells the minute in which it was made.
int64_t NewFileId(absl::Time now);
absl::Time TimeOfId(int64_t id);
// Returns when a ledger's file was made, or nothing for any other name.
std::optional<absl::Time> TimeOfFile(std::string_view name);

// The ledger's rows, in files that never change: see docs/ledger.md. A state file holds all keys
// and the small values, and says where the others are. Writes are staged in memory until a new
// state is written. One thread at a time uses it.
class LedgerFiles final : public KeyedStore {
 public:
  // Returns the kind of file that a key's value goes into, or nothing for the state file.
  using KindOfKey = std::function<std::string_view(std::string_view key)>;
  using Changes = std::map<std::string, std::optional<std::string>, std::less<>>;

  // A stored value.
  struct Entry {
    friend bool operator==(const Entry&, const Entry&) = default;

    int64_t file = 0;  // It is 0 for a value that is in the state file.
    uint64_t offset = 0;
    uint64_t size = 0;
    std::string value;
  };
  using State = std::map<std::string, Entry, std::less<>>;

  static std::string Pack(const State& state);
  static absl::StatusOr<State> Unpack(std::string_view bytes);

  LedgerFiles(storage::Storage& storage, KindOfKey kind_of)
      : storage_(storage), kind_of_(std::move(kind_of)) {}

  // These five see what is staged, and do no I/O but to read values.
  absl::Status Transact(bool writes, absl::FunctionRef<absl::Status()> work) override;
  absl::Status Put(std::string_view key, std::string_view value) override;
  absl::Status Erase(std::string_view key) override;
  absl::Status Scan(std::string_view first, std::string_view end, Visitor visit) override {
    return Walk(first, end, /*with_values=*/true, visit);
  }
  absl::Status ScanKeys(std::string_view first, std::string_view end, Visitor visit) override {
    return Walk(first, end, /*with_values=*/false, visit);
  }

  // Makes that state the stored one, or with no ID an empty one. Returns false if its file is
  // missing. What is staged stays.
  absl::StatusOr<bool> Load(const std::string& folder, std::optional<int64_t> id);
  const State& stored() const { return stored_; }

  bool has_staged() const { return !staged_.empty(); }
  size_t staged_bytes() const { return staged_bytes_; }
  // Returns whether another commit has changed a row since it was staged here.
  bool has_conflict() const { return has_conflict_; }
  void DropStaged();

  // Writes a state that has what is staged, and then `more`, which must be small values. Nothing
  // here changes until Adopt is told that the table names it.
  absl::StatusOr<State> Write(int64_t id, const Changes& more);
  void Adopt(int64_t id, State state);

  static std::string LocationOfState(std::string_view folder, int64_t id);
  // Returns the names of the files that the stored state needs.
  std::set<std::string> NamesInUse() const;

 private:
  absl::StatusOr<std::string> ValueOf(std::string_view key, const Entry& entry);
  absl::Status Walk(std::string_view first, std::string_view end, bool with_values, Visitor visit);
  absl::Status OnMissing(const std::string& location);
  absl::Status WriteStagedValues();
  absl::Status RewriteLetters(State& state);

  storage::Storage& storage_;
  const KindOfKey kind_of_;
  std::string folder_;
  std::optional<int64_t> id_;
  State stored_;
  int64_t loads_ = 0;
  std::pair<std::string, int64_t> missing_;  // This file was not found after so many loads.

  Changes staged_;
  size_t staged_bytes_ = 0;
  bool has_conflict_ = false;
  // The staged values that are in files already, so that a commit which is tried again reuses them.
  State written_;
  absl::Time written_at_;

  std::map<std::pair<std::string, uint64_t>, std::string> blocks_;  // They are by file and number.
};

}  // namespace oncesink::lake

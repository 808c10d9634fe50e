// Which files in the table's folders are ours and will never be committed.
//
// A lease is a writer, and numbers its commits. All files of one commit begin with both, and any
// failure ends in a new lease. So once no partition has its token, a writer's garbage is exactly
// the files of its next commit. No clock decides that, and no snapshot needs to be read.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "sinks/lake/ledger_files.h"
#include "sinks/lake/table.h"

namespace oncesink::lake {

// A writer's row in the state file.
struct Writer {
  static std::string NameOf(std::string_view token);
  // Returns the state's writers.
  static std::map<std::string, Writer> AllIn(const LedgerFiles::State& state);
  // Returns one that has made no commit, if the state lacks it.
  static Writer In(const LedgerFiles::State& state, const std::string& name);

  std::string key() const;
  std::string Pack() const;
  // Returns how the files of its next commit begin.
  std::string NextName() const { return absl::StrCat("oncesink-", name, "-", commits, "-"); }

  std::string name;
  uint64_t commits = 0;
  std::optional<absl::Time> ended_at;
};

// Removes the files of the writer's next commit. The stored state must say that it has ended.
absl::Status RemoveUncommitted(const Writer& writer, const Head& head, storage::Storage& storage);

}  // namespace oncesink::lake

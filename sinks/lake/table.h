// What a table format supplies. All else is shared.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "clients/storage/storage.h"
#include "record/value.h"
#include "sinks/lake/partitioning.h"
#include "sinks/lake/statistics.h"

namespace oncesink::lake {

// Statistics are kept for so many of a file's first leaves.
inline constexpr size_t kLeavesWithStatistics = 100;

// A Parquet file that has been uploaded.
struct DataFile {
  std::string name;
  std::string location;
  int64_t size = 0;
  int64_t rows = 0;
  PartitionValues partition;
  std::vector<Statistics> statistics;  // They are by leaf.
  // If there are any, the file holds only these columns, and deletes the older rows that match.
  std::vector<int32_t> key_ids;
};

// The table as it was last read.
struct Head {
  std::shared_ptr<const Layout> layout;
  absl::Status objection;           // Why we must not commit to it.
  std::optional<int64_t> state_id;  // It names the ledger's state file.
  std::string ledger_folder;
  std::string data_folder;
  std::string metadata_folder;  // It is set if a commit leaves files of its own there.
};

// One commit of the table.
struct Change {
  std::string name;      // Each file that is written for it must begin with this.
  int64_t state_id = 0;  // It is positive, and never used before.
  absl::Span<const DataFile> files;
  std::string offsets;     // The ledger's, for people. It is empty if they are too many.
  bool must_stay = false;  // A table that goes back to before it has lost rows.
};

// The table has lost rows that the ledger counts as delivered.
struct Rollback {
  std::string mark;  // It tells this rollback from any other.
  std::string description;
  std::string offsets;  // They are those of our last commit that it still has, if that is known.
};

// A file of the table's current rows.
struct FoundFile {
  std::string location;  // It is empty for a file of deletes.
  int64_t size = 0;
  // Columns that the file may not have, each with the text of its value.
  Value partition;
  bool has_deleted_rows = false;  // A file of deletes says so too.
};

// One connector's view of one table. One thread at a time uses it, but any may call Interrupt.
class Table {
 public:
  virtual ~Table() = default;

  virtual std::string name() const = 0;
  virtual storage::Storage& storage() = 0;

  // Reads the newest version, which all later calls go by. Returns null if there is no table.
  virtual absl::StatusOr<const Head*> Refresh() = 0;
  // Makes the table with no columns, unless it exists.
  virtual absl::Status Create() = 0;
  // Adds the columns that follow the table's own. A table that has none yet also takes the
  // partitioning and the key. It does nothing if the table has changed since Refresh.
  virtual absl::Status Alter(Layout wanted) = 0;

  // Commits, unless the table has changed since Refresh. It then returns false, and adds to
  // `leftovers` what it has written. A request that was sent twice may have landed even so.
  virtual absl::StatusOr<bool> Commit(const Change& change,
                                      std::vector<std::string>& leftovers) = 0;

  // A note is what the format keeps in the ledger, to notice rollbacks by. The first is empty.
  virtual absl::StatusOr<std::optional<Rollback>> FindRollback(std::string_view note) = 0;
  virtual absl::StatusOr<std::string> NoteAfter(std::string_view note, const Change& change) = 0;

  virtual absl::Status ForEachFile(absl::FunctionRef<absl::Status(const FoundFile&)> visit) = 0;
  // Returns what the operator should know.
  virtual std::vector<std::string> Remarks() const { return {}; }
  virtual void Interrupt() = 0;
};

}  // namespace oncesink::lake

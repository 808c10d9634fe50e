#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "base/status.h"
#include "config/reference.h"
#include "idempotency/ledger/chunk.h"
#include "idempotency/ledger/dead_letter.h"
#include "idempotency/ledger/position.h"

namespace oncesink {

inline constexpr int kLedgerFormat = 1;

// Which ledger, and whether its tables may be made.
struct LedgerConfig {
  std::string name;
  std::string prefix = "oncesink";
  bool create = true;
  std::optional<config::Deferred> url;  // Of the Postgres that holds a standalone ledger.
};

// Returns how the Kafka topics of all ledgers with this prefix begin.
inline std::string LedgerTopicPrefix(const LedgerConfig& config) {
  return config.prefix + "-ledger-";
}

// What stored fingerprints mean. Workers that disagree on this must not share a ledger.
struct IdRecipe {
  std::string scope = "none";
  std::string id_hash;

  friend bool operator==(const IdRecipe&, const IdRecipe&) = default;
};

// A partition's position, and who may move it.
struct Ownership {
  Position position;
  std::string owner;  // Both are empty until the first claim.
  std::string token;
};

// All of a ledger but its chunks and dead letters.
struct LedgerState {
  IdRecipe recipe;
  std::vector<Ownership> partitions;  // In order.

  const Ownership* Find(const Partition& partition) const;
};

// Asks for the sole right to commit on some partitions.
struct ClaimRequest {
  IdRecipe recipe;
  std::string owner;
  std::string token;  // Never used before.
  // The partitions, in order, each with the position that it gets if the ledger has none.
  std::vector<Position> partitions;
  // Where every partition starts if there is no ledger. Without it, none is made.
  std::optional<std::vector<Position>> first_start;
  // Succeed only if `owner` still has them all: a zombie that reconnects must not take them back.
  bool only_if_owner = false;
  // Drop every chunk and accept `recipe`.
  bool forget_ids = false;
};

// The right to commit, until someone else claims.
struct Lease {
  std::string token;
  std::vector<Position> positions;  // In the order of the request.

  const Position* Find(const Partition& partition) const;
};

// What one commit changes in the ledger. All of it is stored, or none.
struct LedgerUpdate {
  struct Move {
    NextOffset from;
    Position to;
  };
  // Every partition that the update touches, even where its position stays.
  std::vector<Move> moves;
  std::vector<Chunk> new_chunks;
  std::vector<ChunkRef> dropped_chunks;
  std::vector<DeadLetter> letters;
  std::vector<LetterRef> dropped_letters;

  // Returns each move's partition and `from`.
  std::vector<Position> StartingPositions() const;
};

// Reads a connector's durable state. It fences nobody and changes nothing. One thread at a time
// uses it.
class LedgerView {
 public:
  // Returns whether to go on.
  using LetterVisitor = absl::FunctionRef<absl::StatusOr<bool>(const DeadLetter&)>;

  virtual ~LedgerView() = default;

  // Returns nothing if no claim has ever succeeded.
  virtual absl::StatusOr<std::optional<LedgerState>> Read() = 0;
  virtual absl::StatusOr<std::vector<ChunkRef>> ListChunks(
      absl::Span<const Partition> partitions) = 0;
  // Leaves out chunks that are gone.
  virtual absl::StatusOr<std::vector<Chunk>> LoadChunks(absl::Span<const ChunkRef> chunks) = 0;
  // Visits the letters in order, starting with `first` or what follows it.
  virtual absl::Status ScanDeadLetters(const LetterRef& first, LetterVisitor visit) = 0;
  virtual absl::StatusOr<int64_t> CountDeadLetters();

  // It is Fenced if anyone has claimed one of the lease's partitions since.
  absl::Status CheckOwner(const Lease& lease);
  // To a worker that has been replaced, its successor's work can look like a reason to stop. This
  // returns such a failure only if the lease is still the newest, and any other status as it is.
  absl::Status UnlessReplaced(const Lease& lease, absl::Status status);
  template <typename T>
  absl::StatusOr<T> UnlessReplaced(const Lease& lease, absl::StatusOr<T> result) {
    RETURN_IF_ERROR(UnlessReplaced(lease, result.status()));
    return result;
  }

  absl::Status ForEachDeadLetter(absl::FunctionRef<absl::Status(const DeadLetter&)> visit);
  // Loads the partitions' chunks, a few at a time.
  absl::Status ForEachChunk(
      absl::Span<const Partition> partitions,
      absl::FunctionRef<absl::Status(const ChunkRef&, std::vector<Delivery>)> visit);
};

// A connector's durable state. One thread at a time uses it.
class Ledger : public LedgerView {
 public:
  // These three change nothing either.

  // Does what ListChunks does, but may miss the newest rather than wait for a writer.
  virtual absl::StatusOr<std::vector<ChunkRef>> GlanceAtChunks(
      absl::Span<const Partition> partitions) {
    return ListChunks(partitions);
  }
  // It is Fenced if the lease is no longer good. On a quiet partition, nothing else would notice a
  // reset, or a failover that lost commits.
  virtual absl::Status Verify(const Lease& lease);

  // Says whether the store is older than any that is tested. It knows that only after another call.
  virtual std::optional<std::string> WarnOfAge() { return std::nullopt; }

  // Takes over the partitions in one atomic step. Once this returns, no earlier lease on any of
  // them can commit, and a frozen owner has not held it up for long.
  virtual absl::StatusOr<Lease> Claim(const ClaimRequest& request) = 0;

  // Stores the update atomically, if the lease's token and each move's `from` are still the stored
  // ones. Otherwise it is Fenced and stores nothing.
  virtual absl::Status Write(const Lease& lease, const LedgerUpdate& update) = 0;

  // Removes all that the ledger holds, so that Read finds nothing and no lease can commit.
  virtual absl::Status Delete() = 0;
};

// The rules that every store shares.

absl::Status CheckFormat(int64_t stored);
absl::Status CheckRecipe(const IdRecipe& stored, const IdRecipe& configured);
// Checks whether `request` may go ahead on a ledger in this state.
absl::Status CheckClaim(const std::optional<LedgerState>& state, const ClaimRequest& request);

}  // namespace oncesink

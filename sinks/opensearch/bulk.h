// One bulk request, and what its answer says of each item.
#pragma once

#include <string>
#include <vector>

#include "sinks/opensearch/entrances.h"
#include "sinks/opensearch/operation.h"

namespace oncesink::opensearch_sink {

// An operation on its way.
struct Item {
  Operation operation;
  size_t record = 0;
  const Entrance* entrance = nullptr;
};

struct ItemOutcome {
  enum class Kind {
    kDone,
    kConflict,  // The document exists, or has a higher version.
    kRefused,   // It can never succeed.
    kLater,
    kFenceGone,
  };

  Kind kind = Kind::kDone;
  std::string problem;
};

struct BulkAnswer {
  enum class Kind {
    kByItem,
    // These two have stored nothing, and a smaller request may succeed.
    kRefused,
    kOverloaded,
  };

  Kind kind = Kind::kByItem;
  std::string problem;
  std::vector<ItemOutcome> items;
};

enum class BulkMode {
  kReal,
  // The server parses each document as ever, and then finds that it lacks a sequence number which
  // no document has. So it tells which it would refuse, and stores none.
  kRehearsal,
};

// Appends the item's one or two lines.
void AppendItem(const Item& item, std::string& out);

// It is ReplyLost if the request may still take effect.
absl::StatusOr<BulkAnswer> SendBulk(Cluster& cluster, absl::Span<const Item* const> items,
                                    BulkMode mode, std::string_view sender);

}  // namespace oncesink::opensearch_sink

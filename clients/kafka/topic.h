#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "base/partition.h"

namespace oncesink {

// A topic, as the brokers describe it.
struct Topic {
  std::string name;
  std::string id;  // Empty where the broker has none.
  int32_t partitions = 0;

  friend bool operator==(const Topic&, const Topic&) = default;
};

using Offsets = std::map<Partition, NextOffset>;

enum class Edge {
  kEarliest,
  kReadable,  // The end, or the start of the first open transaction.
  kEnd,
};

}  // namespace oncesink

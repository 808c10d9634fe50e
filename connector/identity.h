#pragma once

#include <unistd.h>

#include <array>
#include <random>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "base/hash.h"

namespace oncesink {

// Says who a task is.
struct TaskIdentity {
  std::string owner;  // People read it, and no other running task has it.
  std::string seed;   // It was never used before. Tokens, chunk IDs and jitter come from it.
};

inline std::string HostName() {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  return host.data();
}

// Returns an identity such as "host:4711/task-0/9f3a52c1". The random part tells apart containers
// that share a host name and a process ID.
inline TaskIdentity NewIdentity(std::string_view role) {
  std::random_device random;
  const std::string seed = absl::StrCat(random(), ".", random(), ".", random(), ".", random());
  return {absl::StrCat(HostName(), ":", getpid(), "/", role, "/", ShortHash(seed).substr(0, 8)),
          seed};
}

}  // namespace oncesink

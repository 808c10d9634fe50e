#pragma once

#include <unistd.h>

#include <array>
#include <random>
#include <string_view>

#include "base/hash.h"
#include "connector/task/committer.h"

namespace oncesink {

inline std::string HostName() {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  return host.data();
}

// An identity such as "host:4711/task-0/9f3a52c1". The random part tells apart containers that
// share a host name and a process ID.
inline TaskIdentity NewIdentity(std::string_view role) {
  std::random_device random;
  const std::string seed = absl::StrCat(random(), ".", random(), ".", random(), ".", random());
  return {absl::StrCat(HostName(), ":", getpid(), "/", role, "/", ShortHash(seed).substr(0, 8)),
          seed};
}

}  // namespace oncesink

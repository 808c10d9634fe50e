#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/time/time.h"
#include "base/status.h"
#include "clients/tls.h"
#include "config/options.h"

namespace oncesink::redis {

// Where one server listens.
struct Node {
  std::string host;
  int port = 0;

  friend auto operator<=>(const Node&, const Node&) = default;
  template <typename Out>
  friend void AbslStringify(Out& out, const Node& node) {
    out.Append(absl::StrCat(node.host, ":", node.port));
  }
};

// The Sentinels that know the primary. With no addresses there are none.
struct SentinelSettings {
  std::string master;
  std::vector<Node> addresses;
  std::optional<config::Deferred> user;
  std::optional<config::Deferred> password;
};

// How to reach a Redis server, or the nodes of a cluster.
struct Settings {
  // Returns the URLs. The first gives the login for all.
  absl::StatusOr<std::vector<std::string>> Urls() const;
  absl::StatusOr<std::vector<Node>> Nodes() const;
  bool uses_tls() const;

  config::Deferred url;  // Several are joined by commas.
  std::optional<config::Deferred> user;
  std::optional<config::Deferred> password;
  TlsFiles tls;
  absl::Duration timeout = absl::Seconds(10);
  SentinelSettings sentinel;
  bool is_cluster = false;
};

void DeclareSettings(config::Options& options, Settings& settings);
void CheckSettings(const config::Options& options, Settings& settings);

// The parts of a Redis URL.
struct Address {
  // Reads redis://[[user]:password@]host[:port][/database], or the same with rediss://. An error
  // never repeats it.
  static absl::StatusOr<Address> Parse(std::string_view url);
  // Does the same, but the host may be left out.
  static absl::StatusOr<Address> ParseLogin(std::string_view url);

  bool tls = false;
  std::string user;
  std::string password;
  std::string host;
  int port = 6379;
  int database = 0;
};

}  // namespace oncesink::redis

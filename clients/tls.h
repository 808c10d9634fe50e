#pragma once

#include <string>

#include "config/options.h"

namespace oncesink {

// Paths of PEM files. An empty one is not set.
struct TlsFiles {
  std::string ca;
  std::string certificate;
  std::string key;

  friend bool operator==(const TlsFiles&, const TlsFiles&) = default;
};

void DeclareTls(config::Options& options, TlsFiles& tls);
void CheckTls(const config::Options& options, const TlsFiles& tls);

}  // namespace oncesink

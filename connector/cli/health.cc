// A probe for containers, whose image has no HTTP client but this program.

#include "absl/strings/str_format.h"
#include "clients/http/transport.h"
#include "connector/cli/commands.h"

namespace oncesink::cli {

absl::Status AskProbe(const WorkerConfig& config, bool readiness) {
  if (!config.api) {
    absl::PrintF("the file has no api, so there is nothing to ask\n");
    return absl::OkStatus();
  }
  const auto& [host, port] = config.api->listen;
  if (port == 0) return BadData("api.listen has port 0, so the worker's port is not known");
  const std::string own = host == "0.0.0.0"    ? "127.0.0.1"
                          : host == "::"       ? "[::1]"
                          : host.contains(':') ? "[" + host + "]"
                                               : host;
  const TlsFiles& tls = config.api->tls;
  // The certificate is for the name that others use, and nothing secret is sent.
  http::Settings settings = {.timeout = absl::Seconds(3), .verifies_tls = false, .proxy = ""};
  if (!tls.ca.empty()) settings.tls = {.certificate = tls.certificate, .key = tls.key};
  const std::string url = absl::StrCat(tls.certificate.empty() ? "http://" : "https://", own, ":",
                                       port, readiness ? "/readyz" : "/healthz");
  ASSIGN_OR_RETURN(const http::Response answer,
                   http::Exchange(*http::MakeCurlTransport(),
                                  {.settings = &settings, .method = "GET", .url = url}));
  if (answer.status != 200) return Unavailable(url, ": ", answer.Describe());
  absl::PrintF("ok\n");
  return absl::OkStatus();
}

}  // namespace oncesink::cli

// A probe for containers, whose image has no HTTP client but this program.

#include "absl/strings/str_format.h"
#include "base/secrets.h"
#include "clients/http/transport.h"
#include "connector/cli/commands.h"

namespace oncesink::cli {
namespace {

// The rest of the file, and the token, may need variables that only the worker has.
absl::StatusOr<std::optional<api::Config>> ReadApi(const std::string& path) {
  ASSIGN_OR_RETURN(const std::string text, config::ReadSmallFile(path));
  ASSIGN_OR_RETURN(config::Node file, config::ParseJson(text));
  std::erase_if(file.children, [](const config::Node& member) {
    return member.key != "api" && !member.key.starts_with("api.");
  });
  for (config::Node& member : file.children) {
    if (member.key == "api.token") member.text = kMask;
    std::erase_if(member.children, [](const config::Node& inner) { return inner.key == "token"; });
  }

  config::Type<api::Config> type = config::ObjectOf<api::Config>("object", api::DeclareConfig);
  type.shape.open = true;
  std::optional<api::Config> api;
  config::Options options;
  options.Add("api", api, type, config::Unset(), "");
  config::Problems problems;
  if (!options.Parse({file, "", problems})) return BadData(problems.front());
  return api;
}

}  // namespace

absl::Status AskProbe(const std::string& path, bool readiness) {
  ASSIGN_OR_RETURN(const std::optional<api::Config> api, ReadApi(path));
  if (!api) {
    absl::PrintF("the file has no api, so there is nothing to ask\n");
    return absl::OkStatus();
  }
  const auto& [host, port] = api->listen;
  if (port == 0) return BadData("api.listen has port 0, so the worker's port is not known");
  const std::string own = host == "0.0.0.0"    ? "127.0.0.1"
                          : host == "::"       ? "[::1]"
                          : host.contains(':') ? "[" + host + "]"
                                               : host;
  const TlsFiles& tls = api->tls;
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

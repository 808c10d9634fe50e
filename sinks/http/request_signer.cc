#include "sinks/http/request_signer.h"

#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "sinks/http/signature.h"

namespace oncesink::http_sink {
namespace {

constexpr absl::Duration kRefreshAfter = absl::Seconds(5);

std::string_view ContentType(const Route& route) {
  constexpr std::array kTypes = {"application/json", "application/x-www-form-urlencoded",
                                 "text/plain; charset=utf-8", "application/xml; charset=utf-8"};
  if (route.body_format == BodyFormat::kJson && route.sends_lines()) return "application/x-ndjson";
  return kTypes.at(std::to_underlying(route.body_format));
}

}  // namespace

void RequestSigner::Refresh(absl::Duration now) {
  if (now < refresh_at_) return;
  refresh_at_ = now + kRefreshAfter;
  for (const auto& [name, header] : route_.headers) {
    if (header.text.has_holes()) continue;
    const absl::StatusOr<std::string> read = header.fixed.Get();
    const bool is_good = read.ok() && http::IsHeaderText(absl::StripAsciiWhitespace(*read));
    if (!is_good && headers_.contains(name)) continue;
    std::string value;
    if (is_good) {
      value = absl::StripAsciiWhitespace(*read);
    } else {
      header.text.Render({}, value).IgnoreError();
    }
    // This is how libcurl is told to send an empty value.
    headers_[name] = value.empty() ? name + ";" : absl::StrCat(name, ": ", value);
  }
  signing_keys_.resize(route_.signing.secrets.size());
  for (size_t i = 0; i < signing_keys_.size(); ++i)
    signing_keys_[i] =
        SigningKey(route_.signing.style, route_.signing.secrets[i].Get().value_or(""))
            .value_or(signing_keys_[i]);
}

http::Request RequestSigner::Complete(Message message, const std::string& authorization,
                                      absl::Time now) const {
  std::vector<std::string>& headers = message.headers;
  headers.reserve(headers.size() + headers_.size() + 3);
  for (const auto& [name, line] : headers_) headers.push_back(line);
  if (message.body && !route_.has_header("Content-Type"))
    headers.push_back(absl::StrCat("Content-Type: ", ContentType(route_)));
  if (!authorization.empty()) headers.push_back(authorization);
  if (!signing_keys_.empty())
    Sign(route_.signing, signing_keys_, message.key, now,
         message.body ? std::string_view(*message.body) : "", headers);
  if (route_.quotes_key)
    message.key = absl::StrCat(
        "\"", absl::StrReplaceAll(message.key, {{"\\", "\\\\"}, {"\"", "\\\""}}), "\"");
  headers.push_back(absl::StrCat(route_.key_header, ": ", message.key));
  return {&route_.settings, std::move(message.method), std::move(message.url), std::move(headers),
          std::move(message.body)};
}

}  // namespace oncesink::http_sink

#include "clients/url.h"

namespace oncesink {

absl::StatusOr<ParsedUrl> ParsedUrl::Of(std::string_view text, unsigned flags) {
  ParsedUrl url;
  const CURLUcode code =
      curl_url_set(url.url_.get(), CURLUPART_URL, std::string(text).c_str(), flags);
  if (code != CURLUE_OK) return BadData(curl_url_strerror(code));
  return url;
}

std::string ParsedUrl::Part(CURLUPart part, unsigned flags) const {
  char* raw = nullptr;
  curl_url_get(url_.get(), part, &raw, flags);
  const Owned<char, curl_free> owner(raw);
  return raw != nullptr ? raw : "";
}

std::string PercentDecoded(std::string_view text) {
  // libcurl takes a length of 0 to mean that the text ends with a NUL.
  if (text.empty()) return "";
  int size = 0;
  const Owned<char, curl_free> decoded(
      curl_easy_unescape(nullptr, text.data(), static_cast<int>(text.size()), &size));
  return {decoded.get(), static_cast<size_t>(size)};
}

}  // namespace oncesink

#pragma once

#include <string>
#include <string_view>

#include "base/owned.h"
#include "base/status.h"
#include "curl/curl.h"

namespace oncesink {

// A URL as libcurl parses it. The flags are libcurl's CURLU_ ones.
class ParsedUrl {
 public:
  // A failure is bad data, and never repeats the text.
  static absl::StatusOr<ParsedUrl> Of(std::string_view text, unsigned flags);

  // Returns an empty string for a part that the URL lacks.
  std::string Part(CURLUPart part, unsigned flags = 0) const;

 private:
  Owned<CURLU, curl_url_cleanup> url_{curl_url()};
};

// A '%' that starts no escape stays as it is.
std::string PercentDecoded(std::string_view text);

}  // namespace oncesink

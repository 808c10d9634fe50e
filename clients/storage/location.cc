#include "clients/storage/location.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/text.h"

namespace oncesink::storage {

absl::StatusOr<Location> Location::Parse(std::string_view text) {
  if (text.contains('\0')) return BadData("a location must hold no NUL");
  if (absl::ConsumePrefix(&text, "file:") && text.starts_with("///")) text.remove_prefix(2);
  if (text.starts_with('/') && !text.starts_with("//")) return Location{"", std::string(text)};
  const std::pair<std::string_view, std::string_view> parts =
      absl::StrSplit(text, absl::MaxSplits("://", 1));
  const std::string scheme = absl::AsciiStrToLower(parts.first);
  if (scheme != "s3" && scheme != "s3a" && scheme != "s3n")
    return BadData(Quoted(parts.first),
                   " is neither S3 nor a folder; use s3://bucket/key or /path");
  const std::pair<std::string, std::string> place =
      absl::StrSplit(parts.second, absl::MaxSplits('/', 1));
  // A bucket's name may become a part of the host.
  const auto is_allowed = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("._-").contains(c);
  };
  if (place.first.empty() || !std::ranges::all_of(place.first, is_allowed))
    return BadData("a bucket's name is made of letters, digits, '.', '_' and '-'");
  return Location{place.first, place.second};
}

std::string_view WithoutEndSlash(std::string_view location) {
  while (location.size() > 1 && location.ends_with('/')) location.remove_suffix(1);
  return location;
}

}  // namespace oncesink::storage

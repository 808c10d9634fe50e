#include "config/url_exposure.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "re2/re2.h"

namespace oncesink::config {
namespace {

using Parts = std::vector<HiddenPart>;

constexpr size_t kNone = std::string_view::npos;

// One so long, and with a digit, can be masked in every message without garbling any.
HiddenPart PieceOfUrl(std::string_view piece) {
  constexpr size_t kShortestUnmistakable = 16;
  const bool is_unmistakable =
      piece.size() >= kShortestUnmistakable && std::ranges::any_of(piece, absl::ascii_isdigit);
  return {piece, is_unmistakable ? Visibility::kSecret : Visibility::kHidden};
}

// Returns what follows the login.
std::string_view HideLogin(std::string_view url, const UrlRules& rules, Parts& parts) {
  size_t end = url.find_first_of("/?#");
  // A database's password is often written with its '/' or '?' unencoded.
  if (rules.path_names_database) end = url.find('?', url.find_first_of("@/"));
  if (rules.login_takes_anything) end = kNone;
  const size_t at = url.substr(0, end).rfind('@');
  if (at == kNone) return url;
  const std::string_view login = url.substr(0, at);
  const size_t colon = login.find(':');
  if (colon != kNone && colon + 1 < login.size()) {
    parts.push_back({login.substr(colon + 1), Visibility::kSecret});
  } else if (!rules.lone_login_is_user) {
    parts.push_back({login.substr(0, colon), Visibility::kSecret});
  }
  return url.substr(at + 1);
}

void HideQuery(std::string_view query, const UrlRules& rules, Parts& parts) {
  static constexpr LazyRE2 kNamed = {R"((?s)([\w.%\[\]\x01-]+)=([^=].*))"};
  for (const std::string_view parameter : absl::StrSplit(query, '&', absl::SkipEmpty())) {
    std::string_view name;
    std::string_view value;
    if (!RE2::FullMatch(parameter, *kNamed, &name, &value)) {
      parts.push_back(PieceOfUrl(parameter));
    } else if (rules.parameter == nullptr) {
      parts.push_back(PieceOfUrl(value));
    } else if (const Visibility visibility = rules.parameter(name);
               visibility != Visibility::kPlain) {
      parts.push_back({value, visibility});
    }
  }
}

void HideInOne(std::string_view url, const UrlRules& rules, Parts& parts) {
  static constexpr LazyRE2 kScheme = {R"((?:jdbc:)?[A-Za-z\x01][A-Za-z0-9+.\x01-]*://)"};
  static constexpr LazyRE2 kHosts = {
      R"((?:(?:[\pL\w.%\x01-]+|\[[\w:.%]+\])(?::[0-9\x01]+)?(?:, *|$))*)"};
  static constexpr LazyRE2 kDatabase = {R"([\pL\w./%\x01-]*)"};
  url = absl::StripAsciiWhitespace(url);
  RE2::Consume(&url, *kScheme);
  url = HideLogin(url, rules, parts);
  const std::string_view hosts = url.substr(0, url.find_first_of("/?"));
  if (!RE2::FullMatch(hosts, *kHosts)) return parts.push_back({url});
  url.remove_prefix(hosts.size());
  const std::string_view path = url.substr(0, url.find('?'));
  if (!rules.path_names_database || !RE2::FullMatch(path, *kDatabase)) {
    for (const std::string_view step : absl::StrSplit(path, '/', absl::SkipEmpty()))
      parts.push_back(PieceOfUrl(step));
  }
  if (path.size() < url.size()) HideQuery(url.substr(path.size() + 1), rules, parts);
}

}  // namespace

std::vector<HiddenPart> HiddenInUrl(std::string_view text, const UrlRules& rules) {
  static constexpr LazyRE2 kBeforeNext = {R"((?is)(https?://[^?]*?),\s*https?://)"};
  Parts parts;
  text = absl::StripAsciiWhitespace(text);
  for (std::string_view rest = text, url; RE2::Consume(&rest, *kBeforeNext, &url); rest = text) {
    HideInOne(url, rules, parts);
    text = absl::StripLeadingAsciiWhitespace(text.substr(url.size() + 1));
  }
  HideInOne(text, rules, parts);
  return parts;
}

Exposure UrlExposure(UrlRules rules) {
  return {.visibility = Visibility::kHidden,
          .is_address = true,
          .find_hidden = [rules](std::string_view text) { return HiddenInUrl(text, rules); }};
}

}  // namespace oncesink::config

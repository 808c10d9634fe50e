// Which parts of a server's address are shown.
#pragma once

#include <string_view>
#include <vector>

#include "config/exposure.h"

namespace oncesink::config {

// By default only the scheme, user, host, port and the parameters' names are shown, since a
// webhook's path or query is its password.
struct UrlRules {
  bool path_names_database = false;
  bool lone_login_is_user = false;    // As in "me@host". Otherwise that is a password or a token.
  bool login_takes_anything = false;  // Up to the last '@', with no percent-encoding.
  Visibility (*parameter)(std::string_view name) = nullptr;
};

// Returns the hidden parts of one URL, or of several with commas between them. What is not
// understood is hidden.
std::vector<HiddenPart> HiddenInUrl(std::string_view text, const UrlRules& rules);

// Returns the exposure of an address that is shown by those rules.
Exposure UrlExposure(UrlRules rules = {});

}  // namespace oncesink::config

#pragma once

#include <string>
#include <string_view>

namespace oncesink {

// For a secret that has no name to stand in for it.
inline constexpr std::string_view kMask = "[secret]";

// From now on Redact shows `mask` in place of `secret`. All functions are thread-safe.
void RememberSecret(std::string_view secret, std::string_view mask);

// For one that has expired.
void ForgetSecret(std::string_view secret);

// The last line of defence: libraries and servers echo what they were given.
std::string Redact(std::string_view text);

}  // namespace oncesink

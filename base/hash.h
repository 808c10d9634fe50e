#pragma once

#include <array>
#include <string>
#include <string_view>

namespace oncesink {

// Returns XXH3-128 in its canonical, big-endian form, which is the same on every build and machine.
std::array<char, 16> StableHash(std::string_view bytes);

// Returns its first 64 bits, in hexadecimal.
std::string ShortHash(std::string_view bytes);

}  // namespace oncesink

// Which of a cluster's slots a key belongs to.
#pragma once

#include <cstdint>
#include <string_view>

namespace oncesink::redis {

using Slot = uint16_t;
inline constexpr size_t kSlots = 16384;

Slot SlotOf(std::string_view key);

// Returns the smallest number that, in braces, puts a key into the slot.
std::string_view TagFor(Slot slot);

}  // namespace oncesink::redis

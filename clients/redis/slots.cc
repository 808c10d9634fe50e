#include "clients/redis/slots.h"

#include <array>
#include <string>
#include <vector>

#include "absl/base/no_destructor.h"

namespace oncesink::redis {
namespace {

// Redis uses the CRC-16 of XMODEM.
constexpr std::array<uint16_t, 256> kCrcOfByte = [] {
  std::array<uint16_t, 256> table{};
  for (unsigned byte = 0; byte < table.size(); ++byte) {
    unsigned crc = byte << 8;
    for (int bit = 0; bit < 8; ++bit) crc = (crc << 1) ^ ((crc & 0x8000) != 0 ? 0x1021 : 0);
    table[byte] = static_cast<uint16_t>(crc);
  }
  return table;
}();

std::vector<std::string> FindTags() {
  std::vector<std::string> tags(kSlots);
  for (size_t number = 0, found = 0; found < kSlots; ++number) {
    std::string tag = std::to_string(number);
    std::string& known = tags[SlotOf(tag)];
    if (!known.empty()) continue;
    known = std::move(tag);
    ++found;
  }
  return tags;
}

}  // namespace

Slot SlotOf(std::string_view key) {
  if (const size_t open = key.find('{'); open != std::string_view::npos) {
    const size_t close = key.find('}', open);
    if (close != std::string_view::npos && close > open + 1)
      key = key.substr(open + 1, close - open - 1);
  }
  uint16_t crc = 0;
  for (const char byte : key)
    crc = static_cast<uint16_t>(crc << 8) ^ kCrcOfByte[(crc >> 8) ^ static_cast<uint8_t>(byte)];
  return crc % kSlots;
}

std::string_view TagFor(Slot slot) {
  static const absl::NoDestructor<std::vector<std::string>> tags(FindTags());
  return (*tags)[slot];
}

}  // namespace oncesink::redis

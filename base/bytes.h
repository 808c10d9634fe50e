#pragma once

#include <bit>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

namespace oncesink {

template <std::integral Int>
void AppendBigEndian(Int number, std::string& out) {
  if constexpr (std::endian::native == std::endian::little) number = std::byteswap(number);
  out.append(reinterpret_cast<const char*>(&number), sizeof number);
}

template <std::integral Int>
void StoreBigEndian(Int number, char* to) {
  if constexpr (std::endian::native == std::endian::little) number = std::byteswap(number);
  std::memcpy(to, &number, sizeof number);
}

template <std::integral Int>
Int LoadBigEndian(const char* from) {
  Int number;
  std::memcpy(&number, from, sizeof number);
  return std::endian::native == std::endian::little ? std::byteswap(number) : number;
}

// Appends seven bits a byte, the lowest first.
inline void AppendVarint(uint64_t number, std::string& out) {
  for (; number >= 0x80; number >>= 7) out += static_cast<char>(number | 0x80);
  out += static_cast<char>(number);
}

// Zigzag coding keeps small negative numbers short.
inline void AppendSignedVarint(int64_t number, std::string& out) {
  AppendVarint((static_cast<uint64_t>(number) << 1) ^ static_cast<uint64_t>(number >> 63), out);
}

inline void AppendSized(std::string_view bytes, std::string& out) {
  AppendVarint(bytes.size(), out);
  out.append(bytes);
}

// Reads what the functions above wrote. Past the end it yields zeros and stays failed, so that a
// caller checks once.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

  bool ok() const { return ok_; }
  bool has_more() const { return ok_ && !rest_.empty(); }
  void Fail() { ok_ = false; }

  std::string_view Take(uint64_t size) {
    ok_ = ok_ && size <= rest_.size();
    if (!ok_) return "";
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  uint64_t Varint() {
    uint64_t number = 0;
    for (int shift = 0; shift < 64 && has_more(); shift += 7) {
      const auto byte = static_cast<uint8_t>(Take(1)[0]);
      number |= static_cast<uint64_t>(byte & 0x7F) << shift;
      if (byte < 0x80) return number;
    }
    ok_ = false;
    return 0;
  }

  int64_t SignedVarint() {
    const uint64_t coded = Varint();
    return static_cast<int64_t>((coded >> 1) ^ -(coded & 1));
  }

  std::string_view Rest() { return Take(rest_.size()); }
  std::string_view Sized() { return Take(Varint()); }

 private:
  std::string_view rest_;
  bool ok_ = true;
};

}  // namespace oncesink

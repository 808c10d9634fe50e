#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace oncesink {

// Why a connector has stopped. It is the metadata of the group's offsets, so it can be left while
// the sink is down, and the next run's offsets replace it.
struct StopNote {
  static constexpr std::string_view kPrefix = "oncesink stopped at ";

  static std::optional<StopNote> Unpack(std::string_view text) {
    StopNote note;
    if (!absl::ConsumePrefix(&text, kPrefix)) return std::nullopt;
    const size_t end = text.find(": ");
    if (end == std::string_view::npos || !absl::SimpleAtoi(text.substr(0, end), &note.at_ms))
      return std::nullopt;
    note.reason = text.substr(end + 2);
    return note;
  }
  std::string Pack() const { return absl::StrCat(kPrefix, at_ms, ": ", reason); }

  int64_t at_ms = 0;
  std::string reason;
};

}  // namespace oncesink

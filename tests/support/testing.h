// What nearly every test needs.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/arena.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "record/decoder.h"
#include "record/selector.h"

namespace oncesink {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;
using ::testing::UnorderedElementsAre;

// The packaged Abseil lacks its own status matchers.
inline absl::Status StatusOf(const absl::Status& status) { return status; }
template <typename T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

MATCHER(IsOk, "") { return StatusOf(arg).ok(); }
MATCHER_P(IsOkAndHolds, inner, "") {
  return arg.ok() && testing::ExplainMatchResult(inner, *arg, result_listener);
}
MATCHER_P(FailsWith, text, "") {
  return !StatusOf(arg).ok() && StatusOf(arg).message().contains(text);
}

// Makes decoded records, which last as long as it does.
class Records {
 public:
  // The value stays absent if it is not JSON.
  Record Make(std::optional<std::string_view> value,
              std::optional<std::string_view> key = std::nullopt) {
    const auto keep = [this](std::string_view bytes) { return arena_.Copy(bytes); };
    Record record = {.partition = &partition_,
                     .key_bytes = key.transform(keep),
                     .value_bytes = value.transform(keep)};
    decoder_.Decode(record, arena_).IgnoreError();
    return record;
  }

 private:
  Partition partition_ = {"shop.public.orders", 3};
  Arena arena_;
  Decoder decoder_{{}};
};

inline Selector Select(std::string_view text) { return Selector::Parse(text).value(); }

}  // namespace oncesink

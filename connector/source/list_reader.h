#pragma once

#include <algorithm>
#include <vector>

#include "connector/source/source.h"

namespace oncesink {

// Reads records that are at hand as if they were one partition.
class ListReader final : public Reader {
 public:
  // The records are in order, and nothing else lies before `end`. Their bytes stay the caller's.
  void Assign(std::vector<Record> records, NextOffset end) {
    records_ = std::move(records);
    end_ = end;
    is_done_ = true;
  }

  absl::Status Start(absl::Span<const Position> from) override {
    is_done_ = from.empty();
    if (is_done_) return absl::OkStatus();
    const auto place = [](const Record& record) { return Before(record.offset); };
    next_ = std::ranges::lower_bound(records_, from[0].next, {}, place) - records_.begin();
    return absl::OkStatus();
  }

  absl::Status Next(Event& event) override {
    if (is_done_) {
      event = {};
    } else if (next_ < records_.size()) {
      event = {.kind = Event::Kind::kRecord, .record = records_[next_++]};
    } else {
      event = {.kind = Event::Kind::kCaughtUp, .next = end_};
      is_done_ = true;
    }
    return absl::OkStatus();
  }

  void Idle() override {}

 private:
  std::vector<Record> records_;
  NextOffset end_{};
  size_t next_ = 0;
  bool is_done_ = true;
};

}  // namespace oncesink

#pragma once

#include <vector>

#include "connector/source/source.h"

namespace oncesink {

// Reads each partition only up to a given end.
class RangeReader final : public Reader {
 public:
  // The ends are by slot.
  RangeReader(Reader& inner, std::vector<NextOffset> ends)
      : inner_(inner), ends_(std::move(ends)) {}

  absl::Status Start(absl::Span<const Position> from) override;
  absl::Status Next(Event& event) override;
  void Idle() override { inner_.Idle(); }

  bool is_done() const { return unfinished_ == 0; }
  // Returns how many offsets are yet to be read.
  int64_t offsets_left() const;

 private:
  absl::Status StartUnfinished();

  Reader& inner_;
  const std::vector<NextOffset> ends_;
  std::vector<Position> at_;
  std::vector<uint32_t> slots_;  // They are by the inner reader's.
  size_t unfinished_ = 0;
  int64_t passed_over_ = 0;
};

}  // namespace oncesink

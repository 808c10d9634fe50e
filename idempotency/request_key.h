#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "idempotency/ledger/position.h"

namespace oncesink {

// The idempotency key of a request. Its derivation is a stored format: see docs/ledger.md.
class RequestKey {
 public:
  // Takes the request's records, which are all of one partition, in order.
  class Builder {
   public:
    Builder(std::string_view ledger_name, const Position& position);
    // The epoch tells a record from the one that had its offset before the log was cut back.
    void Add(Offset offset, int32_t leader_epoch, uint32_t attempt);
    RequestKey Finish() const;

   private:
    std::string canonical_;
  };

  // It is shaped as a random UUID, since some receivers take nothing else.
  std::string text() const;
  uint64_t number() const;

 private:
  std::array<char, 16> bytes_{};
};

}  // namespace oncesink

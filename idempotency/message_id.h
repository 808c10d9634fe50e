#pragma once

#include <expected>
#include <string>
#include <vector>

#include "idempotency/fingerprint.h"
#include "record/selector.h"

namespace oncesink {

// Finds a record's ID. Used by one thread at a time.
class MessageId {
 public:
  explicit MessageId(std::vector<Selector> parts) : parts_(std::move(parts)) {}

  // The ID's fingerprint, or why the record has no ID.
  std::expected<Fingerprint, std::string> Of(const Record& record);

  // Tells one recipe from another, for the ledger.
  std::string RecipeHash() const;

 private:
  std::vector<Selector> parts_;
  std::string canonical_;
};

}  // namespace oncesink

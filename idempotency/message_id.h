#pragma once

#include <expected>
#include <optional>
#include <string>
#include <vector>

#include "idempotency/fingerprint.h"
#include "record/selector.h"

namespace oncesink {

// Returns the fingerprint that a record has whose ID has these parts.
Fingerprint FingerprintOfParts(absl::Span<const Value> parts, bool is_tombstone);

// Finds a record's ID. One thread at a time uses it.
class MessageId {
 public:
  explicit MessageId(std::vector<Selector> parts) : parts_(std::move(parts)) {}

  // Returns the ID's fingerprint, or why the record has no ID.
  std::expected<Fingerprint, std::string> Of(const Record& record);

  // Returns the same for a tombstone as for a write, and nothing if the record has none.
  std::optional<Fingerprint> SubjectOf(const Record& record);

  // Tells one recipe from another, for the ledger. Of the strings that are parsed as JSON, those
  // count that can change an ID.
  std::string RecipeHash(absl::Span<const Selector> json_fields = {}) const;

 private:
  // Fills canonical_. Returns the part that is blank, if one is.
  const Selector* Gather(const Record& record);

  std::vector<Selector> parts_;
  std::string canonical_;
};

}  // namespace oncesink

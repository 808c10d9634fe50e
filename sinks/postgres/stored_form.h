// Postgres keeps a value in a form of its own: 1.5 in a numeric(4,2) is 1.50, and jsonb sorts its
// keys. To compare what was sent with what is stored, both are brought to one form.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "clients/postgres/snapshot.h"
#include "sinks/postgres/catalog.h"

namespace oncesink::postgres_sink {

// Returns whether only the server knows the stored form of the type's values. That is their text.
bool NeedsServerForm(const SqlType& type);

// Returns SQL that selects the value in the form that Comparable takes.
std::string SelectStored(std::string_view value, const SqlType& type);

// Takes a value in the binary form, or in the server's. The result may point into `scratch`.
std::string_view Comparable(std::string_view bytes, const SqlType& type, std::string& scratch);

// Returns bytes that sort as the values do, or nothing if only the server knows their order.
std::optional<std::string> AsVersion(std::string_view bytes, const SqlType& type);

// Has the server spell many values at once. One thread at a time uses it.
class ServerForms {
 public:
  explicit ServerForms(postgres::Snapshot& snapshot) : snapshot_(snapshot) {}

  // `sent` is what the codec has made. It must last until Clear, and so must the column.
  void Want(const Column& column, std::string_view sent) { forms_[&column].try_emplace(sent); }
  absl::Status Ask();
  // Returns nothing if the server refuses the value.
  const std::optional<std::string>& Find(const Column& column, std::string_view sent) const {
    return forms_.at(&column).at(sent);
  }
  void Clear() { forms_.clear(); }

 private:
  using Forms = absl::flat_hash_map<std::string_view, std::optional<std::string>>;

  absl::Status AskAbout(const Column& column, absl::Span<Forms::value_type* const> values);

  postgres::Snapshot& snapshot_;
  std::map<const Column*, Forms> forms_;
};

}  // namespace oncesink::postgres_sink

// The part of a first config that lays a topic's fields over a Postgres table.
#pragma once

#include <optional>

#include "clients/postgres/settings.h"
#include "connector/init/draft_file.h"
#include "connector/init/topic_facts.h"
#include "sinks/postgres/catalog.h"
#include "sinks/table/new_columns.h"

namespace oncesink::init {

class PostgresDraft {
 public:
  // Looks for a table of one of these names. If there is none, the first is to be made.
  static absl::StatusOr<PostgresDraft> Find(const postgres::Settings& server,
                                            const std::vector<std::string>& names);

  // `id` is the field that identifies a message, and may be null. Returns whether it is the table's
  // whole key.
  bool Fill(const TopicFacts& facts, const FieldFacts* id, DraftFile& file);

  // Returns the field that fills the table's whole key, or null.
  const FieldFacts* key_field() const { return key_field_; }
  bool must_create() const { return !table_; }
  // Gives the records of a sample, as the file's steps leave them, to `observe`.
  using Sample = absl::FunctionRef<absl::Status(absl::FunctionRef<void(const Record&)> observe)>;
  absl::Status CommentOnNewTable(Sample sample, DraftFile& file) const;

 private:
  std::string ColumnFor(std::string_view field) const;
  std::string SelectorAfterSteps(const FieldFacts& field) const;
  bool NeedsSnakeCase(const TopicFacts& facts) const;
  bool FillExisting(const TopicFacts& facts, const FieldFacts* id, DraftFile& file);

  table::TableName name_;
  std::string default_schema_;
  std::optional<postgres_sink::Table> table_;
  bool is_snake_ = false;
  std::vector<std::string> new_key_;
  const FieldFacts* key_field_ = nullptr;
};

}  // namespace oncesink::init

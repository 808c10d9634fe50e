#include "sinks/table/table_name.h"

#include <vector>

#include "absl/strings/ascii.h"

namespace oncesink::table {

std::string TableName::shown() const { return schema.empty() ? name : schema + "." + name; }

absl::StatusOr<TableTemplate> TableTemplate::Parse(std::string_view text, const StoreRules& store) {
  ASSIGN_OR_RETURN(const Template whole, Template::Parse(absl::StripAsciiWhitespace(text)));
  std::vector<std::vector<Template::Part>> pieces = {{{}}};
  bool quoted = false;
  for (const Template::Part& part : whole.parts()) {
    for (size_t i = 0; i < part.text.size(); ++i) {
      const char c = part.text[i];
      if (c == '.' && !quoted) {
        pieces.push_back({{}});
      } else if (c != '"') {
        pieces.back().back().text += c;
      } else if (quoted && part.text[i + 1] == '"') {
        pieces.back().back().text += part.text[++i];
      } else {
        quoted = !quoted;
      }
    }
    if (!part.hole) continue;
    pieces.back().back().hole = part.hole;
    pieces.back().emplace_back();
  }
  if (quoted) return BadData("a double quote is not closed");
  if (pieces.size() > 2)
    return BadData("write table or schema.table; a name with a dot goes in double quotes");
  for (const std::vector<Template::Part>& piece : pieces) {
    if (!piece[0].hole) RETURN_IF_ERROR(store.check_name(piece[0].text));
  }

  TableTemplate table;
  table.store_ = &store;
  table.name_ = Template(pieces.back());
  if (pieces.size() == 2) table.schema_ = Template(pieces.front());
  if (!table.schema_.depends_only_on_topic())
    return BadData("the schema may come from the topic, but not from a record's content");
  return table;
}

absl::StatusOr<TableName> TableTemplate::Render(const Record& record) const {
  if (record.is_tombstone() && record.value.is_nullish() && !record.deleted_row().is_nullish()) {
    Record with_row = record;
    with_row.value = record.deleted_row();
    return Render(with_row);
  }
  if (schema_.has_holes() && record.shaping != nullptr && record.shaping->topic_is_from_content)
    return BadData("the schema may not come from a topic that is named by a record's content");
  if (record.is_tombstone()) RETURN_IF_ERROR(name_.CheckFindsDeleted(record));
  TableName table;
  RETURN_IF_ERROR(schema_.Render(record, table.schema));
  RETURN_IF_ERROR(name_.Render(record, table.name));
  if (schema_.has_holes()) RETURN_IF_ERROR(store_->check_name(table.schema));
  RETURN_IF_ERROR(store_->check_name(table.name));
  return table;
}

}  // namespace oncesink::table

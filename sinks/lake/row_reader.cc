#include "sinks/lake/row_reader.h"

#include <deque>

#include "base/text.h"
#include "clients/parquet/loader.h"
#include "sinks/lake/cell.h"
#include "sinks/lake/rows.h"

namespace oncesink::lake {
namespace {

// A smaller file costs less to fetch whole than column by column.
constexpr int64_t kLargestFetchedWhole = 8 << 20;

absl::Status LevelsDisagree() { return NeedsOperator("its columns do not fit together"); }

// Puts rows together from their leaves' levels.
class RowAssembler {
 public:
  RowAssembler(parquet::Reader& file, const NameField& name) : file_(file) {
    size_t next_leaf = 0;
    root_ = Plan(file.schema(), name, -1, next_leaf);
  }

  absl::Status ReadAll(VisitValue visit) {
    while (!sources_.empty()) {
      ASSIGN_OR_RETURN(const bool has_more, Fill(sources_.front()));
      if (!has_more) break;
      arena_.Clear();
      make_.emplace(arena_, json_);
      ASSIGN_OR_RETURN(const Value row, Read(root_, 0, 0));
      RETURN_IF_ERROR(visit(row));
    }
    return absl::OkStatus();
  }

 private:
  // One leaf that is read.
  struct Source {
    size_t leaf = 0;
    const Field* field = nullptr;
    Column column;
    std::optional<CellCursor> cells;
    size_t next = 0;  // It is a place among the levels.
  };
  // A field that is wanted. Its leaves are the sources from `first` up to `end`.
  struct Node {
    const Field* field = nullptr;
    std::string_view name;
    size_t first = 0;
    size_t end = 0;
    std::vector<Node> parts;
  };

  static size_t CountStored(const Field& field) {
    size_t count = field.is_leaf() ? 1 : 0;
    for (const Field& part : field.parts) count += CountStored(part);
    return count;
  }

  Node Plan(const Field& field, const NameField& name, int depth, size_t& next_leaf) {
    Node node = {.field = &field, .first = sources_.size()};
    if (field.is_leaf()) sources_.push_back({next_leaf++, &field});
    for (const Field& part : field.parts) {
      const std::optional<std::string_view> wanted =
          field.is_repeated() ? "" : name(part, depth + 1);
      if (!wanted) {
        next_leaf += CountStored(part);
        continue;
      }
      node.parts.push_back(Plan(part, name, depth + 1, next_leaf));
      node.parts.back().name = *wanted;
    }
    node.end = sources_.size();
    return node;
  }

  // Returns whether the source has another level.
  absl::StatusOr<bool> Fill(Source& source) {
    if (source.next < source.column.definitions.size()) return true;
    RETURN_IF_ERROR(parquet::Checked(file_.Next(source.leaf, source.column)));
    source.cells.emplace(*source.field, source.column);
    source.next = 0;
    return !source.column.definitions.empty();
  }

  // If the node's next level is no higher, this passes over it in all its leaves.
  absl::StatusOr<bool> SkipIfEndsAt(const Node& node, int definition) {
    for (size_t i = node.first; i < node.end; ++i) {
      Source& source = sources_[i];
      ASSIGN_OR_RETURN(const bool has_more, Fill(source));
      if (!has_more) return LevelsDisagree();
      if (i == node.first && source.column.definitions[source.next] > definition) return false;
      ++source.next;
    }
    return true;
  }

  absl::StatusOr<Value> Read(const Node& node, int definition, int lists) {
    const Field& field = *node.field;
    if (node.first == node.end) return Value::Null();
    RETURN_IF_ERROR(make_->Spend(0, 0));
    if (!field.is_required) {
      ASSIGN_OR_RETURN(const bool is_null, SkipIfEndsAt(node, definition++));
      if (is_null) return Value::Null();
    }
    if (field.is_repeated()) return ReadItems(node, definition, lists + 1);
    if (!field.is_leaf()) {
      ASSIGN_OR_RETURN(const absl::Span<const Value> parts, ReadParts(node, definition, lists));
      return Value::Object(parts);
    }
    Source& source = sources_[node.first];
    ASSIGN_OR_RETURN(const bool has_more, Fill(source));
    if (!has_more || !source.cells->has_next()) return LevelsDisagree();
    ++source.next;
    return ValueOfCell(field, source.cells->Next(), *make_);
  }

  absl::StatusOr<absl::Span<const Value>> ReadParts(const Node& node, int definition, int lists) {
    const absl::Span<Value> parts = arena_.Make<Value>(node.parts.size());
    for (size_t i = 0; i < parts.size(); ++i) {
      ASSIGN_OR_RETURN(const Value part, Read(node.parts[i], definition, lists));
      parts[i] = part.Named(node.parts[i].name);
    }
    return parts;
  }

  absl::StatusOr<Value> ReadItems(const Node& node, int definition, int lists) {
    ASSIGN_OR_RETURN(bool has_ended, SkipIfEndsAt(node, definition));
    std::vector<Value> items;
    while (!has_ended) {
      ASSIGN_OR_RETURN(const absl::Span<const Value> parts, ReadParts(node, definition + 1, lists));
      items.push_back(node.field->kind == Field::Kind::kMap ? Value::Array(parts) : parts[0]);
      Source& source = sources_[node.first];
      ASSIGN_OR_RETURN(const bool has_more, Fill(source));
      has_ended = !has_more || source.next >= source.column.repetitions.size() ||
                  source.column.repetitions[source.next] < lists;
    }
    return Value::Array(arena_.CopyAll<Value>(items));
  }

  parquet::Reader& file_;
  std::deque<Source> sources_;
  Node root_;
  Arena arena_;
  JsonParser json_;
  std::optional<ValueMaker> make_;
};

}  // namespace

absl::Status ReadRows(parquet::Reader& file, const NameField& name, VisitValue visit) {
  return RowAssembler(file, name).ReadAll(visit);
}

absl::Status ReadRows(storage::Storage& storage, const std::string& location, int64_t size,
                      const NameField& name, VisitValue visit) {
  ASSIGN_OR_RETURN(const parquet::Module* module, parquet::LoadModule());
  std::optional<std::string> whole;
  if (size <= kLargestFetchedWhole) {
    ASSIGN_OR_RETURN(whole, storage.Get(location));
    size = std::ssize(*whole);
  }
  // The module passes on only a failure's text, and an outage must stay one.
  absl::Status fetching;
  const auto fetch = [&](int64_t offset, int64_t length) -> parquet::Result<std::string> {
    if (whole) return whole->substr(offset, length);
    absl::StatusOr<std::string> bytes = storage.Get(location, storage::Range{offset, length});
    if (bytes.ok()) return *std::move(bytes);
    fetching = bytes.status();
    return std::unexpected("");
  };
  const absl::StatusOr<std::unique_ptr<parquet::Reader>> file =
      parquet::Checked(module->NewReader(size, fetch));
  const absl::Status reading = file.ok() ? ReadRows(**file, name, visit) : file.status();
  return fetching.ok() ? At(Printable(location, 500), reading) : fetching;
}

}  // namespace oncesink::lake

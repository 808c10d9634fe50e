#include "sinks/lake/encoder.h"

#include "absl/strings/str_join.h"
#include "base/bytes.h"
#include "base/text.h"
#include "sinks/effect.h"
#include "sinks/lake/cell.h"

namespace oncesink::lake {
namespace {

// Each partition of a batch holds memory for each leaf.
constexpr size_t kMostColumnsPerBatch = 50'000;
constexpr size_t kMostWarningsPerBatch = 100;
// Buffers that grow step by step are copied at each, so a batch's first rows size them.
constexpr size_t kRowsToGuessFrom = 128;
constexpr size_t kLargestGuessedFrom = 128 << 10;

}  // namespace

Encoder::Encoder(const Binding& binding, const SinkContext& context,
                 table::MisleadingKeys& misleading_keys)
    : binding_(binding),
      context_(context),
      rows_(binding.layout->schema, std::bind_front(&Encoder::OnUnknownMember, this)),
      keys_(binding.key_schema),
      partition_(binding.layout->partitioning.size()) {
  if (!binding.has_columns()) return;
  mapper_.emplace(binding.mapping, context, misleading_keys,
                  [&binding](size_t column, const Value& value, std::string& out) {
                    return AppendCell(binding.layout->columns()[column], value,
                                      binding.mapping.rules[column], out);
                  });
}

absl::Status Encoder::OnUnknownMember(const Field& parent, const Value& member) {
  using enum table::OnUnknownField;
  const table::OnUnknownField policy =
      binding_.config->table.on_unknown_field.value_or(context_.is_replica ? kReject : kWarn);
  if (policy == kIgnore || (policy == kAddColumn && member.is_nullish())) return absl::OkStatus();
  const std::string problem =
      absl::StrCat("struct ", parent.name, " has no field ", Quoted(member.name()));
  if (policy != kWarn) return BadData(problem, "; add it to the table");
  if (warnings_.size() < kMostWarningsPerBatch)
    warnings_.insert(problem + ", which is left out; add it, or set sink.on_unknown_field");
  return absl::OkStatus();
}

std::vector<std::string> Encoder::TakeWarnings() {
  std::vector<std::string> all = mapper_ ? mapper_->TakeWarnings() : std::vector<std::string>();
  all.append_range(std::exchange(warnings_, {}));
  return all;
}

// An upsert's row takes the place of the whole earlier one.
absl::Status Encoder::CheckReplacesWhole(const Record& record, table::Action action) {
  if (action == table::Action::kDoubtfulTombstone)
    return BadData(
        "the delete's key may be made up; set REPLICA IDENTITY FULL on the source table");
  if (record.is_tombstone() || record.envelope == nullptr) return absl::OkStatus();
  for (const Value& field : record.envelope->unavailable.children()) {
    if (!mapper_->HasColumnFor(field.name())) continue;
    return BadData("the event lacks the unchanged value of ", Quoted(field.name()),
                   ", and an upsert cannot keep a part of a row; set REPLICA IDENTITY FULL on the "
                   "source table");
  }
  return absl::OkStatus();
}

absl::Status Encoder::FindPartition(absl::Span<const Value> values) {
  const Layout& layout = *binding_.layout;
  for (auto [field, cell] : std::views::zip(layout.partitioning, partition_)) {
    cell.reset();
    if (field.transform == PartitionField::Transform::kVoid) continue;
    const auto column = std::ranges::find(layout.columns(), field.source[0], &Field::name);
    const size_t index = column - layout.columns().begin();
    Value value = values[index];
    for (const std::string& name : field.source | std::views::drop(1))
      value = table::FieldLike(value, name);
    if (value.is_nullish()) continue;
    const Field& source = *layout.Find(field.source);
    RETURN_IF_ERROR(AtColumn(
        *column, AppendCell(source, value, binding_.mapping.rules[index], cell.emplace())));
    if (cell->empty() && binding_.config->has_text_partitions)
      return AtColumn(*column, BadData("an empty partition value would be read as null"));
    Transform(field, source, *cell);
  }
  return absl::OkStatus();
}

absl::StatusOr<Fingerprint> Encoder::FingerprintOfKey(absl::Span<const Value> values) {
  std::string cells;
  for (const size_t column : binding_.mapping.key) {
    const Field& field = binding_.layout->columns()[column];
    std::string cell;
    if (values[column].is_nullish()) return AtColumn(field, BadData("a key cannot be null"));
    RETURN_IF_ERROR(
        AtColumn(field, AppendCell(field, values[column], binding_.mapping.rules[column], cell)));
    AppendSized(cell, cells);
  }
  return RowKey(cells);
}

absl::Status Encoder::AppendKey(absl::Span<const Value> values, Rows& keys) {
  std::vector<Value> own;
  std::vector<table::ValueRules> rules;
  for (const size_t column : binding_.mapping.key) {
    own.push_back(values[column]);
    rules.push_back(binding_.mapping.rules[column]);
  }
  return keys_.Append(own, rules, keys);
}

absl::Status Encoder::Append(const Record& record, EncodedRows& rows) {
  if (!mapper_) {
    const std::vector<std::string>& key = binding_.config->table.key;
    return BadData("the table has no columns yet, and the record has no field to make them from",
                   key.empty() ? "" : ", or lacks what sink.key names: ", absl::StrJoin(key, ", "));
  }
  ASSIGN_OR_RETURN(const table::Action action, mapper_->Map(record));
  const absl::Span<const Value> values = mapper_->values();
  const bool upserts = binding_.config->upserts();
  EncodedRows::KeyChange change;
  if (upserts) {
    RETURN_IF_ERROR(CheckReplacesWhole(record, action));
    ASSIGN_OR_RETURN(change.key, FingerprintOfKey(values));
  }
  if (!record.is_tombstone()) {
    RETURN_IF_ERROR(FindPartition(values));
    auto& [partition, own] = *rows.partitions.try_emplace(partition_).first;
    change.partition = &partition;
    change.row = own.count;
    RETURN_IF_ERROR(rows_.Append(values, binding_.mapping.rules, own));
  }
  if (!upserts) return absl::OkStatus();
  // The same values have just been converted.
  CHECK_OK(AppendKey(values, rows.keys));
  rows.changes.push_back(change);
  mapper_->ObserveConverted(record);
  return absl::OkStatus();
}

EncodedRows Encoder::Encode(const Batch& batch, Verdicts& verdicts) {
  const size_t most_partitions = kMostColumnsPerBatch / (binding_.layout->schema.leaves() + 1) + 1;
  EncodedRows rows;
  for (size_t i = 0; i < verdicts.size(); ++i) {
    batch.PrefetchAfter(i);
    const Record& record = batch.record(i);
    if (verdicts[i] == Verdict::kReplaced && mapper_) mapper_->ObserveReplaced(record);
    if (!verdicts.is_write(i)) continue;
    if (rows.partitions.size() > most_partitions) {
      verdicts.EndBefore(i);
    } else if (Ignores(record)) {
      verdicts.Ignore(i);
    } else if (const absl::Status status = Append(record, rows); !status.ok()) {
      verdicts.Reject(i, status.message());
    } else if (rows.partitions.size() == 1) {
      Rows& only = rows.partitions.begin()->second;
      if (only.count == kRowsToGuessFrom && only.bytes_used() < kLargestGuessedFrom)
        only.Reserve(verdicts.size());
    }
  }
  return rows;
}

}  // namespace oncesink::lake

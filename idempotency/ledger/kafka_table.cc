#include "idempotency/ledger/kafka_table.h"

#include <algorithm>
#include <set>

#include "absl/strings/numbers.h"
#include "base/bytes.h"
#include "base/text.h"
#include "idempotency/ledger/ledger.h"

namespace oncesink {
namespace {

// Room in a batch for its header, the key and the start of the value.
constexpr int64_t kOverheadBytes = 1024;

}  // namespace

absl::Status KafkaTable::Send(kafka::Producer& producer, std::string_view key, size_t part,
                              std::optional<std::string_view> value) const {
  return producer.Send({partition_.topic, partition_.index, absl::StrCat(key, "#", part), value});
}

absl::Status KafkaTable::Put(kafka::Producer& producer, const std::string& key,
                             std::string_view value) {
  const size_t part_bytes = std::min(max_batch_bytes_, kafka::kUsualBatchBytes) - kOverheadBytes;
  const size_t parts = std::max<size_t>((value.size() + part_bytes - 1) / part_bytes, 1);
  for (size_t part = 0; part < parts; ++part) {
    std::string record;
    AppendVarint(kLedgerFormat, record);
    AppendVarint(parts - part - 1, record);
    record += value.substr(part * part_bytes, part_bytes);
    RETURN_IF_ERROR(Send(producer, key, part, record));
  }
  RETURN_IF_ERROR(EraseParts(producer, key, parts));
  if (parts > 1) {
    parts_[key] = parts;
  } else {
    parts_.erase(key);
  }
  return absl::OkStatus();
}

absl::Status KafkaTable::Erase(kafka::Producer& producer, const std::string& key) {
  return EraseParts(producer, key, 0);
}

absl::Status KafkaTable::EraseParts(kafka::Producer& producer, const std::string& key,
                                    size_t first) {
  const auto known = parts_.find(key);
  for (size_t part = first; part < (known != parts_.end() ? known->second : 1); ++part)
    RETURN_IF_ERROR(Send(producer, key, part, std::nullopt));
  return absl::OkStatus();
}

void KafkaTable::Forget(const std::string& key) {
  index_.erase(key);
  parts_.erase(key);
}

void KafkaTable::Rewind() {
  next_.reset();
  joiner_ = {};
  index_.clear();
}

absl::StatusOr<std::optional<KafkaTable::Joiner::Row>> KafkaTable::Joiner::Add(
    const kafka::Scanned& record) {
  const size_t mark = record.key.rfind('#');
  size_t part = 0;
  ByteReader reader(record.value.value_or(""));
  const uint64_t format = reader.Varint();
  const uint64_t parts_left = reader.Varint();
  if (mark == std::string_view::npos || !absl::SimpleAtoi(record.key.substr(mark + 1), &part) ||
      (record.value && !reader.ok())) {
    return NeedsOperator(
        "the record at offset ", record.offset, ", with key ", Quoted(record.key),
        ", is not a ledger's; choose another ledger.prefix, or erase it with a tombstone");
  }
  const std::string key(record.key.substr(0, mark));
  if (!record.value) {
    if (part > 0) return std::nullopt;
    begun_.erase(key);
    return Row{key};
  }
  RETURN_IF_ERROR(CheckFormat(static_cast<int64_t>(format)));

  if (part == 0) begun_[key] = {key, "", {Before(record.offset)}};
  const auto row = begun_.find(key);
  // What is left of an older value, which compaction has begun to remove.
  if (row == begun_.end() || row->second.parts != part) return std::nullopt;
  Row& joined = row->second;
  *joined.value += reader.Rest();
  joined.place = {joined.place.from, After(record.offset), joined.value->size()};
  ++joined.parts;
  if (parts_left > 0) return std::nullopt;
  return std::move(begun_.extract(row).mapped());
}

absl::StatusOr<bool> KafkaTable::Follow(kafka::Admin& admin, Edge edge, absl::Duration patience,
                                        Visit visit) {
  ASSIGN_OR_RETURN(const Offsets ends, admin.OffsetsAt({partition_}, edge));
  const NextOffset until = ends.at(partition_);
  if (!next_) {
    ASSIGN_OR_RETURN(const Offsets earliest, admin.OffsetsAt({partition_}, Edge::kEarliest));
    next_ = earliest.at(partition_);
  }
  const auto apply = [&](const kafka::Scanned& record) -> absl::Status {
    ASSIGN_OR_RETURN(const std::optional<Joiner::Row> row, joiner_.Add(record));
    if (!row) return absl::OkStatus();
    Forget(row->key);
    if (row->value) index_[row->key] = row->place;
    if (row->parts > 1) parts_[row->key] = row->parts;
    return visit(row->key, row->value);
  };
  const absl::StatusOr<NextOffset> reached =
      edge == Edge::kEnd && until < *next_
          ? Unavailable("it has been cut back")
          : kafka::Scan(admin, {partition_, *next_, until, patience}, apply);
  if (!reached.ok()) {
    Rewind();
    return At("the ledger's topic " + partition_.topic, reached.status());
  }
  next_ = *reached;
  return *reached >= until;
}

absl::StatusOr<std::map<std::string, std::string>> KafkaTable::Fetch(
    kafka::Admin& admin, absl::Span<const std::string> keys) {
  std::set<std::string_view> wanted;
  kafka::ScanRange range = {partition_, next_.value_or(NextOffset{})};
  for (const std::string& key : keys) {
    const auto found = index_.find(key);
    if (found == index_.end()) continue;
    wanted.insert(key);
    range.from = std::min(range.from, found->second.from);
    range.until = std::max(range.until, found->second.until);
  }

  std::map<std::string, std::string> rows;
  Joiner joiner;
  const auto collect = [&](const kafka::Scanned& record) -> absl::Status {
    if (!wanted.contains(record.key.substr(0, record.key.rfind('#')))) return absl::OkStatus();
    ASSIGN_OR_RETURN(std::optional<Joiner::Row> row, joiner.Add(record));
    if (row && row->value) rows[row->key] = *std::move(row->value);
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(kafka::Scan(admin, range, collect).status());
  // Compaction removes a tombstone too, after a while, so the index may have missed one.
  if (rows.size() < wanted.size()) Rewind();
  return rows;
}

}  // namespace oncesink

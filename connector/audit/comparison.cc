#include "connector/audit/comparison.h"

#include <cstring>

namespace oncesink::audit {
namespace {

// What was found sorts before the effects, whose major number is their slot plus one.
constexpr uint32_t kFoundRow = 0;

constexpr std::string_view kOverwritten =
    "a record that Kafka has deleted may have come later, from another partition or by a replay";

}  // namespace

// A NULL counts as a column that is not there.
Fingerprint Comparison::HashOfCells(const Effect& row) {
  const std::set<uint64_t>& compared = sink_.tables()[row.table].compared_columns;
  scratch_.clear();
  AppendVarint(row.table, scratch_);
  auto next = compared.begin();
  for (const Effect::Cell& cell : row.cells) {
    while (next != compared.end() && *next < cell.column) ++next;
    if (cell.hash != 0 && next != compared.end() && *next == cell.column)
      scratch_.append(reinterpret_cast<const char*>(&cell), sizeof cell);
  }
  return RowKey(scratch_);
}

Effect::Cell Comparison::AsChildCell(const Effect& row) {
  return {Effect::ColumnForChildren(row.table),
          (HashOfCells(row).rank().first & ~kChildCountBits) + 1};
}

absl::Status Comparison::Sort(Effect& effect, uint32_t major, int64_t minor,
                              std::string_view head) {
  const bool has_key = sink_.tables()[effect.table].has_key;
  // A row whose key has a NULL is no record's.
  const auto [group, more_group] =
      (has_key && effect.key ? *effect.key : HashOfCells(effect)).rank();
  effect.key.reset();
  if (!has_key) effect.cells.clear();
  scratch_.clear();
  AppendSized(head, scratch_);
  effect.Pack(scratch_);
  return sorter_.Add({group, more_group, major, minor}, scratch_);
}

absl::Status Comparison::AddFound(const Effect& row, std::string_view label) {
  effect_ = row;
  if (row.kind == Effect::Kind::kChildRow) effect_.cells = {AsChildCell(row)};
  counted_rows_found_ += static_cast<int>(!sink_.tables()[row.table].has_key);
  return Sort(effect_, kFoundRow, rows_found_++, label);
}

int64_t Comparison::MayBeOverwrittenThrough(uint32_t slot) {
  overwritten_through_ms_.resize(history_.partitions().size());
  std::optional<int64_t>& through_ms = overwritten_through_ms_[slot];
  if (through_ms) return *through_ms;
  through_ms = kNeverMs;
  for (uint32_t other = 0; other < overwritten_through_ms_.size(); ++other) {
    if (other != slot) through_ms = std::max(*through_ms, history_[other].unseen_through_ms());
    // A letter outlives its record, and may have been replayed at any time.
    if (history_[other].unseen() > 0 && history_[other].position.replays.rounds > 0)
      through_ms = std::numeric_limits<int64_t>::max();
  }
  return *through_ms;
}

absl::Status Comparison::Add(const JudgedRecord& record) {
  const auto [slot, offset] = record.place;
  const Mark mark = {record.fate, record.may_be_replaced,
                     record.timestamp_ms < MayBeOverwrittenThrough(slot)};
  ByteReader in(record.effects);
  for (int64_t rows = 0; in.has_more();) {
    effect_.Unpack(in);
    effect_.may_expire |=
        effect_.lifetime_ms > 0 && record.timestamp_ms <= scanned_ms_ - effect_.lifetime_ms;
    for (ByteReader ahead = in; ahead.has_more(); in = ahead) {
      child_.Unpack(ahead);
      if (child_.kind != Effect::Kind::kChildRow) break;
      const Effect::Cell cell = AsChildCell(child_);
      std::ranges::find(effect_.cells, cell.column, &Effect::Cell::column)->hash += cell.hash;
    }
    rows += static_cast<int>(effect_.kind != Effect::Kind::kOpaque);
    most_rows_a_record_ = std::max(most_rows_a_record_, rows);
    has_deletes_ |= effect_.kind == Effect::Kind::kDelete;
    if (!sink_.tables()[effect_.table].has_key && effect_.kind == Effect::Kind::kDelete) continue;
    RETURN_IF_ERROR(Sort(effect_, slot + 1, std::to_underlying(offset),
                         {reinterpret_cast<const char*>(&mark), sizeof mark}));
  }
  return absl::OkStatus();
}

Odds Comparison::OddsOf(const Mark& mark, Place place) const {
  const PartitionHistory& partition = history_[place.first];
  const ScopeHistory& scope = history_.scope_of(place.first);
  const bool is_proved = mark.fate == Fate::kProved && !partition.has_other_past();
  Odds odds = {.is_possible = !scope.is_exact,
               .may_be_out_of_order = partition.MayBeOutOfOrder(place.second)};
  // What we have not read, somebody else may have delivered any number of times.
  odds.may_repeat = partition.WasReadAgain(place.second) ? !scope.is_exact
                                                         : !is_proved && !partition.is_read_once();
  switch (mark.fate) {
    case Fate::kProved:
    case Fate::kPresumed:
    case Fate::kLikely:
      odds.is_usual = odds.is_possible = true;
      odds.is_sure = is_proved || (mark.fate == Fate::kPresumed && scope.is_accounted);
      break;
    case Fate::kSureDuplicate:
      odds.is_possible = odds.may_repeat;
      break;
    case Fate::kAmbiguous:
      odds.is_toss_up = true;
      break;
    case Fate::kAhead:
      odds.is_possible = odds.is_optional = true;
      break;
    case Fate::kRival:
      // It adds no row of its own, but its place may have decided the order.
      odds.is_possible |= has_key_;
      break;
    case Fate::kDuplicate:
    case Fate::kRefused:
    case Fate::kLettered:
      break;
  }
  odds.is_possible |= odds.may_repeat;
  if (mark.may_be_replaced) {
    odds.is_sure = false;
    odds.is_optional = true;
  }
  return odds;
}

void Comparison::Take(const ExternalSorter::Key& key, std::string_view bytes) {
  ByteReader in(bytes);
  const std::string_view head = in.Sized();
  effect_.Unpack(in);
  has_key_ = sink_.tables()[effect_.table].has_key;
  if (key.major == kFoundRow) {
    label_ = head;
    return has_key_ ? keyed_.AddFound(effect_) : counted_.AddFound(effect_);
  }
  Mark mark{};
  std::memcpy(&mark, head.data(), sizeof mark);
  const Place place = {key.major - 1, Offset{key.minor}};
  const Odds odds = OddsOf(mark, place);
  may_be_overwritten_ |= mark.may_be_overwritten;
  return has_key_ ? keyed_.AddEffect(effect_, odds, place)
                  : counted_.AddEffect(effect_, odds, place);
}

void Comparison::Conclude() {
  RowVerdict verdict = has_key_ ? keyed_.Finish() : counted_.Finish();
  has_keys_in_several_partitions_ |= has_key_ && keyed_.spans_partitions();
  if (!verdict.finding) return;
  // The row of a duplicate is that of its winner, which Kafka may have deleted.
  if (has_unseen_ && !has_key_ && counted_.may_be_of_a_winner()) {
    verdict = {Finding::kUnexplained, counted_.found(), verdict.table};
  }
  const TableRules& table = sink_.tables()[verdict.table];
  const auto example = [&] {
    std::string detail = verdict.finding == Finding::kUnexplained ? "no record explains the row"
                         : has_key_                               ? keyed_.Describe(sink_.tables())
                                                                  : counted_.Describe();
    Example made = {verdict.place, table.name,
                    absl::StrCat(label_, label_.empty() ? "" : ": ", detail)};
    return verdict.doubt.empty() ? made : Doubted(std::move(made), verdict.doubt);
  };
  Findings* findings = &findings_;
  if (IsAlarm(*verdict.finding)) {
    int64_t& excuses = excuses_.at(std::to_underlying(*verdict.finding));
    const bool may_be_unseen =
        has_unseen_ && has_key_ && (verdict.finding == Finding::kDifferent || has_deletes_);
    verdict.doubt = table.doubt;
    if (verdict.doubt.empty() && table.parent) verdict.doubt = sink_.tables()[*table.parent].doubt;
    if (verdict.doubt.empty() && may_be_unseen && may_be_overwritten_) verdict.doubt = kOverwritten;
    if (const int64_t rows = has_key_ ? 1 : verdict.count;
        verdict.doubt.empty() && excuses >= rows) {
      verdict.doubt = "a mended or purged letter, or an earlier config, may be the cause";
      excuses -= rows;
      has_excused_ = true;
    }
    if (!verdict.doubt.empty()) {
      verdict.finding = Finding::kUndecided;
    } else if (may_be_unseen) {
      findings = &unless_keys_move_;
    } else if (has_unseen_ && !has_key_ && verdict.finding == Finding::kDoubled) {
      findings = &unless_unseen_copies_;
    }
  }
  findings->Add(*verdict.finding, verdict.count, verdict.place, example);
}

absl::StatusOr<Findings> Comparison::Finish(const Allowances& allowances,
                                            absl::FunctionRef<void()> progress) {
  // A stray may have changed one row, and have left alone the one that its record names.
  excuses_ = {has_deletes_ ? allowances.strays : allowances.strays_with_rows, allowances.strays,
              allowances.strays + allowances.strays_with_rows};
  for (int64_t& excuses : excuses_) excuses *= most_rows_a_record_;
  has_unseen_ = std::ranges::any_of(history_.partitions(), &PartitionHistory::unseen);
  std::optional<ExternalSorter::Key> row;
  RETURN_IF_ERROR(sorter_.Drain([&](const ExternalSorter::Key& key, std::string_view bytes) {
    if (row && !key.HasGroupOf(*row)) {
      Conclude();
      keyed_.Reset();
      counted_.Reset();
      label_.clear();
      may_be_overwritten_ = false;
    }
    row = key;
    Take(key, bytes);
    progress();
    return absl::OkStatus();
  }));
  if (row) Conclude();

  findings_.Merge(unless_keys_move_, has_keys_in_several_partitions_ ? kOverwritten : "");
  // Deleted records cannot explain more rows than were ever written.
  const int64_t too_many = most_rows_a_record_ > 1 ? 0 : counted_rows_found_ - allowances.written;
  const int64_t doubtful = unless_unseen_copies_.count(Finding::kDoubled) - too_many;
  if (too_many > 0 && doubtful > 0) {
    findings_.AddWithoutExample(Finding::kDoubled, -doubtful);
    findings_.AddWithoutExample(Finding::kUndecided, doubtful);
  }
  findings_.Merge(unless_unseen_copies_,
                  too_many > 0 ? "" : "a record that Kafka has deleted may have made the same row");
  return findings_;
}

}  // namespace oncesink::audit

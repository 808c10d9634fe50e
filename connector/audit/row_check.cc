#include "connector/audit/row_check.h"

#include <algorithm>
#include <iterator>

#include "absl/strings/str_join.h"

namespace oncesink::audit {
namespace {

using Kind = Effect::Kind;

constexpr std::string_view kUnaccounted = "the ledger does not show what became of its records";
constexpr std::string_view kExpired = "the store may have let it expire";
constexpr std::string_view kTossUp = "the ledger no longer shows which copy of the message won";
constexpr size_t kMostColumnsNamed = 5;

std::string Times(int64_t count) {
  if (count == 1) return "once";
  return count == 2 ? "twice" : absl::StrCat(count, " times");
}

}  // namespace

void KeyedRowCheck::Reset() {
  is_present_ = spans_partitions_ = false;
  for (State* state : {&usual_, &possible_}) {
    state->may_be_absent = state->may_be_present = true;
    state->wrong.clear();
  }
  for (std::string* version : {&found_version_, &usual_version_, &highest_version_, &sure_version_})
    version->clear();
  found_.clear();
  usual_children_.clear();
  ever_right_.clear();
  usual_place_ = last_place_ = std::nullopt;
  seen_ = {};
}

void KeyedRowCheck::AddFound(const Effect& row) {
  const auto is_own = [](const Effect::Cell& cell) { return !Effect::IsForChildren(cell.column); };
  if (row.kind == Kind::kChildRow) {
    if (!is_present_) table_ = row.table;
    const Effect::Cell& child = row.cells.front();
    auto sum = std::ranges::lower_bound(found_, child.column, {}, &Effect::Cell::column);
    if (sum == found_.end() || sum->column != child.column)
      sum = found_.insert(sum, {child.column});
    sum->hash += child.hash;
    return;
  }
  table_ = row.table;
  is_present_ = row.kind != Kind::kDelete;
  found_version_ = row.version;
  std::erase_if(found_, is_own);
  found_.insert(found_.begin(), row.cells.begin(), row.cells.end());
}

uint64_t KeyedRowCheck::FoundIn(uint64_t column) const {
  const auto cell = std::ranges::lower_bound(found_, column, {}, &Effect::Cell::column);
  return cell != found_.end() && cell->column == column ? cell->hash : 0;
}

// The columns that a new row is not given may have any default.
void KeyedRowCheck::Apply(const Effect& effect, State& state) {
  if (effect.kind == Kind::kDelete) {
    state.may_be_absent = true;
    state.may_be_present = false;
    state.wrong.clear();
    return;
  }
  if (effect.kind == Kind::kPutIfAbsent && state.may_be_present) {
    if (state.may_be_absent) AllowEither({false, true, mismatches_}, state);
    state.may_be_absent = false;
    return;
  }
  if (effect.kind == Kind::kUpdate && !state.may_be_present) return;
  if (effect.kind != Kind::kUpdate && std::exchange(state.may_be_absent, false))
    state.wrong.clear();
  state.may_be_present = true;
  scratch_.clear();
  std::ranges::set_difference(state.wrong, matches_, std::back_inserter(scratch_));
  state.wrong.clear();
  std::ranges::set_union(scratch_, mismatches_, std::back_inserter(state.wrong));
}

void KeyedRowCheck::AllowEither(const State& other, State& state) {
  state.may_be_absent |= other.may_be_absent;
  if (!other.may_be_present) return;
  if (!std::exchange(state.may_be_present, true)) {
    state.wrong = other.wrong;
    return;
  }
  scratch_.clear();
  std::ranges::set_intersection(state.wrong, other.wrong, std::back_inserter(scratch_));
  state.wrong = scratch_;
}

void KeyedRowCheck::AddEffect(const Effect& effect, const Odds& odds, Place place) {
  if (!odds.is_possible) return;
  seen_.opaque |= effect.kind == Kind::kOpaque;
  if (effect.kind == Kind::kOpaque) return;
  table_ = effect.table;
  spans_partitions_ |= last_place_ && last_place_->first != place.first;
  last_place_ = place;
  matches_.clear();
  mismatches_.clear();
  for (const Effect::Cell& cell : effect.cells)
    (FoundIn(cell.column) == cell.hash ? matches_ : mismatches_).push_back(cell.column);
  if (odds.is_usual) TellUsual(effect, place);
  TellPossible(effect, odds);
}

// The usual story begins with no row, unless its first effect needs one.
void KeyedRowCheck::TellUsual(const Effect& effect, Place place) {
  if (!usual_place_) {
    usual_.may_be_present = effect.kind == Kind::kUpdate && is_present_;
    usual_.may_be_absent = !usual_.may_be_present;
  }
  const bool removes = effect.kind == Kind::kDelete;
  seen_.usual_in_several_partitions |= usual_place_ && usual_place_->first != place.first;
  seen_.usual_mismatch |= removes ? is_present_ : !is_present_ || !mismatches_.empty();
  seen_.unversioned |= effect.version.empty() || effect.kind != Kind::kPut;
  if (!effect.version.empty() && effect.version < usual_version_) return;
  const bool does_nothing =
      usual_.may_be_present ? effect.kind == Kind::kPutIfAbsent : effect.kind == Kind::kUpdate;
  if (does_nothing && usual_place_) return;
  usual_place_ = place;
  Apply(effect, usual_);
  if (removes || (!effect.version.empty() && !effect.keeps_version && !does_nothing))
    usual_version_ = removes ? "" : effect.version;
  for (const Effect::Cell& cell : effect.cells) {
    if (Effect::IsForChildren(cell.column)) usual_children_[cell.column] = cell.hash;
  }
}

void KeyedRowCheck::TellPossible(const Effect& effect, const Odds& odds) {
  // The row may have had the version that was found from before our first record.
  const bool may_be_held_back =
      effect.may_be_held_back ||
      (!effect.version.empty() && effect.version < std::max(found_version_, highest_version_));
  const bool is_held_back = !effect.version.empty() && effect.version < sure_version_;
  if (odds.is_sure && !may_be_held_back) {
    Apply(effect, possible_);
  } else if (!is_held_back) {
    State applied = possible_;
    Apply(effect, applied);
    AllowEither(applied, possible_);
    // Only a row that exists holds a write back.
    if (odds.is_sure && effect.kind == Kind::kPut) possible_.may_be_absent = false;
  }
  possible_.may_be_absent |= effect.may_expire;
  highest_version_ = std::max(highest_version_, effect.version);
  if (possible_.may_be_absent || effect.version.empty()) {
    sure_version_.clear();
  } else if (odds.is_sure && effect.kind == Kind::kPut && !effect.keeps_version) {
    sure_version_ = std::max(sure_version_, effect.version);
  }

  seen_.put |= effect.kind == Kind::kPut || effect.kind == Kind::kPutIfAbsent;
  seen_.update |= effect.kind == Kind::kUpdate;
  seen_.removal |= effect.kind == Kind::kDelete || effect.may_expire;
  seen_.match |= effect.kind != Kind::kDelete && mismatches_.empty();
  seen_.expiry |= effect.may_expire;
  seen_.optional |= odds.is_optional;
  seen_.toss_up |= odds.is_toss_up;
  seen_.disorder |= odds.may_be_out_of_order;
  if (std::ranges::includes(ever_right_, matches_)) return;
  scratch_.clear();
  std::ranges::set_union(ever_right_, matches_, std::back_inserter(scratch_));
  ever_right_.swap(scratch_);
}

// Any of the effects may then have been the last.
void KeyedRowCheck::AllowAnyOrder() {
  possible_.may_be_absent |= seen_.removal;
  possible_.may_be_present |= seen_.put;
  if (seen_.put && (seen_.removal || seen_.update)) possible_.wrong.clear();
  std::erase_if(possible_.wrong,
                [&](uint64_t column) { return std::ranges::binary_search(ever_right_, column); });
}

RowVerdict KeyedRowCheck::Difference(const State& state) const {
  RowVerdict verdict = {.finding = is_present_ ? Finding::kDifferent : Finding::kMissing,
                        .table = table_,
                        .place = usual_place_ ? usual_place_ : last_place_};
  if (!is_present_ || state.wrong.empty() || !Effect::IsForChildren(state.wrong.front()))
    return verdict;
  const uint64_t column = state.wrong.front();
  verdict.table = Effect::ChildTableOf(column);
  const auto usual = usual_children_.find(column);
  if (usual == usual_children_.end()) return verdict;
  const auto more = static_cast<int64_t>(FoundIn(column) & kChildCountBits) -
                    static_cast<int64_t>(usual->second & kChildCountBits);
  if (more != 0) verdict.finding = more > 0 ? Finding::kDoubled : Finding::kMissing;
  verdict.count = std::max<int64_t>(std::abs(more), 1);
  return verdict;
}

RowVerdict KeyedRowCheck::Finish() {
  const bool has_orphans =
      !is_present_ && !found_.empty() && Effect::IsForChildren(found_.back().column);
  RowVerdict unexplained = {.finding = Finding::kUnexplained, .table = table_};
  if (has_orphans) {
    unexplained.table = Effect::ChildTableOf(found_.back().column);
    unexplained.count = static_cast<int64_t>(found_.back().hash & kChildCountBits);
  }
  if (!last_place_)
    return (is_present_ && !seen_.opaque) || has_orphans ? unexplained : RowVerdict();
  if (seen_.disorder || spans_partitions_) AllowAnyOrder();
  if (!usual_place_) usual_.may_be_present = false;
  const bool is_usual = usual_.Allows(is_present_);
  const bool is_possible = is_usual || seen_.opaque || possible_.Allows(is_present_);
  if (!is_possible) return Difference(possible_);
  const bool is_explained = is_present_ ? seen_.match : seen_.removal;
  if (seen_.optional && (is_usual || is_explained || seen_.opaque)) return {};

  RowVerdict verdict = Difference(usual_);
  verdict.finding = Finding::kUndecided;
  if (seen_.usual_in_several_partitions && seen_.usual_mismatch &&
      (seen_.unversioned || !is_usual)) {
    verdict.doubt = "its records are in several partitions, which have no order";
  } else if (seen_.toss_up) {
    verdict.doubt = kTossUp;
  } else if (is_usual) {
    return has_orphans ? unexplained : RowVerdict();
  } else if (seen_.opaque) {
    verdict.doubt = "another of the sink's commands changes it too";
  } else if (seen_.expiry) {
    verdict.doubt = kExpired;
  } else if (seen_.disorder) {
    verdict.doubt = "a replay or a reset may have applied its records in another order";
  } else if (found_version_ > usual_version_) {
    verdict.doubt = "its higher version may have held the records back";
  } else {
    verdict.doubt = "it may be older than its records, or the ledger does not account for them";
  }
  return verdict;
}

std::string KeyedRowCheck::Describe(absl::Span<const TableRules> tables) const {
  if (!is_present_) return "the row is not there";
  if (!usual_place_) return "the row is there";
  if (!usual_.may_be_present) return "the row is there, though the record deleted it";
  const Columns& wrong = possible_.wrong.empty() ? usual_.wrong : possible_.wrong;
  if (wrong.empty()) return "the row fits one of its records";
  if (const auto usual = usual_children_.find(wrong.front()); usual != usual_children_.end()) {
    const uint64_t found = FoundIn(usual->first) & kChildCountBits;
    const uint64_t wanted = usual->second & kChildCountBits;
    if (found == wanted) return "the parent's rows here are not the record's items";
    return absl::StrCat("the parent has ", found, " rows here, and the record has ", wanted,
                        " items");
  }
  std::vector<std::string_view> names;
  for (const uint64_t column : wrong) {
    const auto name = tables[table_].column_names.find(column);
    if (name != tables[table_].column_names.end() && names.size() < kMostColumnsNamed)
      names.push_back(name->second);
  }
  if (names.empty()) return "it has another value";
  return absl::StrCat("the row has another value in ", absl::StrJoin(names, ", "));
}

void CountedRowCheck::AddFound(const Effect& row) {
  table_ = row.table;
  ++found_;
}

void CountedRowCheck::AddEffect(const Effect& effect, const Odds& odds, Place place) {
  table_ = effect.table;
  if (!place_ || (odds.is_usual && usual_ == 0)) place_ = place;
  if (!odds.is_possible) return;
  ++most_;
  fewest_ += static_cast<int>(odds.is_sure && !effect.may_expire);
  usual_ += static_cast<int>(odds.is_usual && !odds.is_optional);
  optional_ += static_cast<int>(odds.is_optional);
  may_repeat_ |= odds.may_repeat;
  may_expire_ |= effect.may_expire;
  is_toss_up_ |= odds.is_toss_up;
}

RowVerdict CountedRowCheck::Finish() const {
  if (!place_) return {Finding::kUnexplained, found_, table_};
  if (found_ < fewest_) return {Finding::kMissing, fewest_ - found_, table_, place_};
  if (found_ > most_ && !may_repeat_) return {Finding::kDoubled, found_ - most_, table_, place_};
  if (is_toss_up_) return {Finding::kUndecided, 1, table_, place_, kTossUp};
  if (found_ < usual_)
    return {Finding::kUndecided, usual_ - found_, table_, place_,
            may_expire_ ? kExpired : kUnaccounted};
  if (found_ <= usual_ + optional_) return {};
  return {Finding::kUndecided, found_ - usual_ - optional_, table_, place_,
          may_repeat_ ? "a reset or another writer may have delivered it again" : kUnaccounted};
}

std::string CountedRowCheck::Describe() const {
  if (found_ == 0) return "the row is not there";
  if (found_ == usual_ || is_toss_up_) return absl::StrCat("the row is there ", Times(found_));
  if (usual_ == 0) return "the row is there, though the record is a duplicate";
  return absl::StrCat("the row is there ", Times(found_), " in place of ", Times(usual_));
}

}  // namespace oncesink::audit

// Compares one row of a sink with all the effects that records may have had on it.
//
// Two stories are told of the row. In the *usual* one every record went as the rules say. The
// *possible* one allows all that the ledger cannot rule out. A row that fits the first is right,
// one that fits only the second is undecided, and only one that fits neither is an alarm.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "connector/audit/findings.h"
#include "sinks/read_back.h"

namespace oncesink::audit {

// How sure we are that an effect took place.
struct Odds {
  bool is_usual = false;
  bool is_sure = false;
  bool is_possible = true;
  bool may_repeat = false;
  bool may_be_out_of_order = false;
  bool is_optional = false;  // With it or without it, the row is as it should be.
  bool is_toss_up = false;   // There is no usual story.
};

// What a check has found in one row.
struct RowVerdict {
  std::optional<Finding> finding;  // Nothing if the row is right.
  int64_t count = 1;
  uint32_t table = 0;
  std::optional<Place> place;
  std::string_view doubt;  // Why it is undecided.
};

// The low bits of a cell for children count their rows. The rest add up their hashes.
inline constexpr uint64_t kChildCountBits = (1 << 24) - 1;

// For a table with a key. It is given what was found, and then the effects by partition and offset.
class KeyedRowCheck {
 public:
  void Reset();
  void AddFound(const Effect& row);
  void AddEffect(const Effect& effect, const Odds& odds, Place place);
  RowVerdict Finish();
  // These two are for after Finish.
  std::string Describe(absl::Span<const TableRules> tables) const;
  bool spans_partitions() const { return spans_partitions_; }

 private:
  using Columns = std::vector<uint64_t>;

  // What the row may be like.
  struct State {
    bool Allows(bool is_present) const {
      return is_present ? may_be_present && wrong.empty() : may_be_absent;
    }

    bool may_be_absent = true;
    bool may_be_present = true;
    Columns wrong;  // If it is present, it cannot have what was found in these columns.
  };

  uint64_t FoundIn(uint64_t column) const;
  void Apply(const Effect& effect, State& state);
  void AllowEither(const State& other, State& state);
  void TellUsual(const Effect& effect, Place place);
  void TellPossible(const Effect& effect, const Odds& odds);
  void AllowAnyOrder();
  RowVerdict Difference(const State& state) const;

  uint32_t table_ = 0;
  bool is_present_ = false;
  std::vector<Effect::Cell> found_;
  std::string found_version_;

  State usual_;
  std::string usual_version_;
  std::optional<Place> usual_place_;
  std::map<uint64_t, uint64_t> usual_children_;
  State possible_;
  std::string highest_version_;
  std::string sure_version_;  // The row surely has this or a higher one.
  Columns ever_right_;        // Some effect has given these what was found.

  // What kinds of effects there have been.
  struct Seen {
    bool put = false, update = false, removal = false, opaque = false, expiry = false;
    bool optional = false, toss_up = false, disorder = false, unversioned = false;
    bool match = false, usual_mismatch = false, usual_in_several_partitions = false;
  } seen_;
  std::optional<Place> last_place_;
  bool spans_partitions_ = false;

  Columns mismatches_;  // These two are of the effect at hand.
  Columns matches_;
  Columns scratch_;
};

// For a table with no key, where equal rows are counted.
class CountedRowCheck {
 public:
  void Reset() { *this = {}; }
  void AddFound(const Effect& row);
  void AddEffect(const Effect& effect, const Odds& odds, Place place);
  RowVerdict Finish() const;
  std::string Describe() const;
  int64_t found() const { return found_; }
  // Returns whether it is there, and only duplicates could have made it.
  bool may_be_of_a_winner() const { return found_ > 0 && usual_ + optional_ == 0 && !is_toss_up_; }

 private:
  uint32_t table_ = 0;
  int64_t found_ = 0;
  int64_t fewest_ = 0;
  int64_t usual_ = 0;
  int64_t optional_ = 0;
  int64_t most_ = 0;
  bool may_repeat_ = false;
  bool may_expire_ = false;
  bool is_toss_up_ = false;
  std::optional<Place> place_;
};

}  // namespace oncesink::audit

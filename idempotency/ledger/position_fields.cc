#include "idempotency/ledger/position_fields.h"

#include <array>
#include <type_traits>

namespace oncesink {
namespace {

// `kPath` leads from a position to the field, member by member.
template <auto... kPath>
constexpr PositionField NumberField(std::string_view name) {
  using Number = std::remove_cvref_t<decltype((std::declval<Position>().*....*kPath))>;
  return {.name = name,
          .type = sizeof(Number) == 4 ? PositionField::Type::kInt32 : PositionField::Type::kInt64,
          .get_number =
              [](const Position& position) { return static_cast<int64_t>((position.*....*kPath)); },
          .set_number =
              [](Position& position, int64_t number) {
                (position.*....*kPath) = static_cast<Number>(number);
                return static_cast<int64_t>((position.*....*kPath)) == number;
              }};
}

template <std::string Position::* kMember>
constexpr PositionField StringField(std::string_view name, PositionField::Type type) {
  return {.name = name,
          .type = type,
          .get_bytes = [](const Position& position) { return position.*kMember; },
          .set_bytes =
              [](Position& position, std::string_view bytes) {
                position.*kMember = bytes;
                return true;
              }};
}

std::string GetReplays(const Position& position) {
  return PackReplays(position.replays, position.sink_state);
}

bool SetReplays(Position& position, std::string_view packed) {
  std::optional<ReplayQueue> replays = UnpackReplays(packed, &position.sink_state);
  if (!replays) return false;
  position.replays = *std::move(replays);
  return true;
}

constexpr std::array kPositionFields = {
    StringField<&Position::topic_id>("topic_id", PositionField::Type::kText),
    NumberField<&Position::next>("next_offset"),
    NumberField<&Position::leader_epoch>("leader_epoch"),
    NumberField<&Position::time_ms>("time_ms"),
    NumberField<&Position::generation>("generation"),
    NumberField<&Position::counts, &Counts::written>("written"),
    NumberField<&Position::counts, &Counts::duplicates>("duplicates"),
    NumberField<&Position::counts, &Counts::filtered>("filtered"),
    NumberField<&Position::counts, &Counts::rejected>("rejected"),
    NumberField<&Position::uncopied_from>("uncopied_from"),
    StringField<&Position::plan>("plan", PositionField::Type::kBytes),
    PositionField{.name = "replays",
                  .type = PositionField::Type::kBytes,
                  .get_bytes = GetReplays,
                  .set_bytes = SetReplays},
};

}  // namespace

absl::Span<const PositionField> PositionFields() { return kPositionFields; }

}  // namespace oncesink

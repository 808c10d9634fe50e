#include "absl/strings/escaping.h"
#include "idempotency/ledger/chunk.h"
#include "idempotency/message_id.h"
#include "tests/support/testing.h"

namespace oncesink {
namespace {

std::expected<Fingerprint, std::string> IdOf(std::string_view json,
                                             std::vector<Selector> parts = {Select("value")}) {
  return MessageId(std::move(parts)).Of(Records().Make(json));
}

// These are stored formats. The hashes are from the reference xxhsum, over the bytes in
// docs/ledger.md.
TEST(MessageIdTest, GoldenValues) {
  EXPECT_EQ(absl::BytesToHexString(IdOf(R"("order-7")")->view()), "f410e485534ea6f2343f1152");
  EXPECT_EQ(absl::BytesToHexString(IdOf(R"({"b": [1, null], "a": true})")->view()),
            "fe19079fe09c51d8d9a7a2a6");
  EXPECT_EQ(MessageId({Select("value.id")}).RecipeHash(), "d98fa52db03ba24b");
}

TEST(MessageIdTest, SameOnlyWhereTheIdIs) {
  EXPECT_EQ(IdOf("7"), IdOf(R"("\u0037")"));
  EXPECT_EQ(IdOf(R"({"a": 1, "b": 2})"), IdOf(R"({"b":2,"a":"1"})"));
  EXPECT_NE(IdOf("9007199254740992"), IdOf("9007199254740993"));
  EXPECT_NE(IdOf(R"("a\u0000b")"), IdOf(R"("a")"));
  const std::vector<Selector> both = {Select("value[0]"), Select("value[1]")};
  EXPECT_NE(IdOf(R"(["ab", "c"])", both), IdOf(R"(["a", "bc"])", both));
}

TEST(MessageIdTest, BlankIsNoId) {
  for (const char* json : {"null", R"("")", "{}", "[]", R"({"id": null})"})
    EXPECT_FALSE(IdOf(json).has_value()) << json;
}

TEST(ChunkTest, GoldenBytes) {
  const Fingerprint id = {{'0', '1', '2', '3', '4', '5', '6', '7', '8', '9', 'a', 'b'}};
  EXPECT_EQ(Pack({{id, 300, Offset{5}}, {id, 299, Offset{7}}}),
            "\x01\x02"
            "0123456789ab\xd8\x04\x0a"
            "0123456789ab\x01\x04");
}

TEST(ChunkTest, KeepsExtremesAndRefusesDamage) {
  const std::vector<Delivery> deliveries = {{{}, INT64_MAX, Offset{0}},
                                            {{}, INT64_MIN, Offset{INT64_MAX}}};
  const std::string packed = Pack(deliveries);
  EXPECT_THAT(Unpack({{}, packed}), IsOkAndHolds(deliveries));
  for (size_t size = 0; size < packed.size(); ++size)
    EXPECT_THAT(Unpack({{}, packed.substr(0, size)}), FailsWith("damaged"));
  EXPECT_THAT(Unpack({{}, packed + "x"}), FailsWith("damaged"));
  EXPECT_THAT(Unpack({{}, "\x02"}), FailsWith("newer"));
}

}  // namespace
}  // namespace oncesink

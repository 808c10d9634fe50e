#include "absl/strings/escaping.h"
#include "dedup/scope.h"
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

TEST(WindowTest, ExpiringAnOldDeliveryKeepsTheNewOne) {
  const Fingerprint id = *IdOf("1");
  for (const bool newest_first : {false, true}) {
    Window window;
    for (const int64_t time : {newest_first ? 9000 : 1000, newest_first ? 1000 : 9000})
      window.Add({{id, time}}, time);
    window.ExpireThrough(8999);
    window.Sweep();
    EXPECT_EQ(window.DeliveredAt(id), 9000);
  }
}

TEST(WindowTest, AMillionIdsExpireAtOnceAndAreSweptInPieces) {
  std::vector<Delivery> deliveries(1'000'000);
  for (uint32_t i = 0; i < deliveries.size(); ++i) {
    StoreBigEndian(i, deliveries[i].fingerprint.bytes.data());
    StoreBigEndian(i, deliveries[i].fingerprint.bytes.data() + 8);
  }
  Window window;
  window.Add(deliveries, 1000);
  const size_t full = window.bytes();
  window.ExpireThrough(1000);
  EXPECT_EQ(window.DeliveredAt(deliveries[5].fingerprint), std::nullopt);

  EXPECT_TRUE(window.Sweep());
  EXPECT_GT(window.bytes(), full * 3 / 4);
  while (window.Sweep()) {
  }
  EXPECT_EQ(window.bytes(), 0U);
}

TEST(ScopeTest, CacheIsKeptOnlyIfTheLedgerHasAllItsChunks) {
  const Chunk first = {{ChunkId{1}, {}, 1000}, Pack({{*IdOf("1")}})};
  const ChunkRef second = {ChunkId{2}, {}, 2000};
  Scope scope(absl::Hours(1));
  scope.AddCommitted(first);
  EXPECT_THAT(scope.Reconcile({first.ref, second}), ElementsAre(second));
  EXPECT_TRUE(scope.window().DeliveredAt(*IdOf("1")));
  EXPECT_THAT(scope.Reconcile({second}), ElementsAre(second));
  EXPECT_FALSE(scope.window().DeliveredAt(*IdOf("1")));
}

}  // namespace
}  // namespace oncesink

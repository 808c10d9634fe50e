#include "tests/support/sink_contract.h"

#include <cstdlib>
#include <random>

#include "absl/log/check.h"
#include "absl/strings/str_join.h"
#include "dedup/window.h"
#include "idempotency/message_id.h"
#include "sinks/planned/plan.h"

namespace oncesink {

SinkConfig ParseSinkConfig(const SinkType& type, const std::string& json) {
  config::Problems problems;
  const config::Node node = config::ParseJson(json).value();
  std::optional<SinkConfig> parsed = type.config.parse({node, "sink", problems});
  CHECK(parsed) << absl::StrJoin(problems, "\n");
  return *parsed;
}

std::string ServiceAddress(const char* variable) {
  const char* address = std::getenv(variable);
  QCHECK(address != nullptr) << variable << " is not set; run: eval \"$(./dev up)\"";
  return address;
}

std::string UniqueName() {
  std::random_device random;
  return absl::StrCat("contract_", random(), "_", random());
}

namespace {

using testing::AllOf;
using testing::Field;

const Partition kOrders0 = {"orders", 0};
const Partition kOrders1 = {"orders", 1};
const IdRecipe kRecipe = {"topic", "hash"};

// One worker's side of the protocol.
class Owner {
 public:
  Owner(SinkRig& rig, std::string name, const std::string& ledger = "orders")
      : rig_(rig), name_(std::move(name)), sink_(rig.Connect(ledger)) {}

  Ledger& ledger() { return sink_->ledger(); }
  Lease& lease() { return lease_; }

  ClaimRequest Request(const std::vector<Partition>& partitions = {kOrders0, kOrders1}) {
    ClaimRequest request = {.recipe = kRecipe,
                            .owner = name_,
                            .token = UniqueName(),
                            .first_start = std::vector<Position>()};
    for (const Partition& partition : partitions)
      request.partitions.push_back({partition, "topic-id"});
    return request;
  }

  absl::Status Claim(const ClaimRequest& request) {
    ASSIGN_OR_RETURN(lease_, ledger().Claim(request));
    return absl::OkStatus();
  }
  absl::Status Claim() { return Claim(Request()); }

  // Commits the next records of the first partition, in as many commits as the sink likes. An id
  // with "!" is refused by the destination, and one with "?" was rejected before it got there.
  absl::Status Commit(const std::vector<std::string>& ids, RejectPolicy policy = {},
                      const std::vector<Skip>& skips = {}) {
    const Partition partition = lease_.positions[0].partition;
    std::vector<Arrival> arrivals;
    for (const std::string& marked : ids) {
      const std::string id = marked.substr(0, marked.find_first_of("!?"));
      Arrival& arrival = arrivals.emplace_back(
          records_.Make(absl::StrCat(R"({"id": ")", id, R"(", "n": )",
                                     marked.ends_with('!') ? rig_.RefusedNumber() : "1", "}"),
                        id));
      arrival.record.partition = &partition;
      arrival.record.offset =
          Offset{std::to_underlying(lease_.positions[0].next) + std::ssize(arrivals) - 1};
      arrival.record.leader_epoch = 5;
      arrival.id = MessageId({Select("value.id")}).Of(arrival.record).value();
      if (marked.ends_with('?'))
        std::tie(arrival.verdict, arrival.reason) = std::pair(Verdict::kRejected, "bad");
    }

    const std::vector<const Window*> windows(lease_.positions.size(), &window_);
    for (absl::Span<const Arrival> rest = arrivals;;) {
      const Batch batch = {lease_, clock_,  rest,
                           skips,  windows, ChunkId{++chunks_made_ * 100 + name_[0]}};
      const Verdicts judged = Judge(
          batch, {.ttl = absl::Hours(1), .policy = policy, .unfinished = planned::ListPlanned});
      ASSIGN_OR_RETURN(const std::unique_ptr<Encoded> encoded, sink_->Encode(batch, judged));
      ASSIGN_OR_RETURN(const Committed committed, sink_->Commit(batch, *encoded));
      RETURN_IF_ERROR(sink_->Flush());
      const auto& [verdicts, update, delay, rest_asked, wants_flush] = committed;
      for (const LedgerUpdate::Move& move : update.moves)
        lease_.positions[move.to.partition == partition ? 0 : 1] = move.to;
      for (const Chunk& chunk : update.new_chunks) window_.Add(Unpack(chunk).value(), 1000);
      if (verdicts.is_whole() || !verdicts.halt().ok()) return verdicts.halt();
      CHECK(verdicts.size() > 0 || (delay && delay->trouble.ok()))
          << "a commit must make progress, or be waiting for an answer";
      rest.remove_prefix(verdicts.size());
    }
  }

 private:
  SinkRig& rig_;
  std::string name_;
  std::unique_ptr<Sink> sink_;
  Lease lease_;
  Window window_;
  SystemClock clock_;
  Records records_;
  int64_t chunks_made_ = 0;
};

// Two workers, and a reader of the ledger.
struct Scene {
  explicit Scene(std::unique_ptr<SinkRig> made) : rig(std::move(made)) {}

  Position Stored(const Partition& partition = kOrders0) {
    return reader.ledger().Read().value()->Find(partition)->position;
  }

  std::vector<int64_t> RememberedOffsets() {
    std::vector<int64_t> offsets;
    for (const Chunk& chunk :
         reader.ledger().LoadChunks(reader.ledger().ListChunks({kOrders0}).value()).value()) {
      for (const Delivery& delivery : Unpack(chunk).value())
        offsets.push_back(std::to_underlying(delivery.offset));
    }
    return offsets;
  }

  std::vector<DeadLetter> Letters() {
    std::vector<DeadLetter> letters;
    CHECK_OK(reader.ledger().ForEachDeadLetter([&](const DeadLetter& letter) {
      letters.push_back(letter);
      return absl::OkStatus();
    }));
    return letters;
  }

  std::unique_ptr<SinkRig> rig;
  Owner first{*rig, "first"};
  Owner second{*rig, "second"};
  Owner reader{*rig, "reader"};
};

MATCHER(IsFenced, "") { return OutcomeOf(arg) == Outcome::kFenced; }
MATCHER(IsUnavailable, "") { return OutcomeOf(arg) == Outcome::kUnavailable; }

TEST_P(SinkContract, ReadingMakesNoLedger) {
  Scene s(GetParam()());
  EXPECT_THAT(s.Letters(), IsEmpty());
  EXPECT_FALSE(s.reader.ledger().Read().value().has_value());

  ClaimRequest request = s.first.Request();
  request.first_start.reset();
  EXPECT_THAT(s.first.Claim(request), AllOf(IsUnavailable(), FailsWith("ledger vanished")));
  EXPECT_FALSE(s.reader.ledger().Read().value().has_value());
}

TEST_P(SinkContract, OnlyTheFirstClaimSetsTheStartOfEveryPartition) {
  Scene s(GetParam()());
  ClaimRequest request = s.first.Request({kOrders0});
  request.first_start = {{kOrders0, "topic-id", NextOffset{7}},
                         {kOrders1, "topic-id", NextOffset{9}}};
  ASSERT_THAT(s.first.Claim(request), IsOk());
  EXPECT_EQ(s.first.lease().positions[0].next, NextOffset{7});

  request = s.second.Request({kOrders1, {"orders", 2}});
  request.first_start = {{{"orders", 2}, "topic-id", NextOffset{99}}};
  ASSERT_THAT(s.second.Claim(request), IsOk());
  EXPECT_THAT(s.second.lease().positions, ElementsAre(Field(&Position::next, NextOffset{9}),
                                                      Field(&Position::next, NextOffset{0})));
}

TEST_P(SinkContract, CommitStoresRecordsIdsAndPositionTogether) {
  Scene s(GetParam()());
  ASSERT_THAT(s.first.Claim(), IsOk());
  ASSERT_THAT(s.first.Commit({"a", "b", "a", "c?"}), IsOk());

  EXPECT_THAT(s.rig->Stored(), ElementsAre("a", "b"));
  EXPECT_THAT(s.RememberedOffsets(), UnorderedElementsAre(0, 1));
  EXPECT_THAT(s.Letters(), ElementsAre(Field(&DeadLetter::offset, Offset{3})));
  ASSERT_THAT(s.second.Claim(), IsOk());
  // Only the sink knows what that should be, but it must come back as it was stored.
  EXPECT_EQ(std::exchange(s.second.lease().positions[0].sink_state, ""),
            s.first.lease().positions[0].sink_state);
  EXPECT_EQ(s.second.lease().positions[0], (Position{kOrders0,
                                                     "topic-id",
                                                     NextOffset{4},
                                                     5,
                                                     0,
                                                     0,
                                                     {.written = 2, .duplicates = 1, .rejected = 1},
                                                     /*uncopied_from=*/Offset{3}}));
}

TEST_P(SinkContract, PositionAdvancesWithNoRecords) {
  Scene s(GetParam()());
  ASSERT_THAT(s.first.Claim(), IsOk());
  ASSERT_THAT(s.first.Commit({}, {}, {{1, NextOffset{int64_t{1} << 60 | 1}}}), IsOk());
  EXPECT_EQ(s.Stored(kOrders1).next, NextOffset{int64_t{1} << 60 | 1});
}

TEST_P(SinkContract, StaleLeaseWritesNothing) {
  Scene s(GetParam()());
  ASSERT_THAT(s.first.Claim(), IsOk());
  ASSERT_THAT(s.second.Claim(), IsOk());
  EXPECT_THAT(s.first.Commit({"a", "b?"}), IsFenced());
  const Position stored = s.first.lease().positions[0];
  EXPECT_THAT(s.first.ledger().Write(s.first.lease(), {.moves = {{stored.next, stored}}}),
              IsFenced());

  EXPECT_THAT(s.rig->Stored(), IsEmpty());
  EXPECT_THAT(s.RememberedOffsets(), IsEmpty());
  EXPECT_THAT(s.Letters(), IsEmpty());
  EXPECT_THAT(s.second.Commit({"a"}), IsOk());
}

TEST_P(SinkContract, RepeatedCommitIsFenced) {
  Scene s(GetParam()());
  ASSERT_THAT(s.first.Claim(), IsOk());
  const Lease before = s.first.lease();
  ASSERT_THAT(s.first.Commit({"a"}), IsOk());
  s.first.lease() = before;
  EXPECT_THAT(s.first.Commit({"b"}), IsFenced());
  EXPECT_THAT(s.rig->Stored(), ElementsAre("a"));
}

TEST_P(SinkContract, ClaimLeavesOtherPartitionsAndLedgersAlone) {
  Scene s(GetParam()());
  Owner stranger(*s.rig, "other", "another");
  ASSERT_THAT(s.first.Claim(s.first.Request({kOrders0})), IsOk());
  ASSERT_THAT(s.second.Claim(s.second.Request({kOrders1})), IsOk());
  ASSERT_THAT(stranger.Claim(), IsOk());
  EXPECT_THAT(s.first.Commit({"a"}), IsOk());
  EXPECT_THAT(s.second.Commit({"b"}), IsOk());
  EXPECT_THAT(stranger.Commit({"c", "d?"}), IsOk());
  EXPECT_THAT(s.RememberedOffsets(), ElementsAre(0));
  EXPECT_THAT(s.Letters(), IsEmpty());
}

TEST_P(SinkContract, ZombieCannotRenewItsClaim) {
  Scene s(GetParam()());
  ClaimRequest renewal = s.first.Request();
  renewal.only_if_owner = true;
  ASSERT_THAT(s.first.Claim(), IsOk());
  ASSERT_THAT(s.first.Claim(renewal), IsOk());
  ASSERT_THAT(s.second.Claim(), IsOk());
  EXPECT_THAT(s.first.Claim(renewal), IsFenced());
  EXPECT_THAT(s.second.Commit({"a"}), IsOk());
}

TEST_P(SinkContract, OtherRecipeIsRefusedUnlessIdsAreForgotten) {
  Scene s(GetParam()());
  ASSERT_THAT(s.first.Claim(), IsOk());
  ClaimRequest other = s.second.Request();
  other.recipe.id_hash = "other";
  EXPECT_THAT(s.second.Claim(other), FailsWith("dedup.id"));
  ASSERT_THAT(s.first.Commit({"a"}), IsOk());

  other.forget_ids = true;
  ASSERT_THAT(s.second.Claim(other), IsOk());
  EXPECT_THAT(s.RememberedOffsets(), IsEmpty());
  EXPECT_EQ(s.Stored().next, NextOffset{1});
  EXPECT_THAT(s.first.Claim(), FailsWith("dedup.id"));
}

TEST_P(SinkContract, RefusedRecordIsALetterAndItsCopyIsTried) {
  Scene s(GetParam()());
  ASSERT_THAT(s.first.Claim(), IsOk());
  ASSERT_THAT(s.first.Commit({"a", "b!", "c", "b!", "b", "d", "b"}), IsOk());
  EXPECT_THAT(s.rig->Stored(), ElementsAre("a", "c", "b", "d"));
  EXPECT_THAT(s.RememberedOffsets(), UnorderedElementsAre(0, 2, 4, 5));
  EXPECT_THAT(s.Letters(), ElementsAre(Field(&DeadLetter::offset, Offset{1}),
                                       Field(&DeadLetter::offset, Offset{3})));
  EXPECT_EQ(s.Stored().counts, (Counts{.written = 4, .duplicates = 1, .rejected = 2}));
}

TEST_P(SinkContract, ManyRefusedRecordsKeepTheOrderOfTheRest) {
  Scene s(GetParam()());
  std::vector<std::string> ids;
  std::vector<std::string> expected;
  for (int i = 0; i < 3000; ++i) {
    const bool refused = i % 97 < 2 || i == 2999;
    ids.push_back(absl::StrCat(i, refused ? "!" : ""));
    if (!refused) expected.push_back(ids.back());
  }
  ASSERT_THAT(s.first.Claim(), IsOk());
  ASSERT_THAT(s.first.Commit(ids), IsOk());
  EXPECT_EQ(s.rig->Stored(), expected);
  EXPECT_THAT(s.Letters(), SizeIs(ids.size() - expected.size()));
}

TEST_P(SinkContract, StopPolicyCommitsExactlyWhatCameBefore) {
  Scene s(GetParam()());
  ASSERT_THAT(s.first.Claim(), IsOk());
  EXPECT_THAT(s.first.Commit({"a", "b", "c!", "d"}, {.stop = true}, {{0, NextOffset{9}}}),
              FailsWith("orders:0:2"));
  EXPECT_THAT(s.rig->Stored(), ElementsAre("a", "b"));
  EXPECT_THAT(s.Letters(), IsEmpty());
  EXPECT_EQ(s.Stored().next, NextOffset{2});
}

TEST_P(SinkContract, WriteKeepsEveryByteAndReplacesChunks) {
  Scene s(GetParam()());
  ASSERT_THAT(s.first.Claim(), IsOk());
  ASSERT_THAT(s.first.Commit({"a"}), IsOk());
  const std::string bytes("\0\xff'\"\\", 5);
  const DeadLetter full = {kOrders0,
                           "topic-id",
                           Offset{10},
                           77,
                           "",
                           bytes,
                           PackHeaders({{"h", bytes}}),
                           Fingerprint{{'\0', 'x'}},
                           "it's é",
                           88};
  const DeadLetter bare = {kOrders0, "topic-id", Offset{9}};
  const Chunk chunk = {{ChunkId{-5}, kOrders0, 123}, Pack({{.offset = Offset{42}}})};
  const Position position = s.first.lease().positions[0];
  ASSERT_THAT(
      s.first.ledger().Write(s.first.lease(), {{{position.next, position}},
                                               {chunk},
                                               s.first.ledger().ListChunks({kOrders0}).value(),
                                               {full, bare}}),
      IsOk());

  EXPECT_THAT(s.Letters(), ElementsAre(bare, full));
  EXPECT_THAT(s.reader.ledger().ListChunks({kOrders0, kOrders1}),
              IsOkAndHolds(ElementsAre(chunk.ref)));
  EXPECT_THAT(s.reader.ledger().LoadChunks({chunk.ref, {ChunkId{6}, kOrders0}}),
              IsOkAndHolds(ElementsAre(chunk)));
}

TEST_P(SinkContract, LettersAreScannedFromAnyPlaceMarkedAndDropped) {
  Scene s(GetParam()());
  ASSERT_THAT(s.first.Claim(), IsOk());
  ASSERT_THAT(s.first.Commit({"a?", "b?", "c?", "d?"}), IsOk());
  const std::vector<DeadLetter> letters = s.Letters();
  std::vector<DeadLetter> scanned;
  const auto take_two = [&](const DeadLetter& letter) {
    scanned.push_back(letter);
    return scanned.size() < 2;
  };
  ASSERT_THAT(s.reader.ledger().ScanDeadLetters(letters.at(1).ref(), take_two), IsOk());
  EXPECT_THAT(scanned, ElementsAre(letters.at(1), letters.at(2)));

  Position position = s.Stored();
  position.replays = {{{"topic-id", NextOffset{1}, NextOffset{4}, 2}},
                      std::string("\0\xff", 2),
                      2,
                      NextOffset{3},
                      4};
  position.sink_state = std::string("~\0", 2);
  ASSERT_THAT(s.first.ledger().Write(s.first.lease(),
                                     {.moves = {{position.next, position}},
                                      .dropped_letters = {letters[0].ref(), letters[2].ref()}}),
              IsOk());
  EXPECT_THAT(s.Letters(), ElementsAre(letters[1], letters[3]));
  EXPECT_EQ(s.Stored(), position);
}

TEST_P(SinkContract, PlanOutlivesItsOwnerUntilItIsCleared) {
  Scene s(GetParam()());
  ASSERT_THAT(s.first.Claim(), IsOk());
  // It is as large as a full batch makes it, and holds every byte.
  std::vector<planned::PlanEntry> plan;
  plan.reserve(10'000);
  for (uint32_t i = 0; i < 10'000; ++i)
    plan.push_back({Offset{i}, i, planned::Mark::kPlanned, 0, Offset{i}, i * 0x01010101});
  Position position = s.first.lease().positions[0];
  position.plan = PackPlan(plan);
  ASSERT_THAT(s.first.ledger().Write(s.first.lease(), {.moves = {{position.next, position}}}),
              IsOk());

  ASSERT_THAT(s.second.Claim(), IsOk());
  EXPECT_TRUE(planned::UnpackPlan(s.second.lease().positions[0]).value() == plan);
  EXPECT_EQ(s.second.lease().positions[1].plan, "");
  position.plan.clear();
  const LedgerUpdate clear = {.moves = {{position.next, position}}};
  EXPECT_THAT(s.first.ledger().Write(s.first.lease(), clear), IsFenced());
  EXPECT_EQ(UnfinishedEnd(s.Stored()), NextOffset{10'000});
  ASSERT_THAT(s.second.ledger().Write(s.second.lease(), clear), IsOk());
  EXPECT_EQ(s.Stored(), position);
}

TEST_P(SinkContract, DeletionLeavesNothingAndEndsEveryLease) {
  Scene s(GetParam()());
  ASSERT_THAT(s.first.Claim(), IsOk());
  ASSERT_THAT(s.first.Commit({"a", "b?"}), IsOk());
  ASSERT_THAT(s.second.ledger().Delete(), IsOk());
  EXPECT_FALSE(s.reader.ledger().Read().value().has_value());

  ASSERT_THAT(s.second.Claim(), IsOk());
  EXPECT_EQ(s.second.lease().positions[0].next, NextOffset{0});
  EXPECT_THAT(s.RememberedOffsets(), IsEmpty());
  EXPECT_THAT(s.Letters(), IsEmpty());
  EXPECT_THAT(s.first.Commit({"c"}), IsFenced());
  EXPECT_THAT(s.rig->Stored(), ElementsAre("a"));
}

}  // namespace
}  // namespace oncesink

// The HTTP sink under the real task loop, with a fake endpoint and clock.

#include <random>
#include <set>

#include "idempotency/request_key.h"
#include "re2/re2.h"
#include "sinks/http/signature.h"
#include "sinks/planned/plan.h"
#include "tests/support/sink_contract.h"
#include "tests/unit/fake_endpoint.h"
#include "tests/unit/task_fixture.h"

namespace oncesink {
namespace {

using Answer = FakeEndpoint::Answer;
using Call = FakeEndpoint::Call;

class HttpTest : public TaskTest {
 public:
  void Configure(std::string_view keys) {
    const SinkType type = http_sink::TypeWith([this](const SinkContext&) {
      return http_sink::Io{std::make_unique<MemoryStandaloneLedger>(store_),
                           std::make_unique<FakeTransport>(endpoint_, clock_), clock_};
    });
    config_.sink = ParseSinkConfig(
        type, absl::StrCat(R"({"type": "http", "url": "http://fake", )", keys, "}"));
  }

  std::vector<std::string> Bodies() const {
    std::vector<std::string> bodies;
    bodies.reserve(endpoint_.calls.size());
    for (const Call& call : endpoint_.calls) bodies.push_back(call.body);
    return bodies;
  }

 protected:
  HttpTest() { Configure(R"("body_format": "text", "body": "{{value.id}}")"); }

  void Refuse(const std::string& body, Answer answer) {
    endpoint_.answer = [=](const Call& call) { return call.body == body ? answer : Answer(); };
  }
  void Accept() { Refuse("", {}); }

  FakeEndpoint endpoint_;
};

TEST_F(HttpTest, DuplicateInAPlanStaysOneWhenItsOriginalIsForgotten) {
  Append("a");
  RunFor(absl::Seconds(1));
  Refuse("stuck", {503});
  for (const char* id : {"stuck", "a", "b"}) Append(id);
  RunFor(absl::Seconds(1));
  Crash();
  ledger().chunks.clear();
  Accept();
  RunFor(absl::Seconds(1));
  EXPECT_EQ(worker().task.status().counters.records, (Counts{.written = 2, .duplicates = 1}));
}

TEST_F(HttpTest, RetryHoldsBackOnlyItsOwnLaneAlsoFromLaterRecords) {
  Refuse("stuck", {503});
  Append("stuck", 0);
  Append("behind", 0);
  RunFor(absl::Seconds(3));
  Append("elsewhere", 1);
  RunFor(absl::Seconds(1));
  EXPECT_THAT(Bodies(), testing::Contains("elsewhere").Times(1));
  EXPECT_THAT(Bodies(), testing::Not(testing::Contains("behind")));
  EXPECT_EQ(worker().task.status().state, State::kRetrying);

  // What was delivered past the position is in the plan.
  Crash();
  Accept();
  endpoint_.calls.clear();
  RunFor(absl::Seconds(1));
  EXPECT_THAT(Bodies(), ElementsAre("stuck", "behind"));
  EXPECT_EQ(worker().task.status().counters.records, Counts{.written = 3});
}

TEST_F(HttpTest, RetriesBackOffAndHeedRetryAfter) {
  Refuse("a", {500});
  Append("a");
  RunFor(absl::Minutes(1));
  EXPECT_THAT(endpoint_.calls, SizeIs(testing::AllOf(testing::Ge(10), testing::Le(20))));

  Refuse("a", {.status = 429, .retry_after = absl::Minutes(1)});
  endpoint_.calls.clear();
  RunFor(absl::Seconds(100));
  ASSERT_THAT(endpoint_.calls, SizeIs(2));
  EXPECT_GE(endpoint_.calls[1].at - endpoint_.calls[0].at, absl::Minutes(1));
}

TEST_F(HttpTest, FewerAreInFlightWhileTheEndpointPushesBackAndMoreAgainAfterwards) {
  Configure(R"("order": "none", "concurrency": 32)");
  size_t capacity = 4;
  size_t refused = 0;
  endpoint_.answer = [&](const Call& call) {
    refused += call.others_in_flight >= capacity ? 1 : 0;
    return Answer{call.others_in_flight >= capacity ? 429 : 200};
  };
  for (int i = 0; i < 1000; ++i) Append(absl::StrCat(i));
  RunFor(absl::Seconds(30));
  EXPECT_EQ(worker().task.status().counters.records.written, 1000);
  EXPECT_LT(refused, 200U);

  capacity = 100;
  for (int i = 1000; i < 2000; ++i) Append(absl::StrCat(i));
  RunFor(absl::Seconds(30));
  EXPECT_EQ(std::ranges::max(endpoint_.calls, {}, &Call::others_in_flight).others_in_flight, 31U);
  EXPECT_EQ(std::ranges::max(absl::MakeSpan(endpoint_.calls).last(100), {}, &Call::others_in_flight)
                .others_in_flight,
            31U);
}

TEST_F(HttpTest, DeadEndpointIsNotTriedWithEveryRecord) {
  Configure(R"("order": "none", "concurrency": 8)");
  config_.batch.max_records = 5000;
  endpoint_.answer = [](const Call&) { return Answer{0, absl::Milliseconds(1)}; };
  for (int i = 0; i < 5000; ++i) Append(absl::StrCat(i));
  RunFor(absl::Minutes(1));
  EXPECT_LT(endpoint_.calls.size(), 300U);
  Accept();
  RunFor(absl::Minutes(1));
  EXPECT_EQ(worker().task.status().counters.records.written, 5000);
}

TEST_F(HttpTest, RateLimitSpacesRequests) {
  Configure(R"("order": "none", "rate_limit": 20)");
  for (int i = 0; i < 250; ++i) Append(absl::StrCat(i));
  RunFor(absl::Seconds(15));
  ASSERT_THAT(endpoint_.calls, SizeIs(250));
  for (size_t i = 20; i < 250; ++i)
    EXPECT_GE(endpoint_.calls[i].at - endpoint_.calls[i - 20].at, absl::Milliseconds(990));
}

TEST_F(HttpTest, RetryTimeoutStopsTheConnector) {
  config_.retry_timeout = absl::Seconds(5);
  Refuse("a", {404});
  Append("a");
  RunFor(absl::Seconds(10));
  EXPECT_THAT(worker().task.result().value(), FailsWith("orders:0:0 to http://fake: HTTP 404"));
}

TEST_F(HttpTest, StopOnARejectSendsNothingAfterItAndTheNextTryHasANewKey) {
  config_.rejects.stop = true;
  Refuse("bad", {400});
  for (const char* id : {"a", "bad", "b"}) Append(id);
  RunFor(absl::Seconds(1));
  EXPECT_THAT(worker().task.result().value(), FailsWith("HTTP 400"));

  Crash();
  Configure(R"("body_format": "text", "body": "mended {{value.id}}")");
  RunFor(absl::Seconds(1));
  EXPECT_THAT(Bodies(), ElementsAre("a", "bad", "mended bad", "mended b"));
  EXPECT_NE(endpoint_.calls[1].key, endpoint_.calls[2].key);
}

TEST_F(HttpTest, ChangedBodyOfARequestInDoubtStopsTheConnector) {
  Refuse("a", {0});
  Append("a");
  RunFor(absl::Seconds(1));
  Crash();
  endpoint_.calls.clear();
  Configure(R"("body": {"other": "{{value.id}}"})");
  RunFor(absl::Seconds(1));
  EXPECT_THAT(worker().task.result().value(), FailsWith("ledger replan"));
  EXPECT_THAT(endpoint_.calls, IsEmpty());
}

TEST_F(HttpTest, PlanHoldsAgainstANewFilter) {
  Refuse("a", {0});
  Append("a", 0, {}, 1);
  RunFor(absl::Seconds(1));
  Crash();
  Accept();
  config_.filter = {{{.field = Select("value.n"), .any_of = {"2"}}}};
  Append("a", 1, {}, 2);
  RunFor(absl::Seconds(1));
  EXPECT_EQ(endpoint_.calls.back().key, endpoint_.calls.front().key);
  EXPECT_EQ(worker().task.status().counters.records, (Counts{.written = 1, .duplicates = 1}));
}

TEST_F(HttpTest, CopyPastTheTtlWaitsForTheOutcomeOfEarlierOnes) {
  Configure(R"("order": "none", "body": "{{value.n}}")");
  Refuse("1", {400});
  Append("a", 0, kTtl * 1.2, 1);
  Append("a", 0, kTtl * 0.6, 2);
  Append("a", 0, {}, 3);
  RunFor(absl::Seconds(1));
  EXPECT_THAT(Bodies(), ElementsAre("1", "2"));
}

TEST_F(HttpTest, CompactionDoesNotReplaceWhatMayHaveBeenSent) {
  config_.compact_by = {Select("value.n")};
  Refuse("second", {0});
  Append("first");
  Append("second");
  RunFor(absl::Seconds(1));
  Append("third");
  RunFor(absl::Seconds(1));
  Crash();
  Accept();
  endpoint_.calls.clear();
  RunFor(absl::Seconds(1));
  EXPECT_THAT(Bodies(), ElementsAre("second", "third"));
  EXPECT_EQ(ledger().partitions.begin()->second.position.counts,
            (Counts{.written = 2, .filtered = 1}));
}

TEST_F(HttpTest, PlanThatTheLogNoLongerReachesIsReported) {
  config_.retry_timeout = absl::Seconds(5);
  Refuse("a", {0});
  Append("a");
  Append("b");
  RunFor(absl::Seconds(1));
  Crash();
  log_.partitions[0].entries.pop_back();
  RunFor(absl::Seconds(20));
  EXPECT_THAT(worker().task.result().value(), FailsWith("offsets reset"));
}

// Copies of an ID differ, some are refused, and everything else fails at random.
class HttpFaultTest : public HttpTest, public testing::WithParamInterface<int> {
 protected:
  bool Chance(int percent) { return faulty_ && std::cmp_less(random_() % 100, percent); }

  Answer Receive(const Call& call) {
    EXPECT_EQ(bodies_.try_emplace(call.key, call.body).first->second, call.body);
    const absl::Duration latency = absl::Milliseconds(Chance(3) ? 1500 : random_() % 40);
    if (Chance(10)) return {503, latency};
    // A receiver repeats its answer to a key, also once it has been mended.
    if (call.body.contains("n=-1") && !mended_ && !applied_keys_.contains(call.key))
      refused_keys_.insert(call.key);
    if (refused_keys_.contains(call.key)) return {Chance(10) ? 0 : 400, latency};
    static const RE2 item(R"(id=(\w+) p=(\d+) o=(\d+))");
    std::string_view rest =
        applied_keys_.insert(call.key).second ? std::string_view(call.body) : "";
    std::string id;
    for (int partition = 0, offset = 0;
         RE2::FindAndConsume(&rest, item, &id, &partition, &offset);) {
      applied_.push_back(id);
      offsets_[partition].push_back(offset);
    }
    return {Chance(10) ? 0 : 200, latency};
  }

  void Reconfigure() {
    config_.batch.max_records = static_cast<int64_t>(1 + random_() % 30);
    Configure(absl::StrCat(
        R"("body_format": "text", "body": "id={{value.id}} p={{partition}} o={{offset}} n={{value.n}}", "order": ")",
        order_, R"(", "concurrency": )", 1 + random_() % 8, R"(, "records_per_request": )",
        groups_ ? 2 + random_() % 5 : 1));
  }

  void InjectFaults() {
    config_.dedup.ttl = absl::InfiniteDuration();
    endpoint_.answer = [this](const Call& call) { return Receive(call); };
    endpoint_.during_wait = [this] {
      return Chance(1) ? Unavailable("cut short") : absl::OkStatus();
    };
    store_.write_fault = [this] {
      return Chance(5) ? Unavailable("down") : Chance(5) ? ReplyLost("lost") : absl::OkStatus();
    };
    Reconfigure();
  }

  void SendAndRunAWhile() {
    for (size_t count = random_() % 12; count > 0; --count) {
      const std::string id = absl::StrCat(++sent_ - random_() % 8 + 8);
      const bool bad = Chance(15);
      Append(id, static_cast<int>(random_() % 2), {}, bad ? -1 : sent_);
      all_ids_.insert(id);
      if (!bad) good_ids_.insert(id);
    }
    RunFor(absl::Milliseconds(random_() % 400));
    if (!Chance(30)) return;
    if (Chance(30)) {
      worker().task.Stop();
      RunFor(absl::Seconds(5));
    }
    Crash();
    Reconfigure();
  }

  void ExpectToSettleWith(const std::set<std::string>& ids) {
    faulty_ = false;
    RunFor(absl::Minutes(1));
    ASSERT_EQ(worker().task.result(), std::nullopt);
    EXPECT_THAT(applied_, testing::UnorderedElementsAreArray(ids));
    Counts counts;
    for (const auto& [partition, stored] : ledger().partitions) {
      counts += stored.position.counts;
      EXPECT_EQ(stored.position.plan, "");
      EXPECT_FALSE(stored.position.has_replays());
    }
    EXPECT_EQ(counts.read(), sent_);
    EXPECT_EQ(counts.written, std::ssize(ids));
    EXPECT_EQ(counts.rejected, std::ssize(ledger().letters));
  }

  const std::string order_ = std::array{"key", "partition", "none", "strict"}.at(GetParam() % 4);
  const bool groups_ = GetParam() / 4 % 2 == 1;
  std::mt19937 random_{static_cast<uint32_t>(GetParam())};
  bool faulty_ = true;
  bool mended_ = false;
  int sent_ = 0;
  std::set<std::string> all_ids_;
  std::set<std::string> good_ids_;
  std::map<std::string, std::string> bodies_;
  std::set<std::string> applied_keys_;
  std::set<std::string> refused_keys_;
  std::vector<std::string> applied_;
  std::map<int, std::vector<int>> offsets_;
};

TEST_P(HttpFaultTest, EachIdTakesEffectOnceInOrderAndNoKeyHasTwoBodies) {
  InjectFaults();
  for (int round = 0; round < 30; ++round) SendAndRunAWhile();
  ExpectToSettleWith(good_ids_);
  for (const auto& [partition, offsets] : offsets_)
    EXPECT_TRUE(order_ == "none" || std::ranges::is_sorted(offsets));
}

TEST_P(HttpFaultTest, LettersThatAreReplayedAmongTheirCopiesTakeEffectOnce) {
  InjectFaults();
  for (int round = 0; round < 30; ++round) {
    mended_ = round >= 15;
    SendAndRunAWhile();
    if (Chance(25)) MarkLetters().IgnoreError();
  }
  faulty_ = false;
  RunFor(absl::Minutes(1));
  ASSERT_THAT(MarkLetters(), IsOk());
  ExpectToSettleWith(all_ids_);
  EXPECT_THAT(ledger().letters, IsEmpty());
}

INSTANTIATE_TEST_SUITE_P(Seeds, HttpFaultTest, testing::Range(0, 160));

TEST(SignatureTest, MatchesAKnownValue) {
  std::string key(32, '\0');
  std::ranges::iota(key, '\0');
  std::vector<std::string> headers;
  http_sink::Sign({}, {key}, "evt_1", absl::FromUnixSeconds(1700000000), R"({"a":1})", headers);
  EXPECT_THAT(headers,
              ElementsAre("webhook-id: evt_1", "webhook-timestamp: 1700000000",
                          "webhook-signature: v1,hUVxIYXs8Zy9GDiZD1uQbBwXoZGMAB6RVLdZZ3ffmek="));
}

// The value comes from the manual's description, by another XXH3 implementation.
TEST(RequestKeyTest, DerivationNeverChanges) {
  RequestKey::Builder key("orders", {.partition = {"topic", 3}, .topic_id = "id", .generation = 1});
  key.Add(Offset{300}, 5, 0);
  key.Add(Offset{302}, kNoLeaderEpoch, 2);
  EXPECT_EQ(key.Finish().text(), "ccf91a73-c583-458b-a67a-6dda73af6097");
}

TEST(PlanTest, SurvivesPackingAndReportsDamage) {
  using Mark = planned::PlanEntry::Mark;
  const std::vector<planned::PlanEntry> plan = {
      {Offset{5}, 9, Mark::kPlanned, 1, Offset{5}, 0xFFFFFFFF},
      {.offset = Offset{7}, .turn = 10, .mark = Mark::kRejected, .reason = "no"},
      {Offset{int64_t{1} << 50}, 2}};
  Position position = {.next = NextOffset{5}, .plan = planned::PackPlan(plan)};
  EXPECT_THAT(planned::UnpackPlan(position), IsOkAndHolds(plan));
  position.next = NextOffset{8};
  EXPECT_THAT(planned::UnpackPlan(position), IsOkAndHolds(ElementsAre(plan[2])));
  position.plan.pop_back();
  EXPECT_THAT(planned::UnpackPlan(position), FailsWith("damaged"));
}

}  // namespace
}  // namespace oncesink

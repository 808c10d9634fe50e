// A planned sink that speaks no protocol at all. It passes the contract tests.

#include <set>

#include "absl/strings/str_join.h"
#include "base/bytes.h"
#include "base/hash.h"
#include "sinks/planned/driver.h"
#include "tests/support/sink_contract.h"
#include "tests/unit/memory_sink.h"

namespace oncesink {
namespace {

// The store appends a request's IDs once for each key, and refuses all of one with a negative "n".
struct ListStore {
  std::set<std::string> keys;
  std::vector<std::string> ids;
};

struct ListRequest final : planned::Request {
  uint32_t Digest() const override {
    return LoadBigEndian<uint32_t>(StableHash(key + absl::StrJoin(ids, ",")).data());
  }
  bool goes_alone() const override { return false; }
  bool GoesWith(const planned::Request&) const override { return true; }
  size_t bytes() const override { return ids.size(); }

  std::string key;
  std::vector<std::string> ids;
  bool is_bad = false;
};

class ListDestination final : public planned::RequestFormat, public planned::Endpoint {
 public:
  explicit ListDestination(ListStore& store) : store_(store) {}

  absl::StatusOr<const planned::Route*> RouteOf(const Record&) const override { return &route_; }
  absl::StatusOr<std::unique_ptr<planned::Request>> Build(const planned::Route&,
                                                          absl::Span<const Record* const> records,
                                                          const RequestKey& key) const override {
    auto request = std::make_unique<ListRequest>();
    request->key = key.text();
    for (const Record* record : records) {
      request->ids.emplace_back(record->value.Field("id").text());
      request->is_bad |= record->value.Field("n").text() == "-1";
    }
    return request;
  }

  std::vector<const planned::Route*> routes() const override { return {&route_}; }
  std::string HostOf(const planned::Route&) const override { return "the list"; }
  void Start(planned::RequestId id, const planned::Route&, std::unique_ptr<planned::Request> sent,
             absl::Duration) override {
    using enum planned::Answer::Kind;
    const auto& request = static_cast<const ListRequest&>(*sent);
    if (!request.is_bad && store_.keys.insert(request.key).second)
      store_.ids.append_range(request.ids);
    answers_.push_back({id, request.is_bad ? kRefused : kDelivered, "negative"});
  }
  void Cancel(planned::RequestId id) override {
    std::erase_if(answers_, [&](const planned::Answer& answer) { return answer.id == id; });
  }
  absl::StatusOr<std::vector<planned::Answer>> Wait(absl::Duration) override {
    return std::exchange(answers_, {});
  }

 private:
  ListStore& store_;
  const planned::Route route_ = {.order = planned::Order::kPartition,
                                 .records_per_request = 50,
                                 .max_request_bytes = 1000,
                                 .concurrency = 4};
  std::vector<planned::Answer> answers_;
};

class ListSink final : public Sink {
 public:
  ListSink(ListStore& store, MemoryStore& ledgers, const std::string& name)
      : destination_(store),
        ledger_(ledgers, name),
        driver_(destination_, destination_, ledger_.ledger(), name, clock_) {}

  absl::StatusOr<std::vector<std::string>> Check(absl::Span<const std::string>) override {
    return std::vector<std::string>();
  }
  Ledger& ledger() override { return ledger_.ledger(); }
  absl::StatusOr<std::unique_ptr<Encoded>> Encode(const Batch& batch,
                                                  const Verdicts& judged) override {
    return driver_.Encode(batch, judged);
  }
  absl::StatusOr<Committed> Commit(const Batch& batch, Encoded& encoded) override {
    return driver_.Commit(batch, encoded);
  }
  void Interrupt() override {}

 private:
  SystemClock clock_;
  ListDestination destination_;
  MemorySink ledger_;
  planned::Driver driver_;
};

class ListRig final : public SinkRig {
 public:
  std::unique_ptr<Sink> Connect(const std::string& ledger_name) override {
    return std::make_unique<ListSink>(store_, ledgers_, ledger_name);
  }
  std::vector<std::string> Stored() override { return store_.ids; }
  std::string RefusedNumber() const override { return "-1"; }

 private:
  ListStore store_;
  MemoryStore ledgers_;
};

INSTANTIATE_TEST_SUITE_P(Planned, SinkContract,
                         testing::Values([] { return std::make_unique<ListRig>(); }));

}  // namespace
}  // namespace oncesink

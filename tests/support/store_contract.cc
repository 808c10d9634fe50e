#include "tests/support/store_contract.h"

#include <map>

#include "absl/strings/str_format.h"
#include "sinks/custom/connection.h"
#include "tests/support/testing.h"

namespace oncesink {
namespace {

using Rows = std::map<std::string, std::string>;
using Access = sdk::Sink::Access;

const sdk::SinkType* sink_type = nullptr;
const std::function<sdk::Scratch()>* scratch_maker = nullptr;

MATCHER(Succeeds, "") {
  *result_listener << arg.message;
  return arg.ok();
}

class StoreContract : public testing::Test {
 protected:
  // A connection as the worker's, which picks a record's parts for the sink.
  std::unique_ptr<custom_sink::Connection> Connect() {
    return std::make_unique<custom_sink::Connection>(
        [this] { return sink_type->make(scratch_.settings); });
  }

  absl::Status PutAll(const Rows& rows) {
    return db_->Transact(/*writes=*/true, [&] -> absl::Status {
      for (const auto& [key, value] : rows) RETURN_IF_ERROR(db_->Put(key, value));
      return absl::OkStatus();
    });
  }

  // Through a connection of its own, and with nothing between the sink and the visitor.
  std::vector<Rows::value_type> Scanned(std::string_view first = "", std::string_view end = "~",
                                        size_t most = 1 << 20) {
    std::vector<Rows::value_type> rows;
    const std::unique_ptr<sdk::Sink> sink = sink_type->make(scratch_.settings);
    EXPECT_THAT(sink->Open(), Succeeds());
    EXPECT_THAT(sink->Begin(Access::kRead), Succeeds());
    EXPECT_THAT(sink->Scan(first, end,
                           [&](std::string_view key, std::string_view value) {
                             rows.emplace_back(key, value);
                             return rows.size() < most;
                           }),
                Succeeds());
    EXPECT_THAT(sink->Commit(), Succeeds());
    return rows;
  }

  absl::Status Change() {
    RETURN_IF_ERROR(db_->Write(records_.Make(R"({"id": "a", "n": 1})", "a")).status());
    RETURN_IF_ERROR(db_->Erase("kept"));
    return db_->Put("new", "");
  }

  void ExpectNoChange(std::string_view rule) {
    EXPECT_THAT(scratch_.stored_ids(), IsEmpty()) << rule;
    EXPECT_THAT(Scanned(), ElementsAre(testing::Key("kept"))) << rule;
  }

  void SetUp() override { ASSERT_THAT(db_->Open(), IsOk()); }

  const sdk::Scratch scratch_ = (*scratch_maker)();
  const std::unique_ptr<custom_sink::Connection> db_ = Connect();
  Records records_;
};

TEST_F(StoreContract, RollbackUndoesRecordsAndRows) {
  ASSERT_THAT(PutAll({{"kept", ""}}), IsOk());
  const auto fail = [this] -> absl::Status {
    RETURN_IF_ERROR(Change());
    return Unavailable("planned");
  };
  EXPECT_THAT(db_->Transact(/*writes=*/true, fail), FailsWith("planned"));
  ExpectNoChange("Rollback must undo Write, Put and Erase");
}

TEST_F(StoreContract, DestructionInsideATransactionRollsBack) {
  ASSERT_THAT(PutAll({{"kept", ""}}), IsOk());
  const auto interrupt = [this] {
    absl::Status status = Change();
    db_->Interrupt();
    return status;
  };
  EXPECT_THAT(db_->Transact(/*writes=*/true, interrupt), FailsWith("interrupted"));
  ExpectNoChange("a sink that is destroyed before Commit must store nothing");
}

TEST_F(StoreContract, RejectedRecordLeavesNoEffect) {
  const auto write = [this] {
    EXPECT_TRUE(IsBadData(db_->Write(records_.Make(R"({"id": "b", "n": -1})", "b")).status()))
        << "the sink must reject a record whose n is -1";
    return Change();
  };
  ASSERT_THAT(db_->Transact(/*writes=*/true, write), IsOk())
      << "erasing a missing key must succeed";
  EXPECT_THAT(scratch_.stored_ids(), ElementsAre("a")) << "a rejected record must leave no effect";
}

TEST_F(StoreContract, ScanKeepsToItsRangeAndTheOrderOfBytes) {
  using testing::Key;
  ASSERT_THAT(PutAll({{"B", ""}, {"a", ""}, {"a ", ""}, {"a%", ""}, {"a/b", ""}, {"b", ""}}),
              IsOk());
  EXPECT_THAT(Scanned("a", "b"), ElementsAre(Key("a"), Key("a "), Key("a%"), Key("a/b")))
      << "Scan includes `first` and not `end`, and case and spaces count";
  EXPECT_THAT(Scanned("", "~", 2), ElementsAre(Key("B"), Key("a")))
      << "Scan must stop when its visitor returns false";
}

TEST_F(StoreContract, ScanFindsEveryRowAndEveryByte) {
  Rows rows;
  for (int i = 0; i < 2500; ++i) rows[absl::StrFormat("%04d", i)] = std::string("\0\xff", i % 3);
  rows[std::string(1024, 'k')] = std::string(2 << 20, '\x80');
  ASSERT_THAT(PutAll(rows), IsOk());
  const std::vector<Rows::value_type> found = Scanned();
  ASSERT_EQ(found.size(), rows.size()) << "Scan must go on past its first page";
  EXPECT_TRUE(std::ranges::equal(found, rows))
      << "a key of 1 KiB, a value of 2 MiB, and any byte must come back as they were put";
}

}  // namespace

void UseInStoreContract(const sdk::SinkType& type,
                        const std::function<sdk::Scratch()>& make_scratch) {
  sink_type = &type;
  scratch_maker = &make_scratch;
}

}  // namespace oncesink

// Runs the contract tests on a user's own sink. It is installed as a library.

#include "oncesink/contract_tests.h"
#include "sinks/custom/custom.h"
#include "tests/support/sink_contract.h"
#include "tests/support/store_contract.h"

namespace oncesink {
namespace {

class CustomRig final : public SinkRig {
 public:
  CustomRig(const sdk::SinkType& type, sdk::Scratch scratch)
      : type_(custom_sink::TypeOf(type)), scratch_(std::move(scratch)) {}

  std::unique_ptr<Sink> Connect(const std::string& ledger_name) override {
    using config::Node;
    Node written = {.kind = Node::Kind::kObject,
                    .children = {{Node::Kind::kString, "type", type_.name}}};
    for (const auto& [key, value] : scratch_.settings)
      written.children.push_back({Node::Kind::kString, key, value});
    return ParseSinkConfig(type_, config::ToJson(written)).make({{ledger_name}, Log()});
  }

  std::vector<std::string> Stored() override { return scratch_.stored_ids(); }
  std::string RefusedNumber() const override { return "-1"; }

 private:
  const SinkType type_;
  const sdk::Scratch scratch_;
};

std::function<std::unique_ptr<SinkRig>()> make_rig;

INSTANTIATE_TEST_SUITE_P(Custom, SinkContract, testing::Values([] { return make_rig(); }));

}  // namespace

int sdk::RunContractTests(int argc, char** argv, const SinkType& type,
                          const std::function<Scratch()>& make_scratch) {
  make_rig = [&] { return std::make_unique<CustomRig>(type, make_scratch()); };
  UseInStoreContract(type, make_scratch);
  // The store's own tests come first, and the ledger's would only abort on a store that fails them.
  GTEST_FLAG_SET(fail_fast, true);
  testing::InitGoogleMock(&argc, argv);
  return RUN_ALL_TESTS();
}

}  // namespace oncesink

#include "sinks/http/http.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "sinks/http/endpoint.h"
#include "sinks/http/request_builder.h"
#include "sinks/planned/driver.h"

namespace oncesink::http_sink {
namespace {

constexpr BatchLimits kBatch = {
    .max_records = 10'000, .max_bytes = 32 << 20, .linger = absl::Milliseconds(5)};
// The plan is stored again after each request.
constexpr int64_t kStrictRecords = 100;

// A preview would tell nothing without such words as "orders" in a path, or the names of a body's
// fields. A fixed value may be a password, however ordinary it looks.
bool IsOrdinaryName(std::string_view before, std::string_view word, std::string_view after) {
  constexpr size_t kLongest = 15;
  const bool is_step = before.ends_with('/') && !before.contains('?');
  const bool is_name = before.ends_with('<') || after.starts_with('=') || after.starts_with("\":");
  return (is_step || is_name) && word.size() <= kLongest && std::ranges::all_of(word, [&](char c) {
           return absl::ascii_islower(c) || (is_name && absl::ascii_isupper(c)) || c == '-' ||
                  c == '_' || c == '.';
         });
}

class HttpSink final : public Sink {
 public:
  HttpSink(std::shared_ptr<const Config> config, SinkContext context, Io io)
      : config_(std::move(config)),
        context_(std::move(context)),
        io_(std::move(io)),
        builder_(*config_, context_.value_has_fields),
        endpoint_(*config_, context_.aws, *io_.transport, io_.clock),
        driver_(builder_, endpoint_, io_.ledger->ledger(), context_.ledger.name, io_.clock) {}

  absl::StatusOr<std::vector<std::string>> Check(
      absl::Span<const std::string> /*topics*/) override {
    RETURN_IF_ERROR(endpoint_.CheckAws());
    RETURN_IF_ERROR(io_.ledger->CheckAccess(context_.only_checking));
    if (context_.only_checking) RETURN_IF_ERROR(endpoint_.Probe());
    std::vector<std::string> notes;
    if (std::ranges::any_of(config_->routes,
                            [](const Route& route) { return !route.settings.verifies_tls; }))
      notes.emplace_back("tls.verify is false, so anyone on the way can pose as the endpoint");
    return notes;
  }

  Ledger& ledger() override { return io_.ledger->ledger(); }

  absl::StatusOr<std::unique_ptr<Encoded>> Encode(const Batch& batch,
                                                  const Verdicts& judged) override {
    return driver_.Encode(batch, judged);
  }

  absl::StatusOr<Committed> Commit(const Batch& batch, Encoded& encoded) override {
    return driver_.Commit(batch, encoded);
  }

  absl::StatusOr<std::string> Preview(const Record& record, const Position& position) override {
    ASSIGN_OR_RETURN(const planned::Route* route, builder_.RouteOf(record));
    if (route == nullptr) return "";
    RequestKey::Builder key(context_.ledger.name, position);
    key.Add(record.offset, record.leader_epoch, /*attempt=*/0);
    ASSIGN_OR_RETURN(const auto request, builder_.Build(*route, {&record}, key.Finish()));
    const auto& message = static_cast<const Message&>(*request);
    const std::string& key_header = static_cast<const Route*>(route)->key_header;
    // Fixed headers are left out, since they may be secrets.
    std::string text =
        absl::StrCat(message.method, " ", message.url, "\n", key_header, ": ", message.key);
    for (const std::string& header : message.headers) absl::StrAppend(&text, "\n", header);
    if (message.body) absl::StrAppend(&text, "\n", *message.body);
    if (!preview_masks_)
      preview_masks_ = config::MasksFor(config_->written, config_->exposure, IsOrdinaryName);
    return preview_masks_->Apply(Redact(text));
  }

  void Interrupt() override {
    io_.transport->Interrupt();
    io_.ledger->Interrupt();
  }

 private:
  const std::shared_ptr<const Config> config_;
  const SinkContext context_;
  Io io_;
  const RequestBuilder builder_;
  HttpEndpoint endpoint_;
  planned::Driver driver_;
  std::optional<Masks> preview_masks_;
};

Io Connect(const SinkContext& context) {
  static const SystemClock clock;
  return {MakeStandaloneLedger(context.ledger, context.kafka, context.log),
          http::MakeCurlTransport(), clock};
}

Succession SuccessionOf(const Config& config, const Record& earlier, const Record& later) {
  const RequestBuilder builder(config, /*value_has_fields=*/true);
  const absl::StatusOr<const planned::Route*> route = builder.RouteOf(later);
  if (route.value_or(nullptr) == nullptr) return Succession::kHasNoEffect;
  // A delete has a route of its own, where it undoes any write.
  return later.is_tombstone() || earlier.is_tombstone() || route == builder.RouteOf(earlier)
             ? Succession::kReplaces
             : Succession::kFollows;
}

BatchLimits LimitsFor(const Config& config) {
  BatchLimits limits = kBatch;
  if (config.base.order == Order::kStrict)
    limits.max_records = std::max(kStrictRecords, config.base.records_per_request);
  return limits;
}

}  // namespace

SinkType TypeWith(std::function<Io(const SinkContext&)> connect) {
  SinkType type = MakeSinkType<Config>(
      "http", DeclareConfig, CheckConfig,
      [connect = std::move(connect)](const std::shared_ptr<const Config>& config) {
        return SinkConfig{.make =
                              [=](const SinkContext& context) {
                                return std::make_unique<HttpSink>(config, context,
                                                                  connect(context));
                              },
                          .batch = LimitsFor(*config),
                          .ledger_sql = StandaloneLedgerSql,
                          .has_standalone_ledger = true,
                          .forwards_records = true,
                          .succession =
                              [config](const Record& earlier, const Record& later) {
                                return SuccessionOf(*config, earlier, later);
                              },
                          .unfinished = planned::ListPlanned};
      });
  absl::StrAppend(&type.reference, "With `order: strict`, `batch.max_records` is `", kStrictRecords,
                  "`.\n\n### `auth`\n\n", config::MarkdownOf(http::DeclareAuth));
  return type;
}

SinkType Type() { return TypeWith(Connect); }

}  // namespace oncesink::http_sink

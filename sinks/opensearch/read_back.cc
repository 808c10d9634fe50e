#include "sinks/opensearch/read_back.h"

#include <algorithm>
#include <bit>
#include <map>

#include "absl/strings/numbers.h"
#include "base/text.h"
#include "idempotency/ledger/standalone_ledger.h"
#include "record/decimal.h"
#include "sinks/opensearch/cluster.h"
#include "sinks/opensearch/note.h"
#include "sinks/opensearch/operation.h"

namespace oncesink::opensearch_sink {
namespace {

constexpr size_t kMostIndexesVerified = 5000;
constexpr size_t kMostFieldsNamed = 1000;
constexpr size_t kHitsPerPage = 2000;
constexpr size_t kBytesPerPage = 1 << 20;
// These two are no field's. The first has the whole document.
constexpr uint64_t kDocumentColumn = 0;
constexpr uint64_t kIdColumn = 1;

// An update or a pipeline writes the document anew, with its fields in any order, and with a
// fraction as a double.
void AppendCanonical(const Value& value, std::string& out) {
  out +=
      static_cast<char>(value.kind() == Value::Kind::kBytes ? Value::Kind::kString : value.kind());
  if (value.is_container()) {
    std::vector<Value> parts(value.children().begin(), value.children().end());
    std::ranges::stable_sort(parts, {}, &Value::name);
    AppendVarint(parts.size(), out);
    for (const Value& part : parts) {
      AppendSized(value.kind() == Value::Kind::kObject ? part.name() : "", out);
      AppendCanonical(part, out);
    }
  } else if (double number = 0; value.kind() == Value::Kind::kNumber) {
    const std::optional<int64_t> whole = ParseInt64(value.text());
    // A double cannot tell large whole numbers apart, and the server keeps their digits.
    if (whole && value.text().find_first_of(".eE") == std::string_view::npos &&
        std::abs(static_cast<double>(*whole)) > 0x1p53) {
      AppendBigEndian(*whole, out);
    } else if (absl::SimpleAtod(value.text(), &number)) {
      AppendBigEndian(std::bit_cast<int64_t>(number + 0.0), out);
    }
  } else {
    AppendJson(value, out);
  }
}

uint64_t HashOfValue(const Value& value) {
  std::string canonical;
  AppendCanonical(value, canonical);
  return CellHash(canonical);
}

std::string SortableNumber(int64_t version) {
  std::string bytes;
  AppendBigEndian(version, bytes);
  return bytes;
}

class OpenSearchReadBack final : public ReadBack {
 public:
  OpenSearchReadBack(std::shared_ptr<const Config> config, const SinkContext& context)
      : config_(std::move(config)),
        standalone_(MakeStandaloneLedger(context.ledger, context.kafka, context.log)),
        cluster_(*config_, context) {}

  LedgerView& ledger() override { return standalone_->ledger(); }

  absl::Status Expect(absl::Span<const Record* const> records,
                      absl::Span<Expectation> expectations) override {
    for (size_t i = 0; i < records.size(); ++i) {
      expectations[i].effects.clear();
      ASSIGN_OR_RETURN(expectations[i].outcome, Describe(*records[i], expectations[i].effects));
    }
    return absl::OkStatus();
  }

  absl::Status Scan(absl::Span<const std::string> topics, VisitRow visit) override {
    for (const std::string& topic : topics) {
      const Partition partition = {topic};
      if (!config_->index.depends_only_on_topic()) continue;
      ASSIGN_OR_RETURN(const std::string name,
                       IndexOf(*config_, {.partition = &partition, .value_bytes = ""}));
      RETURN_IF_ERROR(Look(name).status());
    }
    for (const auto& [name, index] : indexes_) {
      if (index.place.kind != Place::Kind::kMissing) RETURN_IF_ERROR(ScanIndex(name, index, visit));
    }
    return absl::OkStatus();
  }

  absl::Span<const TableRules> tables() const override { return rules_; }

  void Interrupt() override {
    cluster_.Interrupt();
    standalone_->Interrupt();
  }

 private:
  struct Index {
    uint32_t table = 0;
    Place place;
  };

  absl::StatusOr<const Index*> Look(const std::string& name) {
    if (const auto known = indexes_.find(name); known != indexes_.end()) return &known->second;
    if (indexes_.size() == kMostIndexesVerified)
      return NeedsOperator("the records name more than ", kMostIndexesVerified, " indexes");
    ASSIGN_OR_RETURN(Place place, cluster_.Locate(name));
    // Behind a rollover one ID can be there twice, which only counting shows.
    const bool is_counted =
        config_->mode == Action::kCreate && !config_->id && place.kind != Place::Kind::kIndex;
    rules_.push_back({name, !is_counted, {kDocumentColumn, kIdColumn}});
    return &(indexes_[name] = {static_cast<uint32_t>(rules_.size() - 1), std::move(place)});
  }

  absl::StatusOr<std::string_view> SuffixOf(const Partition& partition) {
    if (suffixes_.empty()) {
      ASSIGN_OR_RETURN(const std::optional<LedgerState> state, ledger().Read());
      for (const Ownership& stored : state.value_or(LedgerState()).partitions) {
        ASSIGN_OR_RETURN(suffixes_[stored.position.partition], IdSuffixOf(stored.position));
      }
    }
    return suffixes_[partition];
  }

  // What a pipeline makes of a document is not known, and an update merges objects. So only the
  // presence of those is compared.
  void Fill(const Index& index, std::string_view id, std::string_view routing,
            const Value& source) {
    effect_.table = index.table;
    effect_.key =
        RowKey(absl::StrCat(index.table, " ", id.size(), " ", id, config_->routing ? routing : ""));
    TableRules& rules = rules_[index.table];
    const bool compares =
        !index.place.runs_pipeline && !index.place.trims_source && !source.is_nullish();
    if (compares && config_->mode != Action::kUpdate)
      effect_.cells.push_back({kDocumentColumn, HashOfValue(source)});
    if (!rules.has_key) effect_.cells.push_back({kIdColumn, CellHash(id)});
    if (!compares || config_->mode != Action::kUpdate) return;
    for (const Value& field : source.children()) {
      const uint64_t column = ColumnNamed(field.name());
      if (rules.column_names.size() < kMostFieldsNamed)
        rules.column_names.try_emplace(column, Printable(field.name(), 100));
      effect_.cells.push_back(
          {column, HashOfValue(field.kind() == Value::Kind::kObject ? Value::Object({}) : field)});
    }
    std::ranges::sort(effect_.cells, {}, &Effect::Cell::column);
  }

  absl::StatusOr<Expectation::Outcome> Describe(const Record& record, std::string& effects) {
    using enum Expectation::Outcome;
    if (record.is_tombstone() && !config_->deletes()) return kIgnored;
    ASSIGN_OR_RETURN(const std::string_view suffix, SuffixOf(*record.partition));
    const absl::StatusOr<Operation> operation = OperationOf(*config_, record, suffix);
    if (IsBadData(operation.status())) return kRefused;
    RETURN_IF_ERROR(operation.status());
    ASSIGN_OR_RETURN(const Index* index, Look(operation->index));
    largest_document_ = std::max(largest_document_, operation->source().size());
    const bool keeps_first = config_->mode == Action::kCreate && rules_[index->table].has_key;
    effect_.Reset(record.is_tombstone() ? Effect::Kind::kDelete
                  : keeps_first         ? Effect::Kind::kPutIfAbsent
                                        : Effect::Kind::kPut,
                  0);
    Fill(*index, operation->id, operation->routing, record.is_tombstone() ? Value() : record.value);
    if (operation->version) effect_.version = SortableNumber(*operation->version);
    if (!deleted_.HoldBack(effect_)) effect_.Pack(effects);
    return kWritten;
  }

  absl::Status ScanIndex(const std::string& name, const Index& index, VisitRow visit) {
    RETURN_IF_ERROR(cluster_.Refresh(name));
    // A page must stay within what we parse.
    const size_t size = std::clamp<size_t>(kBytesPerPage / largest_document_, 1, kHitsPerPage);
    ASSIGN_OR_RETURN(
        Value page,
        cluster_.Search(Segment(name) + "/_search?scroll=5m",
                        absl::StrCat(R"({"sort":["_doc"],"version":true,"size":)", size, "}")));
    std::string scroll;
    while (true) {
      scroll = R"({"scroll_id":)" + JsonString(page.Field("_scroll_id").text());
      const absl::Span<const Value> hits = page.Field("hits").Field("hits").children();
      if (hits.empty()) break;
      for (const Value& hit : hits) {
        effect_.Reset(Effect::Kind::kPut, 0);
        Fill(index, hit.Field("_id").text(), hit.Field("_routing").text(), hit.Field("_source"));
        if (config_->version)
          effect_.version = SortableNumber(ParseInt64(hit.Field("_version").text()).value_or(0));
        RETURN_IF_ERROR(visit(effect_, Quoted(hit.Field("_id").text())));
      }
      ASSIGN_OR_RETURN(page, cluster_.Search("/_search/scroll", scroll + R"(,"scroll":"5m"})"));
    }
    // It would also end by itself.
    cluster_.Call("DELETE", "/_search/scroll", scroll + "}").IgnoreError();
    return absl::OkStatus();
  }

  const std::shared_ptr<const Config> config_;
  const std::unique_ptr<StandaloneLedger> standalone_;
  Cluster cluster_;
  std::map<Partition, std::string> suffixes_;
  std::map<std::string, Index> indexes_;
  std::vector<TableRules> rules_;
  size_t largest_document_ = 1 << 10;
  DeletedVersions deleted_;
  Effect effect_;
};

}  // namespace

std::unique_ptr<ReadBack> MakeReadBack(std::shared_ptr<const Config> config,
                                       const SinkContext& context) {
  return std::make_unique<OpenSearchReadBack>(std::move(config), context);
}

}  // namespace oncesink::opensearch_sink

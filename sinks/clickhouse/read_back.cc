#include "sinks/clickhouse/read_back.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "idempotency/ledger/standalone_ledger.h"
#include "sinks/clickhouse/rows.h"
#include "sinks/clickhouse/scan.h"
#include "sinks/clickhouse/tables.h"

namespace oncesink::clickhouse_sink {
namespace {

constexpr size_t kMostTablesVerified = 5000;
// It stands for all tables that records name and that do not exist. No row is found in it.
constexpr uint32_t kMissingTables = 0;

bool IsSortedByColumnsOnly(const TableInfo& table) {
  std::string_view key = table.sorting_key;
  do {
    const std::string name = ConsumeWord(key);
    const auto column = std::ranges::find(table.columns, name, &ColumnInfo::name);
    if (column == table.columns.end() || !column->default_kind.empty()) return false;
  } while (absl::ConsumePrefix(&key, ", "));
  return key.empty();
}

// Returns bytes that sort as the version does. A version is unsigned, or a time after 1970.
std::string SortableVersion(std::string native) {
  std::ranges::reverse(native);
  return native;
}

// The rows of a MergeTree are counted, and those of a ReplacingMergeTree compared by their key.
class ClickHouseReadBack final : public ReadBack {
 public:
  ClickHouseReadBack(std::shared_ptr<const Config> config, SinkContext context)
      : config_(std::move(config)),
        context_(std::move(context)),
        standalone_(MakeStandaloneLedger(context_.ledger, context_.kafka, context_.log)),
        server_(*config_),
        cache_(server_, context_),
        rules_{{.name = "a table that does not exist", .has_key = false}} {}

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
      if (!config_->tables.For(topic).table.is_per_topic()) continue;
      const absl::StatusOr<table::Route> route =
          table::RouteOf(config_->tables, {.partition = &partition});
      if (route.ok()) RETURN_IF_ERROR(SourceOf(*route).status());
    }
    is_scanned_ = true;
    for (const auto& [name, own] : scanned_) RETURN_IF_ERROR(ScanTable(*own, visit));
    return absl::OkStatus();
  }

  absl::Span<const TableRules> tables() const override { return rules_; }

  void Interrupt() override {
    server_.Interrupt();
    standalone_->Interrupt();
  }

 private:
  // One route. Those that lead to one table share its number.
  struct Source {
    std::unique_ptr<RowWriter> writer;
    bool is_missing = false;
    std::optional<uint32_t> table;  // There is none if its rows cannot be read back.
  };

  static TableRules RulesOf(const Binding& binding) {
    const TableInfo& table = binding.table();
    TableRules rules = {.name = table.name.shown(), .has_key = table.replaces_rows()};
    for (size_t i = 0; i < binding.columns.size(); ++i) {
      rules.column_names[i] = table.columns[i].name;
      if (binding.columns[i].can_be_compared) rules.compared_columns.insert(i);
    }
    if (rules.has_key && !IsSortedByColumnsOnly(table))
      rules.doubt = "the table's sorting key has an expression or a default";
    if (table.engine_clause.contains(" TTL ")) rules.doubt = "the table's TTL may have changed it";
    return rules;
  }

  absl::StatusOr<Source*> SourceOf(const table::Route& route) {
    const auto [entry, is_new] = sources_.try_emplace(route);
    Source& source = entry->second;
    if (!is_new) return &source;
    if (sources_.size() > kMostTablesVerified)
      return NeedsOperator("the records name more than ", kMostTablesVerified, " tables");
    const absl::StatusOr<Sighting> sighting = cache_.Look(route);
    if (IsBadData(sighting.status())) return &source;
    RETURN_IF_ERROR(sighting.status());
    source.is_missing = sighting->binding == nullptr;
    if (source.is_missing) return &source;
    source.writer = std::make_unique<RowWriter>(sighting->binding, context_, misleading_keys_);
    const TableInfo& table = sighting->binding->table();
    if (!table.keeps_each_row() && !table.replaces_rows()) return &source;
    const auto [first, is_first] = scanned_.try_emplace(table.name, &source);
    source.table = is_first ? rules_.size() : *first->second->table;
    if (is_first) rules_.push_back(RulesOf(*sighting->binding));
    return &source;
  }

  // A row that the engine replaces gets its defaults anew, so those columns are not compared.
  void FindKey(const Binding& binding) {
    std::string key = absl::StrCat(effect_.table, " ");
    for (const Effect::Cell& cell : effect_.cells) {
      if (binding.mapping.is_key(cell.column)) AppendBigEndian(cell.hash, key);
    }
    effect_.key = RowKey(key);
    std::erase_if(effect_.cells, [&](const Effect::Cell& cell) {
      return binding.columns[cell.column].if_absent != WireColumn::IfAbsent::kZero;
    });
  }

  absl::StatusOr<Expectation::Outcome> Describe(const Record& record, std::string& effects) {
    using enum Expectation::Outcome;
    if (record.is_tombstone() && config_->tables.For(record.topic()).ignores_tombstones())
      return kIgnored;
    const absl::StatusOr<table::Route> route = table::RouteOf(config_->tables, record);
    if (!route.ok()) return kRefused;
    ASSIGN_OR_RETURN(Source * source, SourceOf(*route));
    if (source->is_missing && record.is_tombstone()) return kIgnored;
    if (source->writer == nullptr && !source->is_missing) return kRefused;
    effect_.Reset(Effect::Kind::kPut, source->table.value_or(kMissingTables));
    if (!source->is_missing) {
      RowWriter& writer = *source->writer;
      if (writer.mapper().Ignores(record)) return kIgnored;
      if (!writer.Pick(record).ok() || !writer.Hash(effect_.cells).ok()) return kRefused;
      if (!source->table) return kUnknown;
      if (!Complete(writer, record)) return kWritten;
    }
    effect_.Pack(effects);
    return kWritten;
  }

  // Returns false if the record has no effect.
  bool Complete(RowWriter& writer, const Record& record) {
    const Binding& binding = writer.binding();
    TableRules& rules = rules_[effect_.table];
    if (!rules.has_key) {
      // Rows are alike if they are so in the columns that every record fills.
      if (!is_scanned_ && effect_.cells.size() < binding.columns.size()) {
        std::erase_if(rules.compared_columns, [&](uint64_t column) {
          return !std::ranges::binary_search(effect_.cells, column, {}, &Effect::Cell::column);
        });
      }
      return true;
    }
    FindKey(binding);
    if (binding.mapping.version) effect_.version = SortableVersion(writer.Version());
    effect_.may_be_held_back = binding.has_own_versions;
    if (record.is_tombstone() && binding.hides_deleted) {
      effect_.kind = Effect::Kind::kDelete;
      effect_.cells.clear();
    }
    return !deleted_.HoldBack(effect_);
  }

  absl::Status ScanTable(const Source& source, VisitRow visit) {
    const Binding& binding = source.writer->binding();
    const TableInfo& table = binding.table();
    std::vector<std::string> key;
    key.reserve(binding.mapping.key.size());
    for (const size_t i : binding.mapping.key) key.push_back(QuoteName(table.columns[i].name));
    const std::string label =
        key.empty() ? "''" : absl::StrCat("toString(tuple(", absl::StrJoin(key, ", "), "))");
    return ScanRows(server_, binding, label, table.replaces_rows() ? "FINAL" : "",
                    [&](FoundRow& row) {
                      effect_.Reset(Effect::Kind::kPut, *source.table);
                      effect_.cells.swap(row.cells);
                      effect_.version = SortableVersion(row.version);
                      if (table.replaces_rows()) FindKey(binding);
                      return visit(effect_, Printable(row.label, 100));
                    });
  }

  const std::shared_ptr<const Config> config_;
  const SinkContext context_;
  const std::unique_ptr<StandaloneLedger> standalone_;
  Server server_;
  TableCache cache_;
  table::MisleadingKeys misleading_keys_;  // It stays empty, since no write is observed.
  std::map<table::Route, Source> sources_;
  std::map<table::TableName, const Source*> scanned_;
  std::vector<TableRules> rules_;
  bool is_scanned_ = false;
  DeletedVersions deleted_;
  Effect effect_;
};

}  // namespace

std::unique_ptr<ReadBack> MakeReadBack(std::shared_ptr<const Config> config,
                                       const SinkContext& context) {
  return std::make_unique<ClickHouseReadBack>(std::move(config), context);
}

}  // namespace oncesink::clickhouse_sink

#include "sinks/postgres/read_back.h"

#include <deque>
#include <tuple>

#include "idempotency/ledger/postgres_view.h"
#include "sinks/postgres/encoder.h"
#include "sinks/postgres/table_reader.h"
#include "sinks/postgres/target_cache.h"

namespace oncesink::postgres_sink {
namespace {

// Records may name any number of tables, and the snapshot takes a lock on each.
constexpr size_t kMostTablesReadBack = 5000;
constexpr size_t kMostBytesPerRound = 16 << 20;
// It stands for all tables that records name and that do not exist. No row is found in it.
constexpr uint32_t kAbsentTables = 0;

// The ledger and the rows come from one snapshot. The tables' definitions come as a worker gets
// them, over a second connection.
class PostgresReadBack final : public ReadBack {
 public:
  PostgresReadBack(std::shared_ptr<const Config> config, SinkContext context)
      : config_(std::move(config)),
        context_(std::move(context)),
        snapshot_(config_->server),
        ledger_(snapshot_, context_.ledger),
        db_(config_->server),
        targets_(context_, db_),
        rules_{{.name = "a table that does not exist", .has_key = false}},
        forms_(snapshot_) {}

  LedgerView& ledger() override { return ledger_; }

  absl::Status Expect(absl::Span<const Record* const> records,
                      absl::Span<Expectation> expectations) override {
    for (size_t i = 0; i < records.size(); ++i) {
      RETURN_IF_ERROR(Build(*records[i], expectations[i]));
      if (cells_.bytes_used() > kMostBytesPerRound) RETURN_IF_ERROR(DescribeBuilt());
    }
    return DescribeBuilt();
  }

  absl::Status Scan(absl::Span<const std::string> topics, VisitRow visit) override {
    for (const std::string& topic : topics) {
      const TableConfig& config = config_->tables.For(topic);
      if (config.mode == Mode::kSql || !config.table.is_per_topic()) continue;
      const Partition partition = {topic};
      const absl::StatusOr<table::Route> route =
          table::RouteOf(config_->tables, {.partition = &partition});
      if (route.ok()) RETURN_IF_ERROR(FamilyOf(*route).status());
    }
    db_.Close();
    std::map<TableName, int> uses;
    for (const TableReader& reader : readers_) ++uses[reader.table().name];
    for (const TableReader& reader : readers_) {
      ASSIGN_OR_RETURN(rules_.emplace_back(), reader.Rules(snapshot_));
      if (uses[reader.table().name] > 1)
        rules_.back().doubt = "the config writes to this table in several ways";
    }
    for (TableReader& reader : readers_) RETURN_IF_ERROR(reader.Scan(snapshot_, visit));
    return absl::OkStatus();
  }

  absl::Span<const TableRules> tables() const override { return rules_; }

  void Interrupt() override {
    snapshot_.Interrupt();
    db_.Interrupt();
  }

 private:
  // One route's tables. It has no definition if its own table cannot be had.
  struct Family {
    SharedDefinition definition;
    absl::Status problem;
    bool is_absent = false;
    table::MisleadingKeys misleading_keys;
    std::unique_ptr<Target> target;
    TableReader* own = nullptr;
    std::vector<TableReader*> children;  // One that has no table yet is null.
  };
  struct Built {
    Row row;
    Family* family;
    Expectation* expectation;
  };

  absl::StatusOr<SharedDefinition> Look(const table::Route& route) {
    bool exists = false;
    const absl::StatusOr<TableName> name = targets_.Locate(route, exists);
    if (!exists && (name.ok() || (IsBadData(name.status()) && route.is_named_by_record)))
      return std::make_shared<const Definition>();
    RETURN_IF_ERROR(name.status());
    ASSIGN_OR_RETURN(Table table, targets_.catalog().Load(*name));
    return targets_.Bind(route, std::move(table));
  }

  absl::StatusOr<SharedDefinition> Define(const table::Route& route, bool& is_absent) {
    ASSIGN_OR_RETURN(SharedDefinition parent, Look(route));
    is_absent = !parent->table;
    if (is_absent) return BadData("table ", route.name.shown(), " does not exist");
    if (route.children.empty()) return parent;
    std::vector<SharedDefinition> children;
    for (size_t i = 0; i < route.children.size(); ++i) {
      ASSIGN_OR_RETURN(children.emplace_back(), Look(route.OfChild(i)));
    }
    return targets_.Join(route, *parent->table, children);
  }

  // Routes that lead to the same rows share a reader, so that their effects meet.
  TableReader* ReaderFor(const Binding& binding, const TableReader* parent, const Child* child) {
    TableReader*& reader =
        reader_of_[{binding.table.name, binding.key, binding.version, binding.soft_delete,
                    binding.config->mode, binding.config->on_no_rows, parent}];
    if (reader == nullptr)
      reader = &readers_.emplace_back(readers_.size() + 1, binding, parent, child);
    return reader;
  }

  absl::StatusOr<Family*> FamilyOf(const table::Route& route) {
    const auto [entry, is_new] = families_.try_emplace(route);
    Family& family = entry->second;
    if (!is_new) return &family;
    if (families_.size() > kMostTablesReadBack)
      return NeedsOperator("the records name more than ", kMostTablesReadBack, " tables");
    absl::StatusOr<SharedDefinition> definition = Define(route, family.is_absent);
    if (!IsBadData(definition.status())) RETURN_IF_ERROR(definition.status());
    family.problem = table::Blame(route, definition.status());
    if (!definition.ok()) return &family;
    family.definition = *std::move(definition);
    family.target = MakeTarget(route, *family.definition, context_, family.misleading_keys);
    family.own = ReaderFor(*family.definition->table, nullptr, nullptr);
    for (const Child& child : family.definition->children) {
      const std::optional<Binding>& table = child.definition->table;
      family.children.push_back(table ? ReaderFor(*table, family.own, &child) : nullptr);
    }
    return &family;
  }

  // Returns null if the record names no table. Most records go where the one before went.
  absl::StatusOr<Family*> FamilyOf(const Record& record) {
    if (last_family_ != nullptr && record.topic() == last_topic_ && !record.is_tombstone())
      return last_family_;
    const absl::StatusOr<table::Route> route = table::RouteOf(config_->tables, record);
    if (!route.ok()) return nullptr;
    ASSIGN_OR_RETURN(Family * family, FamilyOf(*route));
    last_topic_ = record.topic();
    last_family_ = route->is_named_by_record ? nullptr : family;
    return family;
  }

  absl::Status Build(const Record& record, Expectation& expectation) {
    using enum Expectation::Outcome;
    expectation.effects.clear();
    const TableConfig& config = config_->tables.For(record.topic());
    expectation.outcome =
        record.is_tombstone() && config.ignores_tombstones() ? kIgnored : kUnknown;
    if (expectation.outcome == kIgnored || config.mode == Mode::kSql) return absl::OkStatus();
    expectation.outcome = kRefused;
    ASSIGN_OR_RETURN(Family * family, FamilyOf(record));
    if (family == nullptr) return absl::OkStatus();
    if (family->target == nullptr) {
      if (record.is_tombstone() && config.create) expectation.outcome = kIgnored;
      if (family->is_absent && !record.is_tombstone()) {
        expectation.outcome = kWritten;
        effect_.Reset(Effect::Kind::kPut, kAbsentTables);
        effect_.Pack(expectation.effects);
      }
      return expectation.outcome == kIgnored || IsBadData(family->problem) ? absl::OkStatus()
                                                                           : family->problem;
    }
    if (family->target->Ignores(record)) {
      expectation.outcome = kIgnored;
      return absl::OkStatus();
    }
    // What a worker had learned of the keys by then is not known, and its letters tell anyway.
    family->misleading_keys.clear();
    Row row;
    if (family->target->Build(record, row, cells_).ok())
      built_.push_back({row, family, &expectation});
    return absl::OkStatus();
  }

  absl::Status DescribeBuilt() {
    for (const Built& built : built_) {
      for (const Row& row : built.row.own_rows()) built.family->own->AskFor(row, cells_, forms_);
      for (const Row& row : built.row.child_rows())
        built.family->children[row.shape->child.place]->AskFor(row, cells_, forms_);
    }
    RETURN_IF_ERROR(forms_.Ask());
    for (const Built& built : built_) {
      if (Describe(built)) built.expectation->outcome = Expectation::Outcome::kWritten;
    }
    for (const Built& built : built_) built.family->target->OnNewBatch();
    built_.clear();
    forms_.Clear();
    cells_.Clear();
    return absl::OkStatus();
  }

  bool Describe(const Built& built) {
    const auto reader_of = [&](const Row& row) {
      return built.family->children[row.shape->child.place];
    };
    for (const Row& row : built.row.own_rows()) {
      if (!built.family->own->Describe(row, cells_, forms_, effect_)) return false;
      for (const Row& child : built.row.child_rows()) {
        if (child.shape->child.clears)
          effect_.cells.push_back({Effect::ColumnForChildren(reader_of(child)->id())});
      }
      std::ranges::sort(effect_.cells, {}, &Effect::Cell::column);
      effect_.Pack(built.expectation->effects);
    }
    for (const Row& child : built.row.child_rows()) {
      if (child.shape->child.clears) continue;
      if (!reader_of(child)->Describe(child, cells_, forms_, effect_)) return false;
      effect_.Pack(built.expectation->effects);
    }
    return true;
  }

  const std::shared_ptr<const Config> config_;
  const SinkContext context_;
  postgres::Snapshot snapshot_;
  PostgresLedgerView ledger_;
  postgres::Connection db_;
  TargetCache targets_;
  std::map<table::Route, Family> families_;
  std::deque<TableReader> readers_;
  std::map<std::tuple<TableName, std::vector<size_t>, std::optional<size_t>, std::optional<size_t>,
                      Mode, OnNoRows, const TableReader*>,
           TableReader*>
      reader_of_;
  std::vector<TableRules> rules_;
  std::string last_topic_;
  Family* last_family_ = nullptr;

  // These hold the records at hand.
  std::vector<Built> built_;
  Cells cells_;
  ServerForms forms_;
  Effect effect_;
};

}  // namespace

std::unique_ptr<ReadBack> MakeReadBack(std::shared_ptr<const Config> config,
                                       const SinkContext& context) {
  return std::make_unique<PostgresReadBack>(std::move(config), context);
}

}  // namespace oncesink::postgres_sink

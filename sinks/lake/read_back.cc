#include "sinks/lake/read_back.h"

#include "sinks/lake/encoder.h"
#include "sinks/lake/row_reader.h"
#include "sinks/lake/table_ledger.h"

namespace oncesink::lake {
namespace {

void NameByIds(const Field& parent, std::map<int32_t, std::string_view>& names) {
  for (const Field& field : parent.parts) {
    if (field.id >= 0) names[field.id] = field.name;
    NameByIds(field, names);
  }
}

// Rows have no key, so they are counted. A row that is found goes through the same conversion as a
// record, since another engine may have stored it in another form.
class LakeReadBack final : public ReadBack {
 public:
  LakeReadBack(std::shared_ptr<const Config> config, SinkContext context, const OpenTable& open)
      : config_(std::move(config)),
        context_(std::move(context)),
        table_(open(context_)),
        ledger_(*table_, *config_, context_),
        rules_{.name = table_->name(), .has_key = false} {}

  LedgerView& ledger() override { return ledger_; }

  absl::Status Expect(absl::Span<const Record* const> records,
                      absl::Span<Expectation> expectations) override {
    RETURN_IF_ERROR(BindOnce());
    for (auto [record, expectation] : std::views::zip(records, expectations)) {
      EncodedRows rows;
      expectation = {Expectation::Outcome::kWritten};
      if (encoder_->Ignores(*record)) {
        expectation.outcome = Expectation::Outcome::kIgnored;
      } else if (!encoder_->Append(*record, rows).ok()) {
        expectation.outcome = Expectation::Outcome::kRefused;
      } else {
        EffectOf(rows.partitions.begin()->second).Pack(expectation.effects);
      }
    }
    return absl::OkStatus();
  }

  absl::Status Scan(absl::Span<const std::string> /*topics*/, VisitRow visit) override {
    RETURN_IF_ERROR(BindOnce());
    if (ledger_.head() == nullptr) return absl::OkStatus();
    std::map<int32_t, std::string_view> names;
    NameByIds(binding_->layout->schema, names);
    // Where a table has IDs, a column may have been renamed, or dropped and made anew.
    const NameField name = [&](const Field& field,
                               int /*depth*/) -> std::optional<std::string_view> {
      if (names.empty() || field.id < 0) return field.name;
      const auto found = names.find(field.id);
      return found != names.end() ? std::optional(found->second) : std::nullopt;
    };
    RowBuilder builder(binding_->layout->schema);
    return table_->ForEachFile([&](const FoundFile& file) {
      if (file.has_deleted_rows) {
        rules_.doubt = "another writer has deleted rows without rewriting their files";
        rules_.blind_spot = rules_.doubt + ", and those count as present; compact the table first";
      }
      if (file.location.empty()) return absl::OkStatus();
      const std::string label = "in " + file.location.substr(file.location.rfind('/') + 1);
      return ReadRows(table_->storage(), file.location, file.size, name, [&](const Value& row) {
        return visit(EffectOf(RowOf(row, file.partition, builder)), label);
      });
    });
  }

  absl::Span<const TableRules> tables() const override { return {&rules_, 1}; }
  void Interrupt() override { table_->Interrupt(); }

 private:
  absl::Status BindOnce() {
    if (binding_ != nullptr) return absl::OkStatus();
    if (ledger_.head() == nullptr) RETURN_IF_ERROR(ledger_.Refresh());
    const Head* head = ledger_.head();
    if (head != nullptr) RETURN_IF_ERROR(At("table " + table_->name(), head->objection));
    ASSIGN_OR_RETURN(binding_,
                     Binding::Make(*config_, context_, table_->name(),
                                   head != nullptr ? head->layout : std::make_shared<Layout>()));
    encoder_.emplace(*binding_, context_, misleading_keys_);
    for (const Field& column : binding_->layout->columns()) {
      rules_.compared_columns.insert(leaves_.size());
      rules_.column_names[leaves_.size()] = column.name;
      leaves_.push_back(column.leaves());
    }
    return absl::OkStatus();
  }

  // A row that no record could have made comes out empty.
  Rows RowOf(const Value& found, const Value& partition, RowBuilder& builder) const {
    const std::vector<Field>& columns = binding_->layout->columns();
    std::vector<Value> values;
    values.reserve(columns.size());
    for (const Field& column : columns) {
      const Value constant = partition.Field(column.name);
      values.push_back(constant.is_absent() ? found.Field(column.name) : constant);
    }
    const std::vector<table::ValueRules> rules(columns.size(), {.zone = absl::UTCTimeZone()});
    Rows row;
    builder.Append(values, rules, row).IgnoreError();
    return row;
  }

  const Effect& EffectOf(const Rows& row) {
    effect_.Reset(Effect::Kind::kPut, 0);
    const Column* leaf = row.columns.data();
    std::string bytes;
    const auto append = [&](const auto& items) {
      AppendSized({reinterpret_cast<const char*>(items.data()), items.size() * sizeof(items[0])},
                  bytes);
    };
    for (size_t column = 0; column < leaves_.size(); ++column) {
      bytes.clear();
      for (const Column* end = leaf + leaves_[column]; leaf != end; ++leaf) {
        append(leaf->definitions);
        append(leaf->repetitions);
        append(leaf->sizes);
        append(leaf->values);
      }
      effect_.cells.push_back({column, CellHash(bytes)});
    }
    return effect_;
  }

  const std::shared_ptr<const Config> config_;
  const SinkContext context_;
  const std::unique_ptr<Table> table_;
  TableLedger ledger_;
  TableRules rules_;
  std::shared_ptr<const Binding> binding_;
  std::vector<size_t> leaves_;  // Each column has so many.
  table::MisleadingKeys misleading_keys_;
  std::optional<Encoder> encoder_;
  Effect effect_;
};

}  // namespace

std::unique_ptr<ReadBack> MakeReadBack(std::shared_ptr<const Config> config,
                                       const SinkContext& context, const OpenTable& open) {
  return std::make_unique<LakeReadBack>(std::move(config), context, open);
}

}  // namespace oncesink::lake

#include "sinks/clickhouse/insert_step.h"

#include <algorithm>
#include <ranges>

#include "absl/random/random.h"
#include "absl/strings/str_format.h"
#include "base/hash.h"
#include "sinks/clickhouse/doubt.h"

namespace oncesink::clickhouse_sink {
namespace {

using planned::Mark;

constexpr size_t kMostTablesPerStep = 100;
constexpr size_t kMostInsertsPerStep = 200;
// While refused rows are found one by one, so many are sent again each time.
constexpr size_t kRowsAmongRefused = 1000;

}  // namespace

InsertStep::InsertStep(Session& session, const Batch& batch, bool may_ask)
    : session_(session),
      batch_(batch),
      may_ask_(may_ask),
      misleading_keys_(session.findings->misleading_keys()),
      keys_known_at_start_(misleading_keys_.size()),
      most_rows_(session.most_rows) {}

absl::StatusOr<Target*> InsertStep::Open(const table::Route& route,
                                         absl::Span<const Record* const> records) {
  Target target = {route};
  if (may_ask_) {
    absl::StatusOr<Sighting> sighting = session_.tables.Provide(route, records);
    if (!IsBadData(sighting.status())) RETURN_IF_ERROR(sighting.status());
    target.problem = sighting.ok() ? TableCache::Missing(route, *sighting) : sighting.status();
    target.sighting = std::move(sighting).value_or(Sighting());
  } else {
    target.sighting.binding = session_.tables.Recall(route);
    if (target.sighting.binding == nullptr) return Unavailable("the table has not been seen yet");
    const table::Mapping& mapping = target.sighting.binding->mapping;
    if (std::cmp_less(mapping.selectors.size() - std::ranges::count(mapping.selectors, nullptr),
                      route.config->columns.size()))
      return Unavailable("a column of the config may have to be added");
  }
  if (target.sighting.binding != nullptr)
    target.writer =
        std::make_unique<RowWriter>(target.sighting.binding, session_.context, misleading_keys_);
  return &targets_.emplace(route, std::move(target)).first->second;
}

absl::StatusOr<Target*> InsertStep::TargetOf(const Record& record) {
  ASSIGN_OR_RETURN(const table::Route route, table::RouteOf(session_.config.tables, record));
  const auto known = targets_.find(route);
  return known != targets_.end() ? &known->second : Open(route, {});
}

// Returns null if the step has no room for another table.
absl::StatusOr<Target*> InsertStep::TargetFor(size_t i, const Verdicts& verdicts) {
  const Record& record = batch_.record(i);
  if (last_target_ != nullptr && !record.is_tombstone() && record.topic() == last_topic_)
    return last_target_;
  const table::Tables& tables = session_.config.tables;
  ASSIGN_OR_RETURN(const table::Route route, table::RouteOf(tables, record));
  Target* target = nullptr;
  if (const auto known = targets_.find(route); known != targets_.end()) {
    target = &known->second;
  } else if (targets_.size() == kMostTablesPerStep && rows_ > 0) {
    return nullptr;
  } else {
    std::vector<const Record*> records;
    for (size_t j = i; may_ask_ && route.config->changes_schema() && j < verdicts.size(); ++j) {
      if (verdicts.is_write(j) &&
          table::RouteOf(tables, batch_.record(j)).value_or(table::Route()) == route)
        records.push_back(&batch_.record(j));
    }
    ASSIGN_OR_RETURN(target, Open(route, records));
  }
  last_topic_ = record.topic();
  last_target_ = route.is_named_by_record ? nullptr : target;
  return target;
}

// Where rows replace each other, a row must not go into an earlier insert than the one before it.
Insert* InsertStep::InsertFor(Target& target, const void* scope) {
  const auto is_of_table = [&](const Insert& own) {
    return own.target->writer->binding().table().name == target.writer->binding().table().name &&
           own.scope == scope;
  };
  const auto fits = [&](const Insert& own) {
    return own.target == &target && own.scope == scope &&
           (own.records.empty() || own.block.left_out == target.writer->left_out());
  };
  if (last_insert_ != nullptr && fits(*last_insert_)) return last_insert_;
  for (Insert& insert : std::views::reverse(inserts_)) {
    if (fits(insert)) return last_insert_ = &insert;
    if (is_of_table(insert) && target.writer->binding().table().replaces_rows()) break;
  }
  if (inserts_.size() >= kMostInsertsPerStep && rows_ > 0) return nullptr;
  return last_insert_ = &inserts_.emplace_back(&target, scope);
}

absl::StatusOr<planned::Step::Fit> InsertStep::Add(size_t i, const Verdicts& verdicts) {
  const Record& record = batch_.record(i);
  if (rows_ >= most_rows_) return Fit::kFull;
  if (record.is_tombstone() && session_.config.tables.For(record.topic()).ignores_tombstones())
    return Fit::kIgnored;
  ASSIGN_OR_RETURN(Target * target, TargetFor(i, verdicts));
  if (target == nullptr) return Fit::kFull;
  if (target->writer == nullptr) {
    if (record.is_tombstone() && target->route.config->create) return Fit::kIgnored;
    return target->problem;
  }
  RowWriter& writer = *target->writer;
  if (writer.mapper().Ignores(record)) return Fit::kIgnored;
  for (std::optional<size_t> j = verdicts.replaces(i); j; j = verdicts.replaces(*j))
    writer.mapper().ObserveReplaced(batch_.record(*j));
  if (const absl::Status status = writer.Pick(record); !status.ok()) {
    const bool may_lack_column =
        !may_ask_ && target->route.config->on_unknown_field == table::OnUnknownField::kAddColumn;
    return may_lack_column ? Unavailable("a column may have to be added") : status;
  }
  Insert* insert = InsertFor(*target, ScopeOf(batch_, i));
  if (insert == nullptr) return Fit::kFull;
  RETURN_IF_ERROR(writer.AppendTo(insert->block, record));
  insert->records.push_back(i);
  ++rows_;
  return Fit::kAdded;
}

absl::StatusOr<bool> InsertStep::IsCurrent() {
  if (session_.findings->misleading_keys().size() != keys_known_at_start_ ||
      rows_ > session_.most_rows)
    return false;
  for (auto& [route, target] : targets_) {
    absl::StatusOr<Sighting> now = session_.tables.Look(route);
    if (!IsBadData(now.status())) RETURN_IF_ERROR(now.status());
    if (!now.ok() || now->binding != target.sighting.binding) return false;
    target.sighting = *std::move(now);
  }
  return true;
}

void InsertStep::ShareFindings() {
  session_.findings->Add(misleading_keys_);
  for (auto& [route, target] : targets_) {
    if (target.writer == nullptr) continue;
    for (const std::string& warning : target.writer->TakeWarnings()) {
      if (session_.findings->IsNews(warning)) session_.context.log.Warning(warning);
    }
  }
}

absl::Status InsertStep::Note(planned::BatchPlan& plan, planned::Notes notes) {
  ShareFindings();
  last_insert_ = nullptr;
  std::erase_if(inserts_, [](const Insert& insert) { return insert.records.empty(); });
  absl::BitGen random;
  const std::string step = absl::StrFormat("%016x%016x", absl::Uniform<uint64_t>(random),
                                           absl::Uniform<uint64_t>(random));
  std::vector<std::vector<InsertNote>> by_slot(notes.size());
  for (uint32_t number = 0; number < inserts_.size(); ++number) {
    Insert& insert = inserts_[number];
    std::vector<bool> has_rows(notes.size());
    for (const size_t i : insert.records) {
      plan[i].digest = number;
      has_rows[batch_.arrivals[i].slot] = true;
    }
    const Sighting& table = insert.target->sighting;
    insert.note = {step,
                   number,
                   static_cast<uint32_t>(std::ranges::count(has_rows, true)),
                   absl::ToUnixSeconds(batch_.clock.Wall()),
                   ShortHash(InSql(table.name)),
                   insert.ContentHash(),
                   MarksOf(table.reach)};
    for (size_t slot = 0; slot < notes.size(); ++slot) {
      if (has_rows[slot]) by_slot[slot].push_back(insert.note);
    }
  }
  for (size_t slot = 0; slot < notes.size(); ++slot) {
    if (!by_slot[slot].empty()) notes[slot] = PackNotes(by_slot[slot]);
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> InsertStep::OpenFence(const std::string& fence) {
  bool is_fenced = true;
  for (Insert& insert : inserts_) {
    Target& target = *insert.target;
    ASSIGN_OR_RETURN(target.entrance, session_.aliases.Open(fence, target.sighting.reach.table()));
    if (target.entrance != target.sighting.name) continue;
    is_fenced = false;
    // With no fence, an earlier attempt can still land.
    insert.may_have_landed |= insert.is_repeat;
  }
  return is_fenced;
}

// The inserts of a scope go in order, so those after one that has never landed were never sent.
void InsertStep::OpenFrom(size_t first, planned::BatchPlan& plan) {
  const Insert& failed = inserts_[first];
  for (const Insert& insert : inserts_ | std::views::drop(first)) {
    if (insert.may_have_landed &&
        (insert.scope != failed.scope || insert.note.step != failed.note.step))
      continue;
    insert.MarkAll(Mark::kOpen, plan);
  }
}

absl::Status InsertStep::OnRefusal(size_t at, Refusal refusal, planned::BatchPlan& plan) {
  const Insert& insert = inserts_[at];
  if (refusal.is_for_rows && !refusal.never_landed) {
    ASSIGN_OR_RETURN(const Sighting now, session_.tables.Look(insert.target->route));
    refusal.never_landed =
        MemoryOf(insert.note, now.reach, batch_.clock.Wall()) == Memory::kNothingLanded;
  }
  if (refusal.never_landed) OpenFrom(at, plan);
  if (!refusal.is_for_rows) return ReplyLost(refusal.reason);
  if (!refusal.never_landed) {
    const absl::Status found = LookForRows(session_, insert, plan);
    if (IsBadData(found))
      return Unavailable(InDoubt(
          batch_, insert, absl::StrCat(found.message(), ", and a repeat fails: ", refusal.reason)));
    RETURN_IF_ERROR(found);
  }

  session_.events.Add("refusal");
  const size_t half = std::max<size_t>(insert.records.size() / 2, 1);
  session_.most_rows = refusal.row ? std::max(half, kRowsAmongRefused) : half;
  if (!refusal.row) return absl::OkStatus();
  const size_t bad = insert.records[*refusal.row];
  if (bad < plan.verdicts().size() && plan[bad].mark == Mark::kOpen)
    plan.Reject(bad, refusal.reason);
  return absl::OkStatus();
}

absl::Status InsertStep::Send(planned::BatchPlan& plan) {
  for (size_t at = 0; at < inserts_.size(); ++at) {
    const Insert& insert = inserts_[at];
    const Binding& binding = *insert.target->sighting.binding;
    session_.events.Add("insert");
    ASSIGN_OR_RETURN(
        const Answer answer,
        session_.server.Insert(insert.block.Statement(binding, insert.target->entrance),
                               insert.note.token(), insert.block.Native(binding),
                               binding.reach.has_views()));
    if (!answer.ok()) return OnRefusal(at, RefusalOf(answer, insert), plan);
    insert.MarkAll(Mark::kDelivered, plan);
  }
  if (const size_t most = session_.most_rows; most < std::numeric_limits<uint32_t>::max())
    session_.most_rows = most * 2;
  return absl::OkStatus();
}

bool InsertStep::MayHaveComeLate(absl::Duration since_stored, bool is_taken_up) {
  // A repair command can fence a worker in the middle of a step, and leave the step alone.
  if (!is_taken_up && since_stored < absl::Seconds(1)) return false;
  return std::ranges::any_of(inserts_, [&](const Insert& insert) {
    const absl::StatusOr<Sighting> now = session_.tables.Look(insert.target->route);
    return !now.ok() ||
           MemoryOf(insert.note, now->reach, batch_.clock.Wall()) == Memory::kMaybeForgotten;
  });
}

}  // namespace oncesink::clickhouse_sink

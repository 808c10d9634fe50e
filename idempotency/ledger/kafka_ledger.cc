#include "idempotency/ledger/kafka_ledger.h"

#include <algorithm>
#include <random>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "clients/kafka/age.h"

namespace oncesink {
namespace {

constexpr int32_t kPartitions = 3;
constexpr int kKafkaClaimAttempts = 3;
constexpr size_t kLongestTopicName = 249;
constexpr int64_t kSmallestBatchLimit = 4096;
constexpr size_t kFirstLetterBytes = 128 << 10;
constexpr size_t kLetterBytesPerFetch = 32 << 20;
constexpr absl::Duration kKeepLetterIndexFor = absl::Minutes(1);

// Enough for a healthy transaction to end, and for the markers of one that has just been committed.
constexpr absl::Duration kBriefPatience = absl::Milliseconds(300);
constexpr absl::Duration kQuietPatience = absl::Seconds(1);
// The default timeout of a transaction, and the broker's interval between looks at them.
constexpr absl::Duration kFullPatience = absl::Seconds(25);

std::string NewWriterId() {
  std::random_device random;
  return absl::StrFormat("%08x%08x%08x", random(), random(), random());
}

bool Overlap(const ledger_rows::Writer& a, const ledger_rows::Writer& b) {
  return std::ranges::any_of(a.partitions, [&](const Partition& partition) {
    return std::ranges::binary_search(b.partitions, partition);
  });
}

}  // namespace

KafkaLedger::KafkaLedger(kafka::Properties properties, LedgerConfig config, Log log)
    : properties_(std::move(properties)),
      config_(std::move(config)),
      log_(std::move(log)),
      topic_(LedgerTopicPrefix(config_) + config_.name),
      admin_(kafka::ScanningSetup(properties_, log_), interrupted_),
      state_table_({topic_, 0}),
      chunk_table_({topic_, 1}),
      letter_table_({topic_, 2}) {}

// The topic.

absl::StatusOr<kafka::Admin*> KafkaLedger::FindTopic() {
  if (topic_.size() > kLongestTopicName)
    return NeedsOperator(
        "the ledger's topic would have too long a name; set a shorter ledger.name");
  ASSIGN_OR_RETURN(kafka::Admin * admin, admin_.Get());
  ASSIGN_OR_RETURN(const std::vector<Topic> found,
                   admin->Describe({topic_}, "Read, Write and DescribeConfigs"));
  const std::optional<std::string> id = found.empty() ? std::nullopt : std::optional(found[0].id);
  if (id != std::exchange(topic_id_, id)) {
    for (KafkaTable* table : {&state_table_, &chunk_table_, &letter_table_}) table->Rewind();
    state_ = {};
  }
  return id ? admin : nullptr;
}

// A broker that has just started may not know the topic yet, which must not look like an empty one.
absl::Status KafkaLedger::CheckNeverClaimed() const {
  return claim_.token.empty() ? absl::OkStatus()
                              : Unavailable("Kafka does not know the ledger's topic ", topic_);
}

absl::Status KafkaLedger::NeedsTopic(std::string_view problem) const {
  return NeedsOperator("the ledger's topic ", topic_, " ", problem, "; it needs ", kPartitions,
                       " partitions and cleanup.policy=compact");
}

absl::Status KafkaLedger::CheckSettings(const kafka::TopicSettings& settings) const {
  if (!settings.are_known) {
    log_.Warning(kafka::UnknownPolicyWarning(topic_));
  } else if (settings.cleanup_policy != "compact") {
    return NeedsTopic(absl::StrCat("has cleanup.policy=", settings.cleanup_policy,
                                   ", so Kafka would delete positions and IDs by their age"));
  }
  if (settings.topic.partitions < kPartitions) return NeedsTopic("has too few partitions");
  if (settings.max_batch_bytes >= kSmallestBatchLimit) return absl::OkStatus();
  return NeedsOperator("raise max.message.bytes of the ledger's topic ", topic_, " to ",
                       kSmallestBatchLimit, " or more");
}

absl::Status KafkaLedger::CheckAccess(bool thorough) {
  ASSIGN_OR_RETURN(kafka::Admin * admin, FindTopic());
  if (admin == nullptr && !config_.create)
    return NeedsTopic("does not exist, and ledger.create is false");
  if (admin != nullptr) {
    ASSIGN_OR_RETURN(const std::optional<kafka::TopicSettings> settings, admin->SettingsOf(topic_));
    if (settings) RETURN_IF_ERROR(CheckSettings(*settings));
    RETURN_IF_ERROR(admin->CheckRight(topic_, RD_KAFKA_ACL_OPERATION_READ));
    RETURN_IF_ERROR(admin->CheckRight(topic_, RD_KAFKA_ACL_OPERATION_WRITE));
  }
  return thorough ? MakeProducer("check").status() : absl::OkStatus();
}

absl::Status KafkaLedger::PrepareTopic() {
  if (!topic_id_ && !config_.create)
    return NeedsTopic("does not exist, and ledger.create is false");
  ASSIGN_OR_RETURN(kafka::Admin * admin, admin_.Get());
  // The newest segment is never compacted, and every claim reads the tombstones that are kept.
  ASSIGN_OR_RETURN(
      const kafka::TopicSettings settings,
      admin->Ensure({.name = topic_,
                     .partitions = kPartitions,
                     .settings = {{"cleanup.policy", "compact"}},
                     .optional_settings = {{"segment.bytes", "16777216"},
                                           {"max.compaction.lag.ms", "3600000"},
                                           {"delete.retention.ms", "3600000"},
                                           {"unclean.leader.election.enable", "false"}}}));
  RETURN_IF_ERROR(CheckSettings(settings));
  for (KafkaTable* table : {&state_table_, &chunk_table_, &letter_table_})
    table->set_max_batch_bytes(settings.max_batch_bytes);
  LimitBatches(settings.max_batch_bytes);
  if (!topic_id_) topic_id_ = settings.topic.id;
  return absl::OkStatus();
}

// Reading.

absl::StatusOr<bool> KafkaLedger::FollowState(Edge edge, absl::Duration patience) {
  ASSIGN_OR_RETURN(kafka::Admin * admin, FindTopic());
  if (admin == nullptr) return true;
  if (state_table_.is_rewound()) state_ = {};
  return state_table_.Follow(*admin, edge, patience, [this](const std::string& key, auto value) {
    return state_.Apply(key, value);
  });
}

// What is committed behind another scope's open transaction can be read only once that has ended.
absl::Status KafkaLedger::AwaitTransactions(
    absl::FunctionRef<absl::StatusOr<bool>(absl::Duration)> follow) {
  ASSIGN_OR_RETURN(bool reached, follow(kQuietPatience));
  if (reached) return absl::OkStatus();
  log_.Info("waiting for another worker's open transaction in ", topic_, " to end or time out");
  ASSIGN_OR_RETURN(reached, follow(kFullPatience));
  return reached ? absl::OkStatus() : Unavailable("a transaction in ", topic_, " is still open");
}

absl::StatusOr<std::optional<LedgerState>> KafkaLedger::Snapshot() const {
  absl::StatusOr<std::optional<LedgerState>> state = state_.Ledger();
  if (!state.ok()) return At("the ledger's topic " + topic_, state.status());
  return state;
}

absl::StatusOr<std::optional<LedgerState>> KafkaLedger::Read() {
  RETURN_IF_ERROR(FollowState(Edge::kEnd, kBriefPatience).status());
  return Snapshot();
}

absl::StatusOr<std::optional<LedgerState>> KafkaLedger::ReadSettled() {
  RETURN_IF_ERROR(AwaitTransactions(
      [this](absl::Duration patience) { return FollowState(Edge::kEnd, patience); }));
  return Snapshot();
}

// The positions that can be read may be behind our own commits. Nobody else can have moved them.
absl::Status KafkaLedger::Verify(const Lease& lease) {
  DropIdleLetterIndex();
  RETURN_IF_ERROR(FollowState(Edge::kReadable, kBriefPatience).status());
  if (lease.token == claim_.token && state_.writers().contains(writer_id_)) return absl::OkStatus();
  return Fenced(topic_id_ ? "the ledger has another owner" : "the ledger's topic is gone");
}

std::optional<std::string> KafkaLedger::WarnOfAge() {
  const absl::StatusOr<kafka::Admin*> admin = admin_.Get();
  return admin.ok() ? kafka::WarnOfOldBrokers((*admin)->client()) : std::nullopt;
}

absl::StatusOr<bool> KafkaLedger::FollowChunks(kafka::Admin& admin, Edge edge,
                                               absl::Duration patience) {
  // Compaction removes a tombstone after an hour, and the index would keep its chunk.
  if (absl::Now() - std::exchange(chunks_followed_at_, absl::Now()) > absl::Minutes(30))
    chunk_table_.Rewind();
  return chunk_table_.Follow(admin, edge, patience);
}

absl::StatusOr<std::vector<ChunkRef>> KafkaLedger::ListChunks(
    absl::Span<const Partition> partitions) {
  ASSIGN_OR_RETURN(kafka::Admin * admin, FindTopic());
  if (admin == nullptr) {
    RETURN_IF_ERROR(CheckNeverClaimed());
    return std::vector<ChunkRef>();
  }
  RETURN_IF_ERROR(AwaitTransactions(
      [&](absl::Duration patience) { return FollowChunks(*admin, Edge::kEnd, patience); }));
  return IndexedChunks(partitions);
}

// Waiting for a dead owner's transaction would hold up the very claim that aborts it.
absl::StatusOr<std::vector<ChunkRef>> KafkaLedger::GlanceAtChunks(
    absl::Span<const Partition> partitions) {
  ASSIGN_OR_RETURN(kafka::Admin * admin, FindTopic());
  if (admin == nullptr) return std::vector<ChunkRef>();
  RETURN_IF_ERROR(FollowChunks(*admin, Edge::kReadable, kQuietPatience).status());
  return IndexedChunks(partitions);
}

absl::StatusOr<std::vector<ChunkRef>> KafkaLedger::IndexedChunks(
    absl::Span<const Partition> partitions) const {
  std::vector<ChunkRef> chunks;
  const std::set<Partition> wanted(partitions.begin(), partitions.end());
  // In the order of the log, so that loading them reads it once.
  std::map<NextOffset, ChunkRef> found;
  for (const auto& [key, place] : chunk_table_.index()) {
    ASSIGN_OR_RETURN(ChunkRef chunk, ledger_rows::ParseChunkKey(key));
    if (wanted.contains(chunk.partition)) found[place.from] = std::move(chunk);
  }
  chunks.reserve(found.size());
  for (auto& [from, chunk] : found) chunks.push_back(std::move(chunk));
  return chunks;
}

absl::StatusOr<std::vector<Chunk>> KafkaLedger::LoadChunks(absl::Span<const ChunkRef> chunks) {
  std::vector<std::string> keys;
  for (const ChunkRef& chunk : chunks) keys.push_back(ledger_rows::ChunkKey(chunk));
  if (!std::ranges::all_of(
          keys, [&](const std::string& key) { return chunk_table_.index().contains(key); }))
    RETURN_IF_ERROR(ListChunks({}).status());
  ASSIGN_OR_RETURN(kafka::Admin * admin, admin_.Get());
  ASSIGN_OR_RETURN(auto rows, chunk_table_.Fetch(*admin, keys));
  std::vector<Chunk> loaded;
  for (size_t i = 0; i < keys.size(); ++i) {
    if (auto row = rows.extract(keys[i])) loaded.push_back({chunks[i], std::move(row.mapped())});
  }
  return loaded;
}

// Returns null if the topic does not exist.
absl::StatusOr<kafka::Admin*> KafkaLedger::FollowLetters() {
  ASSIGN_OR_RETURN(kafka::Admin * admin, FindTopic());
  if (admin == nullptr) {
    RETURN_IF_ERROR(CheckNeverClaimed());
    return nullptr;
  }
  DropIdleLetterIndex();
  RETURN_IF_ERROR(AwaitTransactions(
      [&](absl::Duration patience) { return letter_table_.Follow(*admin, Edge::kEnd, patience); }));
  letters_scanned_at_ = absl::Now();
  return admin;
}

absl::StatusOr<int64_t> KafkaLedger::CountDeadLetters() {
  RETURN_IF_ERROR(FollowLetters().status());
  return std::ssize(letter_table_.index());
}

absl::Status KafkaLedger::ScanDeadLetters(const LetterRef& first, LetterVisitor visit) {
  ASSIGN_OR_RETURN(kafka::Admin * admin, FollowLetters());
  if (admin == nullptr) return absl::OkStatus();

  // The pages grow, since the visitor may want only a few.
  auto next = letter_table_.index().lower_bound(SortKey(first));
  for (size_t limit = kFirstLetterBytes; next != letter_table_.index().end();
       limit = std::min(limit * 4, kLetterBytesPerFetch)) {
    std::vector<std::string> keys;
    for (size_t bytes = 0; bytes < limit && next != letter_table_.index().end(); ++next) {
      keys.push_back(next->first);
      bytes += next->second.bytes;
    }
    ASSIGN_OR_RETURN(const auto rows, letter_table_.Fetch(*admin, keys));
    if (rows.size() < keys.size())
      return Unavailable("the dead letters changed while they were read");
    for (const auto& [key, packed] : rows) {
      ASSIGN_OR_RETURN(const DeadLetter letter, UnpackLetter(packed));
      ASSIGN_OR_RETURN(const bool goes_on, visit(letter));
      if (!goes_on) return absl::OkStatus();
    }
  }
  return absl::OkStatus();
}

// It is kept only from one page of a replay to the next.
void KafkaLedger::DropIdleLetterIndex() {
  if (absl::Now() - letters_scanned_at_ > kKeepLetterIndexFor) letter_table_.Rewind();
}

// Claiming.

absl::StatusOr<Lease> KafkaLedger::Claim(const ClaimRequest& request) {
  for (int attempt = 1;; ++attempt) {
    absl::StatusOr<Lease> lease = TryClaim(request);
    // The announcement may leave its producer unfit for the claim's second transaction.
    const bool is_unfit = producer_ != nullptr && producer_->may_end_late();
    if (!lease.ok()) Abort();
    if (!is_unfit || OutcomeOf(lease.status()) != Outcome::kUnavailable ||
        attempt == kKafkaClaimAttempts)
      return lease;
  }
}

void KafkaLedger::Abort() {
  if (producer_ != nullptr && producer_->Settle()) retired_id_ = writer_id_;
  producer_.reset();
  // Its index has forgotten the letters that this transaction would have replaced.
  letter_table_.Rewind();
}

absl::Status KafkaLedger::Renew() {
  Abort();
  ClaimRequest request = claim_;
  request.only_if_owner = true;
  request.forget_ids = false;
  request.first_start.reset();
  return Claim(request).status();
}

absl::StatusOr<Lease> KafkaLedger::TryClaim(const ClaimRequest& request) {
  // Checked first, so that a claim that is bound to fail fences nobody.
  RETURN_IF_ERROR(FollowState(Edge::kReadable, kBriefPatience).status());
  ASSIGN_OR_RETURN(std::optional<LedgerState> state, Snapshot());
  if (!state) {
    ASSIGN_OR_RETURN(state, Read());
  }
  RETURN_IF_ERROR(CheckClaim(state, request));
  RETURN_IF_ERROR(PrepareTopic());

  ledger_rows::Writer writer = {request.owner};
  for (const Position& wanted : request.partitions) writer.partitions.push_back(wanted.partition);
  // The broker remembers an ID for days, so a sink that retries keeps the one that it has.
  const auto own = state_.writers().find(writer_id_);
  if (own == state_.writers().end() || own->second.partitions != writer.partitions) Abort();
  if (producer_ != nullptr && producer_->may_end_late()) Abort();
  const bool announced = producer_ != nullptr;
  if (!announced) writer_id_ = NewWriterId();

  // This also ends a predecessor's open transaction, which would hide the announcement.
  std::set<std::string> fenced;
  RETURN_IF_ERROR(FenceRivals(writer, request.only_if_owner, fenced).status());
  if (!announced) RETURN_IF_ERROR(Announce(request, writer, !state));
  for (bool more = true; more;) {
    RETURN_IF_ERROR(AwaitTransactions(
        [this](absl::Duration patience) { return FollowState(Edge::kEnd, patience); }));
    ASSIGN_OR_RETURN(more, FenceRivals(writer, request.only_if_owner, fenced));
  }
  return TakeOwnership(request, fenced);
}

absl::StatusOr<std::unique_ptr<kafka::Producer>> KafkaLedger::MakeProducer(std::string_view id) {
  return kafka::Producer::Create(
      {properties_, log_, absl::StrCat(topic_, "/", id), max_batch_bytes_}, interrupted_);
}

absl::Status KafkaLedger::Announce(const ClaimRequest& request, const ledger_rows::Writer& writer,
                                   bool is_first) {
  ASSIGN_OR_RETURN(producer_, MakeProducer(writer_id_));
  RETURN_IF_ERROR(producer_->Begin());
  if (is_first)
    RETURN_IF_ERROR(Put(ledger_rows::Start(writer_id_, request.recipe, *request.first_start)));
  RETURN_IF_ERROR(Put(ledger_rows::WriterOf(writer_id_, writer)));
  return producer_->Commit();
}

// Returns whether there were any that had not been fenced yet.
absl::StatusOr<bool> KafkaLedger::FenceRivals(const ledger_rows::Writer& writer, bool only_own,
                                              std::set<std::string>& fenced) {
  std::vector<std::string> rivals;
  for (const auto& [id, other] : state_.writers()) {
    if (id == writer_id_ || fenced.contains(id) || !Overlap(other, writer)) continue;
    if (only_own && other.owner != writer.owner)
      return Fenced(other.owner, " has claimed these partitions");
    rivals.push_back(id);
  }
  for (const std::string& id : rivals) {
    if (id != retired_id_) RETURN_IF_ERROR(MakeProducer(id).status());
    fenced.insert(id);
  }
  return !rivals.empty();
}

// That this commits proves that no rival has fenced us in turn.
absl::StatusOr<Lease> KafkaLedger::TakeOwnership(const ClaimRequest& request,
                                                 const std::set<std::string>& fenced) {
  ASSIGN_OR_RETURN(const std::optional<LedgerState> state, Snapshot());
  if (!state || !state_.writers().contains(writer_id_)) return Fenced("another claim came between");
  RETURN_IF_ERROR(CheckClaim(state, request));
  if (request.forget_ids) RETURN_IF_ERROR(ListChunks({}).status());

  RETURN_IF_ERROR(producer_->Begin());
  for (const std::string& id : fenced)
    RETURN_IF_ERROR(state_table_.Erase(*producer_, ledger_rows::WriterKey(id)));
  if (request.forget_ids) {
    RETURN_IF_ERROR(Put(ledger_rows::Recipe(request.recipe)));
    for (const auto& [key, place] : chunk_table_.index())
      RETURN_IF_ERROR(chunk_table_.Erase(*producer_, key));
  }
  Lease lease = {request.token};
  held_.clear();
  for (const Position& wanted : request.partitions) {
    const Ownership* stored = state->Find(wanted.partition);
    const Position& position =
        lease.positions.emplace_back(stored != nullptr ? stored->position : wanted);
    held_[position.partition] = position.next;
    RETURN_IF_ERROR(Put(ledger_rows::PositionOf({position, request.owner, request.token})));
  }
  RETURN_IF_ERROR(producer_->Commit());
  claim_ = request;
  return lease;
}

absl::Status KafkaLedger::Delete() {
  Abort();
  claim_ = {};
  ASSIGN_OR_RETURN(kafka::Admin * admin, FindTopic());
  if (admin == nullptr) return absl::OkStatus();
  // A writer that outlived the topic could write to its successor.
  RETURN_IF_ERROR(FollowState(Edge::kReadable, kBriefPatience).status());
  for (const auto& [id, writer] : state_.writers()) RETURN_IF_ERROR(MakeProducer(id).status());
  return admin->DeleteTopic(topic_);
}

// Writing.

absl::Status KafkaLedger::Write(const Lease& lease, const LedgerUpdate& update) {
  absl::Status status = Begin(lease, update.StartingPositions()).status();
  if (status.ok()) status = Commit(update);
  if (!status.ok()) Abort();
  return status;
}

absl::StatusOr<kafka::Producer*> KafkaLedger::Begin(const Lease& lease,
                                                    absl::Span<const Position> from) {
  if (producer_ == nullptr || lease.token != claim_.token) return Fenced("the lease has ended");
  if (producer_->may_end_late() || producer_->max_batch_bytes() > max_batch_bytes_)
    RETURN_IF_ERROR(Renew());
  for (const Position& position : from) {
    const auto held = held_.find(position.partition);
    if (held == held_.end() || held->second != position.next)
      return Fenced("the ledger has another position for ", position.partition);
  }
  RETURN_IF_ERROR(producer_->Begin());
  return producer_.get();
}

absl::Status KafkaLedger::Commit(const LedgerUpdate& update) {
  for (const ChunkRef& chunk : update.dropped_chunks)
    RETURN_IF_ERROR(chunk_table_.Erase(*producer_, ledger_rows::ChunkKey(chunk)));
  for (const Chunk& chunk : update.new_chunks)
    RETURN_IF_ERROR(chunk_table_.Put(*producer_, ledger_rows::ChunkKey(chunk.ref), chunk.packed));
  for (const DeadLetter& letter : update.letters) {
    const std::string key = SortKey(letter.ref());
    RETURN_IF_ERROR(letter_table_.Put(*producer_, key, PackLetter(letter)));
    letter_table_.Forget(key);
  }
  for (const LetterRef& letter : update.dropped_letters)
    RETURN_IF_ERROR(letter_table_.Erase(*producer_, SortKey(letter)));
  for (const LedgerUpdate::Move& move : update.moves)
    RETURN_IF_ERROR(Put(ledger_rows::PositionOf({move.to, claim_.owner, claim_.token})));
  RETURN_IF_ERROR(producer_->Commit());

  for (const ChunkRef& chunk : update.dropped_chunks)
    chunk_table_.Forget(ledger_rows::ChunkKey(chunk));
  for (const LedgerUpdate::Move& move : update.moves) held_[move.to.partition] = move.to.next;
  return absl::OkStatus();
}

}  // namespace oncesink

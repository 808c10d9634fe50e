// A sink in memory, with faults on demand. It passes the contract tests.
#pragma once

#include <algorithm>
#include <deque>
#include <map>
#include <string>
#include <vector>

#include "sinks/sink.h"

namespace oncesink {

// The server. Copy it to take a snapshot.
struct MemoryStore {
  struct Book {
    IdRecipe recipe;
    std::map<Partition, Ownership> partitions;
    std::map<ChunkId, Chunk> chunks;
    std::map<LetterRef, DeadLetter> letters;
  };

  std::map<std::string, Book> ledgers;
  std::vector<std::string> ids;

  bool is_down = false;
  std::deque<absl::Status> commit_faults;  // ReplyLost comes after the commit; any other, before.
  std::function<void()> during_commit = [] {};
  std::function<absl::Status()> write_fault = [] { return absl::OkStatus(); };  // Likewise.
  int chunks_loaded = 0;
  int batches_encoded = 0;
  int batches_written_ahead = 0;
  int rollbacks = 0;
  bool is_in_the_way = false;  // Every batch that is written ahead is.
  absl::Duration rest;
};

class MemorySink final : public Sink, private Ledger {
 public:
  MemorySink(MemoryStore& store, std::string name) : store_(store), name_(std::move(name)) {}

  absl::StatusOr<std::vector<std::string>> Check(absl::Span<const std::string>) override {
    return std::vector<std::string>();
  }
  Ledger& ledger() override { return *this; }
  void Interrupt() override {}
  void set_refused(bool is_refused) { is_refused_ = is_refused; }

  absl::StatusOr<std::unique_ptr<Encoded>> Encode(const Batch& batch,
                                                  const Verdicts& judged) override {
    ++store_.batches_encoded;
    return Sink::Encode(batch, judged);
  }
  absl::Status WriteAhead(const Batch&, Encoded&) override {
    ++store_.batches_written_ahead;
    return absl::OkStatus();
  }
  absl::StatusOr<bool> IsInTheWay(const Batch&) override { return store_.is_in_the_way; }
  absl::Status Rollback() override {
    ++store_.rollbacks;
    return absl::OkStatus();
  }

  absl::StatusOr<Committed> Commit(const Batch& batch, Encoded& encoded) override {
    absl::Status fault;
    if (!store_.commit_faults.empty()) {
      fault = store_.commit_faults.front();
      store_.commit_faults.pop_front();
      if (OutcomeOf(fault) != Outcome::kReplyLost) return fault;
    }
    Verdicts& verdicts = encoded.verdicts;
    std::vector<std::string> ids;
    for (size_t i = 0; i < verdicts.size(); ++i) {
      if (!verdicts.is_write(i)) continue;
      const Value& value = batch.record(i).value;
      if (value.Field("n").text() == "-1") {
        verdicts.Reject(i, "negative");
      } else {
        ids.emplace_back(value.Field("id").text());
      }
    }
    store_.during_commit();
    const LedgerUpdate update = UpdateFor(batch, verdicts);
    RETURN_IF_ERROR(Write(batch.lease, update));
    store_.ids.append_range(ids);
    RETURN_IF_ERROR(fault);
    return Committed{.verdicts = verdicts, .update = update, .rest = store_.rest};
  }

 private:
  MemoryStore::Book& book() { return store_.ledgers.at(name_); }
  absl::Status Reach() const {
    if (is_refused_) return Unavailable("too many connections");
    return store_.is_down ? Unavailable("the store is down") : absl::OkStatus();
  }

  absl::StatusOr<std::optional<LedgerState>> Read() override {
    RETURN_IF_ERROR(Reach());
    if (!store_.ledgers.contains(name_)) return std::nullopt;
    LedgerState state = {book().recipe};
    for (const auto& [partition, stored] : book().partitions) state.partitions.push_back(stored);
    return state;
  }

  absl::StatusOr<std::vector<ChunkRef>> ListChunks(
      absl::Span<const Partition> partitions) override {
    RETURN_IF_ERROR(Reach());
    std::vector<ChunkRef> refs;
    if (!store_.ledgers.contains(name_)) return refs;
    for (const auto& [id, chunk] : book().chunks) {
      if (std::ranges::contains(partitions, chunk.ref.partition)) refs.push_back(chunk.ref);
    }
    return refs;
  }

  absl::StatusOr<std::vector<Chunk>> LoadChunks(absl::Span<const ChunkRef> refs) override {
    RETURN_IF_ERROR(Reach());
    std::vector<Chunk> chunks;
    for (const ChunkRef& ref : refs) {
      if (book().chunks.contains(ref.id)) chunks.push_back(book().chunks[ref.id]);
    }
    store_.chunks_loaded += static_cast<int>(chunks.size());
    return chunks;
  }

  absl::Status ScanDeadLetters(const LetterRef& first, LetterVisitor visit) override {
    if (!store_.ledgers.contains(name_)) return Reach();
    for (auto at = book().letters.lower_bound(first); at != book().letters.end(); ++at) {
      ASSIGN_OR_RETURN(const bool goes_on, visit(at->second));
      if (!goes_on) break;
    }
    return absl::OkStatus();
  }

  absl::Status Delete() override {
    store_.ledgers.erase(name_);
    return absl::OkStatus();
  }

  absl::StatusOr<Lease> Claim(const ClaimRequest& request) override {
    ASSIGN_OR_RETURN(const std::optional<LedgerState> state, Read());
    RETURN_IF_ERROR(CheckClaim(state, request));
    store_.ledgers[name_].recipe = request.recipe;
    if (request.forget_ids) book().chunks.clear();
    if (!state) {
      for (const Position& start : *request.first_start)
        book().partitions[start.partition] = {start};
    }
    Lease lease = {request.token};
    for (const Position& wanted : request.partitions) {
      Ownership& stored = book().partitions.try_emplace(wanted.partition, wanted).first->second;
      stored = {stored.position, request.owner, request.token};
      lease.positions.push_back(stored.position);
    }
    return lease;
  }

  absl::Status Write(const Lease& lease, const LedgerUpdate& update) override {
    RETURN_IF_ERROR(Reach());
    absl::Status fault = store_.write_fault();
    if (!fault.ok() && OutcomeOf(fault) != Outcome::kReplyLost) return fault;
    if (!store_.ledgers.contains(name_)) return Fenced("deleted");
    for (const LedgerUpdate::Move& move : update.moves) {
      const Ownership& stored = book().partitions[move.to.partition];
      if (stored.token != lease.token || stored.position.next != move.from) return Fenced("stale");
    }
    for (const LedgerUpdate::Move& move : update.moves)
      book().partitions[move.to.partition].position = move.to;
    for (const ChunkRef& ref : update.dropped_chunks) book().chunks.erase(ref.id);
    for (const Chunk& chunk : update.new_chunks) book().chunks[chunk.ref.id] = chunk;
    for (const DeadLetter& letter : update.letters) book().letters[letter.ref()] = letter;
    for (const LetterRef& letter : update.dropped_letters) book().letters.erase(letter);
    return fault;
  }

  MemoryStore& store_;
  std::string name_;
  bool is_refused_ = false;
};

}  // namespace oncesink

#include "base/secrets.h"

#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/strings/ascii.h"
#include "absl/synchronization/mutex.h"

namespace oncesink {
namespace {

// Masking "1" or "on" would garble every message, and give the value away by doing so.
constexpr size_t kShortestMasked = 4;
// Shorter values are masked only as whole words, for the same reason.
constexpr size_t kShortestMaskedInsideWords = 8;
constexpr size_t kMostRotating = 10'000;

struct Secrets {
  absl::Mutex mutex;  // It also guards every HeldSecrets.
  Masks masks ABSL_GUARDED_BY(mutex);
  HeldSecrets rotating{kMostRotating};
};

Secrets& Known() {
  static absl::NoDestructor<Secrets> secrets;
  return *secrets;
}

thread_local HeldSecrets* collecting = nullptr;

bool MayBeMasked(std::string_view text, size_t at, size_t length) {
  const size_t end = at + length;
  if (end > text.size()) return false;
  if (length >= kShortestMaskedInsideWords) return true;
  return (at == 0 || !absl::ascii_isalnum(text[at - 1])) &&
         (end == text.size() || !absl::ascii_isalnum(text[end]));
}

}  // namespace

Masks::Masks() { Add(kMask); }

void Masks::Add(std::string_view text, std::string_view mask) {
  if (text.size() < kShortestMasked) return;
  Entry& entry = entries_[text];
  if (entry.uses++ > 0) return;
  entry.mask = mask;
  ++lengths_[text.substr(0, kShortestMasked)][text.size()];
  // A mask stands for itself, so that no secret is found inside it.
  if (mask != text) Add(mask, mask);
}

void Masks::Remove(std::string_view text) {
  const auto entry = entries_.find(text);
  if (entry == entries_.end() || --entry->second.uses > 0) return;
  const std::string mask = std::move(entry->second.mask);
  entries_.erase(entry);
  const auto lengths = lengths_.find(text.substr(0, kShortestMasked));
  if (--lengths->second[text.size()] == 0) lengths->second.erase(text.size());
  if (lengths->second.empty()) lengths_.erase(lengths);
  if (mask != text) Remove(mask);
}

std::string Masks::Apply(std::string_view message) const {
  const auto longest_at = [&](size_t at) {
    const auto lengths = lengths_.find(message.substr(at, kShortestMasked));
    if (lengths == lengths_.end()) return entries_.end();
    for (const auto& [length, count] : lengths->second) {
      if (!MayBeMasked(message, at, length)) continue;
      const auto entry = entries_.find(message.substr(at, length));
      if (entry != entries_.end()) return entry;
    }
    return entries_.end();
  };
  std::string out;
  for (size_t at = 0; at < message.size();) {
    if (const auto entry = longest_at(at); entry != entries_.end()) {
      out += entry->second.mask;
      at += entry->first.size();
    } else {
      out += message[at++];
    }
  }
  return out;
}

HeldSecrets::Collector::Collector(HeldSecrets& holder)
    : outer_(std::exchange(collecting, &holder)) {}

HeldSecrets::Collector::~Collector() { collecting = outer_; }

HeldSecrets::~HeldSecrets() {
  const absl::MutexLock lock(Known().mutex);
  for (const std::string& secret : secrets_) Known().masks.Remove(secret);
}

void HeldSecrets::Add(std::string_view secret, std::string_view mask) {
  const absl::MutexLock lock(Known().mutex);
  if (const auto place = places_.find(secret); place != places_.end()) {
    secrets_.splice(secrets_.end(), secrets_, place->second);
    return;
  }
  const auto added = secrets_.emplace(secrets_.end(), secret);
  places_.emplace(*added, added);
  Known().masks.Add(secret, mask);
  if (secrets_.size() <= most_) return;
  Known().masks.Remove(secrets_.front());
  places_.erase(secrets_.front());
  secrets_.pop_front();
}

void RememberSecret(std::string_view secret, std::string_view mask) {
  (collecting != nullptr ? *collecting : Known().rotating).Add(secret, mask);
}

std::string Redact(std::string_view text) {
  const absl::ReaderMutexLock lock(Known().mutex);
  return Known().masks.Apply(text);
}

}  // namespace oncesink

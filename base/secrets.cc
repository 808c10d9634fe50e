#include "base/secrets.h"

#include <functional>
#include <map>

#include "absl/base/no_destructor.h"
#include "absl/strings/ascii.h"
#include "absl/synchronization/mutex.h"

namespace oncesink {
namespace {

// Masking "1" or "on" would garble every message, and give the value away by doing so.
constexpr size_t kShortestMasked = 4;
// Shorter values are masked only as whole words, for the same reason.
constexpr size_t kShortestMaskedInsideWords = 8;
constexpr size_t kMaxSecrets = 10'000;

struct Secrets {
  absl::Mutex mutex;
  // Descending, so that a secret is tried before any that is a prefix of it.
  std::map<std::string, std::string, std::greater<>> masks;
};

Secrets& Known() {
  static absl::NoDestructor<Secrets> secrets;
  return *secrets;
}

bool StandsAt(std::string_view text, size_t at, std::string_view secret) {
  if (!text.substr(at).starts_with(secret)) return false;
  if (secret.size() >= kShortestMaskedInsideWords) return true;
  const size_t end = at + secret.size();
  return (at == 0 || !absl::ascii_isalnum(text[at - 1])) &&
         (end == text.size() || !absl::ascii_isalnum(text[end]));
}

}  // namespace

void RememberSecret(std::string_view secret, std::string_view mask) {
  if (secret.size() < kShortestMasked) return;
  const absl::MutexLock lock(Known().mutex);
  if (Known().masks.size() < kMaxSecrets) Known().masks.emplace(secret, mask);
}

void ForgetSecret(std::string_view secret) {
  const absl::MutexLock lock(Known().mutex);
  Known().masks.erase(std::string(secret));
}

std::string Redact(std::string_view text) {
  const absl::ReaderMutexLock lock(Known().mutex);
  std::string out;
  for (size_t at = 0; at < text.size();) {
    std::string_view shown = text.substr(at, 1);
    size_t length = 1;
    for (const auto& [secret, mask] : Known().masks) {
      // A mask stays as it is, so that text can be redacted twice.
      if (text.substr(at).starts_with(mask)) {
        shown = mask;
        length = mask.size();
        break;
      }
      if (StandsAt(text, at, secret)) {
        shown = mask;
        length = secret.size();
        break;
      }
    }
    out.append(shown);
    at += length;
  }
  return out;
}

}  // namespace oncesink

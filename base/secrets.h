#pragma once

#include <functional>
#include <limits>
#include <list>
#include <map>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"

namespace oncesink {

// For a secret that has no name to stand in for it.
inline constexpr std::string_view kMask = "[secret]";

// Texts, each with what is shown in its place. One thread at a time uses it, unless it is const.
class Masks {
 public:
  Masks();

  // A text that has been added twice stays masked until it has been removed twice.
  void Add(std::string_view text, std::string_view mask = kMask);
  void Remove(std::string_view text);

  // Its time does not grow with the number of texts. A mask stays as it is, so it may be repeated.
  std::string Apply(std::string_view message) const;

 private:
  struct Entry {
    std::string mask;
    size_t uses = 0;
  };

  absl::flat_hash_map<std::string, Entry> entries_;
  // By a text's first bytes: how many there are of each length, the longest first.
  absl::flat_hash_map<std::string, std::map<size_t, size_t, std::greater<>>> lengths_;
};

// Has Redact mask some secrets for as long as it lives. What uses a secret holds it, so memory is
// bounded by what is in use, and no number of other secrets pushes it out. It is thread-safe.
class HeldSecrets {
 public:
  // While it lives, RememberSecret on this thread adds to `holder`.
  class Collector {
   public:
    explicit Collector(HeldSecrets& holder);
    Collector(const Collector&) = delete;
    Collector& operator=(const Collector&) = delete;
    ~Collector();

   private:
    HeldSecrets* const outer_;
  };

  HeldSecrets() = default;
  // This is for secrets that replace each other: past `most`, the one that was added longest ago
  // goes.
  explicit HeldSecrets(size_t most) : most_(most) {}
  HeldSecrets(HeldSecrets&&) = default;
  ~HeldSecrets();

  void Add(std::string_view secret, std::string_view mask = kMask);

 private:
  size_t most_ = std::numeric_limits<size_t>::max();
  std::list<std::string> secrets_;  // The oldest first.
  absl::flat_hash_map<std::string_view, std::list<std::string>::iterator> places_;
};

// Has Redact show `mask` in place of `secret`. While a config is read, its Collector gets the
// secret. Otherwise it is a value that rotates: tell it at each use, and the latest 10,000 are
// kept.
void RememberSecret(std::string_view secret, std::string_view mask);

// Masks every known secret. It is the last line of defence, since libraries and servers echo what
// they were given. It is thread-safe.
std::string Redact(std::string_view text);

}  // namespace oncesink

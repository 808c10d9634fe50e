#pragma once

#include <initializer_list>
#include <string_view>
#include <vector>

#include "absl/types/span.h"
#include "base/arena.h"

namespace oncesink::redis {

// A command's name and arguments. Each is sent with its length, so no text can end one early.
using Command = absl::Span<const std::string_view>;

// A list of commands. Their words must outlive it, or come from Keep.
class Commands {
 public:
  std::string_view Keep(std::string_view word) { return arena_.Copy(word); }
  // What is made in it lasts as long as a kept word.
  Arena& arena() { return arena_; }

  void Add(std::initializer_list<std::string_view> words) {
    starts_.push_back(words_.size());
    words_.append_range(words);
  }
  // Does the same, with a copy of each word.
  void AddCopy(std::initializer_list<std::string_view> words) {
    starts_.push_back(words_.size());
    for (const std::string_view word : words) Extend(Keep(word));
  }
  // Adds a word to the last command.
  void Extend(std::string_view word) { words_.push_back(word); }

  size_t size() const { return starts_.size(); }
  size_t word_count() const { return words_.size(); }
  Command operator[](size_t i) const {
    return {words_.data() + starts_[i],
            (i + 1 < size() ? starts_[i + 1] : words_.size()) - starts_[i]};
  }

  void Truncate(size_t count) {
    if (count < size()) words_.resize(starts_[count]);
    starts_.resize(count);
  }
  void Clear() {
    Truncate(0);
    arena_.Clear();
  }

 private:
  Arena arena_;
  std::vector<std::string_view> words_;
  std::vector<size_t> starts_;
};

}  // namespace oncesink::redis

#include "config/node.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include "absl/strings/ascii.h"
#include "base/text.h"
#include "nlohmann/json.hpp"

namespace oncesink::config {
namespace {

constexpr size_t kMaxDepth = 32;
constexpr size_t kMaxFileSize = 4 << 20;

class Builder final : public nlohmann::json_sax<nlohmann::json> {
 public:
  explicit Builder(std::string_view source) : source_(source), open_(1) {}

  absl::StatusOr<Node> Finish() && {
    RETURN_IF_ERROR(error_);
    return std::move(open_[0].children[0]);
  }

  bool null() override { return Add(Node::Kind::kNull, "null"); }
  bool boolean(bool value) override { return Add(Node::Kind::kBool, value ? "true" : "false"); }
  bool number_integer(int64_t value) override {
    return Add(Node::Kind::kNumber, absl::StrCat(value));
  }
  bool number_unsigned(uint64_t value) override {
    return Add(Node::Kind::kNumber, absl::StrCat(value));
  }
  bool number_float(double, const std::string& text) override {
    return Add(Node::Kind::kNumber, text);
  }
  bool string(std::string& text) override { return Add(Node::Kind::kString, text); }
  bool binary(binary_t&) override { return false; }
  bool start_object(size_t) override { return Open(Node::Kind::kObject); }
  bool start_array(size_t) override { return Open(Node::Kind::kList); }
  bool end_object() override { return Close(); }
  bool end_array() override { return Close(); }
  bool key(std::string& name) override {
    key_ = name;
    return true;
  }

  bool parse_error(size_t position, const std::string&,
                   const nlohmann::json::exception& error) override {
    const std::string_view read = source_.substr(0, position);
    const std::string_view before = read.substr(0, read.empty() ? 0 : read.size() - 1);
    std::string_view cause = error.what();
    if (const size_t dash = cause.find(" - "); dash != std::string_view::npos) {
      cause.remove_prefix(dash + 3);
    }
    cause = cause.substr(0, cause.find("; last read"));
    if ((read.ends_with('}') || read.ends_with(']')) &&
        absl::StripTrailingAsciiWhitespace(before).ends_with(',')) {
      cause = "remove the comma before this bracket";
    } else if (read.ends_with('\'') || read.ends_with('\xE2')) {
      cause = "JSON takes only straight double quotes";
    }
    error_ = BadData("line ", std::ranges::count(before, '\n') + 1, ", column ",
                     read.size() - (before.rfind('\n') + 1), ": not valid JSON: ", cause);
    return false;
  }

 private:
  bool Add(Node::Kind kind, std::string text) {
    open_.back().children.push_back({kind, std::exchange(key_, ""), std::move(text)});
    return true;
  }
  bool Open(Node::Kind kind) {
    open_.push_back({kind, std::exchange(key_, "")});
    if (open_.size() > kMaxDepth + 1) error_ = BadData("nested more than ", kMaxDepth, " deep");
    return error_.ok();
  }
  bool Close() {
    Node closed = std::move(open_.back());
    open_.pop_back();
    open_.back().children.push_back(std::move(closed));
    return true;
  }

  std::string_view source_;
  std::vector<Node> open_;
  std::string key_;
  absl::Status error_;
};

}  // namespace

absl::StatusOr<Node> ParseJson(std::string_view text) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF") ||
      text.substr(0, 2).contains('\0')) {
    return BadData("the file is UTF-16; save it as UTF-8");
  }
  if (absl::StripAsciiWhitespace(text).empty()) return BadData("the file is empty");
  Builder builder(text);
  nlohmann::json::sax_parse(text, &builder, nlohmann::json::input_format_t::json, /*strict=*/true,
                            /*ignore_comments=*/true);
  return std::move(builder).Finish();
}

const Node* Node::Find(std::string_view name) const {
  const auto found = std::ranges::find(children, name, &Node::key);
  return found != children.end() && found->kind != Kind::kNull ? &*found : nullptr;
}

std::string ToJson(const Node& node) {
  std::string json;
  if (node.kind == Node::Kind::kString) {
    AppendJsonString(node.text, json);
    return json;
  }
  if (!node.is_container()) return node.text;
  const bool is_object = node.kind == Node::Kind::kObject;
  for (const Node& child : node.children) {
    if (!json.empty()) json += ',';
    if (is_object) AppendJsonString(child.key, json);
    absl::StrAppend(&json, is_object ? ":" : "", ToJson(child));
  }
  return absl::StrCat(is_object ? "{" : "[", json, is_object ? "}" : "]");
}

absl::StatusOr<std::string> ReadSmallFile(const std::string& path) {
  const auto close = [](FILE* file) { std::fclose(file); };
  const std::unique_ptr<FILE, decltype(close)> file(std::fopen(path.c_str(), "rbe"));
  std::string text;
  if (file != nullptr) {
    text.resize_and_overwrite(kMaxFileSize + 1, [&](char* to, size_t size) {
      return std::fread(to, 1, size, file.get());
    });
  }
  if (file == nullptr || std::ferror(file.get()) != 0) {
    return BadData("cannot be read: ", std::generic_category().message(errno));
  }
  if (text.size() > kMaxFileSize) return BadData("is larger than 4 MiB");
  text.shrink_to_fit();
  return text;
}

}  // namespace oncesink::config

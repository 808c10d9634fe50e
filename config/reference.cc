#include "config/reference.h"

#include <cstdlib>

#include "absl/strings/strip.h"
#include "base/secrets.h"
#include "config/exposure.h"
#include "re2/re2.h"

namespace oncesink::config {
namespace {

absl::StatusOr<std::string> Look(std::string_view reference) {
  if (absl::ConsumePrefix(&reference, "env:")) {
    const char* value = std::getenv(std::string(reference).c_str());
    if (value == nullptr) return BadData("the environment variable ", reference, " is not set");
    return value;
  }
  if (absl::ConsumePrefix(&reference, "file:")) {
    const absl::StatusOr<std::string> text = ReadSmallFile(std::string(reference));
    if (!text.ok()) return BadData("the file ", reference, " ", text.status().message());
    std::string_view value = absl::StripPrefix(*text, "\xEF\xBB\xBF");
    if (absl::ConsumeSuffix(&value, "\n")) absl::ConsumeSuffix(&value, "\r");
    return std::string(value);
  }
  return BadData(
      "a reference is ${env:NAME} or ${file:PATH}, and a record's field is {{selector}}; "
      "write $${ for a plain ${");
}

}  // namespace

absl::StatusOr<std::string> Resolve(std::string_view written, const Allowance* allowance) {
  std::string out;
  while (!written.empty()) {
    if (absl::ConsumePrefix(&written, "$${")) {
      out += "${";
    } else if (written.starts_with("${")) {
      const size_t close = written.find('}');
      if (close == std::string_view::npos) return BadData("a ${ has no closing }");
      const std::string_view reference = written.substr(2, close - 2);
      if (allowance != nullptr) RETURN_IF_ERROR(allowance->Check(reference));
      ASSIGN_OR_RETURN(const std::string value, Look(reference));
      RememberSecret(value, written.substr(0, close + 1));
      out += value;
      written.remove_prefix(close + 1);
    } else {
      out += written.front();
      written.remove_prefix(1);
    }
  }
  return out;
}

std::vector<std::string> FindNestedReferences(const Node& written, const std::string& path) {
  static constexpr LazyRE2 kOuter = {R"(\$\$\{|\$\{([^}]*)\})"};
  static constexpr LazyRE2 kInner = {R"((\$\{(?:env|file):[^}\s]+\}))"};
  std::vector<std::string> warnings;
  for (size_t i = 0; i < written.children.size(); ++i) {
    const Node& child = written.children[i];
    warnings.append_range(FindNestedReferences(child, written.kind == Node::Kind::kList
                                                          ? absl::StrCat(path, "[", i, "]")
                                                          : JoinPath(path, child.key)));
  }
  std::string_view rest = written.text;
  for (std::string outer, inner; RE2::FindAndConsume(&rest, *kOuter, &outer);) {
    if (!RE2::PartialMatch(Look(outer).value_or(""), *kInner, &inner)) continue;
    warnings.push_back(absl::StrCat(path, ": ${", outer, "} holds ", inner,
                                    ", which is used as plain text: references inside a ",
                                    outer.starts_with("file:") ? "file" : "variable",
                                    " are not resolved; write that text in the config itself"));
  }
  return warnings;
}

}  // namespace oncesink::config

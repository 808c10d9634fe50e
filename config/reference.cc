#include "config/reference.h"

#include <cstdlib>

#include "absl/strings/strip.h"
#include "base/secrets.h"
#include "config/exposure.h"
#include "config/properties.h"
#include "re2/re2.h"

namespace oncesink::config {
namespace {

constexpr std::string_view kOfProperties = "properties:";

// Returns the path and the key. A path may have colons of its own.
std::pair<std::string_view, std::string_view> SplitPlace(std::string_view reference) {
  reference.remove_prefix(kOfProperties.size());
  const size_t colon = reference.rfind(':');
  if (colon == std::string_view::npos) return {reference, ""};
  return {reference.substr(0, colon), reference.substr(colon + 1)};
}

absl::StatusOr<std::string> LookUpProperty(std::string_view reference) {
  const auto [path, key] = SplitPlace(reference);
  if (key.empty()) return BadData("name the key too, as in ${properties:PATH:KEY}");
  const absl::StatusOr<std::string> text = ReadSmallFile(std::string(path));
  if (!text.ok()) return BadData("the file ", path, " ", text.status().message());
  const absl::StatusOr<Properties> properties = ParseProperties(*text);
  RETURN_IF_ERROR(At(path, properties.status()));
  const auto found = properties->find(key);
  if (found == properties->end()) return BadData("the file ", path, " has no key ", key);
  return found->second;
}

// A key of a file is allowed if the file is.
absl::Status CheckAllowed(std::string_view reference, const Allowance& allowance) {
  if (!reference.starts_with(kOfProperties)) return allowance.Check(reference);
  return allowance.Check(absl::StrCat("file:", SplitPlace(reference).first));
}

absl::StatusOr<std::string> Look(std::string_view reference) {
  if (reference.starts_with(kOfProperties)) return LookUpProperty(reference);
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
      if (allowance != nullptr) RETURN_IF_ERROR(CheckAllowed(reference, *allowance));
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
  static constexpr LazyRE2 kInner = {R"((\$\{(?:env|file|properties):[^}\s]+\}))"};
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
                                    outer.starts_with("env:") ? "variable" : "file",
                                    " are not resolved; write that text in the config itself"));
  }
  return warnings;
}

}  // namespace oncesink::config

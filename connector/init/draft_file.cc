#include "connector/init/draft_file.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/text.h"

namespace oncesink::init {
namespace {

constexpr size_t kLongestComment = 2000;
constexpr size_t kLongestOneLiner = 76;

std::string OnOneLine(const Json& json) {
  if (!json.is_structured()) return Dump(json);
  std::vector<std::string> parts;
  for (const auto& [key, value] : json.items())
    parts.push_back(absl::StrCat(json.is_object() ? Dump(key) + ": " : "", OnOneLine(value)));
  return absl::StrCat(json.is_object() ? "{" : "[", absl::StrJoin(parts, ", "),
                      json.is_object() ? "}" : "]");
}

std::string Written(const Json& json, std::string_view indent) {
  std::string line = OnOneLine(json);
  if (line.size() <= kLongestOneLiner) return line;
  return absl::StrReplaceAll(Dump(json, 2), {{"\n", absl::StrCat("\n", indent)}});
}

}  // namespace

// A field's name could otherwise end the comment, and become a key of the file.
void DraftFile::Comment(const std::string& key, std::string_view line) {
  comments[key].push_back(Printable(line, kLongestComment));
}

std::string DraftFile::Text() const {
  std::vector<std::string> members;
  const auto comment = [&](const std::string& key) {
    std::string text;
    const auto found = comments.find(key);
    for (size_t i = 0; found != comments.end() && i < found->second.size(); ++i)
      absl::StrAppend(&text, "    // ", found->second[i], "\n");
    return text;
  };
  const auto add = [&](const std::string& key, const std::string& before) {
    members.push_back(absl::StrCat(before, comment(key), "    ", Dump(key), ": ",
                                   Written(connector[key], "    ")));
  };
  for (const auto& [key, value] : connector.items()) {
    if (key != "sink") add(key, "");
  }
  std::string strays;
  for (const auto& [key, lines] : comments) {
    if (!connector.contains(key)) absl::StrAppend(&strays, comment(key), "\n");
  }
  add("sink", strays);
  return absl::StrCat("{\n  \"kafka\": ", Written(kafka, "  "), ",\n  \"connectors\": [{\n",
                      absl::StrJoin(members, ",\n"), "\n  }]\n}\n");
}

}  // namespace oncesink::init

#include "config/types.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "config/url_exposure.h"

namespace oncesink::config {
namespace {

constexpr std::string_view kNumberOrString = R"({"type": ["number", "string"]})";

Shape PlainShape(std::string name, std::string_view schema = R"({"type": "string"})") {
  return {.name = std::move(name), .schema = std::string(schema), .exposure = {Visibility::kPlain}};
}

struct Unit {
  std::string_view names;
  double size;
};

constexpr Unit kMilliseconds[] = {
    {"ms msec millis millisecond milliseconds", 1},
    {"s sec secs second seconds", 1e3},
    {"m min mins minute minutes", 60e3},
    {"h hr hrs hour hours", 3600e3},
    {"d day days", 86400e3},
    {"w week weeks", 7 * 86400e3},
};

constexpr Unit kBytes[] = {
    {" b bytes", 1},    {"kb", 1e3},        {"mb", 1e6},        {"gb", 1e9},        {"tb", 1e12},
    {"kib ki", 0x1p10}, {"mib mi", 0x1p20}, {"gib gi", 0x1p30}, {"tib ti", 0x1p40},
};

template <typename Test>
std::string_view TakeWhile(std::string_view& text, Test test) {
  text = absl::StripLeadingAsciiWhitespace(text);
  const std::string_view taken(text.begin(), std::ranges::find_if_not(text, test));
  text.remove_prefix(taken.size());
  return taken;
}

// Takes one "1.5 h" from the front of `text`.
std::optional<double> TakeQuantity(std::string_view& text, absl::Span<const Unit> units) {
  double number = 0;
  const auto numeric = [](char c) { return absl::ascii_isdigit(c) || c == '.'; };
  if (!absl::SimpleAtod(TakeWhile(text, numeric), &number)) return std::nullopt;
  const std::string_view written = TakeWhile(text, absl::ascii_isalpha);
  // Whoever writes 1M may mean a month, and must not get a minute.
  if (written == "M") return std::nullopt;
  for (const Unit& unit : units) {
    for (const std::string_view name : absl::StrSplit(unit.names, ' ')) {
      if (absl::EqualsIgnoreCase(name, written)) return number * unit.size;
    }
  }
  return std::nullopt;
}

// Splits at the commas that are outside brackets, which a selector may hold.
std::vector<std::string> SplitList(std::string_view text) {
  std::vector<std::string> items(1);
  int depth = 0;
  for (const char c : text) {
    depth += static_cast<int>(c == '[' || c == '(') - static_cast<int>(c == ']' || c == ')');
    if (c == ',' && depth == 0) {
      items.emplace_back();
    } else {
      items.back() += c;
    }
  }
  for (std::string& item : items) absl::StripAsciiWhitespace(&item);
  std::erase(items, "");
  return items;
}

}  // namespace

absl::StatusOr<absl::Duration> ParseDuration(std::string_view written, absl::Duration least,
                                             absl::Duration most) {
  std::string_view text = absl::StripAsciiWhitespace(written);
  absl::Duration total;
  if (text != "0") {
    do {
      const std::optional<double> part = TakeQuantity(text, kMilliseconds);
      if (!part) {
        return BadData(
            Quoted(written),
            " is not a duration; write a number and a unit, as in 250ms, 30s, 5m, 24h or 7d");
      }
      total += absl::Milliseconds(*part);
    } while (!text.empty());
  }
  if (total < least) return BadData("must be at least ", absl::FormatDuration(least));
  if (total > most) return BadData("must be at most ", absl::FormatDuration(most));
  return total;
}

Type<std::string> Text() {
  return Parsed<std::string>(PlainShape("text"),
                             [](std::string_view text) -> absl::StatusOr<std::string> {
                               if (text.empty()) return BadData("must not be empty");
                               return std::string(text);
                             });
}

Type<std::string> Path() {
  return {PlainShape("path"), [](const Field& field) {
            std::optional<std::string> path = Text().parse(field);
            if (path && !field.MayOpen(*path)) path.reset();
            return path;
          }};
}

absl::Status CheckName(std::string_view text) {
  const auto allowed = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("._-").contains(c);
  };
  if (!text.empty() && text.size() <= 249 && std::ranges::all_of(text, allowed))
    return absl::OkStatus();
  return BadData(Quoted(text), " is not a name; use 1 to 249 letters, digits, '.', '_' and '-'");
}

Type<std::string> Name() {
  return Parsed<std::string>(PlainShape("name"),
                             [](std::string_view text) -> absl::StatusOr<std::string> {
                               text = absl::StripAsciiWhitespace(text);
                               RETURN_IF_ERROR(CheckName(text));
                               return std::string(text);
                             });
}

Type<Deferred> DeferredText() {
  return {{"text", R"({"type": ["string", "number", "boolean"]})"}, [](const Field& field) {
            return field.Text().transform(
                [&](const std::string&) { return Deferred{field.node().text}; });
          }};
}

Type<Deferred> DeferredUrl(absl::Status (*check)(std::string_view)) {
  return {{.name = "URL", .exposure = UrlExposure()},
          [check](const Field& field) -> std::optional<Deferred> {
            const std::optional<std::string> url = field.Text();
            if (!url) return std::nullopt;
            if (const absl::Status status = check(*url); !status.ok())
              return field.Fail(status.message());
            return Deferred{field.node().text};
          }};
}

Type<bool> Boolean() {
  return Parsed<bool>(PlainShape("boolean", R"({"type": ["boolean", "string"]})"),
                      [](std::string_view text) -> absl::StatusOr<bool> {
                        bool value = false;
                        if (absl::SimpleAtob(absl::StripAsciiWhitespace(text), &value))
                          return value;
                        return BadData(Quoted(text), " is not true or false");
                      });
}

Type<int64_t> Integer(int64_t least, int64_t most) {
  return Parsed<int64_t>(PlainShape("integer", kNumberOrString),
                         [=](std::string_view text) -> absl::StatusOr<int64_t> {
                           double value = 0;
                           if (!absl::SimpleAtod(text, &value) || value != std::floor(value) ||
                               value < least || value > most) {
                             return BadData(Quoted(text), " is not a whole number from ", least,
                                            " to ", most);
                           }
                           return static_cast<int64_t>(value);
                         });
}

Type<absl::Duration> Duration(absl::Duration least, absl::Duration most) {
  return Parsed<absl::Duration>(
      PlainShape("duration", kNumberOrString),
      [=](std::string_view text) { return ParseDuration(text, least, most); });
}

Type<absl::Duration> DurationOrForever(absl::Duration least) {
  return Parsed<absl::Duration>(
      PlainShape("duration or `forever`"),
      [=](std::string_view text) -> absl::StatusOr<absl::Duration> {
        if (absl::EqualsIgnoreCase(absl::StripAsciiWhitespace(text), "forever")) {
          return absl::InfiniteDuration();
        }
        return ParseDuration(text, least, absl::Hours(24 * 365 * 100));
      });
}

Type<int64_t> Size(int64_t least, int64_t most) {
  return Parsed<int64_t>(PlainShape("size", kNumberOrString),
                         [=](std::string_view written) -> absl::StatusOr<int64_t> {
                           std::string_view text = absl::StripAsciiWhitespace(written);
                           const std::optional<double> bytes = TakeQuantity(text, kBytes);
                           if (!bytes || !text.empty()) {
                             return BadData(Quoted(written),
                                            " is not a size; write one like 512KiB or 1GiB");
                           }
                           if (*bytes < least || *bytes > most) {
                             return BadData("must be from ", least, " to ", most, " bytes");
                           }
                           return static_cast<int64_t>(*bytes);
                         });
}

Type<size_t> Word(std::vector<std::string> names) {
  Shape shape =
      PlainShape(absl::StrCat("`", absl::StrJoin(names, "`, `"), "`"),
                 absl::StrCat(R"({"anyOf": [{"enum": [")", absl::StrJoin(names, R"(", ")"),
                              R"("]}, {"type": "string", "pattern": "\\$\\{"}]})"));
  return Parsed<size_t>(
      std::move(shape),
      [names = std::move(names)](std::string_view text) -> absl::StatusOr<size_t> {
        text = absl::StripAsciiWhitespace(text);
        for (size_t i = 0; i < names.size(); ++i) {
          if (absl::EqualsIgnoreCase(names[i], text)) return i;
        }
        return BadData(Quoted(text), " is not one of ", absl::StrJoin(names, ", "),
                       Suggestion(text, names));
      });
}

namespace internal {

Shape ListShape(const Shape& item) {
  Shape list = {absl::StrCat("list of ", item.name, item.name.ends_with('s') ? "es" : "s"),
                absl::StrCat(R"({"anyOf": [{"type": "array", "items": )", item.schema, "}, ",
                             item.schema, "]}")};
  list.exposure = item.exposure;
  list.exposure.is_list = true;
  return list;
}

Shape MapShape(const Shape& value) {
  const auto members = [of_value = value.exposure](std::string_view path) {
    if (!of_value.members) return of_value;
    // A key of the map may have dots of its own.
    for (size_t dot = path.find('.'); dot != std::string_view::npos;
         dot = path.find('.', dot + 1)) {
      if (Exposure member = of_value.Member(path.substr(dot + 1)); member.is_declared())
        return member;
    }
    return Exposure();
  };
  return {
      .name = absl::StrCat("map to ", value.name),
      .schema = absl::StrCat(R"({"type": "object", "additionalProperties": )", value.schema, "}"),
      .open = true,
      .exposure = {.members = members}};
}

bool ForEachItem(const Field& list, const std::function<bool(const Field&)>& visit) {
  std::vector<Node> items;
  if (list.node().kind == Node::Kind::kString &&
      absl::StripLeadingAsciiWhitespace(list.node().text).starts_with('[')) {
    const absl::StatusOr<Node> parsed = ParseJson(list.node().text);
    if (parsed.ok()) return ForEachItem(list.With(*parsed), visit);
    list.Fail(parsed.status().message());
    return false;
  }
  if (list.node().kind == Node::Kind::kList) {
    items = list.node().children;
  } else if (list.node().kind == Node::Kind::kString) {
    const std::optional<std::string> text = list.Text();
    if (!text) return false;
    // The items have been resolved, and must not be again.
    for (const std::string& item : SplitList(*text))
      items.push_back({Node::Kind::kString, "", absl::StrReplaceAll(item, {{"${", "$${"}})});
  } else {
    return visit(list);
  }
  bool ok = !items.empty();
  if (!ok) list.Fail("must not be empty");
  const bool indexed = list.node().kind == Node::Kind::kList;
  for (size_t i = 0; i < items.size(); ++i) {
    ok &= visit(indexed ? list.Element(items[i], i) : list.With(items[i]));
  }
  return ok;
}

bool ForEachMember(const Field& map,
                   const std::function<bool(const std::string&, const Field&)>& visit) {
  if (map.node().kind != Node::Kind::kObject) {
    map.Fail("expected an object");
    return false;
  }
  bool ok = true;
  std::set<std::string_view> seen;
  for (const Node& node : map.node().children) {
    const Field member = map.Member(node, node.key);
    if (!seen.insert(node.key).second) {
      member.Fail("is set twice");
      ok = false;
    } else if (node.kind != Node::Kind::kNull) {
      ok &= visit(node.key, member);
    }
  }
  return ok;
}

}  // namespace internal
}  // namespace oncesink::config

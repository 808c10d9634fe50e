#include "connector/api/submission.h"

#include <algorithm>

#include "absl/base/no_destructor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/secrets.h"
#include "base/text.h"
#include "config/flat.h"
#include "connector/config_checks.h"

namespace oncesink::api {
namespace {

using config::Node;

constexpr std::string_view kClassKey = "connector.class";
// Of a config whose sink.type is a reference, or is not known to this program.
constexpr std::string_view kUnknownClass = "oncesink.Sink";
// Redpanda Console sends this as topics.regex whenever it sees neither that key nor topics.
constexpr std::string_view kConsolesPlaceholder = "__TOPICS_REGEX_PLACEHOLDER";
constexpr std::pair<std::string_view, std::string_view> kConnectsNames[] = {
    {"tasks.max", "tasks"}, {"topics.regex", "topics_regex"}};

const Node* SinkTypeOf(const Node& written) {
  const Node* sink = written.Find("sink");
  const Node* nested = sink != nullptr ? sink->Find("type") : nullptr;
  return nested != nullptr ? nested : written.Find("sink.type");
}

void TakeClass(Submission& submission, absl::Span<const SinkType> sinks) {
  Node& written = submission.written;
  const Node* sent = written.Find(kClassKey);
  if (sent == nullptr) return;
  const std::string name = sent->text;
  std::erase_if(written.children, [](const Node& member) { return member.key == kClassKey; });
  if (name == kUnknownClass) return;
  const SinkType* sink = FindSink(sinks, name);
  const Node* type = SinkTypeOf(written);
  if (sink == nullptr) {
    submission.problems.push_back(absl::StrCat(
        kClassKey, ": ", Quoted(name), " is not one of ",
        absl::StrJoin(sinks, ", ",
                      [](std::string* out, const SinkType& known) { *out += ClassOf(known); }),
        absl::StrContainsIgnoreCase(name, "jdbc")
            ? "; translate a JDBC sink's config with: oncesink import"
            : ""));
  } else if (type == nullptr) {
    written.children.push_back({Node::Kind::kString, "sink.type", sink->name});
  } else if (const SinkType* typed = FindSink(sinks, type->text);
             typed != nullptr && typed != sink) {
    submission.problems.push_back(absl::StrCat("sink.type: is not that of ", ClassOf(*sink)));
  }
}

void TakeConnectsNames(Node& written) {
  // To Connect's tools these say that the key is not set.
  std::erase_if(written.children, [](const Node& member) {
    if (member.kind != Node::Kind::kString) return false;
    if (member.key == "topics.regex" && member.text == kConsolesPlaceholder) return true;
    return (member.key == "topics" || member.key == "topics.regex") &&
           absl::StripAsciiWhitespace(member.text).empty();
  });
  // Where both are sent, ours is the one that was fetched, and theirs the edit.
  for (const auto& [theirs, ours] : kConnectsNames) {
    if (written.Find(theirs) == nullptr) continue;
    std::erase_if(written.children, [&](const Node& member) { return member.key == ours; });
    std::ranges::find(written.children, theirs, &Node::key)->key = ours;
  }
}

void CheckAmong(const ConnectorConfig& config, const std::string& name,
                const cluster::DesiredConnectors::Entries& connectors, config::Problems& problems) {
  if (config.name != name)
    problems.push_back(absl::StrCat("name: must be ", Quoted(name), ", the connector's own"));
  for (const auto& [other, entry] : connectors) {
    const absl::StatusOr<ConnectorConfig>& theirs = entry.definition->config;
    if (const auto key = other != name && theirs.ok() ? FindClash(config, *theirs) : std::nullopt)
      problems.push_back(
          absl::StrCat(*key, ": connector ", other, " has the same; each needs its own"));
  }
}

}  // namespace

std::string ClassOf(const SinkType& sink) {
  return absl::StrCat("oncesink.", absl::AsciiStrToUpper(sink.name.substr(0, 1)),
                      sink.name.substr(1), "Sink");
}

const SinkType* FindSink(absl::Span<const SinkType> sinks, std::string_view name) {
  name = absl::StripAsciiWhitespace(name);
  const auto* found = std::ranges::find_if(sinks, [&](const SinkType& sink) {
    return absl::EqualsIgnoreCase(name, ClassOf(sink)) || absl::EqualsIgnoreCase(name, sink.name) ||
           absl::EqualsIgnoreCase(name, sink.name + "Sink");
  });
  return found != sinks.end() ? found : nullptr;
}

absl::StatusOr<Node> BodyOf(const Request& request) {
  if (absl::StripAsciiWhitespace(request.body).empty())
    return BadData("the body is empty; send a JSON object");
  absl::StatusOr<Node> body = config::ParseJson(request.body);
  RETURN_IF_ERROR(At("the body", body.status()));
  if (body->kind != Node::Kind::kObject) return BadData("the body must be a JSON object");
  return body;
}

config::Exposure ConnectorExposure(const Node& written, absl::Span<const SinkType> sinks) {
  static const absl::NoDestructor<config::Exposure> common(config::ExposureOf(ConnectorKeys()));
  const Node* type = SinkTypeOf(written);
  const SinkType* sink = type != nullptr ? FindSink(sinks, type->text) : nullptr;
  return {.members = [sink](std::string_view path) -> config::Exposure {
    if (!absl::ConsumePrefix(&path, "sink.")) return common->Member(path);
    // Another kind of sink would send the same secret to another server.
    if (path == "type") return {.visibility = config::Visibility::kPlain, .is_address = true};
    if (sink == nullptr) return {.is_address = true};
    return sink->config.shape.exposure.Member(path);
  }};
}

Json ShowConfig(const Node& written, absl::Span<const SinkType> sinks) {
  const Node* type = SinkTypeOf(written);
  const SinkType* sink = type != nullptr ? FindSink(sinks, type->text) : nullptr;
  Json shown = {{kClassKey, sink != nullptr ? ClassOf(*sink) : std::string(kUnknownClass)}};
  for (const auto& [key, text] : config::Show(written, ConnectorExposure(written, sinks)))
    shown[key] = text;
  return shown;
}

Submission Examine(Node sent, const std::string& name,
                   const cluster::DesiredConnectors::Entries& connectors,
                   const cluster::DesiredConnectors& desired) {
  Submission submission = {std::move(sent)};
  auto& [written, problems] = submission;
  TakeClass(submission, desired.sinks());
  TakeConnectsNames(written);
  if (written.Find("name") == nullptr && !name.empty())
    written.children.insert(written.children.begin(), {Node::Kind::kString, "name", name});

  const auto earlier = connectors.find(name);
  const Node stored =
      earlier != connectors.end() ? earlier->second.definition->written : Node{Node::Kind::kObject};
  absl::StatusOr<Node> restored =
      config::Restore(written, stored, ConnectorExposure(stored, desired.sinks()));
  if (restored.ok()) {
    written = *std::move(restored);
  } else {
    problems.emplace_back(restored.status().message());
  }

  // This config may never run, so its secrets are held only until its problems are masked.
  HeldSecrets secrets;
  const HeldSecrets::Collector collector(secrets);
  if (const std::optional<ConnectorConfig> config =
          ParseSentConnector(written, desired.config(), desired.sinks(), problems))
    CheckAmong(*config, name, connectors, problems);
  for (std::string& problem : problems) problem = Redact(problem);
  return submission;
}

}  // namespace oncesink::api

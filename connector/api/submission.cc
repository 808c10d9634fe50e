#include "connector/api/submission.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "config/flat.h"
#include "connector/config_checks.h"

namespace oncesink::api {
namespace {

using config::Node;

constexpr std::string_view kClassKey = "connector.class";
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

Json ShowConfig(const Node& written, absl::Span<const SinkType> sinks) {
  const Node* type = SinkTypeOf(written);
  const SinkType* sink = type != nullptr ? FindSink(sinks, type->text) : nullptr;
  Json shown = {{kClassKey, sink != nullptr ? ClassOf(*sink) : "oncesink.Sink"}};
  for (const auto& [key, text] : config::Show(written)) shown[key] = text;
  return shown;
}

Submission Examine(Node sent, const std::string& name, const cluster::Roster::Entries& connectors,
                   const cluster::Roster& roster) {
  Submission submission = {std::move(sent)};
  auto& [written, problems] = submission;
  TakeClass(submission, roster.sinks());
  // Where both are sent, ours is the one that was fetched, and theirs the edit.
  for (const auto& [theirs, ours] : kConnectsNames) {
    if (written.Find(theirs) == nullptr) continue;
    std::erase_if(written.children, [&](const Node& member) { return member.key == ours; });
    std::ranges::find(written.children, theirs, &Node::key)->key = ours;
  }
  if (written.Find("name") == nullptr && !name.empty())
    written.children.insert(written.children.begin(), {Node::Kind::kString, "name", name});

  const auto earlier = connectors.find(name);
  absl::StatusOr<Node> restored =
      config::Restore(written, earlier != connectors.end() ? earlier->second.definition->written
                                                           : Node{Node::Kind::kObject});
  restored.ok() ? void(written = *std::move(restored))
                : void(problems.emplace_back(restored.status().message()));

  const std::optional<ConnectorConfig> config =
      ParseSentConnector(written, roster.config(), roster.sinks(), problems);
  if (!config) return submission;
  if (config->name != name)
    problems.push_back(absl::StrCat("name: must be ", Quoted(name), ", the connector's own"));
  for (const auto& [other, entry] : connectors) {
    const absl::StatusOr<ConnectorConfig>& theirs = entry.definition->config;
    if (const auto key = other != name && theirs.ok() ? FindClash(*config, *theirs) : std::nullopt)
      problems.push_back(
          absl::StrCat(*key, ": connector ", other, " has the same; each needs its own"));
  }
  return submission;
}

}  // namespace oncesink::api

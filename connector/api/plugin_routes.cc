// The kinds of sink and their keys, from which Connect's UIs build their forms.

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "connector/api/context.h"
#include "connector/api/submission.h"

namespace oncesink::api {
namespace {

using config::IfAbsent;
using config::Key;
using Names = Router::Names;

constexpr std::string_view kCommon = "Common";

absl::StatusOr<const SinkType*> RequireSink(const Context& context, const std::string& name) {
  if (const SinkType* sink = FindSink(context.desired.sinks(), name)) return sink;
  return absl::NotFoundError(
      absl::StrCat("there is no plugin ", Quoted(name), "; GET /connector-plugins lists them"));
}

std::vector<Key> KeysFor(const SinkType& sink) {
  std::vector<Key> keys = ConnectorKeys();
  keys.insert(keys.begin() + 1,
              {"connector.class", config::Text().shape, config::Required(), "The kind of sink."});
  for (Key key : sink.keys) {
    if (key.name == "type") key.if_absent = config::Default(sink.name);
    key.name.insert(0, "sink.");
    keys.push_back(std::move(key));
  }
  return keys;
}

std::string GroupOf(const Key& key) {
  const size_t dot = key.name.find('.');
  if (dot == std::string::npos || key.name == "connector.class") return std::string(kCommon);
  return absl::AsciiStrToUpper(key.name.substr(0, 1)) + key.name.substr(1, dot - 1);
}

std::string_view TypeOf(const Key& key) {
  const config::Exposure& exposure = key.shape.exposure;
  if (exposure.visibility == config::Visibility::kSecret || !exposure.is_declared())
    return "PASSWORD";
  if (key.shape.name == "boolean") return "BOOLEAN";
  if (key.shape.name == "integer") return "LONG";
  return key.shape.name == "list of names" || key.shape.name == "list of selectors" ? "LIST"
                                                                                    : "STRING";
}

Json ChoicesOf(const Key& key) {
  Json choices = Json::array();
  if (!key.shape.name.starts_with('`')) return choices;
  for (const std::string_view word :
       absl::StrSplit(key.shape.name, absl::ByAnyChar("`, "), absl::SkipEmpty()))
    choices.push_back(word);
  return choices;
}

// A form sends back the defaults that it is given, and some keys are refused where they have no
// effect. So a default is only told in words.
Json DefinitionOf(const Key& key, size_t order) {
  const size_t dots = std::ranges::count(key.name, '.');
  const bool is_top =
      dots == 0 || key.name == "connector.class" || (dots == 1 && key.name.starts_with("sink."));
  const bool required = key.if_absent.kind == IfAbsent::Kind::kRequired && is_top;
  return {
      {"name", key.name},
      {"type", TypeOf(key)},
      {"required", required},
      {"default_value", nullptr},
      {"importance",
       key.if_absent.kind == IfAbsent::Kind::kRequired || key.name == "topics" ? "HIGH" : "MEDIUM"},
      {"documentation",
       absl::StrCat(key.help, key.if_absent.text.empty() ? "" : " Default: ", key.if_absent.text)},
      {"group", GroupOf(key)},
      {"order", order},
      {"width", "LONG"},
      {"display_name", key.name},
      {"dependents", Json::array()}};
}

Answer ListPlugins(const Context& context, const Request& /*request*/, Names /*names*/) {
  Json plugins = Json::array();
  for (const SinkType& sink : context.desired.sinks())
    plugins.push_back({{"class", ClassOf(sink)}, {"type", "sink"}, {"version", context.version}});
  return Response::Of(plugins);
}

Answer DescribePlugin(const Context& context, const Request& /*request*/, Names names) {
  ASSIGN_OR_RETURN(const SinkType* sink, RequireSink(context, names[0]));
  Json definitions = Json::array();
  for (const Key& key : KeysFor(*sink))
    definitions.push_back(DefinitionOf(key, definitions.size()));
  return Response::Of(definitions);
}

// A key that is not declared, or lies inside one that is, gets an entry of its own. Its value is
// not shown, since it may be a password under a misspelt key.
std::map<std::string, Json> ErrorsByKey(const config::Problems& problems, Json& shown,
                                        std::vector<Key>& keys) {
  std::map<std::string, Json> errors;
  for (const std::string& problem : problems) {
    const std::string place = problem.substr(0, problem.find(": "));
    const std::string name =
        Presentable(shown.contains(place) ? place : place.substr(0, place.find('[')));
    errors[name].push_back(
        Presentable(name == place ? absl::StripPrefix(problem, place + ": ") : problem));
    if (std::ranges::contains(keys, name, &Key::name)) continue;
    keys.push_back({name, config::Text().shape, config::Unset()});
    shown.erase(name);
  }
  return errors;
}

// An incomplete config is no error of the request: tools send one to learn the keys.
Answer Validate(const Context& context, const Request& request, Names names) {
  constexpr size_t kMostProblems = 200;
  ASSIGN_OR_RETURN(const SinkType* sink, RequireSink(context, names[0]));
  ASSIGN_OR_RETURN(config::Node sent, BodyOf(request));
  if (const config::Node* named = sent.Find("connector.class"); named == nullptr) {
    sent.children.push_back({config::Node::Kind::kString, "connector.class", ClassOf(*sink)});
  } else if (FindSink(context.desired.sinks(), named->text) != sink) {
    return BadData("connector.class is ", Quoted(named->text), " in the body and ",
                   Quoted(names[0]), " in the path");
  }
  ASSIGN_OR_RETURN(const auto connectors, context.Connectors());
  const std::string name = sent.Find("name") != nullptr ? sent.Find("name")->text : "";
  Submission submission = Examine(std::move(sent), name, *connectors, context.desired);
  submission.problems.resize(std::min(submission.problems.size(), kMostProblems));

  Json shown = ShowConfig(submission.written, context.desired.sinks());
  std::vector<Key> keys = KeysFor(*sink);
  const std::map<std::string, Json> errors = ErrorsByKey(submission.problems, shown, keys);
  Json groups = Json::array();
  Json configs = Json::array();
  for (const Key& key : keys) {
    if (!std::ranges::contains(groups, Json(GroupOf(key)))) groups.push_back(GroupOf(key));
    configs.push_back(
        {{"definition", DefinitionOf(key, configs.size())},
         {"value",
          {{"name", key.name},
           {"value", shown.value(key.name, Json())},
           {"recommended_values", ChoicesOf(key)},
           {"errors", errors.contains(key.name) ? errors.at(key.name) : Json::array()},
           {"visible", true}}}});
  }
  return Response::Of({{"name", ClassOf(*sink)},
                       {"error_count", submission.problems.size()},
                       {"groups", groups},
                       {"configs", configs}});
}

}  // namespace

void AddPluginRoutes(const Context& context, Router& router) {
  router.Add("GET", "/connector-plugins", context.Bind(ListPlugins));
  router.Add("GET", "/connector-plugins/*/config", context.Bind(DescribePlugin));
  router.Add("PUT", "/connector-plugins/*/config/validate", context.Bind(Validate));
}

}  // namespace oncesink::api

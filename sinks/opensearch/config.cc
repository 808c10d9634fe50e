#include "sinks/opensearch/config.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "base/text.h"
#include "re2/re2.h"

namespace oncesink::opensearch_sink {

using config::Default;
using config::Unset;

std::string_view NameOf(Action action) {
  constexpr std::array kActions = {"index", "create", "update", "delete"};
  return kActions.at(std::to_underlying(action));
}

// A wildcard, a comma or a date's formula would also make one name stand for others.
absl::Status CheckIndexName(std::string_view name) {
  constexpr size_t kLongestName = 255;
  static constexpr LazyRE2 kCapital = {R"([\p{Lu}\p{Lt}])"};
  std::string_view problem;
  if (name.empty() || name == "." || name == ".." || name.size() > kLongestName || !IsUtf8(name)) {
    problem = "it must be text of 1 to 255 bytes";
  } else if (RE2::PartialMatch(name, *kCapital)) {
    problem = "it must be in lower case";
  } else if (name.find_first_of("_-+") == 0) {
    problem = "it must not start with _, - or +";
  } else if (name.find_first_of("\\/*?\"<>| ,#:") != std::string_view::npos ||
             std::ranges::any_of(name, absl::ascii_iscntrl)) {
    problem = "it must hold no space and none of \\ / * ? \" < > | , # :";
  } else {
    return absl::OkStatus();
  }
  return BadData(Quoted(name), " cannot be the name of an index: ", problem);
}

void DeclareConfig(config::Options& options, Config& config) {
  options.Add("type", std::ignore, config::Word({"opensearch", "elasticsearch"}),
              config::Required(), "See [the OpenSearch sink](opensearch.md).");
  options.Add("url", config.server.urls, config::ListOf(http::ServerUrlType()), config::Required(),
              "One node or several. The next is tried when one does not answer.");
  options.Add("auth", config.server.auth, http::AuthType(), Unset(), "How to [log in](#auth).");
  http::DeclareSettings(options, config.server.settings);
  options.Add("index", config.index, Template::Type(), Default("{{topic}}"),
              "An index, an alias with a write index, or a data stream. A missing one is created.");
  options.Add("id", config.id, Template::Type(),
              Unset("the record's key; its place in Kafka with no key, or under `create`"),
              "The document's `_id`.");
  options.Add("mode", config.mode, config::Choice<Action>({"index", "create", "update"}),
              Default("index"),
              "`index` replaces the document, `create` leaves one that exists, and `update` merges "
              "the record's fields into it.");
  options.Add("version", config.version, Selector::Type(), Unset("the order in Kafka"),
              "For `index`: a whole number or a time. A record never replaces a document in which "
              "it was higher.");
  options.Add("on_tombstone", config.ignores_tombstones, config::Choice<bool>({"delete", "ignore"}),
              Unset("`delete`; `ignore` for `create`"),
              "For a record with a null value. Ignored ones count as filtered.");
  options.Add("pipeline", config.pipeline, config::Text(), Unset("the index's"),
              "An ingest pipeline, for `index` and `create`.");
  options.Add("routing", config.routing, Template::Type(), Unset(),
              "Chooses the document's shard, in place of its ID.");
  options.Add("max_request_bytes", config.max_request_bytes, config::Size(1 << 10, 100 << 20),
              Default("5MiB"), "A batch goes as bulk requests of about this size.");
  options.Add("fence", config.uses_fences, config::Boolean(), Unset("where the server allows it"),
              "Whether writes go through [an alias or a pipeline that a successor "
              "removes](opensearch.md#a-worker-that-was-frozen).");
}

void CheckConfig(const config::Options& options, Config& config) {
  CheckTls(options, config.server.settings.tls);
  config.written = options.written();
  config.exposure = config::ExposureOf(options.Describe());
  if (config.id && !config.id->has_holes()) {
    options.Fail("id",
                 "would be the same for every record; take it from the record, as in {{value.id}}");
  }
  if (config.routing) CheckHasBraces(options, "routing", *config.routing);
  // Each hole stands for a letter here.
  std::string sample;
  for (const Template::Part& part : config.index.parts())
    sample += part.text + (part.hole ? "a" : "");
  if (const absl::Status status = CheckIndexName(sample);
      !status.ok() && !config.index.parts().empty())
    options.Fail("index", status.message());
  if (options.Parsed("index") && config.index.parts().empty())
    options.Fail("index", "must not be empty");
  if (options.Has("mode") && !options.Parsed("mode")) return;
  if (config.version && config.mode != Action::kIndex)
    options.Fail("version", "needs mode index, since the server takes none with the others");
  if (!config.pipeline.empty() && config.mode == Action::kUpdate)
    options.Fail("pipeline", "has no effect with mode update, for which the server runs none");
  if (config.mode == Action::kCreate && config.deletes() && !config.id)
    options.Fail("on_tombstone", "needs id, since a tombstone has another place than its record");
}

}  // namespace oncesink::opensearch_sink

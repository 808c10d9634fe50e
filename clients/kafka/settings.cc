#include "clients/kafka/settings.h"

#include <array>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/text.h"
#include "clients/kafka/exposure.h"
#include "librdkafka/rdkafka.h"

namespace oncesink::kafka {
namespace {

using config::Field;
using config::Node;

struct Reserved {
  std::string_view name;
  std::string_view harmless;  // The value that holds anyway, which may be written out.
  std::string_view reason;
};

constexpr std::string_view kLedgerHoldsPositions =
    "positions are committed to the ledger, with the records";
constexpr Reserved kReserved[] = {
    {"isolation.level", "read_committed", "aborted records must never reach the sink"},
    {"enable.auto.commit", "false", kLedgerHoldsPositions},
    {"auto.commit.enable", "false", kLedgerHoldsPositions},
    {"enable.auto.offset.store", "false", kLedgerHoldsPositions},
    {"offset.store.method", "broker", kLedgerHoldsPositions},
    {"auto.offset.reset", "error",
     "no record may be skipped silently; use the connector's start key"},
    {"enable.partition.eof", "true", "it tells when a partition is caught up"},
    {"group.id", "", "use the connector's group key"},
    {"transactional.id", "", "it is derived from ledger.prefix"},
    {"enable.idempotence", "true", "a retry would write a record twice"},
    {"allow.auto.create.topics", "false", "a misspelt topic would be created"},
    {"test.mock.num.brokers", "", "it would replace the cluster with an empty one"},
};

// These load code, run a command, or would send the worker's own secrets somewhere else.
bool IsOnlyForTheFile(std::string_view name) {
  return name == "plugin.library.paths" || name.starts_with("sasl.kerberos.") ||
         name.starts_with("ssl.engine.") || name == "ssl.providers" ||
         name.ends_with(".endpoint.url") || name.starts_with("sasl.oauthbearer.metadata.");
}

std::vector<std::string> KnownNames(rd_kafka_conf_t* conf) {
  size_t count = 0;
  const char** dump = rd_kafka_conf_dump(conf, &count);
  // The dump leaves out properties that have no default.
  std::vector<std::string> names = {
      "bootstrap.servers", "sasl.username",    "sasl.password",
      "sasl.mechanism",    "ssl.ca.location",  "ssl.certificate.location",
      "ssl.key.location",  "ssl.key.password", "group.instance.id"};
  for (size_t i = 0; i < count; i += 2) names.emplace_back(dump[i]);
  rd_kafka_conf_dump_free(dump, count);
  return names;
}

absl::Status CheckProperty(const std::string& name, const std::string& value) {
  for (const Reserved& reserved : kReserved) {
    if ((name == reserved.name || name == absl::StrCat("topic.", reserved.name)) &&
        (value.empty() || !absl::EqualsIgnoreCase(value, reserved.harmless))) {
      return BadData("cannot be set: ", reserved.reason);
    }
  }
  if ((name == "bootstrap.servers" || name == "metadata.broker.list") &&
      absl::StripAsciiWhitespace(value).empty())
    return BadData("is empty; write brokers as host:9092,other:9092");
  if ((name == "acks" || name.ends_with("required.acks")) && value != "all" && value != "-1")
    return BadData("must be all: a transaction needs every replica");
  rd_kafka_conf_t* conf = rd_kafka_conf_new();
  const absl::Cleanup destroy = [conf] { rd_kafka_conf_destroy(conf); };
  std::array<char, 512> error{};
  switch (rd_kafka_conf_set(conf, name.c_str(), value.c_str(), error.data(), error.size())) {
    case RD_KAFKA_CONF_OK:
      return absl::OkStatus();
    case RD_KAFKA_CONF_UNKNOWN:
      return BadData("not a librdkafka property", Suggestion(name, KnownNames(conf)));
    default:
      return BadData(error.data());
  }
}

// {"sasl": {"username": "a"}} means {"sasl.username": "a"}, and a list means "a,b".
void Flatten(const Node& object, const std::string& prefix, Node& flat) {
  for (Node node : object.children) {
    node.key.insert(0, prefix);
    if (node.kind == Node::Kind::kObject) {
      Flatten(node, node.key + ".", flat);
      continue;
    }
    if (node.kind == Node::Kind::kList) node.kind = Node::Kind::kString;
    for (const Node& item : node.children)
      absl::StrAppend(&node.text, node.text.empty() ? "" : ",", item.text);
    flat.children.push_back(std::move(node));
  }
}

}  // namespace

config::Type<Properties> PropertiesType() {
  const config::Type<config::Deferred> property = {
      {}, [](const Field& field) -> std::optional<config::Deferred> {
        const std::optional<std::string> value = field.Text();
        if (!value) return std::nullopt;
        const std::string& name = field.node().key;
        if (!field.is_trusted() && IsOnlyForTheFile(name))
          return field.Fail("may be set only in the worker's file");
        if ((name.ends_with(".location") || name.ends_with(".file")) && !field.MayOpen(*value))
          return std::nullopt;
        const absl::Status status = CheckProperty(name, *value);
        if (!status.ok()) return field.Fail(status.message());
        return config::Deferred{field.node().text};
      }};
  return {{.name = "object",
           .schema = R"({"type": "object"})",
           .open = true,
           .exposure = PropertiesExposure()},
          [property](const Field& field) {
            Node flat = {field.node().kind};
            Flatten(field.node(), "", flat);
            return config::MapOf(property).parse(field.With(flat));
          }};
}

bool IsGroupProperty(std::string_view name) {
  return name.starts_with("group.") || name == "session.timeout.ms" ||
         name == "heartbeat.interval.ms" || name == "max.poll.interval.ms" ||
         name == "partition.assignment.strategy";
}

std::string BrokersOf(const Properties& properties) {
  return PropertyOr(properties, "bootstrap.servers",
                    PropertyOr(properties, "metadata.broker.list", ""));
}

bool Compresses(const Properties& properties) {
  return !absl::EqualsIgnoreCase(PropertyOr(properties, "compression.type",
                                            PropertyOr(properties, "compression.codec", "none")),
                                 "none");
}

std::string PropertyOr(const Properties& properties, std::string_view name,
                       std::string_view fallback) {
  const auto found = properties.find(name);
  return found == properties.end() ? std::string(fallback)
                                   : found->second.Get().value_or(std::string(fallback));
}

}  // namespace oncesink::kafka

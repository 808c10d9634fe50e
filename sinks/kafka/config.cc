#include "sinks/kafka/config.h"

#include "clients/kafka/msk_login.h"
#include "record/json_template.h"

namespace oncesink::kafka_sink {

using config::Default;
using config::Unset;

// One cluster's password must not be offered to another.
kafka::Properties Config::PropertiesBeside(const SinkContext& source) const {
  kafka::Properties properties = kafka;
  if (!names_a_cluster()) properties.insert_range(source.kafka);
  if (names_a_cluster() || !kafka::LogsInToMsk(source.kafka))
    kafka::AttachAws(source.aws, properties);
  return properties;
}

void DeclareConfig(config::Options& options, Config& config) {
  options.Add("type", std::ignore, config::Word({"kafka"}), config::Required(),
              "See [the Kafka sink](kafka.md).");
  options.Add("topic", config.topic, Template::Type(), Default("{{topic}}"),
              "The destination. The default suits only another cluster.");
  options.Add("key", config.key, JsonOrTextType(), Unset("the record's bytes"),
              "It picks the partition, as it does for Java's producer.");
  options.Add("value", config.value, JsonOrTextType(),
              Unset("the record's bytes, or its JSON after a `transform`"),
              "A tombstone stays a tombstone.");
  options.Add("kafka", config.kafka, kafka::PropertiesType(), Unset(),
              "The producer's properties. With `bootstrap.servers` they name another cluster, and "
              "none of the source's carry over.");
  options.Add("create", config.create, config::Boolean(), Default("false"),
              "Create a missing destination, unless a record's content names it.");
  options.Add("partitions", config.partitions, config::Integer(1, 100'000), Unset("the broker's"),
              "Of a topic that `create` makes.");
}

void CheckConfig(const config::Options& options, Config& config) {
  std::string sample;
  for (const Template::Part& part : config.topic.parts())
    absl::StrAppend(&sample, part.text, part.hole ? "x" : "");
  const absl::Status name = config::CheckName(sample);
  if (!name.ok() && options.Parsed("topic")) options.Fail("topic", name.message());
  for (const auto& [key, text] : {std::pair{"key", &config.key}, {"value", &config.value}}) {
    if (*text) CheckHasBraces(options, key, **text);
  }
  if (config.partitions && !config.create)
    options.Fail("partitions", "has no effect unless create is true");
  if (config.create && !config.topic.depends_only_on_topic())
    options.Fail("create", "would let records make any number of topics; create them beforehand");
}

}  // namespace oncesink::kafka_sink

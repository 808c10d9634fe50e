#include "clients/kafka/exposure.h"

#include <algorithm>
#include <string>
#include <string_view>

#include "absl/strings/strip.h"
#include "base/owned.h"
#include "config/url_exposure.h"
#include "librdkafka/rdkafka.h"

namespace oncesink::kafka {
namespace {

using config::Visibility;

constexpr std::string_view kSecrets[] = {"sasl.password",
                                         "sasl.oauthbearer.config",
                                         "sasl.oauthbearer.client.secret",
                                         "sasl.oauthbearer.client.credentials.client.secret",
                                         "sasl.oauthbearer.assertion.private.key.passphrase",
                                         "sasl.oauthbearer.assertion.private.key.pem",
                                         "ssl.key.password",
                                         "ssl.key.pem",
                                         "ssl.keystore.password"};

// Those that are plain although they have no default.
constexpr std::string_view kPlain[] = {"client.rack",
                                       "debug",
                                       "group.instance.id",
                                       "group.remote.assignor",
                                       "https.ca.location",
                                       "sasl.kerberos.keytab",
                                       "sasl.oauthbearer.assertion.file",
                                       "sasl.oauthbearer.assertion.private.key.file",
                                       "sasl.oauthbearer.client.credentials.client.id",
                                       "sasl.oauthbearer.client.id",
                                       "sasl.oauthbearer.scope",
                                       "sasl.username",
                                       "ssl.ca.location",
                                       "ssl.certificate.location",
                                       "ssl.cipher.suites",
                                       "ssl.crl.location",
                                       "ssl.curves.list",
                                       "ssl.key.location",
                                       "ssl.keystore.location",
                                       "ssl.sigalgs.list"};

// A number, a choice or a name that librdkafka has a default for is no secret.
bool HasDefault(std::string_view name) {
  static const Owned<rd_kafka_conf_t, rd_kafka_conf_destroy> client(rd_kafka_conf_new());
  static const Owned<rd_kafka_topic_conf_t, rd_kafka_topic_conf_destroy> topic(
      rd_kafka_topic_conf_new());
  const std::string own(absl::StripPrefix(name, "topic."));
  size_t size = 0;
  return rd_kafka_conf_get(client.get(), std::string(name).c_str(), nullptr, &size) ==
             RD_KAFKA_CONF_OK ||
         rd_kafka_topic_conf_get(topic.get(), own.c_str(), nullptr, &size) == RD_KAFKA_CONF_OK;
}

config::Exposure ExposureOf(std::string_view name) {
  if (name == "bootstrap.servers" || name == "metadata.broker.list")
    return {.visibility = Visibility::kPlain, .is_address = true};
  if (name == "sasl.oauthbearer.token.endpoint.url") return config::UrlExposure();
  if (std::ranges::contains(kSecrets, name)) return {Visibility::kSecret};
  // This one has a default, but a command line may hold a password.
  if (name == "sasl.kerberos.kinit.cmd") return {Visibility::kHidden};
  if (std::ranges::contains(kPlain, name) || HasDefault(name)) return {Visibility::kPlain};
  return {};
}

}  // namespace

config::Exposure PropertiesExposure() { return {.members = ExposureOf}; }

}  // namespace oncesink::kafka

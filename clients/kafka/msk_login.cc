#include "clients/kafka/msk_login.h"

#include <array>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "aws/auth/credentials.h"
#include "base/secrets.h"
#include "clients/aws/signing.h"
#include "re2/re2.h"

namespace oncesink::kafka {
namespace {

constexpr absl::Duration kMskTokenLifetime = absl::Minutes(15);
constexpr absl::Duration kPatienceForCredentials = absl::Seconds(5);

}  // namespace

bool LogsInToMsk(const Properties& properties) {
  return absl::EqualsIgnoreCase(
      PropertyOr(properties, "sasl.mechanism", PropertyOr(properties, "sasl.mechanisms", "")),
      kMskMechanism);
}

void AttachAws(const aws::Settings& settings, Properties& properties) {
  std::erase_if(properties, [](const auto& property) { return IsAwsProperty(property.first); });
  if (LogsInToMsk(properties)) properties.merge(settings.ToMap());
}

absl::StatusOr<std::unique_ptr<MskLogin>> MskLogin::Create(const Properties& properties) {
  static constexpr LazyRE2 kBrokersRegion = {
      R"(\.kafka(?:-serverless)?\.([a-z0-9-]+)\.amazonaws\.com)"};
  const aws::Settings settings = aws::Settings::FromMap(properties);
  std::string region;
  if (settings.region || !RE2::PartialMatch(BrokersOf(properties), *kBrokersRegion, &region))
    region = aws::RegionOf(settings);
  if (region.empty()) return NeedsOperator(kMskMechanism, " needs a region; set aws.region");
  return std::make_unique<MskLogin>(settings, std::move(region));
}

absl::Status MskLogin::SetToken(rd_kafka_t* handle) {
  ASSIGN_OR_RETURN(const aws::Credentials credentials, credentials_.Get(kPatienceForCredentials));
  const absl::Time now = absl::Now();
  ASSIGN_OR_RETURN(const std::string url,
                   aws::PresignUrl({credentials, region_, "kafka-cluster", now},
                                   absl::StrCat("https://kafka.", region_,
                                                ".amazonaws.com/?Action=kafka-cluster%3AConnect"),
                                   kMskTokenLifetime));
  const std::string token = absl::WebSafeBase64Escape(url + "&User-Agent=oncesink");
  RememberSecret(token, kMask);
  // A token is worth nothing once its credentials have expired.
  const uint64_t end_seconds =
      std::min<uint64_t>(absl::ToUnixSeconds(now + kMskTokenLifetime),
                         aws_credentials_get_expiration_timepoint_seconds(credentials.get()));
  std::array<char, 512> error{};
  if (rd_kafka_oauthbearer_set_token(handle, token.c_str(),
                                     static_cast<int64_t>(end_seconds) * 1000, "oncesink", nullptr,
                                     0, error.data(), error.size()) != RD_KAFKA_RESP_ERR_NO_ERROR)
    return Unavailable(error.data());
  return absl::OkStatus();
}

void MskLogin::Refresh(rd_kafka_t* handle) {
  if (const absl::Status status = SetToken(handle); !status.ok())
    rd_kafka_oauthbearer_set_token_failure(handle, std::string(status.message()).c_str());
}

}  // namespace oncesink::kafka

// MSK's IAM login is OAUTHBEARER, with a signed URL as the token.
#pragma once

#include <memory>
#include <string>

#include "clients/aws/credentials.h"
#include "clients/kafka/settings.h"
#include "librdkafka/rdkafka.h"

namespace oncesink::kafka {

inline constexpr std::string_view kMskMechanism = "AWS_MSK_IAM";

bool LogsInToMsk(const Properties& properties);

// Has the properties carry the settings, if they name that mechanism. librdkafka never sees those.
void AttachAws(const aws::Settings& settings, Properties& properties);
inline bool IsAwsProperty(std::string_view name) { return name.starts_with("aws."); }

// Gives one handle its tokens. One thread at a time uses it.
class MskLogin {
 public:
  static absl::StatusOr<std::unique_ptr<MskLogin>> Create(const Properties& properties);

  MskLogin(const aws::Settings& settings, std::string region)
      : credentials_(settings), region_(std::move(region)) {}

  // librdkafka asks again before a token expires, and soon after a failure.
  void Refresh(rd_kafka_t* handle);

 private:
  absl::Status SetToken(rd_kafka_t* handle);

  aws::CredentialsSource credentials_;
  const std::string region_;
};

}  // namespace oncesink::kafka

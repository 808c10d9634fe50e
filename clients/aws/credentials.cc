#include "clients/aws/credentials.h"

#include <cstdlib>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/synchronization/notification.h"
#include "aws/auth/credentials.h"
#include "aws/common/string.h"
#include "aws/http/proxy.h"
#include "aws/io/channel_bootstrap.h"
#include "aws/io/event_loop.h"
#include "aws/io/host_resolver.h"
#include "aws/io/tls_channel_handler.h"
#include "aws/sdkutils/aws_profile.h"
#include "base/backoff.h"
#include "base/owned.h"
#include "base/secrets.h"
#include "clients/aws/library.h"
#include "clients/libraries.h"

namespace oncesink::aws {
namespace {

// A key with no end may be in a file that is rotated.
constexpr absl::Duration kRereadKeysAfter = absl::Seconds(10);
constexpr absl::Duration kLongestRenewalBackoff = absl::Seconds(10);
constexpr absl::Duration kLongestRenewal = absl::Seconds(30);
constexpr uint16_t kRoleSeconds = 3600;

using Provider = Owned<aws_credentials_provider, aws_credentials_provider_release>;
using AwsString = Owned<aws_string, aws_string_destroy>;

// The providers make their requests with these, which last as long as the process.
struct Network {
  aws_client_bootstrap* bootstrap = nullptr;
  aws_tls_ctx* tls = nullptr;
  proxy_env_var_settings proxy = {.env_var_type = AWS_HPEV_ENABLE};
};

Network MakeNetwork() {
  aws_event_loop_group* loop = aws_event_loop_group_new_default(Allocator(), 1, nullptr);
  const aws_host_resolver_default_options names = {.max_entries = 8, .el_group = loop};
  const aws_client_bootstrap_options client = {
      .event_loop_group = loop,
      .host_resolver = aws_host_resolver_new_default(Allocator(), &names)};
  aws_tls_ctx_options tls{};
  aws_tls_ctx_options_init_default_client(&tls, Allocator());
  if (const std::string bundle = SystemCaFile(); !bundle.empty())
    aws_tls_ctx_options_override_default_trust_store_from_path(&tls, nullptr, bundle.c_str());
  const Network network = {aws_client_bootstrap_new(Allocator(), &client),
                           aws_tls_client_ctx_new(Allocator(), &tls)};
  aws_tls_ctx_options_clean_up(&tls);
  return network;
}

const Network& SharedNetwork() {
  static const Network network = MakeNetwork();
  return network;
}

absl::Status LastFailure(std::string_view what) {
  return Unavailable("aws: ", what, ": ", aws_error_str(aws_last_error()));
}

absl::StatusOr<std::string> Trimmed(const std::optional<config::Deferred>& setting) {
  ASSIGN_OR_RETURN(const std::string text, setting.value_or(config::Deferred()).Get());
  return std::string(absl::StripAsciiWhitespace(text));
}

absl::StatusOr<Provider> OwnKey(const Settings& settings) {
  ASSIGN_OR_RETURN(const std::string id, Trimmed(settings.access_key_id));
  ASSIGN_OR_RETURN(const std::string secret, Trimmed(settings.secret_access_key));
  ASSIGN_OR_RETURN(const std::string token, Trimmed(settings.session_token));
  const aws_credentials_provider_static_options key = {.access_key_id = CursorOf(id),
                                                       .secret_access_key = CursorOf(secret),
                                                       .session_token = CursorOf(token)};
  Provider provider(aws_credentials_provider_new_static(Allocator(), &key));
  if (provider == nullptr) return Unavailable("aws: access_key_id or secret_access_key is empty");
  return provider;
}

// The library's own chain would always end by asking the metadata service.
absl::StatusOr<Provider> UsualPlaces(const Settings& settings) {
  if (settings.is_confined)
    return NeedsOperator(
        "a connector that is made through the API needs an aws.access_key_id of its own, unless "
        "cluster.allow has env:AWS_*");
  std::vector<Provider> owned;
  std::vector<aws_credentials_provider*> links;
  // A provider that has nothing to go by is not made.
  const auto add = [&]<typename Options>(
                       aws_credentials_provider* (*make)(aws_allocator*, const Options*),
                       const std::type_identity_t<Options>& options) {
    if (owned.emplace_back(make(Allocator(), &options)) != nullptr)
      links.push_back(owned.back().get());
  };
  const auto& [bootstrap, tls, proxy] = SharedNetwork();
  add(aws_credentials_provider_new_environment, {});
  add(aws_credentials_provider_new_profile,
      {.bootstrap = bootstrap,
       .tls_ctx = tls,
       .proxy_ev_settings = const_cast<proxy_env_var_settings*>(&proxy)});
  add(aws_credentials_provider_new_sts_web_identity,
      {.bootstrap = bootstrap, .tls_ctx = tls, .proxy_ev_settings = &proxy});
  if (settings.instance_role.value_or(false)) {
    add(aws_credentials_provider_new_ecs_from_environment,
        {.bootstrap = bootstrap, .tls_ctx = tls});
    add(aws_credentials_provider_new_imds, {.bootstrap = bootstrap});
  }
  const aws_credentials_provider_chain_options chain = {.providers = links.data(),
                                                        .provider_count = links.size()};
  Provider provider(aws_credentials_provider_new_chain(Allocator(), &chain));
  if (provider == nullptr) return LastFailure("credentials");
  return provider;
}

absl::StatusOr<Provider> ProviderFor(const Settings& settings) {
  ASSIGN_OR_RETURN(Provider own, settings.access_key_id ? OwnKey(settings) : UsualPlaces(settings));
  if (!settings.role_arn) return own;
  ASSIGN_OR_RETURN(const std::string role, Trimmed(settings.role_arn));
  const auto& [bootstrap, tls, proxy] = SharedNetwork();
  const aws_credentials_provider_sts_options sts = {.bootstrap = bootstrap,
                                                    .tls_ctx = tls,
                                                    .creds_provider = own.get(),
                                                    .role_arn = CursorOf(role),
                                                    .session_name = CursorOf("oncesink"),
                                                    .duration_seconds = kRoleSeconds,
                                                    .proxy_ev_settings = &proxy};
  Provider provider(aws_credentials_provider_new_sts(Allocator(), &sts));
  if (provider == nullptr) return LastFailure("role_arn");
  return provider;
}

std::string RegionOfProfile() {
  const AwsString path(aws_get_config_file_path(Allocator(), nullptr));
  const AwsString name(aws_get_profile_name(Allocator(), nullptr));
  if (path == nullptr || name == nullptr) return "";
  const Owned<aws_profile_collection, aws_profile_collection_release> profiles(
      aws_profile_collection_new_from_file(Allocator(), path.get(), AWS_PST_CONFIG));
  const aws_profile* profile =
      profiles ? aws_profile_collection_get_profile(profiles.get(), name.get()) : nullptr;
  const AwsString key(aws_string_new_from_c_str(Allocator(), "region"));
  const aws_profile_property* region =
      profile != nullptr ? aws_profile_get_property(profile, key.get()) : nullptr;
  return region != nullptr ? aws_string_c_str(aws_profile_property_get_value(region)) : "";
}

}  // namespace

aws_allocator* Allocator() {
  static aws_allocator* const allocator = [] {
    aws_auth_library_init(aws_default_allocator());
    return aws_default_allocator();
  }();
  return allocator;
}

// The library's thread fills it in, perhaps after its source has gone.
struct CredentialsSource::Renewal {
  static void OnDone(aws_credentials* found, int error, void* opaque) {
    const std::unique_ptr<std::shared_ptr<Renewal>> self(
        static_cast<std::shared_ptr<Renewal>*>(opaque));
    if (found != nullptr && !aws_credentials_is_anonymous(found)) {
      aws_credentials_acquire(found);
      (*self)->credentials = Credentials(found, aws_credentials_release);
    }
    (*self)->error = error;
    (*self)->done.Notify();
  }

  absl::Time begun_at = absl::Now();
  absl::Notification done;
  Credentials credentials;
  int error = 0;
};

CredentialsSource::CredentialsSource(Settings settings) : settings_(std::move(settings)) {}

// The providers are made anew each time, since they read their files only then.
absl::Status CredentialsSource::BeginRenewal() {
  ASSIGN_OR_RETURN(const Provider provider, ProviderFor(settings_));
  const auto renewal = std::make_shared<Renewal>();
  auto* opaque = new std::shared_ptr<Renewal>(renewal);
  if (aws_credentials_provider_get_credentials(provider.get(), Renewal::OnDone, opaque) != 0) {
    if (!renewal->done.HasBeenNotified()) delete opaque;
    return LastFailure("credentials");
  }
  renewal_ = renewal;
  return absl::OkStatus();
}

absl::StatusOr<Credentials> CredentialsSource::Get(absl::Duration patience) {
  const auto fail = [&](absl::Status problem) {
    problem_ = std::move(problem);
    renew_at_ = absl::Now() + Backoff(++failures_, kLongestRenewalBackoff, problem_.message());
  };
  if (renewal_ == nullptr && absl::Now() >= renew_at_) {
    if (absl::Status status = BeginRenewal(); !status.ok()) fail(std::move(status));
  }
  const bool has_good = absl::Now() < good_until_;
  if (renewal_ != nullptr &&
      renewal_->done.WaitForNotificationWithTimeout(has_good ? absl::ZeroDuration() : patience)) {
    const std::shared_ptr<Renewal> ended = std::exchange(renewal_, nullptr);
    if (ended->credentials != nullptr) {
      credentials_ = ended->credentials;
      RememberSecret(TextOf(aws_credentials_get_secret_access_key(credentials_.get())), kMask);
      RememberSecret(TextOf(aws_credentials_get_session_token(credentials_.get())), kMask);
      const uint64_t end = aws_credentials_get_expiration_timepoint_seconds(credentials_.get());
      const bool ends = std::in_range<int64_t>(end);
      good_until_ =
          ends ? absl::FromUnixSeconds(static_cast<int64_t>(end)) : absl::InfiniteFuture();
      renew_at_ = absl::Now() + (ends ? std::max((good_until_ - absl::Now()) / 2, absl::Seconds(1))
                                      : kRereadKeysAfter);
      failures_ = 0;
      problem_ = Unavailable("aws: the credentials have expired");
    } else {
      fail(Unavailable("aws: there are no credentials (", aws_error_str(ended->error), "); ",
                       settings_.role_arn ? "check aws.role_arn, and " : "",
                       "set aws.access_key_id, AWS's usual variables, or aws.instance_role"));
    }
  } else if (renewal_ != nullptr) {
    if (failures_ == 0) problem_ = Unavailable("aws: the credentials have not come yet");
    if (absl::Now() - renewal_->begun_at > kLongestRenewal) renewal_.reset();
  }
  if (absl::Now() < good_until_) return credentials_;
  return problem_;
}

std::string RegionOf(const Settings& settings) {
  if (settings.region) return Trimmed(settings.region).value_or("");
  for (const char* name : {"AWS_REGION", "AWS_DEFAULT_REGION"}) {
    if (const char* region = std::getenv(name); region != nullptr && *region != '\0') return region;
  }
  return RegionOfProfile();
}

}  // namespace oncesink::aws

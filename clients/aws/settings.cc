#include "clients/aws/settings.h"

#include <array>

namespace oncesink::aws {
namespace {

constexpr std::array kTextSettings = {
    std::pair{"aws.region", &Settings::region},
    std::pair{"aws.access_key_id", &Settings::access_key_id},
    std::pair{"aws.secret_access_key", &Settings::secret_access_key},
    std::pair{"aws.session_token", &Settings::session_token},
    std::pair{"aws.role_arn", &Settings::role_arn}};

void CheckSettings(const config::Options& options, Settings& /*settings*/) {
  for (const auto& [given, needed] : {std::pair{"access_key_id", "secret_access_key"},
                                      {"secret_access_key", "access_key_id"},
                                      {"session_token", "access_key_id"}}) {
    if (options.Has(given) && !options.Has(needed))
      return options.Fail(needed, absl::StrCat("is required with ", given));
  }
}

}  // namespace

void Settings::Inherit(const Settings& outer) {
  if (!region) region = outer.region;
  if (!role_arn) role_arn = outer.role_arn;
  if (!instance_role) instance_role = outer.instance_role;
  if (access_key_id) return;
  access_key_id = outer.access_key_id;
  secret_access_key = outer.secret_access_key;
  session_token = outer.session_token;
}

config::Map<config::Deferred> Settings::ToMap() const {
  config::Map<config::Deferred> map;
  for (const auto& [name, member] : kTextSettings) {
    if (const std::optional<config::Deferred>& value = this->*member) map[name] = *value;
  }
  if (instance_role.value_or(false)) map["aws.instance_role"] = {"true"};
  if (is_confined) map["aws.is_confined"] = {"true"};
  return map;
}

Settings Settings::FromMap(const config::Map<config::Deferred>& map) {
  Settings settings = {.instance_role = map.contains("aws.instance_role"),
                       .is_confined = map.contains("aws.is_confined")};
  for (const auto& [name, member] : kTextSettings) {
    if (const auto found = map.find(name); found != map.end()) settings.*member = found->second;
  }
  return settings;
}

void DeclareSettings(config::Options& options, Settings& settings) {
  using config::Unset;
  const auto name = config::Plain(config::DeferredText());
  const auto secret = config::Secret(config::DeferredText());
  options.Add("region", settings.region, name, Unset("`AWS_REGION`, or the profile's"),
              "Such as `eu-west-1`.");
  options.Add("access_key_id", settings.access_key_id, name,
              Unset("[the usual variables and files](aws.md#credentials)"), "The key's name.");
  options.Add("secret_access_key", settings.secret_access_key, secret, Unset(), "Its secret.");
  options.Add("session_token", settings.session_token, secret, Unset(), "For a temporary key.");
  options.Add("role_arn", settings.role_arn, name, Unset(),
              "A role that is assumed with those credentials.");
  options.Add("instance_role", settings.instance_role, config::Boolean(), Unset("`false`"),
              "If there are no other credentials, ask the metadata service of the container or the "
              "instance.");
}

config::Type<Settings> SettingsType() {
  config::Type<Settings> type =
      config::ObjectOf<Settings>("object", DeclareSettings, CheckSettings);
  type.shape.open = true;
  return type;
}

}  // namespace oncesink::aws

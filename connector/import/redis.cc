// Redis's own sink.

#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "connector/import/translation.h"
#include "re2/re2.h"

namespace oncesink::importer {
namespace {

// Versions 0.8 and 0.9 name the command, and the others the type.
std::string TakeRedisCommand(Translation& t) {
  const std::map<std::string, std::string> by_type = {
      {"string", "set"}, {"hash", "hset"}, {"stream", "xadd"},  {"list", "rpush"},
      {"set", "sadd"},   {"zset", "zadd"}, {"json", "jsonset"}, {"timeseries", "tsadd"}};
  const std::string command = t.TakeWord("redis.command", "");
  std::string type = t.TakeWord("redis.type", "");
  const bool pushes_left = t.TakeWord("redis.push.direction", "right") == "left";
  if (type.empty()) return command.empty() ? "xadd" : command;
  const auto found = by_type.find(type);
  if (found == by_type.end()) return type;
  if (!command.empty() && command != found->second)
    t.Lose("redis.command", "disagrees with redis.type, and only the version says which counts");
  return type == "list" && pushes_left ? "lpush" : found->second;
}

// Lettuce writes it as redis-sentinel://[login@]host[,host][/database]#master.
void TranslateSentinelUrl(const std::string& url, Translation& t) {
  static constexpr LazyRE2 kUrl = {R"((rediss?)-sentinel://(.*@)?([^/#?]+)(/\d*)?#(.+))"};
  std::string scheme;
  std::string login;
  std::string hosts;
  std::string database;
  std::string master;
  if (RE2::FullMatch(url, *kUrl, &scheme, &login, &hosts, &database, &master)) {
    t.sink["url"] = absl::StrCat(scheme, "://", login, database);
    t.sink["sentinel"] = {{"master", master}, {"addresses", hosts}};
  } else if (url.contains("-sentinel://")) {
    t.Lose("redis.uri", "has another form than redis-sentinel://hosts#master; set sink.sentinel");
  }
}

void TranslateRedisServer(Translation& t) {
  const bool has_tls = t.TakeFlag("redis.tls");
  const std::string address = absl::StrCat(t.Take("redis.host").value_or("localhost"), ":",
                                           t.Take("redis.port").value_or("6379"));
  std::string url = t.Take("redis.uri").value_or("redis://" + address);
  if (has_tls && url.starts_with("redis://")) url.insert(url.find(':'), "s");
  t.sink = {{"type", "redis"}, {"url", url}};
  if (const auto user = t.Take("redis.username")) t.sink["user"] = *user;
  if (const auto password = t.Take("redis.password")) t.sink["password"] = *password;
  const bool is_insecure = t.TakeFlag("redis.insecure");
  for (const auto& [theirs, ours] : {std::pair{"redis.cacert", "ca_file"},
                                     {"redis.key.cert", "cert_file"},
                                     {"redis.key.file", "key_file"}}) {
    const std::optional<std::string> path = t.Take(theirs);
    if (path && url.starts_with("rediss:")) t.sink["tls"][ours] = *path;
  }
  if (is_insecure && url.starts_with("rediss:"))
    t.Lose("redis.insecure", "the server's certificate is always checked; set sink.tls.ca_file");
  if (t.TakeFlag("redis.cluster")) t.sink["cluster"] = true;
  TranslateSentinelUrl(url, t);
  if (const auto replicas = t.TakeNumber("redis.wait.replicas"); replicas > 0)
    t.sink["wait_replicas"] = *replicas;
}

absl::Status TranslateRedis(Translation& t) {
  TranslateRedisServer(t);
  if (t.has_envelope()) t.connector["on_truncate"] = "ignore";
  const std::string key_of_command = t.keys.contains("redis.type") ? "redis.type" : "redis.command";
  const std::string command = absl::StrReplaceAll(TakeRedisCommand(t), {{"jsonset", "json.set"}});
  const std::optional<std::string> older = t.TakeExactly("redis.key");
  const std::string keyspace =
      absl::StrReplaceAll(absl::StripAsciiWhitespace(
                              t.TakeExactly("redis.keyspace").value_or(older.value_or("${topic}"))),
                          {{"${topic}", "{{topic}}"}});
  const std::string separator = t.TakeExactly("redis.separator").value_or(":");

  const bool has_own_key = command == "set" || command == "hset" || command == "json.set";
  const bool has_members = command == "rpush" || command == "sadd" || command == "zadd";
  if (!has_own_key && !has_members && command != "xadd") {
    t.Lose(key_of_command,
           "only strings, hashes, JSON, streams, sets, sorted sets and RPUSH have counterparts");
    return absl::OkStatus();
  }
  t.sink["command"] = command;
  t.sink["key"] = !has_own_key       ? keyspace
                  : keyspace.empty() ? "{{key}}"
                                     : absl::StrCat(keyspace, separator, "{{key}}");
  if (!has_own_key && keyspace.empty())
    t.Lose("redis.keyspace", "must not be empty for a collection");
  if (has_members) t.sink["value"] = "{{key}}";
  if (command == "zadd") t.sink["score"] = "{{value}}";
  if (const auto seconds = t.TakeNumber("redis.key.ttl"); seconds > 0)
    t.sink["ttl"] = absl::StrCat(*seconds, "s");
  return absl::OkStatus();
}

}  // namespace

SinkTranslator Redis() {
  return {.translate = TranslateRedis,
          .moot_keys = R"(redis\.(pool|timeout|multiexec|wait\.timeout))",
          .effective_keys = R"(redis\.(charset|key\.password|database|keystore.*|truststore.*))"};
}

}  // namespace oncesink::importer

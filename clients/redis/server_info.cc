#include "clients/redis/server_info.h"

#include <map>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace oncesink::redis {

namespace {

std::map<std::string_view, std::string_view> FieldsOfInfo(const Reply& reply) {
  std::map<std::string_view, std::string_view> info;
  for (const std::string_view line : absl::StrSplit(reply.text, "\r\n"))
    info.insert(absl::StrSplit(line, absl::MaxSplits(':', 1)));
  return info;
}

}  // namespace

absl::StatusOr<std::string> ReplicationIdOf(Connection& redis) {
  ASSIGN_OR_RETURN(const Reply reply, redis.Run({"INFO", "replication"}));
  return std::string(FieldsOfInfo(reply)["master_replid"]);
}

// INFO tells all this, and managed services often block CONFIG.
absl::StatusOr<std::vector<std::string>> Inspect(Connection& redis, int64_t wanted_replicas,
                                                 bool is_cluster) {
  ASSIGN_OR_RETURN(const Reply reply, redis.Run({"INFO"}));
  std::map<std::string_view, std::string_view> info = FieldsOfInfo(reply);
  if (info["redis_mode"] == "sentinel")
    return NeedsOperator("the URL names a Sentinel; put it into sentinel.addresses");

  const std::string_view version = info["redis_version"];
  if (int major = 0; absl::SimpleAtoi(version.substr(0, version.find('.')), &major) && major < 7) {
    return NeedsOperator("Redis ", version,
                         " may run out of memory in the middle of a script; use 7.0 or later");
  }
  if (info["cluster_enabled"] == "1" && !is_cluster) return ClusterIsRefused();
  const std::string_view policy = info["maxmemory_policy"];
  if (policy.starts_with("allkeys")) {
    return NeedsOperator("Redis's maxmemory-policy is ", policy,
                         ", which may evict the ledger and so repeat or lose records; "
                         "set it to noeviction or a volatile policy");
  }
  if (info["role"] == "slave") {
    redis.Close();
    return Unavailable(
        "Redis at ", redis.node(), " is a read-only replica; ",
        redis.finds_primary() ? "a failover may be under way" : "point the sink at its primary");
  }

  std::vector<std::string> notes;
  if (is_cluster) {
    if (wanted_replicas == 0)
      notes.emplace_back(
          "wait_replicas is 0, so a failover or a restart of a node may lose writes that count as "
          "delivered. The connector then stops");
  } else if (info["aof_enabled"] == "1") {
    notes.emplace_back(
        "Redis keeps an append-only file. A crash may lose its last steps, each whole with its "
        "position, "
        "and the worker delivers those records again");
  } else {
    notes.emplace_back(
        "Redis keeps no append-only file. A restart takes data and ledger back to the last "
        "snapshot together, "
        "and the worker delivers the rest again if Kafka still has it. With no snapshot the "
        "connector stops");
  }
  if (int64_t replicas = 0;
      absl::SimpleAtoi(info["connected_slaves"], &replicas) && replicas < wanted_replicas) {
    notes.push_back(absl::StrCat("Redis", is_cluster ? absl::StrCat(" at ", redis.node()) : "",
                                 " has ", replicas, " replicas and wait_replicas is ",
                                 wanted_replicas, ", so nothing moves until more connect"));
  }
  if (policy.starts_with("volatile")) {
    notes.push_back(absl::StrCat("Redis's maxmemory-policy is ", policy,
                                 ". The ledger is safe, but keys that have a TTL "
                                 "may be evicted early, and are not written again"));
  }
  return notes;
}

}  // namespace oncesink::redis

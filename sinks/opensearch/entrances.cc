#include "sinks/opensearch/entrances.h"

#include "absl/time/clock.h"
#include "base/hash.h"

namespace oncesink::opensearch_sink {
namespace {

// Records may name any number of indexes. Making a fence again does no harm.
constexpr size_t kMostEntrancesKnown = 2000;
constexpr int kLooksAtRunningTasks = 20;
constexpr absl::Duration kBetweenLooks = absl::Milliseconds(100);

}  // namespace

std::string NoFenceNote(std::string_view why) {
  return absl::StrCat("writes have no fence, since ", why,
                      "; a worker that is frozen can repeat an update or bring back a "
                      "deleted document, and then stops");
}

absl::Status Entrances::CheckPlace(std::string_view name, const Place& place) const {
  if (place.is_time_series)
    return NeedsOperator(name,
                         " is a time series, which takes no IDs from a client, so a retry "
                         "could not be told from another record; use an ordinary data stream");
  if (place.kind == Place::Kind::kDataStream &&
      (config_.mode != Action::kCreate || config_.deletes()))
    return NeedsOperator(name,
                         " is a data stream, which can only be appended to; set sink.mode to "
                         "create, and leave sink.on_tombstone out");
  return absl::OkStatus();
}

// The server applies its templates. One of them may say that the name is a data stream's.
absl::Status Entrances::Create(const std::string& name) {
  ASSIGN_OR_RETURN(Reply reply, cluster_.Call("PUT", Segment(name)));
  if (reply.status == 400 && reply.text.contains("creates data streams only")) {
    RETURN_IF_ERROR(CheckPlace(name, {Place::Kind::kDataStream}));
    ASSIGN_OR_RETURN(reply, cluster_.Call("PUT", "/_data_stream" + Segment(name)));
  }
  if (reply.ok()) log_.Info("has created ", name);
  if (reply.ok() || reply.error_type() == "resource_already_exists_exception")
    return absl::OkStatus();
  return At("creating " + name, cluster_.Trouble(reply));
}

absl::Status Entrances::Fence(const std::string& fence, Entrance& entrance) {
  const Place& place = entrance.place;
  // A successor has the same rights, and must be able to find it.
  const std::string_view list =
      place.kind == Place::Kind::kDataStream ? "/_ingest/pipeline" : "/_alias";
  ASSIGN_OR_RETURN(const Reply listed,
                   cluster_.Call("GET", absl::StrCat(list, Segment(fence), "*")));
  if (!listed.ok() && listed.status != 404) return cluster_.Trouble(listed);
  const std::string name =
      absl::StrCat(fence, "_", ShortHash(entrance.index + " " + place.write_index));
  if (place.kind == Place::Kind::kDataStream) {
    // A pipeline that an item names takes the place of the index's own.
    const std::string& inner = config_.pipeline.empty() ? place.default_pipeline : config_.pipeline;
    const std::string call = inner.empty() || inner == "_none"
                                 ? ""
                                 : absl::StrCat(R"({"pipeline":{"name":)", JsonString(inner), "}}");
    RETURN_IF_ERROR(cluster_
                        .Ask("PUT", "/_ingest/pipeline" + Segment(name),
                             absl::StrCat(R"({"processors":[)", call, "]}"))
                        .status());
    entrance.pipeline = name;
  } else {
    const std::string routing =
        place.alias_routing.empty() ? "" : R"("index_routing":)" + JsonString(place.alias_routing);
    RETURN_IF_ERROR(
        cluster_
            .Ask("PUT", Segment(place.write_index) + "/_alias" + Segment(name), "{" + routing + "}")
            .status());
    entrance.index = name;
  }
  entrance.is_fenced = true;
  return absl::OkStatus();
}

absl::StatusOr<Entrance> Entrances::Open(const std::string& fence, const std::string& name) {
  if (std::exchange(fence_, fence) != fence || open_.size() >= kMostEntrancesKnown) open_.clear();
  const auto known = open_.find(name);
  // A rollover moves an alias on, and gives a data stream the present template.
  if (known != open_.end() && known->second.place.kind == Place::Kind::kIndex) return known->second;
  ASSIGN_OR_RETURN(Place place, cluster_.Locate(name));
  if (known != open_.end() && known->second.place.write_index == place.write_index)
    return known->second;
  if (place.kind == Place::Kind::kMissing) {
    RETURN_IF_ERROR(Create(name));
    ASSIGN_OR_RETURN(place, cluster_.Locate(name));
    if (place.kind == Place::Kind::kMissing) return Unavailable(name, " has just been deleted");
  }
  RETURN_IF_ERROR(CheckPlace(name, place));

  Entrance entrance = {std::move(place), name, config_.pipeline};
  const absl::Status status =
      config_.uses_fences.value_or(true) ? Fence(fence, entrance) : absl::OkStatus();
  if (!absl::IsPermissionDenied(status) || config_.uses_fences) {
    RETURN_IF_ERROR(At("making a fence for " + name, status));
  } else if (!std::exchange(has_warned_, true)) {
    log_.Warning(NoFenceNote(status.message()));
  }
  return open_[name] = std::move(entrance);
}

// A user who may not list them has not made any.
absl::StatusOr<Value> Entrances::List(const std::string& path) {
  ASSIGN_OR_RETURN(const Reply reply, cluster_.Call("GET", path));
  if (reply.ok()) return reply.body;
  if (reply.status == 404 || (reply.status == 403 && !config_.uses_fences.value_or(false)))
    return Value();
  return cluster_.Trouble(reply);
}

absl::Status Entrances::Shut(const std::string& prefix,
                             absl::FunctionRef<bool(std::string_view)> is_chosen) {
  std::vector<std::string> paths;
  ASSIGN_OR_RETURN(const Value indexes, List("/_alias" + Segment(prefix) + "*"));
  for (const Value& index : indexes.children()) {
    for (const Value& alias : index.Field("aliases").children()) {
      if (is_chosen(alias.name()))
        paths.push_back(Segment(index.name()) + "/_alias" + Segment(alias.name()));
    }
  }
  if (config_.mode == Action::kCreate) {
    ASSIGN_OR_RETURN(const Value pipelines, List("/_ingest/pipeline" + Segment(prefix) + "*"));
    for (const Value& pipeline : pipelines.children()) {
      if (is_chosen(pipeline.name()))
        paths.push_back("/_ingest/pipeline" + Segment(pipeline.name()));
    }
  }
  for (const std::string& path : paths) {
    ASSIGN_OR_RETURN(const Reply reply, cluster_.Call("DELETE", path));
    if (reply.status != 404 && reply.body.Field("acknowledged").text() != "true")
      return At("removing a fence", cluster_.Trouble(reply));
  }
  return AwaitRunning(is_chosen);
}

// A request that has passed its fence goes on when that is removed.
absl::Status Entrances::AwaitRunning(absl::FunctionRef<bool(std::string_view)> is_chosen) {
  for (int look = 0; look < kLooksAtRunningTasks; ++look) {
    ASSIGN_OR_RETURN(const Value answer, List("/_tasks?actions=indices%3Adata%2Fwrite%2Fbulk*"
                                              "&filter_path=nodes.*.tasks.*.headers"));
    if (answer.is_absent() && !std::exchange(has_warned_of_tasks_, true))
      log_.Warning(
          "this user may not list tasks, so a bulk request that outlasts its worker is not waited "
          "for");
    bool is_running = false;
    for (const Value& node : answer.Field("nodes").children()) {
      for (const Value& task : node.Field("tasks").children())
        is_running |= is_chosen(task.Field("headers").Field("X-Opaque-Id").text());
    }
    if (!is_running) return absl::OkStatus();
    absl::SleepFor(kBetweenLooks);
  }
  return Unavailable("OpenSearch is still working on an earlier bulk request");
}

}  // namespace oncesink::opensearch_sink

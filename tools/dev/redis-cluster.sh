#!/usr/bin/env bash
# A Redis Cluster of three primaries with a replica each. Node N lives in DIR/N.
#   redis-cluster.sh start DIR [OPTION...]   print the URLs of its nodes; restarts those that are down
#   redis-cluster.sh stop DIR [SIGNAL]
set -euo pipefail
here=$(dirname "${BASH_SOURCE[0]}")
# shellcheck source=tools/dev/common.sh
source "$here/common.sh"

ask() { redis-cli -p "$(cat "$1/port")" "${@:2}"; }

is_ready() {
  local node
  for node in "$1"/[0-5]; do
    ask "$node" cluster info | grep -q cluster_state:ok || return
    ask "$node" info replication | grep -qE 'master_link_status:up|state=online' || return
    [[ "$(ask "$node" cluster nodes | grep -c slave)" == 3 ]] || return
  done
}

start() {
  local dir=$1 node urls=()
  for node in "$dir"/{0..5}; do
    mkdir -p "$node"
    is_running "$node" || choose_port "$node/bus-port" >/dev/null
    urls+=("$("$here/redis.sh" start "$node" --cluster-enabled yes --cluster-node-timeout 1500 \
      --cluster-port "$(cat "$node/bus-port")" --repl-diskless-sync-delay 0 \
      --repl-ping-replica-period 1 "${@:2}")")
  done
  if ! ask "$dir/0" cluster info | grep -q cluster_known_nodes:6; then
    redis-cli --cluster create "${urls[@]#redis://}" --cluster-replicas 1 --cluster-yes \
      >"$dir/log" 2>&1 || die "cannot form the cluster; see $dir/log"
  fi
  await_server "$dir/0" is_ready "$dir"
  (IFS=, && echo "${urls[*]}")
}

stop() {
  local node
  for node in "$1"/{0..5}; do halt "$node" "${2:-KILL}"; done
}

"$@"

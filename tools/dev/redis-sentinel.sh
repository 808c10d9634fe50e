#!/usr/bin/env bash
# A primary named "dev" and its replica, in DIR/0 and DIR/1, and three Sentinels in DIR/2 to DIR/4.
#   redis-sentinel.sh start DIR   print the Sentinels' addresses; restarts whatever is down
#   redis-sentinel.sh stop DIR [SIGNAL]
set -euo pipefail
here=$(dirname "${BASH_SOURCE[0]}")
# shellcheck source=tools/dev/common.sh
source "$here/common.sh"
# shellcheck source=tools/dev/environment.sh
source "$here/environment.sh"
use_chosen_servers

ask() { redis-cli -p "$(cat "$1/port")" "${@:2}"; }

primary_port() {
  local sentinel
  for sentinel in "$1"/[2-4]; do
    if is_running "$sentinel"; then
      ask "$sentinel" sentinel get-master-addr-by-name dev | tail -n 1
      return
    fi
  done
  cat "$1/0/port" 2>/dev/null || true
}

has_replica() { redis-cli -p "$(primary_port "$1")" info replication | grep -q state=online; }

is_ready() {
  local sentinel
  for sentinel in "$1"/[2-4]; do
    ask "$sentinel" info sentinel | grep -q 'status=ok.*sentinels=3' || return
    ask "$sentinel" sentinel replicas dev | grep -qx slave || return
  done
  has_replica "$1"
}

start_server() {
  local primary follow=()
  primary=$(primary_port "$1")
  [[ -z "$primary" || "$primary" == "$(cat "$2/port" 2>/dev/null)" ]] ||
    follow=(--replicaof 127.0.0.1 "$primary")
  "$here/redis.sh" start "$2" --repl-diskless-sync-delay 0 "${follow[@]}" >/dev/null
}

start_sentinel() {
  ! is_running "$2" || return 0
  mkdir -p "$2"
  [[ -e "$2/sentinel.conf" ]] || cat >"$2/sentinel.conf" <<END
sentinel monitor dev 127.0.0.1 $(primary_port "$1") 2
sentinel down-after-milliseconds dev 1000
sentinel failover-timeout dev 3000
END
  launch "$2" "${REDIS_SERVER:-redis-server}" sentinel.conf --sentinel --bind 127.0.0.1 \
    --port "$(choose_port "$2/port")"
  await_server "$2" ask "$2" ping
}

start() {
  local dir=$1 node addresses=()
  for node in "$dir"/{0,1}; do start_server "$dir" "$node"; done
  # Or the Sentinels would learn of the replica only after ten seconds.
  await_server "$dir/1" has_replica "$dir"
  for node in "$dir"/{2..4}; do
    start_sentinel "$dir" "$node"
    addresses+=("127.0.0.1:$(cat "$node/port")")
  done
  await_server "$dir/2" is_ready "$dir"
  (IFS=, && echo "${addresses[*]}")
}

stop() {
  local node
  for node in "$1"/{4..0}; do halt "$node" "${2:-KILL}"; done
}

"$@"

#!/usr/bin/env bash
# Three primaries with a replica each, on the six ports from $FIRST_PORT. They reach each other on
# loopback, so the cluster outlives a change of the container's address. Clients are sent to $HOST.
#   servers.sh run      runs them, with their files in the working folder, until one of them ends
#   servers.sh ready    succeeds if the cluster can take writes
set -euo pipefail
mapfile -t ports < <(seq "$FIRST_PORT" $((FIRST_PORT + 5)))

# A replica ignores the signal while it writes its first append-only file, so this repeats it.
# shellcheck disable=SC2046  # Each process ID is a word.
stop_all() { while kill $(jobs -pr) 2>/dev/null; do sleep 0.2; done; }

run() {
  local port
  trap stop_all EXIT
  for port in "${ports[@]}"; do
    mkdir -p "$port"
    redis-server --dir "$port" --bind "$BIND" --port "$port" --cluster-port $((port + 6)) \
      --protected-mode no --appendonly yes --repl-diskless-sync-delay 0 --repl-ping-replica-period 1 \
      --cluster-enabled yes --cluster-node-timeout 5000 \
      --cluster-announce-hostname "$HOST" --cluster-preferred-endpoint-type hostname &
  done
  for port in "${ports[@]}"; do
    until redis-cli -e -p "$port" ping &>/dev/null; do sleep 0.1; done
  done
  if [[ "$(redis-cli -p "$FIRST_PORT" cluster info)" == *cluster_slots_assigned:0* ]]; then
    redis-cli --cluster create "${ports[@]/#/127.0.0.1:}" --cluster-replicas 1 --cluster-yes
  fi
  wait -n
}

ready() {
  local port
  for port in "${ports[@]}"; do
    [[ "$(redis-cli -p "$port" cluster info)" == *cluster_state:ok* ]] || return
    [[ "$(redis-cli -p "$port" info replication)" =~ master_link_status:up|state=online ]] || return
  done
}

"$@"

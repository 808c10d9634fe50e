#!/usr/bin/env bash
# A primary named "shop" and its replica on the two ports from $FIRST_PORT, and three Sentinels on
# the next three. They know each other as $HOST, which outlives a change of the container's address.
#   servers.sh run      runs them, with their files in the working folder, until one of them ends
#   servers.sh ready    succeeds if the Sentinels can fail over
set -euo pipefail
primary=$FIRST_PORT replica=$((FIRST_PORT + 1))
mapfile -t sentinels < <(seq $((FIRST_PORT + 2)) $((FIRST_PORT + 4)))

# A replica ignores the signal while it writes its first append-only file, so this repeats it.
# shellcheck disable=SC2046  # Each process ID is a word.
stop_all() { while kill $(jobs -pr) 2>/dev/null; do sleep 0.2; done; }

# Gives the server of port $1 a file with the other arguments as its lines. A failover rewrites
# the files, so one that exists is kept.
configure() {
  mkdir -p "$1"
  [[ -e "$1/redis.conf" ]] ||
    printf '%s\n' "dir $PWD/$1" "bind $BIND" "port $1" "protected-mode no" "${@:2}" >"$1/redis.conf"
}

has_replica() { [[ "$(redis-cli -p "$1" info replication 2>/dev/null)" == *state=online* ]]; }

run() {
  local port settings=("appendonly yes" "repl-diskless-sync-delay 0" "replica-announce-ip $HOST")
  trap stop_all EXIT
  configure "$primary" "${settings[@]}"
  configure "$replica" "${settings[@]}" "replicaof $HOST $primary"
  for port in "$primary" "$replica"; do redis-server "$port/redis.conf" & done
  for port in "${sentinels[@]}"; do
    configure "$port" "sentinel resolve-hostnames yes" "sentinel announce-hostnames yes" \
      "sentinel announce-ip $HOST" "sentinel monitor shop $HOST $primary 2" \
      "sentinel known-replica shop $HOST $replica" \
      "sentinel down-after-milliseconds shop 5000" "sentinel failover-timeout shop 15000"
    redis-server "$port/redis.conf" --sentinel &
  done
  wait -n
}

ready() {
  local port
  for port in "${sentinels[@]}"; do
    [[ "$(redis-cli -p "$port" info sentinel)" == *status=ok*sentinels=3* ]] || return
  done
  has_replica "$primary" || has_replica "$replica"
}

"$@"

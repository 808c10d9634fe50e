#!/usr/bin/env bash
# A Redis server that lives in a folder. REDIS_SERVER may name another program, such as Valkey.
#   redis.sh start DIR [OPTION...]   print its URL
#   redis.sh stop DIR [SIGNAL]
set -euo pipefail
here=$(dirname "${BASH_SOURCE[0]}")
# shellcheck source=tools/dev/common.sh
source "$here/common.sh"
# shellcheck source=tools/dev/environment.sh
source "$here/environment.sh"
use_chosen_servers

start() {
  local dir=$1
  if ! is_running "$dir"; then
    mkdir -p "$dir"
    : >"$dir/log"
    launch "$dir" "${REDIS_SERVER:-redis-server}" --bind 127.0.0.1 --port "$(choose_port "$dir/port")" --save '' "${@:2}"
  fi
  await_server "$dir" grep -q 'Ready to accept connections' "$dir/log"
  echo "redis://127.0.0.1:$(cat "$dir/port")"
}

stop() { halt "$1" "${2:-TERM}"; }

"$@"

#!/usr/bin/env bash
# ClickHouse's engine behind clickhouse_front.py, living in a folder.
#   clickhouse.sh start DIR            print its URL
#   clickhouse.sh stop DIR [SIGNAL]
set -euo pipefail
here=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
# shellcheck source=tools/dev/common.sh
source "$here/common.sh"

package=chdb-core==26.9.0
engine="$ONCESINK_DEV_HOME/${package/==/-}"

# Its dependencies serve only data frames.
fetch() (
  exec 9>"$engine.lock"
  flock 9
  [[ ! -d "$engine" ]] || return 0
  say "getting $package with pip"
  rm -rf "$engine.part"
  python -m pip install --no-deps --target "$engine.part" "$package" >"$engine.log" 2>&1 ||
    die "pip could not get it; see $engine.log"
  mv "$engine.part" "$engine"
)

start() {
  local dir=$1 deadline
  if ! is_running "$dir"; then
    fetch
    deadline=$((SECONDS + 60))
    mkdir -p "$dir"
    : >"$dir/log"
    PYTHONPATH=$engine launch "$dir" python "$here/clickhouse_front.py" "$(choose_port "$dir/port")"
    # While the engine is loaded, the process is in another folder than the one it is known by.
    until [[ -s "$dir/log" ]] || ((SECONDS > deadline)); do sleep 0.1; done
  fi
  await_server "$dir" curl --fail --noproxy '*' --max-time 5 "http://127.0.0.1:$(cat "$dir/port")/ping"
  echo "http://127.0.0.1:$(cat "$dir/port")"
}

stop() { halt "$1" "${2:-KILL}"; }

"$@"

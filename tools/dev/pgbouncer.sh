#!/usr/bin/env bash
# PgBouncer in transaction mode, for tests. conda-forge has none, so unless one is on PATH it is
# unpacked from the system's apt sources, with nothing installed.
#   pgbouncer.sh fetch
#   pgbouncer.sh start DIR POSTGRES_PORT
#   pgbouncer.sh stop DIR [SIGNAL]
set -euo pipefail
# shellcheck source=tools/dev/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

home="$ONCESINK_DEV_HOME/pgbouncer"
PATH="$PATH:/usr/sbin:$home/usr/sbin"

fetch() { command -v pgbouncer >/dev/null || unpack_apt_package pgbouncer; }

start() {
  local dir=$1
  mkdir -p "$dir"
  chmod 755 "$dir"
  echo '"postgres" ""' >"$dir/users"
  cat >"$dir/pgbouncer.ini" <<TEXT
[databases]
* = host=127.0.0.1 port=$2
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = $(choose_port "$dir/port")
unix_socket_dir =
auth_type = trust
auth_file = users
pool_mode = transaction
default_pool_size = ${3:-20}
server_round_robin = 1
$( ((EUID != 0)) || echo 'user = nobody')
TEXT
  LD_LIBRARY_PATH="$home/usr/lib/$(uname -m)-linux-gnu" launch "$dir" pgbouncer pgbouncer.ini
  await_server "$dir" grep -q 'process up' "$dir/log"
}

stop() { halt "$1" "${2:-KILL}"; }

"$@"

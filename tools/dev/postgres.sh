#!/usr/bin/env bash
# A Postgres server that lives in a folder.
#   postgres.sh start DIR            print its URL
#   postgres.sh stop DIR [MODE]      MODE as for pg_ctl
#   postgres.sh replicate DIR URL    make DIR a standby of URL, ready to start
set -euo pipefail
here=$(dirname "${BASH_SOURCE[0]}")
# shellcheck source=tools/dev/common.sh
source "$here/common.sh"
# shellcheck source=tools/dev/environment.sh
source "$here/environment.sh"
use_chosen_servers

# Postgres refuses to run as root.
as_owner() {
  if ((EUID == 0)); then
    (cd / && chroot --userspec=65534:65534 --skip-chdir / "$@")
  else
    "$@"
  fi
}

make_folder() {
  mkdir -p "$1"
  ((EUID != 0)) || chown 65534:65534 "$1"
}

is_up() { [[ -e "$1/data/postmaster.pid" ]] && as_owner pg_ctl status -D "$1/data" >/dev/null; }

start() {
  local dir=$1
  if ! is_up "$dir"; then
    make_folder "$dir"
    if [[ ! -d "$dir/data" ]]; then
      as_owner initdb -D "$dir/data" -U postgres -A trust -E UTF8 --no-locale --no-sync >/dev/null
      cat >>"$dir/data/postgresql.conf" <<'TEXT'
listen_addresses = '127.0.0.1'
unix_socket_directories = ''
shared_buffers = 512MB
max_wal_size = 4GB
timezone = 'UTC'
TEXT
    fi
    if ! as_owner pg_ctl start -D "$dir/data" -l "$dir/log" -o "-p $(choose_port "$dir/port")" \
      --wait --timeout 120 >/dev/null </dev/null; then
      tail -n 20 "$dir/log" >&2
      die "Postgres did not start in $dir; its log ends as above"
    fi
  fi
  echo "postgresql://postgres@127.0.0.1:$(cat "$dir/port")/postgres"
}

stop() { ! is_up "$1" || as_owner pg_ctl stop -D "$1/data" --mode "${2:-fast}" >/dev/null; }

replicate() {
  make_folder "$1"
  as_owner pg_basebackup -D "$1/data" -d "$2" --write-recovery-conf --checkpoint fast --no-sync
}

"$@"

#!/usr/bin/env bash
# An nginx that answers 204 to everything, over HTTP/1.1 and HTTP/2, and lives in a folder. Each line
# of DIR/requests is a request's protocol, connection and idempotency key.
#   nginx.sh start DIR [ssl DIRECTIVES]    print the URL
#   nginx.sh stop DIR [SIGNAL]
set -euo pipefail
# shellcheck source=tools/dev/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

start() {
  local dir=$1 port
  port=$(choose_port "$dir/port")
  cat >"$dir/nginx.conf" <<TEXT
user $(id -un) $(id -gn);
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
  log_format brief '\$server_protocol \$connection \$http_idempotency_key';
  access_log requests brief buffer=256k flush=100ms;
  keepalive_requests 100000000;
  $(printf '%s_temp_path .;\n' client_body proxy fastcgi scgi uwsgi)
  server {
    listen 127.0.0.1:$port ${2:-};
    http2 on;
    ${3:-}
    return 204;
  }
}
TEXT
  launch "$dir" "$ONCESINK_ENV/sbin/nginx" -p "$dir" -e stderr -c nginx.conf
  await_server "$dir" port_in_use "$port"
  echo "http${2:+s}://127.0.0.1:$port"
}

stop() { halt "$1" "${2:-TERM}"; }

"$@"

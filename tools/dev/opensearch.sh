#!/usr/bin/env bash
# A single node of OpenSearch that lives in a folder.
#   opensearch.sh start DIR [JAVA_OPTION...]    print its URL
#   opensearch.sh stop DIR [SIGNAL]
set -euo pipefail
here=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
# shellcheck source=tools/dev/common.sh
source "$here/common.sh"
# shellcheck source=tools/dev/environment.sh
source "$here/environment.sh"

start() {
  local dir=$1 prefix as_owner=()
  if ! is_running "$dir"; then
    prefix=$(environment_of "$here/opensearch.yml")
    mkdir -p "$prefix/libexec/opensearch/plugins" "$dir"/{config,logs,tmp}
    cp "$prefix/libexec/opensearch/config/log4j2.properties" "$dir/config"
    printf '%s\n' -Xms768m -Xmx768m -XX:+UseG1GC -XX:ReservedCodeCacheSize=128m \
      "-javaagent:$prefix/libexec/opensearch/agent/opensearch-agent.jar" \
      --add-opens=java.base/java.nio=ALL-UNNAMED "${@:2}" >"$dir/config/jvm.options"
    cat >"$dir/config/opensearch.yml" <<TEXT
discovery.type: single-node
network.host: 127.0.0.1
http.port: $(choose_port "$dir/port")
transport.port: $(choose_port "$dir/transport-port")
path.data: $dir/data
path.logs: $dir/logs
cluster.routing.allocation.disk.threshold_enabled: false
TEXT
    # OpenSearch refuses to run as root.
    if ((EUID == 0)); then
      chown -R 65534:65534 "$dir"
      as_owner=(chroot --userspec=65534:65534 --skip-chdir /)
    fi
    # Its own script would leave the folder, by which the other scripts know a server.
    launch "$dir" "${as_owner[@]}" "$prefix/lib/jvm/bin/java" "@$dir/config/jvm.options" \
      -Djava.io.tmpdir="$dir/tmp" -Dopensearch.path.home="$prefix/libexec/opensearch" \
      -Dopensearch.path.conf="$dir/config" -Dopensearch.distribution.type=tar \
      -cp "$prefix/libexec/opensearch/lib/*" org.opensearch.bootstrap.OpenSearch
  fi
  await_server "$dir" curl --fail --noproxy '*' --max-time 5 \
    "http://127.0.0.1:$(cat "$dir/port")/_cluster/health?wait_for_status=yellow&timeout=1s"
  echo "http://127.0.0.1:$(cat "$dir/port")"
}

stop() { halt "$1" "${2:-KILL}"; }

"$@"

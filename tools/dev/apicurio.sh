#!/usr/bin/env bash
# An Apicurio Registry that keeps its schemas in memory, and lives in a folder.
#   apicurio.sh start DIR    print the URL of its Confluent-compatible API
#   apicurio.sh stop DIR [SIGNAL]
set -euo pipefail
here=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
# shellcheck source=tools/dev/common.sh
source "$here/common.sh"

archives="$ONCESINK_DEV_HOME/apicurio-$(digest <"$here/apicurio-pom.xml")"

start() {
  local dir=$1 port
  fetch_jars "$here/apicurio-pom.xml" "$archives"
  tar --extract --file "$archives"/*.tar.gz --directory "$dir"
  port=$(choose_port "$dir/port")
  : >"$dir/log"
  launch "$dir" env ENABLE_SENTRY=false java -Xmx512m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 \
    -Dquarkus.http.host=127.0.0.1 -Dquarkus.http.port="$port" -jar "$dir"/*-runner.jar
  await_server "$dir" grep -q 'Listening on' "$dir/log"
  echo "http://127.0.0.1:$port/apis/ccompat/v6"
}

stop() { halt "$1" "${2:-TERM}"; }

"$@"

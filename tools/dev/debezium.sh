#!/usr/bin/env bash
# A standalone Kafka Connect that runs DIR/connector.properties, and lives in that folder.
#   debezium.sh fetch    prints the folder of the jars
#   debezium.sh start DIR BOOTSTRAP
#   debezium.sh stop DIR [SIGNAL]
set -euo pipefail
here=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
# shellcheck source=tools/dev/common.sh
source "$here/common.sh"

jars="$ONCESINK_DEV_HOME/debezium-$(digest <"$here/debezium-pom.xml")"

fetch() {
  fetch_jars "$here/debezium-pom.xml" "$jars"
  echo "$jars"
}

start() {
  local dir=$1
  fetch >/dev/null
  # Offsets are saved seldom, so that a kill makes the connector send events again.
  cat >"$dir/worker.properties" <<TEXT
bootstrap.servers=$2
listeners=http://127.0.0.1:$(choose_port "$dir/port")
key.converter=org.apache.kafka.connect.json.JsonConverter
value.converter=org.apache.kafka.connect.json.JsonConverter
value.converter.replace.null.with.default=false
offset.storage.file.filename=offsets
offset.flush.interval.ms=600000
plugin.discovery=service_load
TEXT
  : >"$dir/log"
  launch "$dir" java -Xmx768m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -cp "$jars/*" \
    org.apache.kafka.connect.cli.ConnectStandalone worker.properties connector.properties
  await_server "$dir" grep -q 'Starting streaming' "$dir/log"
}

stop() { halt "$1" "${2:-TERM}"; }

"$@"

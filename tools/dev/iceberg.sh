#!/usr/bin/env bash
# Apache Iceberg's REST catalog for tests, living in a folder. It asks for no login.
#   iceberg.sh start DIR S3_URL    print its URL; the tables go to the server of minio.sh
#   iceberg.sh stop DIR [SIGNAL]
set -euo pipefail
here=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
# shellcheck source=tools/dev/common.sh
source "$here/common.sh"

jars="$ONCESINK_DEV_HOME/iceberg-$(digest <"$here/iceberg-pom.xml")"

start() {
  local dir=$1 s3=$2
  if ! is_running "$dir"; then
    fetch_jars "$here/iceberg-pom.xml" "$jars"
    mkdir -p "$dir"
    launch "$dir" java -Xmx384m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 \
      -Dorg.slf4j.simpleLogger.defaultLogLevel=warn -cp "$jars/*" \
      "$here/LoopbackCatalog.java" "$(choose_port "$dir/port")" "$s3"
  fi
  await_server "$dir" curl --fail --noproxy '*' --max-time 5 \
    "http://127.0.0.1:$(cat "$dir/port")/v1/config"
  echo "http://127.0.0.1:$(cat "$dir/port")"
}

stop() { halt "$1" "${2:-KILL}"; }

"$@"

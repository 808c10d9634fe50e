#!/usr/bin/env bash
# Pinot's controller, broker and server with their ZooKeeper, living in a folder.
#   pinot.sh fetch        get the jars
#   pinot.sh start DIR    start those that do not run, and print the controller's URL
#   pinot.sh stop DIR [SIGNAL [PART]]
# Pinot listens on every interface, so it starts only where loopback is the only one.
set -euo pipefail
here=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
# shellcheck source=tools/dev/common.sh
source "$here/common.sh"
# shellcheck source=tools/dev/jvm.sh
source "$here/jvm.sh"

jars="$ONCESINK_DEV_HOME/pinot-$(digest <"$here/pinot-pom.xml")"
mapfile -t opens < <(jdk_opens)
java=(java -Xmx512m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 "${opens[@]}" -cp "$jars/*"
  -Djava.io.tmpdir=. -Dlog4j2.configurationFile=../log4j2.properties)

fetch() { fetch_jars "$here/pinot-pom.xml" "$jars"; }

# Starts the part of folder $1 with the settings on stdin, and waits until port $2 is healthy.
start_part() {
  local dir=$1 port=$2 part=${1##*/}
  ! is_running "$dir" || return 0
  mkdir -p "$dir"
  cat >"$dir/pinot.conf"
  launch "$dir" "${java[@]}" org.apache.pinot.tools.admin.PinotAdministrator "Start${part^}" \
    -zkAddress 127.0.0.1:2181 -configFileName "$dir/pinot.conf"
  await_server "$dir" curl --fail --noproxy '*' --max-time 5 "http://127.0.0.1:$port/health"
}

start() {
  local dir
  require_only_loopback Pinot
  fetch
  # Pinot takes only absolute paths.
  dir=$(realpath "$1")
  log4j_properties error >"$dir/log4j2.properties"
  is_running "$dir/zookeeper" || start_zookeeper "$dir/zookeeper" 2181 "${java[@]}"
  start_part "$dir/controller" 9000 <<TEXT
controller.helix.cluster.name=PinotCluster
controller.zk.str=127.0.0.1:2181
controller.host=127.0.0.1
controller.port=9000
controller.data.dir=$dir/controller/data
TEXT
  # Without the last setting, these two look for a route out to learn their address.
  start_part "$dir/broker" 8099 <<TEXT
pinot.broker.client.queryPort=8099
pinot.set.instance.id.to.hostname=true
TEXT
  start_part "$dir/server" 8097 <<TEXT
pinot.server.netty.host=127.0.0.1
pinot.server.netty.port=8098
pinot.server.adminapi.port=8097
pinot.server.instance.dataDir=$dir/server/data
pinot.server.instance.segmentTarDir=$dir/server/segments
pinot.set.instance.id.to.hostname=true
TEXT
  echo http://127.0.0.1:9000
}

stop() {
  local part
  for part in ${3:-server broker controller zookeeper}; do halt "$1/$part" "${2:-KILL}"; done
}

"$@"

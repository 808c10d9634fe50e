#!/usr/bin/env bash
# Druid's coordinator, indexer, historical and broker with their ZooKeeper, living in a folder.
#   druid.sh fetch        get the jars
#   druid.sh start DIR    start those that do not run, and print the coordinator's URL
#   druid.sh stop DIR [SIGNAL [PART]]
# They take Druid's usual ports, so they start only where loopback is the only interface.
set -euo pipefail
here=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
# shellcheck source=tools/dev/common.sh
source "$here/common.sh"
# shellcheck source=tools/dev/jvm.sh
source "$here/jvm.sh"

jars="$ONCESINK_DEV_HOME/druid-$(digest <"$here/druid-pom.xml")"
mapfile -t opens < <(jdk_opens)
# Druid looks for its settings on the class path, which thus has the folder above each part.
java=(java -Xmx512m -XX:MaxDirectMemorySize=512m -XX:+UseSerialGC -XX:TieredStopAtLevel=1
  "${opens[@]}" -cp "..:$jars/*" -Djava.io.tmpdir=. -Duser.timezone=UTC -Dfile.encoding=UTF-8
  -Dlog4j2.configurationFile=../log4j2.properties)

fetch() { fetch_jars "$here/druid-pom.xml" "$jars"; }

properties() {
  cat <<TEXT
druid.host=127.0.0.1
druid.bindOnHost=true
druid.zk.service.host=127.0.0.1:2181
# The Kafka extension is on the class path already.
druid.extensions.loadList=[]
druid.metadata.storage.type=derby
druid.metadata.storage.connector.host=127.0.0.1
druid.metadata.storage.connector.connectURI=jdbc:derby://127.0.0.1:1527/metadata;create=true
druid.storage.type=local
druid.storage.storageDirectory=$1/segments
druid.segmentCache.locations=[{"path": "cache", "maxSize": "1GiB"}]
druid.indexer.storage.type=metadata
druid.indexer.logs.directory=$1/task-logs
druid.coordinator.asOverlord.enabled=true
druid.coordinator.asOverlord.overlordService=druid/overlord
druid.lookup.enableLookupSyncOnStartup=false
druid.worker.capacity=4
# The rest only makes tests small and quick.
druid.processing.buffer.sizeBytes=10MiB
druid.processing.numThreads=2
druid.indexer.queue.startDelay=PT1S
druid.coordinator.startDelay=PT1S
druid.coordinator.period=PT1S
druid.manager.segments.pollDuration=PT1S
druid.segment.handoff.pollDuration=PT1S
TEXT
}

start() {
  local dir part
  local -A ports=([coordinator]=8081 [broker]=8082 [historical]=8083 [indexer]=8091)
  require_only_loopback Druid
  fetch
  dir=$(realpath "$1")
  log4j_properties info >"$dir/log4j2.properties"
  properties "$dir" >"$dir/common.runtime.properties"
  is_running "$dir/zookeeper" || start_zookeeper "$dir/zookeeper" 2181 "${java[@]}"
  for part in "${!ports[@]}"; do
    mkdir -p "$dir/$part"
    is_running "$dir/$part" ||
      launch "$dir/$part" "${java[@]}" org.apache.druid.cli.Main server "$part"
  done
  for part in "${!ports[@]}"; do
    await_server "$dir/$part" curl --fail --noproxy '*' --max-time 5 \
      "http://127.0.0.1:${ports[$part]}/status/health"
  done
  echo http://127.0.0.1:8081
}

stop() {
  local part
  for part in ${3:-indexer broker historical coordinator zookeeper}; do
    halt "$1/$part" "${2:-KILL}"
  done
}

"$@"

#!/usr/bin/env bash
# A one-node Kafka broker that lives in a folder.
#   kafka.sh fetch        get the jars; fails where they cannot be had
#   kafka.sh start DIR    print the bootstrap address
#   kafka.sh stop DIR [SIGNAL]
#   kafka.sh compile DIR FILE   add a Java class to the broker of DIR
#   kafka.sh tool CLASS ARGUMENT...   run one of org.apache.kafka.tools
# Properties in DIR/extra.properties, where @PORT@ and @CONTROLLER@ are filled in, win over the rest.
# With those, brokers whose DIR/cluster-id is the same can form one cluster.
set -euo pipefail
here=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
# shellcheck source=tools/dev/common.sh
source "$here/common.sh"

jars="$ONCESINK_DEV_HOME/kafka-$(digest <"$here/kafka-pom.xml")"
java=(java -Xmx1g -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -cp "$jars/*:classes")

fetch() { fetch_jars "$here/kafka-pom.xml" "$jars"; }

properties() {
  local dir=$1 port=$2 controller=$3
  cat <<TEXT
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:$controller
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://127.0.0.1:$port,CONTROLLER://127.0.0.1:$controller
advertised.listeners=PLAINTEXT://127.0.0.1:$port
log.dirs=$dir/data
auto.create.topics.enable=false
# One node cannot hold the default three replicas.
offsets.topic.replication.factor=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
share.coordinator.state.topic.replication.factor=1
share.coordinator.state.topic.min.isr=1
# Tests use old timestamps, which retention would delete, and timestamps in the future.
log.retention.ms=-1
log.message.timestamp.after.max.ms=9223372036854775807
# The rest only makes tests quick.
offsets.topic.num.partitions=1
transaction.state.log.num.partitions=1
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
group.consumer.min.session.timeout.ms=3000
group.consumer.session.timeout.ms=6000
group.consumer.min.heartbeat.interval.ms=500
group.consumer.heartbeat.interval.ms=500
transaction.abort.timed.out.transaction.cleanup.interval.ms=1000
log.segment.delete.delay.ms=1000
log.cleaner.backoff.ms=500
TEXT
  [[ ! -e "$dir/extra.properties" ]] ||
    sed "s/@PORT@/$port/g; s/@CONTROLLER@/$controller/g" "$dir/extra.properties"
}

start() {
  local dir=$1
  if ! is_running "$dir"; then
    fetch
    mkdir -p "$dir"
    properties "$dir" "$(choose_port "$dir/port")" "$(choose_port "$dir/controller-port")" \
      >"$dir/server.properties"
    if [[ ! -e "$dir/data/meta.properties" ]]; then
      [[ -e "$dir/cluster-id" ]] ||
        echo "$(tr -d - </proc/sys/kernel/random/uuid | cut -c1-21)A" >"$dir/cluster-id"
      "${java[@]}" kafka.tools.StorageTool format --config "$dir/server.properties" \
        --cluster-id "$(cat "$dir/cluster-id")" >"$dir/log" 2>&1 ||
        die "cannot format Kafka's storage; see $dir/log"
    fi
    : >"$dir/log"
    launch "$dir" "${java[@]}" kafka.Kafka server.properties
  fi
  await_server "$dir" grep -q 'Kafka Server started' "$dir/log"
  echo "127.0.0.1:$(cat "$dir/port")"
}

stop() { halt "$1" "${2:-TERM}"; }

compile() { fetch && javac -proc:none -cp "$jars/*" -d "$1/classes" "$2"; }

tool() { exec "${java[@]}" "org.apache.kafka.tools.$1" "${@:2}"; }

"$@"

#!/usr/bin/env bash
# A one-node Kafka broker that lives in a folder.
#   kafka.sh fetch        get the jars; fails where they cannot be had
#   kafka.sh start DIR    print the bootstrap address
#   kafka.sh stop DIR [SIGNAL]
#   kafka.sh compile DIR FILE   add a Java class to the broker of DIR
#   kafka.sh tool CLASS ARGUMENT...   run one of org.apache.kafka.tools
# Properties in DIR/extra.properties, where @PORT@ and @CONTROLLER@ are filled in, win over the rest.
# With those, brokers whose DIR/cluster-id is the same can form one cluster.
# The oldest broker takes the same properties, and has ZooKeeper in place of its first controller.
set -euo pipefail
here=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
# shellcheck source=tools/dev/common.sh
source "$here/common.sh"
# shellcheck source=tools/dev/jvm.sh
source "$here/jvm.sh"

pom="$here/kafka-pom.xml"
# The tools are always the current ones, since their flags change between versions.
if wants_oldest && [[ "${1:-}" != tool ]]; then pom="$here/kafka-oldest-pom.xml"; fi
jars="$ONCESINK_DEV_HOME/kafka-$(digest <"$pom")"
java=(java -Xmx1g -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -cp "$jars/*:classes")

fetch() { fetch_jars "$pom" "$jars"; }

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

format_storage() {
  local dir=$1
  [[ ! -e "$dir/data/meta.properties" ]] || return 0
  [[ -e "$dir/cluster-id" ]] ||
    echo "$(tr -d - </proc/sys/kernel/random/uuid | cut -c1-21)A" >"$dir/cluster-id"
  "${java[@]}" kafka.tools.StorageTool format --config "$dir/server.properties" \
    --cluster-id "$(cat "$dir/cluster-id")" >"$dir/log" 2>&1 ||
    die "cannot format Kafka's storage; see $dir/log"
}

property() { sed -n "s/^ *$2=//p" "$1/server.properties" | tail -n 1; }

# ZooKeeper listens before it serves.
zookeeper_serves() (
  exec 3<>"/dev/tcp/127.0.0.1/$1"
  echo srvr >&3
  grep -q '^Mode:' <&3
)

# Rewrites the properties of the broker in $1 for ZooKeeper, and starts that if it is this node's.
use_zookeeper() {
  local dir=$1 port address
  port=$(cat "$dir/controller-port")
  sed -i -E '
    /^ *(process\.roles|controller\.listener\.names)=/d
    s/^ *node\.id=/broker.id=/
    s/^ *controller\.quorum\.voters=[0-9]+@([^,]*).*/zookeeper.connect=\1/
    s/,CONTROLLER:[^,]*//
    s/org\.apache\.kafka\.metadata\.authorizer\.StandardAuthorizer/kafka.security.authorizer.AclAuthorizer/
  ' "$dir/server.properties"
  address=$(property "$dir" zookeeper.connect)
  if [[ "$address" == "127.0.0.1:$port" ]]; then
    start_zookeeper "$dir/zookeeper" "$port" "${java[@]}" -Dzookeeper.jmx.log4j.disable=true
    await_server "$dir/zookeeper" zookeeper_serves "$port"
  fi
  # A killed broker stays registered until its session expires, and cannot start before that.
  if [[ -e "$dir/data/meta.properties" ]]; then
    printf 'delete %s\n' "/brokers/ids/$(property "$dir" broker.id)" /controller |
      "${java[@]}" org.apache.zookeeper.ZooKeeperMain -server "$address" >"$dir/unregister.log" 2>&1 || true
  fi
}

start() {
  local dir=$1
  if ! is_running "$dir"; then
    # ZooKeeper outlives a broker that has ended by itself, and would keep the controller's port.
    stop "$dir"
    fetch
    mkdir -p "$dir"
    properties "$dir" "$(choose_port "$dir/port")" "$(choose_port "$dir/controller-port")" \
      >"$dir/server.properties"
    if wants_oldest; then use_zookeeper "$dir"; else format_storage "$dir"; fi
    : >"$dir/log"
    launch "$dir" "${java[@]}" kafka.Kafka server.properties
  fi
  await_server "$dir" grep -qE 'Kafka Server started|KafkaServer id=[0-9]+\] started' "$dir/log"
  echo "127.0.0.1:$(cat "$dir/port")"
}

stop() {
  local stop_zookeeper=(halt "$1/zookeeper" KILL)
  if is_running "$1"; then halt "$1" "${2:-TERM}" "${stop_zookeeper[@]}"; else "${stop_zookeeper[@]}"; fi
}

compile() { fetch && javac -proc:none -cp "$jars/*" -d "$1/classes" "$2"; }

tool() { fetch && exec "${java[@]}" "org.apache.kafka.tools.$1" "${@:2}"; }

"$@"

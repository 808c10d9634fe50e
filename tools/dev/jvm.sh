# shellcheck shell=bash
# Helpers shared by the scripts of Kafka, Spark, Pinot and Druid.

# Prints the options that open the parts of the JDK into which these programs reach.
jdk_opens() {
  local package
  for package in java.lang java.lang.invoke java.lang.reflect java.io java.net java.nio java.util \
    java.util.concurrent java.util.concurrent.atomic jdk.internal.misc jdk.internal.ref sun.nio.ch \
    sun.nio.cs sun.security.action sun.util.calendar; do
    echo "--add-opens=java.base/$package=ALL-UNNAMED"
  done
  echo --add-opens=jdk.management/com.sun.management.internal=ALL-UNNAMED
}

# Prints a Log4j configuration that sends level $1 and above to stderr.
log4j_properties() {
  cat <<TEXT
rootLogger.level=$1
rootLogger.appenderRef.log.ref=log
appender.log.type=Console
appender.log.name=log
appender.log.target=SYSTEM_ERR
appender.log.layout.type=PatternLayout
appender.log.layout.pattern=%d %p %c{1}: %m%n
TEXT
}

# For servers that listen on every interface, or on fixed ports, and ask for no login.
require_only_loopback() {
  local addresses
  addresses=$(ip -oneline address show)
  ! grep -qvE '^[0-9]+: lo ' <<<"$addresses" ||
    die "$1 may run only in a network namespace with nothing but loopback"
}

# Runs ZooKeeper in folder $1 and on port $2, with the Java command that follows.
start_zookeeper() {
  local dir=$1 port=$2
  mkdir -p "$dir"
  printf '%s\n' dataDir=./data "clientPort=$port" clientPortAddress=127.0.0.1 \
    admin.enableServer=false >"$dir/zoo.cfg"
  launch "$dir" "${@:3}" org.apache.zookeeper.server.ZooKeeperServerMain ./zoo.cfg
  await_server "$dir" port_in_use "$port"
}

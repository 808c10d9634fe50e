#!/usr/bin/env bash
# Spark in one process, with Iceberg, Delta Lake, Hudi and the Kafka source.
#   spark.sh fetch                    prints the folder of the jars
#   spark.sh sql DIR [KEY=VALUE...]   answers statements on stdin, as SparkSql.java describes
#   spark.sh run DIR FILE [ARGUMENT...]   runs the Spark job in a Java source file
# Spark keeps its temporary files and its default warehouse in DIR.
set -euo pipefail
here=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
# shellcheck source=tools/dev/common.sh
source "$here/common.sh"
# shellcheck source=tools/dev/jvm.sh
source "$here/jvm.sh"

jars="$ONCESINK_DEV_HOME/spark-$(digest <"$here/spark-pom.xml")"

fetch() {
  fetch_jars "$here/spark-pom.xml" "$jars"
  echo "$jars"
}

run() {
  local dir source opens
  fetch >/dev/null
  mkdir -p "$1"
  dir=$(realpath "$1")
  source=$(realpath "$2")
  cd "$dir"
  mapfile -t opens < <(jdk_opens)
  log4j_properties warn >log4j2.properties
  export SPARK_LOCAL_IP=127.0.0.1 SPARK_LOCAL_HOSTNAME=localhost AWS_EC2_METADATA_DISABLED=true
  # By default Spark would split small work, such as a VACUUM, into thousands of tasks.
  # A long session outgrows the usual code cache. Java's warnings must not mix with the answers.
  exec java -Xmx1500m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 "${opens[@]}" -cp "$jars/*" \
    -XX:ReservedCodeCacheSize=256m -Xlog:disable -Xlog:all=warning:stderr \
    -XX:+DisplayVMOutputToStderr \
    -Duser.timezone=UTC -Dfile.encoding=UTF-8 -Djava.io.tmpdir="$dir" \
    -Dlog4j2.configurationFile=log4j2.properties \
    -Dspark.master='local[2]' -Dspark.ui.enabled=false \
    -Dspark.driver.host=127.0.0.1 -Dspark.driver.bindAddress=127.0.0.1 \
    -Dspark.sql.shuffle.partitions=2 -Dspark.databricks.delta.snapshotPartitions=2 \
    -Dspark.sql.sources.parallelPartitionDiscovery.parallelism=2 \
    "$source" "${@:3}"
}

sql() { run "$1" "$here/SparkSql.java" "${@:2}"; }

"$@"

# shellcheck shell=bash
# The commands of ./dev. They run in the checkout's root, inside the environment.

# Each checkout has its own servers. One version cannot open the data of another.
servers="$ONCESINK_DEV_HOME/servers-$(pwd -P | digest)"
! wants_oldest || servers+=-oldest

# Commands may run side by side, and a build folder takes one at a time.
build_with() (
  local preset=$1 fresh=()
  mkdir -p build
  exec 9>"build/$preset.lock"
  flock 9
  grep -qsF "$ONCESINK_ENV" "build/$preset/CMakeCache.txt" || fresh=(--fresh)
  if ((${#fresh[@]})) || [[ ! -e "build/$preset/build.ninja" ]]; then
    cmake --preset "$preset" "${fresh[@]}" --log-level=WARNING >&2
  fi
  cmake --build "build/$preset" --parallel "$(nproc)" --target "${@:2}" >&2
)

build() { build_with release "$@"; }

# Builds the module of the Iceberg and Delta Lake sinks. One serves the builds of all presets.
build_parquet() (
  local prefix preset
  prefix=$(environment_of tools/dev/parquet.yml)
  mkdir -p build
  exec 9>build/parquet.lock
  flock 9
  if [[ ! -e build/parquet/build.ninja ]] ||
    (($(grep -oF -e "$prefix" -e "$ONCESINK_ENV" build/parquet/CMakeCache.txt | sort -u | wc -l) < 2)); then
    cmake -S modules/parquet -B build/parquet -G Ninja --fresh --log-level=WARNING \
      "-DCMAKE_PREFIX_PATH=$prefix" -DCMAKE_CXX_COMPILER=g++ -DCMAKE_CXX_COMPILER_LAUNCHER=ccache \
      -DCMAKE_CXX_FLAGS=-O2 -DCMAKE_COMPILE_WARNING_AS_ERROR=ON >&2
  fi
  cmake --build build/parquet >&2
  for preset in release asan tsan fuzz; do
    mkdir -p "build/$preset"
    ln -sfn ../parquet "build/$preset/lakehouse"
  done
)

# Starts the servers and exports their addresses. Kafka's stays empty where its jars cannot be had.
start_servers() {
  KAFKA_BOOTSTRAP=
  POSTGRES_URL=$(tools/dev/postgres.sh start "$servers/postgres")
  REDIS_URL=$(tools/dev/redis.sh start "$servers/redis")
  if tools/dev/kafka.sh fetch; then
    KAFKA_BOOTSTRAP=$(tools/dev/kafka.sh start "$servers/kafka")
  elif [[ -n "${CI:-}" ]]; then
    die "CI needs the real Kafka broker"
  fi
  export KAFKA_BOOTSTRAP POSTGRES_URL REDIS_URL
}

# Starts one more kind of server, and prints the lines that export its addresses.
start_more() {
  local dir="$servers/$1" valkey address
  case "$1" in
    redis-cluster)
      address=$(tools/dev/redis-cluster.sh start "$dir") || return
      echo "export REDIS_CLUSTER_URL=${address%%,*}"
      ;;
    redis-sentinel)
      address=$(tools/dev/redis-sentinel.sh start "$dir") || return
      echo "export REDIS_SENTINELS=$address"
      ;;
    valkey)
      valkey="$(environment_of tools/dev/valkey.yml)/bin/valkey-server" || return
      address=$(REDIS_SERVER=$valkey tools/dev/redis.sh start "$dir") || return
      echo "export VALKEY_URL=$address"
      address=$(REDIS_SERVER=$valkey tools/dev/redis-cluster.sh start "$dir-cluster") || return
      echo "export VALKEY_CLUSTER_URL=${address%%,*}"
      ;;
    clickhouse | opensearch)
      address=$("tools/dev/$1.sh" start "$dir") || return
      echo "export ${1^^}_URL=$address"
      ;;
    iceberg)
      address=$(tools/dev/minio.sh start "$servers/minio") || return
      printf 'export %s\n' "S3_URL=$address" S3_BUCKET=lake AWS_REGION=us-east-1 \
        AWS_ACCESS_KEY_ID=test AWS_SECRET_ACCESS_KEY=testtest
      address=$(tools/dev/iceberg.sh start "$dir" "$address") || return
      echo "export ICEBERG_URL=$address"
      ;;
    *) die "up takes redis-cluster, redis-sentinel, valkey, clickhouse, opensearch and iceberg" ;;
  esac
}

# Starts those that the contract tests need beside the usual three.
start_contract_servers() {
  local name lines
  for name in redis-cluster redis-sentinel valkey; do
    lines=$(start_more "$name")
    eval "$lines"
  done
}

# Starts the kinds of server that are named, unless their variables name some that run already.
start_unless_given() {
  local name variable lines
  for name in "$@"; do
    variable="${name^^}_URL"
    [[ -z "${!variable:-}" ]] || continue
    lines=$(start_more "$name")
    eval "$lines"
  done
}

start_query_stores() { start_unless_given clickhouse opensearch; }

start_lakehouse() { start_unless_given iceberg; }

# Starts the servers for one command, which leaves them as it found them.
borrow_servers() {
  [[ -d "$servers" ]] || at_exit dev_down
  start_servers
}

dev_up() {
  start_servers
  ! wants_oldest || echo 'export ONCESINK_SERVERS=oldest'
  printf 'export %s=%q\n' POSTGRES_URL "$POSTGRES_URL" REDIS_URL "$REDIS_URL"
  [[ -n "$KAFKA_BOOTSTRAP" ]] || die "Postgres and Redis are up, but Kafka is not"
  printf 'export %s=%q\n' KAFKA_BOOTSTRAP "$KAFKA_BOOTSTRAP"
  local name
  for name in "$@"; do start_more "$name"; done
}

dev_down() {
  tools/dev/iceberg.sh stop "$servers/iceberg"
  tools/dev/minio.sh stop "$servers/minio"
  tools/dev/clickhouse.sh stop "$servers/clickhouse"
  tools/dev/opensearch.sh stop "$servers/opensearch"
  tools/dev/redis-cluster.sh stop "$servers/redis-cluster"
  tools/dev/redis-cluster.sh stop "$servers/valkey-cluster"
  tools/dev/redis-sentinel.sh stop "$servers/redis-sentinel"
  tools/dev/redis.sh stop "$servers/valkey"
  tools/dev/kafka.sh stop "$servers/kafka"
  tools/dev/postgres.sh stop "$servers/postgres" immediate
  tools/dev/redis.sh stop "$servers/redis"
  rm -rf "$servers"
}

dev_build() {
  build oncesink
  build_parquet
}

dev_package() {
  build oncesink oncesink_contract_tests
  build_parquet
  tools/packaging/package.sh build/release build/package build/parquet \
    "$(environment_of tools/dev/parquet.yml)"
}

dev_exec() { exec "$@"; }

dev_demo() {
  build_with demo oncesink
  borrow_servers
  ONCESINK_BINARY="$PWD/build/demo/oncesink" python -m examples.demo
}

dev_bench() {
  build oncesink baselines
  build_parquet
  borrow_servers
  [[ -n "$KAFKA_BOOTSTRAP" ]] || die "the benchmark needs the real Kafka broker"
  python -m tools.bench "$@"
}

dev_chaos() {
  build oncesink audit
  build_parquet
  [[ " $* " != *" --tsan "* ]] || build_with tsan oncesink
  python -m tests.chaos "$@"
}

dev_fuzz() {
  build_with fuzz fuzz
  build_parquet
  tests/fuzz/run.sh "$@"
}

dev_docs() {
  build oncesink
  build/release/oncesink config reference >docs/configuration.md
}

dev_lint() {
  local headers
  if [[ "${1:-}" != --fix ]]; then
    # clang-tidy reads the precompiled headers of the asan build.
    build_with asan build.ninja
    mapfile -t headers < <(ninja -C build/asan -t targets all | sed -nE 's/^([^/].*\.pch): .*/\1/p')
    build_with asan "${headers[@]}"
    build_parquet
  fi
  tools/dev/lint.sh "$@"
}

# shellcheck shell=bash
# The commands of ./dev. They run in the checkout's root, inside the environment.

# Each checkout has its own servers.
servers="$ONCESINK_DEV_HOME/servers-$(pwd -P | digest)"

configure() {
  local preset=$1 fresh=()
  grep -qsF "$ONCESINK_ENV" "build/$preset/CMakeCache.txt" || fresh=(--fresh)
  if ((${#fresh[@]})) || [[ ! -e "build/$preset/build.ninja" ]]; then
    cmake --preset "$preset" "${fresh[@]}" --log-level=WARNING >&2
  fi
}

build_with() {
  configure "$1"
  cmake --build "build/$1" --parallel "$(nproc)" --target "${@:2}" >&2
}

build() { build_with release "$@"; }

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

# Starts the servers for one command, which leaves them as it found them.
borrow_servers() {
  [[ -d "$servers" ]] || trap dev_down EXIT
  start_servers
}

dev_up() {
  start_servers
  printf 'export %s=%q\n' POSTGRES_URL "$POSTGRES_URL" REDIS_URL "$REDIS_URL"
  [[ -n "$KAFKA_BOOTSTRAP" ]] || die "Postgres and Redis are up, but Kafka is not"
  printf 'export %s=%q\n' KAFKA_BOOTSTRAP "$KAFKA_BOOTSTRAP"
}

dev_down() {
  tools/dev/kafka.sh stop "$servers/kafka"
  tools/dev/postgres.sh stop "$servers/postgres" immediate
  tools/dev/redis.sh stop "$servers/redis"
  rm -rf "$servers"
}

dev_build() { build oncesink; }

dev_package() {
  build oncesink oncesink_contract_tests
  packaging/package.sh build/release build/package
}

dev_exec() { exec "$@"; }

dev_demo() {
  build oncesink
  borrow_servers
  python -m examples.demo
}

dev_test() {
  local selection=(-m 'not slow')
  case "$*" in
    --all) selection=() ;;
    "") ;;
    *) die "test takes only --all; for one test, see docs/development.md" ;;
  esac
  build all
  build_with asan unit_tests fuzz
  borrow_servers
  build/release/unit_tests --gtest_brief=1
  # Sanitized, a seed takes a second, so only the first ten run.
  build/asan/unit_tests --gtest_brief=1 --gtest_filter='-Seeds/*/??:Seeds/*/???'
  tests/fuzz/run.sh --seconds 0
  build/release/sqlite_contract_tests --gtest_brief=1
  build/release/simulate
  build/release/simulate --seeds 100 --disk build/simulation
  build/release/server_tests --gtest_brief=1
  pytest --numprocesses 3 "${selection[@]}"
}

dev_bench() {
  build oncesink baselines
  borrow_servers
  [[ -n "$KAFKA_BOOTSTRAP" ]] || die "the benchmark needs the real Kafka broker"
  python -m bench "$@"
}

dev_chaos() {
  build oncesink audit
  [[ " $* " != *" --tsan "* ]] || build_with tsan oncesink
  python -m chaos "$@"
}

dev_fuzz() {
  build_with asan fuzz
  tests/fuzz/run.sh "$@"
}

dev_docs() {
  build oncesink
  build/release/oncesink config reference >docs/configuration.md
}

dev_lint() {
  cmake --preset tidy --fresh --log-level=WARNING >&2
  tools/dev/lint.sh "$@"
}

# shellcheck shell=bash
# ./dev test. The black-box tests mostly wait for servers, so the other suites run beside them.

declare -A lanes=()

# Runs a function in the background, in a process group of its own. It gets only the processor time
# that the black-box tests leave.
start_lane() {
  set -m
  (
    renice -n 19 -p "$BASHPID" >/dev/null
    "$1"
  ) >"build/$1.log" 2>&1 </dev/null &
  set +m
  lanes[$1]=$!
}

stop_lanes() {
  local pid
  for pid in "${lanes[@]}"; do kill -- "-$pid" 2>/dev/null || true; done
}

# Shows a lane's output once it has ended, and fails if it did.
await_lane() {
  local status=0
  wait "${lanes[$1]}" || status=$?
  unset "lanes[$1]"
  cat "build/$1.log"
  ((status == 0)) || say "$1 failed"
  return "$status"
}

release_suites() {
  build all
  build/release/unit_tests --gtest_brief=1
  build/release/simulate
  build/release/simulate --seeds 100 --disk build/simulation
}

sanitized_suites() {
  build_with asan unit_tests fuzz oncesink
  # The tests take only one core.
  build_with tsan oncesink &
  # Sanitized, a seed takes a second, so only the first ten run.
  build/asan/unit_tests --gtest_brief=1 --gtest_filter='-Seeds/*/??:Seeds/*/???'
  tests/fuzz/run.sh --seconds 0
  wait $!
}

# Runs every suite to its end, and fails if any did. $1 chooses among the black-box tests.
test_everything() {
  local failed=0
  build oncesink oncesink-sqlite json_stand_in
  build_parquet
  borrow_servers
  start_query_stores
  at_exit stop_lanes
  start_lane release_suites
  start_lane sanitized_suites
  # This exports AWS keys, which the unit tests should not find.
  start_lakehouse
  pytest --numprocesses 3 -m "$1 and not sanitized" || failed=1
  await_lane release_suites || failed=1
  # These leave the processor to the last lane.
  build/release/sqlite_contract_tests --gtest_brief=1 || failed=1
  start_contract_servers
  build/release/server_tests --gtest_brief=1 || failed=1
  await_lane sanitized_suites && pytest --numprocesses 2 -m sanitized || failed=1
  ((failed == 0)) || die "some tests failed"
}

# Prints a filter for the tests of GoogleTest program $1 whose names hold $2, ignoring case.
gtests_named() {
  "$1" --gtest_list_tests | awk -v word="${2,,}" '
    /^[^ ]/ { suite = $1 }
    /^  / && index(tolower(suite $1), word) { printf "%s%s:", suite, $1 }'
}

# Runs the tests that have $1 in their name or their file's, without the sanitizers.
test_by_name() {
  local unit on_servers chosen status=0
  build oncesink oncesink-sqlite json_stand_in unit_tests server_tests
  build_parquet
  unit=$(gtests_named build/release/unit_tests "$1")
  on_servers=$(gtests_named build/release/server_tests "$1")
  say "running the tests named $1"
  [[ -z "$unit" ]] || build/release/unit_tests --gtest_brief=1 --gtest_filter="$unit"
  borrow_servers
  # OpenSearch takes long to start, so these servers run only for tests that may need them.
  chosen="$on_servers $(pytest --collect-only --quiet -m 'not slow and not sanitized' -k "$1" || true)"
  [[ ! "${chosen,,}" =~ clickhouse|opensearch ]] || start_query_stores
  [[ ! "${chosen,,}" =~ iceberg|delta|lake ]] || start_lakehouse
  [[ -z "$on_servers" ]] || start_contract_servers
  [[ -z "$on_servers" ]] || build/release/server_tests --gtest_brief=1 --gtest_filter="$on_servers"
  pytest --numprocesses 3 -m 'not slow and not sanitized' -k "$1" || status=$?
  # That is how pytest says that it found no test.
  ((status == 5)) || return "$status"
  [[ -n "$unit$on_servers" ]] || die "no test has $1 in its name"
}

dev_test() {
  case "$*" in
    "") test_everything 'not slow' ;;
    --all) test_everything '(slow or not slow)' ;;
    -* | *[!A-Za-z0-9_./-]*) die "test takes --all, or one word of the tests' names, such as redis" ;;
    *) test_by_name "$1" ;;
  esac
}

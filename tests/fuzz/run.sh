#!/usr/bin/env bash
# run.sh [--seconds N] [PARSER...]
# Fuzzes each parser for N seconds, 600 by default; with 0, only runs its seeds. A file of seeds has
# one a line, in printf's escapes. Corpora, logs and findings stay in build/fuzzing.
set -euo pipefail
# shellcheck source=tools/dev/common.sh
source tools/dev/common.sh

seconds=600
if [[ "${1:-}" == --seconds ]]; then
  seconds=$2
  shift 2
fi
# Seeds alone need no coverage, and so no build of their own.
program=build/fuzz/fuzz
((seconds > 0)) || program=build/asan/fuzz
(($#)) || set -- tests/fuzz/seeds/*

failed=0
for parser in "${@##*/}"; do
  [[ -e "tests/fuzz/seeds/$parser" ]] || die "no fuzzer is named $parser; see tests/fuzz/seeds"
  work="build/fuzzing/$parser"
  rm -rf "$work/seeds"
  mkdir -p "$work/seeds" "$work/corpus"
  count=0
  while IFS= read -r line; do
    count=$((count + 1))
    printf %b "$line" >"$work/seeds/$count"
  done <"tests/fuzz/seeds/$parser"
  [[ "$parser" != config ]] || cp examples/*.json docker/worker.json "$work/seeds"

  what=("-max_total_time=$seconds" "$work/corpus")
  ((seconds > 0)) || what=(-runs=0)
  if "$program" "--parser=$parser" -max_len=2048 -timeout=60 "-artifact_prefix=$work/" \
    "${what[@]}" "$work/seeds" >"$work/log" 2>&1; then
    say "$parser: $(tail -n 1 "$work/log")"
  else
    tail -n 40 "$work/log" >&2
    say "to see it again: $program --parser=$parser $(grep -o "$work/[a-z]*-[0-9a-f]*" "$work/log")"
    failed=1
  fi
done
exit "$failed"

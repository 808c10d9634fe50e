#!/usr/bin/env bash
# Formatters and linters, over every file that git knows or would add. --fix rewrites what it can.
set -euo pipefail
# shellcheck source=tools/dev/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

files() { git ls-files --cached --others --exclude-standard -- "$@"; }

# Fails if one of the folders under $1 imports one that is named before it.
check_order() {
  local root=$1 above=tests folder
  for folder in "${@:2}"; do
    if grep -rnE "#include \"($above)/" "$root$folder"; then
      die "$root$folder/ imports a layer above it"
    fi
    above+="|$root$folder"
  done
}

# Fails if the files import a folder under $1 that the pattern $2 does not allow.
check_allowed() {
  if grep -HnE "#include \"$1/[a-z_]+/" "${@:3}" | grep -vE "\"$1/($2)/"; then
    die "that import goes against the layers of docs/architecture.md"
  fi
}

check_layers() {
  local folder inside=(cli init import api worker audit repair cluster task errors source)
  check_order "" connector sinks dedup idempotency record clients config base
  check_order connector/ "${inside[@]}"
  for folder in connector/*/; do
    [[ " ${inside[*]} " == *" $(basename "$folder") "* ]] || die "$folder has no place in $0"
  done
  ! grep -hE '#include "' modules/parquet/*.{h,cc} | grep -vE '"(modules/|clients/parquet/module.h)' ||
    die "the module links nothing of the worker's"
  check_allowed connector none connector/*.{h,cc}
  # A sink may use the shared layers, but neither the task loop nor a shared layer knows a sink.
  check_allowed sinks none sinks/*.{h,cc} connector/task/*
  for folder in sinks/*/; do
    check_allowed sinks "$(basename "$folder")|planned|table|lake" "$folder"*
  done
  check_allowed sinks "planned|table" sinks/{planned,table}/*
  check_allowed clients none sinks/{planned,table}/*
}

# Prints the files, and all of the project's headers that they reach.
with_headers() {
  local found header
  found=$(
    printf '%s\n' "$@"
    sed -nE 's/^#include "(.*)"/\1/p' "$@" | while read -r header; do
      [[ ! -e "$header" ]] || echo "$header"
    done
  )
  mapfile -t found < <(sort -u <<<"$found")
  if ((${#found[@]} > $#)); then with_headers "${found[@]}"; else printf '%s\n' "${found[@]}"; fi
}

# Prints the project's files that a group of the build is made of.
members_of() { sed -nE "s|^#include \"$PWD/(.*)\"|\\1|p" "$@"; }

# clang-tidy reads the groups and precompiled headers of the asan build, so it parses each library's
# headers once. This prints those groups, the largest first, and then the files that are in none.
tidy_units() {
  local groups
  mapfile -t groups < <(sed -nE 's|^ *"file": "(.*/Unity/.*)",?$|\1|p' build/asan/compile_commands.json)
  ls -S "${groups[@]}"
  files '*.cc' | grep -vxFf <(members_of "${groups[@]}")
}

# A unit that passed is skipped until one of its files or their headers changes.
tidy() {
  local stamp sources=("$1")
  [[ "$1" != */Unity/* ]] || mapfile -t sources < <(members_of "$1")
  stamp="$ONCESINK_ENV/.tidy/$(with_headers "${sources[@]}" | xargs sha256sum .clang-tidy CMakeLists.txt | digest)"
  [[ ! -e "$stamp" ]] || return 0
  local how=(-p build/asan)
  # The module is built apart, with headers of another environment.
  [[ "$1" != modules/* ]] ||
    how=(-- -std=c++23 -I. -isystem "$(sed -n 's/^PARQUET_INCLUDES:PATH=//p' build/parquet/CMakeCache.txt)")
  clang-tidy --quiet "$1" "${how[@]}" 2> >(grep -v 'warnings\? generated' >&2) && touch "$stamp"
}

case "${1:-}" in
  --tidy)
    tidy "$2"
    exit
    ;;
  --fix)
    files '*.cc' '*.h' | xargs clang-format -i
    ruff format --quiet
    ruff check --quiet --fix
    exit
    ;;
esac

check_layers
files '*.cc' '*.h' | xargs clang-format --dry-run --Werror
files '*.sh' dev .ci/run 'tools/packaging/debian/p*' | xargs shellcheck --external-sources
ruff format --check --quiet
ruff check --quiet
mypy
mkdir -p "$ONCESINK_ENV/.tidy"
tidy_units | xargs -d '\n' -n 1 -P "$(nproc)" "$0" --tidy
say "lint is clean"

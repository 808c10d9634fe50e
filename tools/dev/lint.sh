#!/usr/bin/env bash
# Formatters and linters, over every file that git knows or would add. --fix rewrites what it can.
set -euo pipefail
# shellcheck source=tools/dev/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

files() { git ls-files --cached --others --exclude-standard -- "$@"; }

# Imports point down this list, and no sink imports another.
check_layers() {
  local above=tests layer
  for layer in connector sinks dedup idempotency record clients config base; do
    if grep -rnE "#include \"($above)/" "$layer"; then die "$layer/ imports a layer above it"; fi
    above+="|$layer"
  done
  for layer in sinks/*/; do
    if grep -rnE '#include "sinks/[a-z]+/' "$layer" | grep -vF "\"$layer"; then
      die "$layer imports another sink"
    fi
  done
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

# clang-tidy is slow, so a file that passed is skipped until it or a header of it changes.
tidy() {
  local stamp
  stamp="$ONCESINK_ENV/.tidy/$(with_headers "$1" | xargs sha256sum .clang-tidy CMakeLists.txt | digest)"
  [[ ! -e "$stamp" ]] || return 0
  clang-tidy --quiet -p build/tidy "$1" 2> >(grep -v 'warnings\? generated' >&2) && touch "$stamp"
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
files '*.sh' dev .ci/run 'packaging/debian/p*' | xargs shellcheck --external-sources
ruff format --check --quiet
ruff check --quiet
mypy
mkdir -p "$ONCESINK_ENV/.tidy"
files '*.cc' | xargs -n 1 -P "$(nproc)" "$0" --tidy
say "lint is clean"

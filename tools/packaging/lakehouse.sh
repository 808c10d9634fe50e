#!/usr/bin/env bash
# Makes the tree that adds the Parquet module to an installed tree. It runs in ./dev's environment.
#   lakehouse.sh PREFIX BASE_PREFIX MODULE_FOLDER MODULE_ENVIRONMENT
set -euo pipefail
here=$(dirname "${BASH_SOURCE[0]}")
# shellcheck source=tools/packaging/libraries.sh
source "$here/libraries.sh"
prefix=$1 base="$2/lib/oncesink" module="$3/liboncesink_parquet.so" environment=$4
private="$prefix/lib/oncesink/lakehouse"

# Adds what library $1 needs, directly or not, except glibc. A library looks only in its own
# folder, so one that the base has gets a link.
add_needed() {
  local name
  for name in $(objdump --private-headers "$1" | awk '$1 == "NEEDED" { print $2 }'); do
    [[ ! "$name" =~ ^(ld-linux|lib(c|m|dl|rt|pthread|resolv|anl|util)\.so) ]] || continue
    [[ ! -e "$private/$name" && ! -L "$private/$name" ]] || continue
    if [[ -e "$base/$name" ]]; then
      ln -s "../$name" "$private/$name"
      add_needed "$base/$name"
    else
      install -m 644 "$environment/lib/$name" "$private"
      add_needed "$private/$name"
    fi
  done
}

# The two environments are solved apart, so the base's copy of a library may be too old.
check_symbols() {
  local report
  report=$(LD_LIBRARY_PATH="$base" ldd -r "$private/liboncesink_parquet.so" 2>&1)
  if grep -E 'not found|undefined symbol' <<<"$report" >&2; then
    echo "lakehouse.sh: the base's libraries do not serve; pin them in tools/dev/parquet.yml" >&2
    return 1
  fi
}

install -D -m 644 --target-directory "$private" "$module"
install -D -m 644 --target-directory "$prefix/share/doc/oncesink-lakehouse" "$here/../../LICENSE"
add_needed "$module"
strip_libraries strip "$private"
forget_environment "$environment" "$private"
# The compiler is from the main environment, and names that in the module.
forget_environment "$ONCESINK_ENV" "$private"
check_symbols
find "$private" -type f -printf 'lib/%f\n' |
  gather_licences "$environment" "$prefix/share/doc/oncesink-lakehouse/licenses"

#!/usr/bin/env bash
# The last step of an install.
#   finish.sh PREFIX BUILT_PROGRAM ENVIRONMENT
set -euo pipefail
here=$(dirname "${BASH_SOURCE[0]}")
# shellcheck source=tools/packaging/libraries.sh
source "$here/libraries.sh"
prefix=$1 program=$2 environment=$3
private="$prefix/lib/oncesink"

print_to() {
  mkdir -p "$(dirname "$prefix/$1")"
  "$program" "${@:2}" >"$prefix/$1"
}

# ICU's data takes 33 MB, and comes along only because libcurl links libpsl, which links ICU.
# libcurl asks libpsl only about cookies, and the worker keeps none.
empty_icu_data() {
  local file major
  while read -r file; do
    major=${file##*.so.}
    major=${major%%.*}
    "$environment/bin/gcc" -shared -nostdlib "-DSYMBOL=icudt${major}_dat" \
      "-Wl,-soname,libicudata.so.$major" -o "$file" "$here/empty_icu_data.c"
  done < <(find "$private" -maxdepth 1 -type f -name 'libicudata.so.*')
}

print_to share/oncesink/worker.schema.json config schema
print_to share/bash-completion/completions/oncesink completion bash
print_to share/zsh/vendor-completions/_oncesink completion zsh
print_to share/fish/vendor_completions.d/oncesink.fish completion fish
empty_icu_data
strip_libraries "$environment/bin/strip" "$private"
forget_environment "$environment" "$private" "$prefix/bin/oncesink"
{
  find "$private" -maxdepth 1 -name '*.so*' -printf 'lib/%f\n'
  printf 'include/%s\n' httplib.h nlohmann/json.hpp CLI/CLI.hpp
} | gather_licences "$environment" "$prefix/share/doc/oncesink/licenses"

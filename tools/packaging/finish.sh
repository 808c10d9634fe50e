#!/usr/bin/env bash
# The last step of an install.
#   finish.sh PREFIX BUILT_PROGRAM ENVIRONMENT
set -euo pipefail
# shellcheck source=tools/packaging/libraries.sh
source "$(dirname "${BASH_SOURCE[0]}")/libraries.sh"
prefix=$1 program=$2 environment=$3
private="$prefix/lib/oncesink"

print_to() {
  mkdir -p "$(dirname "$prefix/$1")"
  "$program" "${@:2}" >"$prefix/$1"
}

print_to share/oncesink/worker.schema.json config schema
print_to share/bash-completion/completions/oncesink completion bash
print_to share/zsh/vendor-completions/_oncesink completion zsh
print_to share/fish/vendor_completions.d/oncesink.fish completion fish
find "$private" -type f -exec "$environment/bin/strip" --strip-debug {} +
forget_environment "$environment" "$private" "$prefix/bin/oncesink"
{
  find "$private" -maxdepth 1 -name '*.so*' -printf 'lib/%f\n'
  printf 'include/%s\n' httplib.h nlohmann/json.hpp CLI/CLI.hpp
} | gather_licences "$environment" "$prefix/share/doc/oncesink/licenses"

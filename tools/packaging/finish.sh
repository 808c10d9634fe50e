#!/usr/bin/env bash
# The last step of an install.
#   finish.sh PREFIX BUILT_PROGRAM ENVIRONMENT
set -euo pipefail
prefix=$1 program=$2 environment=$3
private="$prefix/lib/oncesink"

print_to() {
  mkdir -p "$(dirname "$prefix/$1")"
  "$program" "${@:2}" >"$prefix/$1"
}

# The libraries would look for settings and plugins in the builder's environment, and on another
# machine anyone might own that path. Only root owns the one that replaces it, which is shorter.
# shellcheck disable=SC2016  # The variables are Perl's.
forget_environment() {
  find "$private" "$prefix/bin/oncesink" -type f -print0 |
    FROM=$environment xargs -0 perl -0777 -pi -e '
      my $to = "/usr/lib/oncesink";
      length($ENV{FROM}) >= length($to) or die "the path of the environment is too short\n";
      s{\Q$ENV{FROM}\E[^\0]*}{
        my $old = $&;
        (my $new = $old) =~ s/\Q$ENV{FROM}\E/$to/g;
        $new . "\0" x (length($old) - length($new))
      }ge'
}

# Each library's licence goes with it. conda's records tell which package a file is from.
gather_licences() {
  local folder="$prefix/share/doc/oncesink/licenses" library record package
  local records=("$environment"/conda-meta/*.json)
  mkdir -p "$folder"
  while read -r record; do
    package=$(basename "$record" .json)
    library=$(sed -nE 's/^ *"extracted_package_dir": "(.*)",?$/\1/p' "$record")
    [[ ! -d "$library/info/licenses" ]] || cp -rT "$library/info/licenses" "$folder/$package"
    echo "$package: $(sed -nE 's/^ *"license": "(.*)",?$/\1/p' "$record")"
  done < <(
    {
      find "$private" -maxdepth 1 -name '*.so*' -printf '"lib/%f"\n'
      printf '"include/%s"\n' httplib.h nlohmann/json.hpp CLI/CLI.hpp
    } | grep -lF -f - "${records[@]}"
  ) >"$folder/INDEX"
}

print_to share/oncesink/worker.schema.json config schema
print_to share/bash-completion/completions/oncesink completion bash
print_to share/zsh/vendor-completions/_oncesink completion zsh
print_to share/fish/vendor_completions.d/oncesink.fish completion fish
find "$private" -type f -exec "$environment/bin/strip" --strip-debug {} +
forget_environment
gather_licences

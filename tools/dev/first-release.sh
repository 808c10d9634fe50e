#!/usr/bin/env bash
# Builds the first release from this repository's history, unless that has been done, and prints
# the path of its program. Its SQLite example is built beside that.
set -euo pipefail
root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
# shellcheck source=tools/dev/common.sh
source "$root/tools/dev/common.sh"

commit=82b1e2d
folder="$ONCESINK_DEV_HOME/release-$commit"

# Several checkouts share the folder.
exec 9>"$folder.lock"
flock 9
if [[ ! -e "$folder/.complete" ]]; then
  git -C "$root" cat-file -e "$commit^{commit}" ||
    die "this checkout lacks commit $commit; run git fetch --unshallow, or set ONCESINK_FIRST_RELEASE to a build of it"
  say "building the first release in $folder, which takes some minutes"
  rm -rf "$folder"
  git clone --quiet --no-checkout "$root" "$folder"
  git -C "$folder" checkout --quiet --detach "$commit"
  "$folder/dev" build >"$folder.log" 2>&1 || die "cannot build the first release; see $folder.log"
  touch "$folder/.complete"
fi
if [[ ! -e "$folder/build/release/oncesink-sqlite" ]]; then
  "$folder/dev" exec cmake --build build/release --target oncesink-sqlite >>"$folder.log" 2>&1 ||
    die "cannot build the first release's SQLite example; see $folder.log"
fi
echo "$folder/build/release/oncesink"

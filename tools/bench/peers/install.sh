#!/usr/bin/env bash
# install.sh connect|iceberg|streams|quix
# Gets a peer from its package registry, unless that has been done, and prints its folder.
set -euo pipefail
here=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
# shellcheck source=tools/dev/common.sh
source "$here/../../dev/common.sh"

folder="$ONCESINK_DEV_HOME/$1-$(cat "$here/$1"-* | digest)"
if [[ "$1" != quix ]]; then
  fetch_jars "$here/$1-pom.xml" "$folder"
  [[ "$1" != streams ]] || javac -cp "$folder/*" -d "$folder" "$here/Dedup.java"
elif [[ ! -e "$folder/.complete" ]]; then
  python -m venv --clear "$folder"
  "$folder/bin/pip" install --quiet --requirement "$here/quix-requirements.txt" >&2
  touch "$folder/.complete"
fi
echo "$folder"

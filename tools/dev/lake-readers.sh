#!/usr/bin/env bash
# Prints the folder that holds the Python packages of lake-readers.txt. The first call gets them.
set -euo pipefail
here=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
# shellcheck source=tools/dev/common.sh
source "$here/common.sh"

readers="$ONCESINK_DEV_HOME/lake-readers-$(digest <"$here/lake-readers.txt")"
# Several tests may ask at once.
exec 9>"$readers.lock"
flock 9
if [[ ! -d "$readers" ]]; then
  say "getting what lake-readers.txt lists with pip"
  rm -rf "$readers.part"
  python -m pip install --target "$readers.part" --requirement "$here/lake-readers.txt" \
    >"$readers.log" 2>&1 || die "pip could not get them; see $readers.log"
  mv "$readers.part" "$readers"
fi
echo "$readers"

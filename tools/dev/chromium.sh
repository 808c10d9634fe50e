#!/usr/bin/env bash
# Runs Chromium, for the tests of the status page. conda-forge has none.
set -euo pipefail
# shellcheck source=tools/dev/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

for name in chromium chromium-browser; do
  if command -v "$name" >/dev/null; then exec "$name" "$@"; fi
done
home="$ONCESINK_DEV_HOME/chromium"
[[ -d "$home" ]] || unpack_apt_package chromium
# It does not start without a font, and the system may have none.
[[ -e "$home/fonts.conf" ]] || cat >"$home/fonts.conf" <<END
<fontconfig>
  <dir>$home/usr/share/fonts</dir><dir>/usr/share/fonts</dir><cachedir>$home/font-cache</cachedir>
</fontconfig>
END
libraries="usr/lib/$(uname -m)-linux-gnu"
export LD_LIBRARY_PATH="$home/$libraries:$home/$libraries/pulseaudio:$home/${libraries#usr/}"
export FONTCONFIG_FILE="$home/fonts.conf"
exec "$home/usr/lib/chromium/chromium" "$@"

#!/usr/bin/env bash
# Runs Prometheus's promtool, for tests. conda-forge has none.
set -euo pipefail
# shellcheck source=tools/dev/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

PATH="$PATH:$ONCESINK_DEV_HOME/prometheus/usr/bin"
command -v promtool >/dev/null || unpack_apt_package prometheus
exec promtool "$@"

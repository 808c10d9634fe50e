#!/usr/bin/env bash
# A MinIO server that lives in a folder. It has the bucket "lake", and the keys test and testtest.
#   minio.sh start DIR    print its URL
#   minio.sh stop DIR [SIGNAL]
set -euo pipefail
here=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
# shellcheck source=tools/dev/common.sh
source "$here/common.sh"
# shellcheck source=tools/dev/environment.sh
source "$here/environment.sh"

start() {
  local dir=$1 prefix url
  if ! is_running "$dir"; then
    prefix=$(environment_of "$here/minio.yml")
    # MinIO takes each folder for a bucket.
    mkdir -p "$dir/data/lake"
    # With MINIO_CI_CD it accepts a folder on the system's disk, and sets less memory aside.
    launch "$dir" env MINIO_ROOT_USER=test MINIO_ROOT_PASSWORD=testtest MINIO_CI_CD=on \
      MINIO_UPDATE=off MINIO_BROWSER=off MINIO_CALLHOME_ENABLE=off "$prefix/bin/minio" server data \
      --certs-dir certs --address "127.0.0.1:$(choose_port "$dir/port")"
  fi
  url="http://127.0.0.1:$(cat "$dir/port")"
  await_server "$dir" curl --fail --noproxy '*' --max-time 5 --user test:testtest \
    --aws-sigv4 aws:amz:us-east-1:s3 "$url/lake?list-type=2&max-keys=1"
  echo "$url"
}

stop() { halt "$1" "${2:-KILL}"; }

"$@"

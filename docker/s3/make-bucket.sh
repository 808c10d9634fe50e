#!/bin/sh
# Makes the bucket "lake" on $S3_URL, unless it is there.
set -eu

ask() {
  curl --silent --fail --noproxy '*' --max-time 30 --output /dev/null \
    --aws-sigv4 "aws:amz:$AWS_REGION:s3" --user "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY" \
    "$@" "$S3_URL/lake"
}

ask --head || ask --show-error --retry 5 --request PUT

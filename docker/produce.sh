#!/usr/bin/env bash
# Sends about 20 orders a second, without end or until there are $ORDERS. After every fifth it sends
# a recent one again, as a producer does that has missed an acknowledgement.
set -euo pipefail
PATH="$PATH:/opt/kafka/bin"
run=$(date +%s)

order() {
  local customer="customer-$(($1 * 7 % 50))"
  printf '%s\t{"event_id": "%s", "customer": "%s", "cents": %d}\n' \
    "$customer" "$run-$1" "$customer" $((100 + $1 * 37 % 9900))
}

orders() {
  local n
  for ((n = 1; n <= ${ORDERS:-n}; n++)); do
    order "$n"
    ((n % 5)) || order $((n - RANDOM % (n < 100 ? n : 100)))
    ((n % 20)) || sleep 1
  done
}

kafka-topics.sh --bootstrap-server "$KAFKA_BOOTSTRAP" --create --if-not-exists --topic orders --partitions 6
orders | kafka-console-producer.sh --bootstrap-server "$KAFKA_BOOTSTRAP" --topic orders \
  --reader-property parse.key=true --timeout 50

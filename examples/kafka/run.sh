#!/bin/bash
# Runs capture.yaml and two daemons of load.yaml between throwaway servers, and shows what arrives.
# It needs the built tailrace, Debian's postgresql, Java 17 and Maven.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
if [[ -z ${TAILRACE_EXAMPLE:-} ]]; then
    TAILRACE_EXAMPLE=1 exec pg_virtualenv -t -o wal_level=logical "$here/run.sh"
fi

tailrace=${TAILRACE:-$here/../../build/tailrace}
export TAILRACE_UDF_PATH=${tailrace%/*}/examples/udf
work=$(mktemp -d)
started=()
finish() {
    for ((i = ${#started[@]} - 1; i >= 0; i--)); do
        kill "${started[i]}" || true
        wait "${started[i]}" || true
    done
    rm -rf "$work"
}
trap finish EXIT

# Repeats a command until it succeeds, for as long as the process started last is alive.
await() {
    until "$@" >/dev/null 2>&1; do
        kill -0 "${started[-1]}"
        sleep 0.3
    done
}
run() {
    "$tailrace" run "$here/$1.yaml" --state-dir "$work/$2" &
    started+=($!)
}
has_orders() {
    [[ $(psql -Atd warehouse -c 'SELECT count(*) FROM orders') == "$1" ]]
}

echo "Starting Kafka on 127.0.0.1:19092"
KAFKA_LOG=error "$here/../../tests/kafka-broker.sh" 19092 &
started+=($!)
psql -q -c "CREATE ROLE app SUPERUSER LOGIN PASSWORD '$PGPASSWORD'" -c 'CREATE DATABASE shop' -c 'CREATE DATABASE warehouse'
psql -qd shop -c 'CREATE TABLE orders (id int PRIMARY KEY, customer text, amount numeric(12, 2))' \
    -c "INSERT INTO orders VALUES (1, 'ada', 25.00), (2, 'bo', 4.50), (3, 'cy', 99.99)"
await "$tailrace" check "$here/capture.yaml" --state-dir "$work/capture"

run capture capture
run load first
run load second
await has_orders 2

psql -ed shop -c 'UPDATE orders SET amount = 14.50 WHERE id = 2' -c "INSERT INTO orders VALUES (4, 'di', 10.00)"
await has_orders 4
psql -ed warehouse -c 'SELECT * FROM orders ORDER BY id'
"$tailrace" status "$here/load.yaml" --state-dir "$work/first"

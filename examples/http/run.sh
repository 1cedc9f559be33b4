#!/bin/bash
# A webhook gets each change of a table, signed. It needs the built tailrace, Debian's postgresql and Python 3.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
if [[ -z ${TAILRACE_EXAMPLE:-} ]]; then
    TAILRACE_EXAMPLE=1 exec pg_virtualenv -t -o wal_level=logical "$here/run.sh"
fi

tailrace=${TAILRACE:-$here/../../build/tailrace}
work=$(mktemp -d)
WEBHOOK_SECRET=whsec_$(head -c 32 /dev/urandom | base64)
export WEBHOOK_SECRET
python3 "$here/receiver.py" &
receiver=$!
trap 'kill "$receiver" || true; wait; rm -rf "$work"' EXIT

catch_up() {
    "$tailrace" run "$here/pipeline.yaml" --state-dir "$work" --until-caught-up --log-level error
}

psql -q -c "CREATE ROLE app SUPERUSER LOGIN PASSWORD '$PGPASSWORD'" -c 'CREATE DATABASE shop'
psql -qed shop -c 'CREATE TABLE orders (id int PRIMARY KEY, status text)' \
    -c "INSERT INTO orders VALUES (1, 'placed'), (2, 'placed')"
catch_up
psql -qed shop -c "UPDATE orders SET status = 'paid' WHERE id = 1" -c 'DELETE FROM orders WHERE id = 2'
catch_up

#!/bin/bash
# A cache of products follows its table through an update, a delete and a new column.
# It needs the built tailrace and Debian's postgresql, and installs redis-server if that is missing.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
if [[ -z ${TAILRACE_EXAMPLE:-} ]]; then
    TAILRACE_EXAMPLE=1 exec pg_virtualenv -t -o wal_level=logical "$here/run.sh"
fi

tailrace=${TAILRACE:-$here/../../build/tailrace}
work=$(mktemp -d)
REDIS_DATA=$work/redis "$here/../../tests/redis-server.sh" 16379 > /dev/null &
server=$!
trap 'kill "$server" || true; wait; rm -rf "$work"' EXIT
until redis-cli -p 16379 ping > /dev/null 2>&1; do
    kill -0 "$server"
    sleep 0.1
done

catch_up() {
    "$tailrace" run "$here/pipeline.yaml" --state-dir "$work/state" --until-caught-up --log-level error
    for key in $(redis-cli -p 16379 --scan --pattern 'product:*' | sort); do
        echo "  $key  $(redis-cli -p 16379 hgetall "$key" | paste -d= - - | paste -sd ' ')"
    done
}

psql -q -c "CREATE ROLE app SUPERUSER LOGIN PASSWORD '$PGPASSWORD'" -c 'CREATE DATABASE shop'
psql -qed shop -c 'CREATE TABLE products (id int PRIMARY KEY, name text, price numeric(8, 2))' \
    -c "INSERT INTO products VALUES (1, 'kettle', 24.90), (2, 'teapot', 15), (3, 'mug', NULL)"
catch_up
psql -qed shop -c 'UPDATE products SET price = 4.50 WHERE id = 3' -c 'DELETE FROM products WHERE id = 2' \
    -c 'ALTER TABLE products ADD stock int DEFAULT 10'
catch_up

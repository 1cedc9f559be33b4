#!/bin/bash
# Revenue by country, asked of ClickHouse, follows the orders through an update, a delete and a new column.
# It needs the built tailrace, curl and Debian's postgresql and python3-venv, and fetches ClickHouse's engine on first use.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
if [[ -z ${TAILRACE_EXAMPLE:-} ]]; then
    TAILRACE_EXAMPLE=1 exec pg_virtualenv -t -o wal_level=logical "$here/run.sh"
fi

tailrace=${TAILRACE:-$here/../../build/tailrace}
url=http://127.0.0.1:18123
work=$(mktemp -d)
CLICKHOUSE_DATA=$work/clickhouse "$here/../../tests/clickhouse-server.sh" 18123 &
server=$!
trap 'kill "$server" || true; wait; rm -rf "$work"' EXIT
until curl -sf $url/ping > /dev/null; do
    kill -0 "$server"
    sleep 0.2
done

catch_up_and_ask() {
    "$tailrace" run "$here/pipeline.yaml" --state-dir "$work/state" --until-caught-up --log-level error
    echo "ClickHouse: $1"
    curl -sS --fail-with-body "$url/?default_format=PrettyCompactNoEscapes" --data-binary "$1"
}

psql -q -c "CREATE ROLE app SUPERUSER LOGIN PASSWORD '$PGPASSWORD'" -c 'CREATE DATABASE shop'
psql -qed shop -c 'CREATE TABLE orders (id int PRIMARY KEY, email text, country text, total numeric(8, 2))' \
    -c "INSERT INTO orders SELECT n, n || '@example.com', (ARRAY['DE', 'FR', 'JP'])[1 + n % 3], n % 50 FROM generate_series(1, 9000) n"
catch_up_and_ask 'SELECT country, count(), sum(total) FROM shop.orders FINAL GROUP BY 1 ORDER BY 1'
psql -qed shop -c "DELETE FROM orders WHERE country = 'FR'" -c "ALTER TABLE orders ADD status text DEFAULT 'open'" \
    -c "UPDATE orders SET status = 'paid' WHERE total > 24"
catch_up_and_ask 'SELECT country, status, count(), sum(total) FROM shop.orders FINAL GROUP BY 1, 2 ORDER BY 1, 2'

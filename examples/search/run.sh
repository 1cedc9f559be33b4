#!/bin/bash
# A search index of a joined view: renaming one brand changes the documents of all its products.
# It needs the built tailrace, curl, Java 17, Maven and Debian's postgresql, and fetches OpenSearch on first use.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
if [[ -z ${TAILRACE_EXAMPLE:-} ]]; then
    TAILRACE_EXAMPLE=1 exec pg_virtualenv -t -o wal_level=logical "$here/run.sh"
fi

tailrace=${TAILRACE:-$here/../../build/tailrace}
url=http://127.0.0.1:19200
work=$(mktemp -d)
chmod 755 "$work"
SEARCH_DATA=$work/opensearch "$here/../../tests/opensearch-server.sh" 19200 > "$work/log" 2>&1 &
server=$!
trap 'kill "$server" || true; wait; rm -rf "$work"' EXIT
echo "Starting OpenSearch"
until curl -sf "$url/_cluster/health" > /dev/null; do
    kill -0 "$server" || { cat "$work/log" && exit 1; }
    sleep 0.2
done

catch_up_and_search() {
    "$tailrace" run "$here/pipeline.yaml" --state-dir "$work/state" --until-caught-up --log-level error
    curl -sSf -X POST "$url/shop.catalog/_refresh" > /dev/null
    echo "Search for $1:"
    curl -sSf "$url/shop.catalog/_search?q=$1&sort=id&filter_path=hits.hits._source" | grep -o '{"id[^}]*}'
}

psql -q -c "CREATE ROLE app SUPERUSER LOGIN PASSWORD '$PGPASSWORD'" -c 'CREATE DATABASE shop'
psql -qed shop -c 'CREATE TABLE brands (id int PRIMARY KEY, name text)' \
    -c 'CREATE TABLE products (id int PRIMARY KEY, brand_id int, name text, price numeric(8, 2))' \
    -c "INSERT INTO brands VALUES (1, 'Hearth'), (2, 'Nordlys')" \
    -c "INSERT INTO products VALUES (1, 1, 'steel kettle', 24.90), (2, 1, 'teapot', 15), (3, 2, 'glass kettle', 39)"
catch_up_and_search kettle
psql -qed shop -c "UPDATE brands SET name = 'Ember' WHERE id = 1" -c 'UPDATE products SET price = 12.50 WHERE id = 2'
catch_up_and_search ember

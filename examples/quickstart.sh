#!/usr/bin/env bash
# Builds build/tailrace, then shows changes flowing between two databases of a throwaway PostgreSQL server.
# TAILRACE names a binary to use instead of building one.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/packages.sh
source scripts/packages.sh

if [ -z "${TAILRACE:-}" ]; then
    install_packages "${BUILD_PACKAGES[@]}" postgresql
    echo "Building build/tailrace"
    [ -f build/build.ninja ] || meson setup build --buildtype=release > /dev/null
    ninja --quiet -C build
    TAILRACE=build/tailrace
fi

programs=${PG_BIN:-$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -n 1)}
scratch=$(mktemp -d)
daemon=
as_owner=()
if [ "$(id -u)" = 0 ]; then # PostgreSQL does not run as root
    chown postgres "$scratch"
    as_owner=(runuser -u postgres --)
fi

server() {
    (cd "$scratch" && "${as_owner[@]}" "$programs/$1" -D data "${@:2}" > /dev/null)
}

clean_up() {
    if [ -n "$daemon" ] && kill "$daemon" 2> /dev/null; then
        wait "$daemon" || true
    fi
    [ ! -f "$scratch/data/postmaster.pid" ] || server pg_ctl -m immediate stop
    rm -rf "$scratch"
}
trap clean_up EXIT

sql() {
    "$programs/psql" -Xq -v ON_ERROR_STOP=1 -h 127.0.0.1 -p "$QUICKSTART_PORT" -U postgres -d "$1" "${@:3}" -c "$2"
}

# Waits until the sink holds what the pipeline should make of the source, then prints both.
show() {
    local wanted
    wanted=$(sql shop "SELECT id, upper(customer), price * quantity FROM orders WHERE status <> 'cancelled' ORDER BY id" -At)
    for _ in $(seq 600); do
        if [ "$(sql warehouse "SELECT id, customer, total FROM orders ORDER BY id" -At 2> /dev/null)" = "$wanted" ]; then
            printf '%-56s%s\n' "source: shop" "sink: warehouse"
            pr -m -t -w 112 <(sql shop "TABLE orders ORDER BY id" -P footer=off) \
                <(sql warehouse "TABLE orders ORDER BY id" -P footer=off) | expand
            return
        fi
        kill -0 "$daemon" 2> /dev/null || break
        sleep 0.1
    done
    echo "The sink did not catch up. The daemon said:" >&2
    cat "$scratch/tailrace.log" >&2
    exit 1
}

change() {
    printf '%s\n' "$@" ""
    sql shop "$*"
    show
}

echo "Starting a throwaway PostgreSQL"
export QUICKSTART_PORT=$((20000 + RANDOM % 10000))
while (: < "/dev/tcp/127.0.0.1/$QUICKSTART_PORT") 2> /dev/null; do
    QUICKSTART_PORT=$((QUICKSTART_PORT + 1))
done
server initdb -U postgres -A trust -E UTF8 --locale=C.UTF-8 -N
server pg_ctl -w -l log -o "-h 127.0.0.1 -p $QUICKSTART_PORT -k '' -c wal_level=logical" start
sql postgres "CREATE DATABASE shop"
sql postgres "CREATE DATABASE warehouse"
sql shop "CREATE TABLE orders (id int PRIMARY KEY, customer text, price numeric(8,2), quantity int, status text);
          INSERT INTO orders VALUES (1, 'Ada', 9.50, 2, 'new'), (2, 'Grace', 120, 1, 'cancelled'), (3, 'Edsger', 3.25, 4, 'paid')"

printf '\ntailrace run examples/quickstart/pipeline.yaml\n\n'
"$TAILRACE" run examples/quickstart/pipeline.yaml --state-dir "$scratch/state" \
    --udf-path "$(dirname "$TAILRACE")/examples/udf" 2> "$scratch/tailrace.log" &
daemon=$!
echo "The rows that were there are copied. The filter holds back the cancelled order."
echo
show

change "INSERT INTO orders VALUES (4, 'Barbara', 15, 3, 'new');" "UPDATE orders SET quantity = 10 WHERE id = 1;"
echo "A row that enters the filter is inserted, and one that leaves it is deleted."
change "UPDATE orders SET status = 'paid' WHERE id = 2;" "UPDATE orders SET status = 'cancelled' WHERE id = 3;"
echo "Done. The pipeline is examples/quickstart/pipeline.yaml, and the binary is $TAILRACE."

#!/bin/bash
# Usage: tests/clickhouse-server.sh PORT
#
# Runs ClickHouse's engine on 127.0.0.1:PORT, with no password, in the foreground, until SIGTERM. The engine is
# ClickHouse's own build for Python, fetched on first use; clickhouse/front.py gives it the server's HTTP interface.
# If CLICKHOUSE_DATA names a directory, the data is kept there, so that it can be restarted.
set -euo pipefail

if [[ ! ${1:-} =~ ^[0-9]+$ ]]; then
    echo "usage: $0 PORT" >&2
    exit 64
fi

engine=chdb-core==26.11.1
home=${XDG_CACHE_HOME:-$HOME/.cache}/tailrace/clickhouse
mkdir -p "$(dirname "$home")"
(
    flock 9
    if [[ $(cat "$home/installed" 2> /dev/null) != "$engine" ]]; then
        echo "fetching $engine" >&2
        /usr/bin/python3 -m venv --clear "$home"
        "$home/bin/pip" install --quiet --no-deps "$engine" >&2
        echo "$engine" > "$home/installed"
    fi
) 9> "$home.lock"

front=("$home/bin/python" -I "$(dirname "$0")/clickhouse/front.py" "$1")
# With nothing to remove afterwards, this process is the server, so that a test can kill it outright.
[[ -z ${CLICKHOUSE_DATA:-} ]] || exec "${front[@]}" "$CLICKHOUSE_DATA"
data=$(mktemp -d)
trap 'rm -rf "$data"' EXIT
"${front[@]}" "$data" &
server=$!
trap 'kill "$server"; wait "$server" || true; exit 0' TERM INT
wait "$server"

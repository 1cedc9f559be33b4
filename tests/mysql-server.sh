#!/bin/bash
# Usage: tests/mysql-server.sh PORT [--OPTION=VALUE...]
#
# Runs one throwaway MySQL 8.4 server on 127.0.0.1:PORT, in the foreground, until SIGTERM. It has GTIDs and a full row
# log, and `root` has no password. The options go to the server, after those below.
#
#   MYSQL_VERSION  another version from conda-forge, such as 9.6; or `mariadb`, for Debian's MariaDB
#   MYSQL_DATA     a directory to keep the data in, so that the server can be restarted
set -euo pipefail

if [[ ! ${1:-} =~ ^[0-9]+$ ]]; then
    echo "usage: $0 PORT [--OPTION=VALUE...]" >&2
    exit 64
fi
port=$1
shift

version=${MYSQL_VERSION:-8.4}
programs=$("$(dirname "$0")/mysql/programs.sh" "$version")
if [[ -n ${MYSQL_DATA:-} ]]; then
    folder=$MYSQL_DATA
    mkdir -p "$folder"
else
    folder=$(mktemp -d)
    trap 'rm -rf "$folder"' EXIT
fi

common=(--no-defaults --user="$(id -un)" --datadir="$folder/data" --innodb-buffer-pool-size=64M)
options=(--bind-address=127.0.0.1 --port="$port" --socket="$folder/socket" --pid-file="$folder/pid" --server-id="$port"
    --log-bin=bin --binlog-format=ROW --binlog-row-metadata=FULL --relay-log=relay --max-allowed-packet=256M
    --innodb-flush-log-at-trx-commit=2 --sync-binlog=0 --performance-schema=OFF)
if [[ $version == mariadb ]]; then
    common+=(--innodb-log-file-size=32M)
    server=("$programs/mariadbd" "${common[@]}" "${options[@]}" --log-slave-updates --character-set-server=utf8mb4)
    [[ -d $folder/data ]] ||
        mariadb-install-db "${common[@]}" --skip-test-db --auth-root-authentication-method=normal > /dev/null
else
    common+=(--innodb-redo-log-capacity=32M --innodb-doublewrite=OFF)
    server=("$programs/mysqld" "${common[@]}" "${options[@]}" --mysqlx=OFF --gtid-mode=ON --enforce-gtid-consistency=ON)
    [[ -d $folder/data ]] || cp -r --sparse=always "$programs/../empty" "$folder/data"
fi

# With nothing to remove afterwards, this process is the server, so that a test can kill it outright.
[[ -z ${MYSQL_DATA:-} ]] || exec "${server[@]}" "$@"
"${server[@]}" "$@" &
process=$!
trap 'kill "$process"; wait "$process" || true; exit 0' TERM INT
wait "$process"

#!/bin/bash
# Usage: tests/redis-server.sh PORT [--SETTING VALUE...]
#
# Runs one throwaway Redis server on 127.0.0.1:PORT, with no password, in the foreground, until SIGTERM. It installs
# Debian's redis-server if need be; REDIS_SERVER names another program, such as valkey-server. If REDIS_DATA names a
# directory, the server keeps an append-only file there, so that it can be killed and started again.
set -euo pipefail

if [[ ! ${1:-} =~ ^[0-9]+$ ]]; then
    echo "usage: $0 PORT [--SETTING VALUE...]" >&2
    exit 64
fi
port=$1
shift

if [[ -z ${REDIS_SERVER:-} ]] && ! command -v redis-server > /dev/null; then
    # shellcheck source=scripts/packages.sh
    source "$(dirname "$0")/../scripts/packages.sh"
    install_packages redis-server
fi
storage=(--dir "${TMPDIR:-/tmp}" --dbfilename "tailrace-redis-$port.rdb")
if [[ -n ${REDIS_DATA:-} ]]; then
    mkdir -p "$REDIS_DATA"
    storage=(--dir "$REDIS_DATA" --appendonly yes)
fi
exec "${REDIS_SERVER:-redis-server}" --port "$port" --bind 127.0.0.1 --save '' --loglevel warning "${storage[@]}" "$@"

#!/bin/bash
# Measures tailrace beside its peers: tests/bench/run.sh [--scale FACTOR] [--rounds N] [--output FOLDER] [ROW...]
# Installs what is missing and builds optimised, unless TAILRACE names a binary. Run it on an idle machine.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
# shellcheck source=scripts/packages.sh
source "$root/scripts/packages.sh"
install_packages "${BUILD_PACKAGES[@]}" postgresql default-jdk-headless maven kcat redis-server time \
    python3-confluent-kafka python3-psycopg2 python3-pymysql python3-pytest python3-yaml

if [ -z "${TAILRACE:-}" ]; then
    build=$root/build-release
    [ -f "$build/build.ninja" ] || meson setup "$build" "$root" --buildtype=release -Dtests=true >&2
    ninja -C "$build" >&2
    export TAILRACE=$build/tailrace
fi
PYTHONPATH=$root/tests:$root/tests/bench exec /usr/bin/python3 -B -m compare "$@"

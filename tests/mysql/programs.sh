#!/bin/bash
# Usage: tests/mysql/programs.sh VERSION
#
# Prints the folder that has the server of this version of MySQL, or of `mariadb`. Installs it on first use: MySQL from
# conda-forge, which takes micromamba, and MariaDB from Debian.
set -euo pipefail

if [[ $1 == mariadb ]]; then
    # shellcheck source=scripts/packages.sh
    source "$(dirname "$0")/../../scripts/packages.sh"
    install_packages mariadb-server-core mariadb-client-core
    echo /usr/sbin
    exit
fi

prefix=${XDG_CACHE_HOME:-$HOME/.cache}/tailrace/mysql-$1
mkdir -p "$(dirname "$prefix")"
exec 9> "$prefix.lock"
flock 9
if [[ ! -d $prefix/empty ]]; then
    if [[ ! -x $prefix/bin/mysqld ]] && ! command -v micromamba > /dev/null; then
        echo "MySQL $1 is not in Debian, so the tests install it from conda-forge, with micromamba." >&2
        echo "Install micromamba, and put it on PATH." >&2
        exit 69
    fi
    [[ -x $prefix/bin/mysqld ]] || micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
        "mysql-server=$1" "mysql-client=$1" >&2
    # Making a data directory takes longer than most tests, so each server gets a copy of this one, and its own UUID.
    rm -rf "$prefix/new"
    "$prefix/bin/mysqld" --no-defaults --user="$(id -un)" --datadir="$prefix/new" --initialize-insecure \
        --innodb-redo-log-capacity=32M --innodb-doublewrite=OFF >&2
    rm "$prefix/new/auto.cnf"
    mv "$prefix/new" "$prefix/empty"
fi
echo "$prefix/bin"

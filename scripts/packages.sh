# shellcheck shell=bash disable=SC2034
# The Debian packages that the project needs, and a way to install those that are missing. Source this file.

BUILD_PACKAGES=(
    build-essential meson ninja-build pkg-config tzdata
    libcctz-dev libjansson-dev liblz4-dev libmicrohttpd-dev libpcre2-dev libpq-dev librdkafka-dev libsimdjson-dev
    libcurl4-openssl-dev libgmp-dev libmariadb-dev libprotobuf-dev libprotoc-dev libsnappy-dev
    libsqlite3-dev libssl-dev libsystemd-dev libutf8proc-dev libxxhash-dev libyaml-dev libzip-dev libzstd-dev zlib1g-dev
)
TEST_PACKAGES=(
    postgresql postgresql-postgis pgbouncer redis-server sqlite3 openssl default-jdk-headless maven unzip curl ccache git jq kcat time debhelper lintian systemd man-db
    clang clang-format clang-tidy libclang-rt-dev shellcheck protobuf-compiler
    mariadb-client-core mariadb-server-core python3-pymysql
    python3-confluent-kafka python3-jsonschema python3-psycopg2 python3-pytest python3-pytest-timeout python3-pytest-xdist python3-venv python3-yaml
)

install_packages() {
    local package missing=() as_root=()
    for package in "$@"; do
        [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2> /dev/null)" = installed ] || missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    [ "$(id -u)" = 0 ] || as_root=(sudo)
    echo "Installing ${missing[*]}" >&2
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}" > /dev/null
}

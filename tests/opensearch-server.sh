#!/bin/bash
# Usage: tests/opensearch-server.sh PORT [SETTING=VALUE...]
#
# Runs one throwaway OpenSearch node with the k-NN plug-in on 127.0.0.1:PORT, with no password, in the foreground,
# until SIGTERM. It needs Java 17, and Maven on first use. With SEARCH_SERVER=elasticsearch it runs that instead, and
# SEARCH_PASSWORD then gives the user `elastic` a password. If SEARCH_DATA names a directory, the node is kept there,
# so that it can be restarted.
set -euo pipefail

if [[ ! ${1:-} =~ ^[0-9]+$ ]]; then
    echo "usage: $0 PORT [SETTING=VALUE...]" >&2
    exit 64
fi
port=$1
shift
name=${SEARCH_SERVER:-opensearch}
if [[ $name = opensearch ]]; then
    version=2.19.6 plugins=("org.opensearch.plugin:opensearch-knn:2.19.6.0")
else
    version=8.15.5 plugins=()
fi

cache=${XDG_CACHE_HOME:-$HOME/.cache}/tailrace
mkdir -p "$cache"
unpack() {
    MAVEN_OPTS="${MAVEN_OPTS:-} -XX:TieredStopAtLevel=1 -XX:+UseSerialGC" mvn --batch-mode --quiet \
        org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy -Dartifact="$1:zip" -DoutputDirectory=zip >&2
    unzip -q zip/*.zip -d "$2"
    rm -r zip
}
(
    # Maven's local repository does not bear two writers.
    [[ ! -d $cache/$name-$version ]] || exit 0
    flock 9
    [[ ! -d $cache/$name-$version ]] || exit 0
    work=$(mktemp -d "$cache/fetch.XXXXXX")
    trap 'rm -rf "$work"' EXIT
    cd "$work"
    echo "fetching $name $version" >&2
    unpack "org.$name.distribution.integ-test-zip:$name:$version" .
    for plugin in "${plugins[@]}"; do
        unpack "$plugin" "$name-$version/plugins/$(cut -d: -f2 <<< "$plugin")"
    done
    # The k-NN plug-in would add functions to a scripting language, which this small distribution lacks.
    find . -path '*/plugins/*' -name plugin-descriptor.properties -exec sed -i '/^extended.plugins=/d' {} +
    mv "$name-$version" "$cache"
) 9> "$cache/jars.lock"

if [[ -n ${SEARCH_DATA:-} ]]; then
    home=$SEARCH_DATA
    mkdir -p "$home"
else
    home=$(mktemp -d)
    trap 'rm -rf "$home"' EXIT
fi
[[ -d $home/bin ]] || cp -r "$cache/$name-$version/." "$home"
mkdir -p "$home/tmp" "$home/logs"
{
    cat << END
network.host: 127.0.0.1
http.port: $port
transport.port: 0
discovery.type: single-node
cluster.routing.allocation.disk.threshold_enabled: false
logger.level: ${SEARCH_LOG:-WARN}
END
    [[ $name = opensearch ]] || echo "xpack.security.enabled: $([[ -n ${SEARCH_PASSWORD:-} ]] && echo true || echo false)"
    printf '%s\n' "${@/=/: }"
} > "$home/config/$name.yml"
sed -i -e '/-Xlog:gc/d' -e '/UseG1GC/d' -e '/^-Xm[sx]/d' "$home/config/jvm.options"

# Neither runs as root.
as=()
if [[ $(id -u) = 0 ]]; then
    chown -R nobody "$home"
    as=(setpriv --reuid=nobody --regid=nogroup --clear-groups)
fi
java_home=/usr/lib/jvm/default-java
options=${SEARCH_JAVA_OPTIONS:--Xms512m -Xmx512m -XX:TieredStopAtLevel=1}
export OPENSEARCH_JAVA_HOME=$java_home OPENSEARCH_TMPDIR=$home/tmp OPENSEARCH_JAVA_OPTS="$options -XX:+UseSerialGC -XX:-UsePerfData"
export ES_JAVA_HOME=$java_home ES_TMPDIR=$home/tmp ES_JAVA_OPTS=$OPENSEARCH_JAVA_OPTS
cd "$home"
if [[ -n ${SEARCH_PASSWORD:-} ]]; then
    "${as[@]}" bash bin/elasticsearch-keystore add --force --stdin bootstrap.password <<< "$SEARCH_PASSWORD" >&2
fi

# With nothing to remove afterwards, this process is the server, so that a test can kill it outright.
[[ -z ${SEARCH_DATA:-} ]] || exec "${as[@]}" bash "bin/$name"
"${as[@]}" bash "bin/$name" &
server=$!
trap 'kill "$server"; wait "$server" || true; exit 0' TERM INT
wait "$server"

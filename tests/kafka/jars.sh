#!/bin/bash
# Usage: jars.sh GROUP:ARTIFACT:VERSION...
# Prints a directory that holds these Maven artifacts and all that they need, fetching them on first use.
set -euo pipefail

cache=${XDG_CACHE_HOME:-$HOME/.cache}/tailrace
directory=$cache/jars-$(printf '%s\n' "$@" | sha256sum | cut -c1-12)
mkdir -p "$cache"

if [[ ! -d $directory ]]; then
    # Maven's local repository does not bear two writers.
    exec 9>"$cache/jars.lock"
    flock 9
fi
if [[ ! -d $directory ]]; then
    work=$(mktemp -d "$cache/fetch.XXXXXX")
    trap 'rm -rf "$work"' EXIT
    {
        echo '<project><modelVersion>4.0.0</modelVersion>'
        echo '<groupId>tailrace</groupId><artifactId>jars</artifactId><version>1</version><dependencies>'
        for coordinates; do
            IFS=: read -r group artifact version <<<"$coordinates"
            echo "<dependency><groupId>$group</groupId><artifactId>$artifact</artifactId><version>$version</version></dependency>"
        done
        echo '</dependencies></project>'
    } >"$work/pom.xml"
    echo "fetching $*" >&2
    MAVEN_OPTS="${MAVEN_OPTS:-} -XX:TieredStopAtLevel=1 -XX:+UseSerialGC" mvn --batch-mode --quiet --file "$work/pom.xml" \
        org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies \
        -DincludeScope=runtime -DoutputDirectory="$work/jars" >&2
    mv "$work/jars" "$directory"
fi
echo "$directory"

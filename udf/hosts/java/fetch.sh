#!/usr/bin/env bash
# fetch.sh POM: prints the paths of the jars that it lists. Maven runs only if they are not in the cache yet.
set -euo pipefail
pom=$1
cache=${XDG_CACHE_HOME:-$HOME/.cache}/tailrace
folder=$cache/java-libraries-$(sha256sum <"$pom" | cut -c1-16)

if [ ! -d "$folder" ]; then
    mkdir -p "$cache"
    work=$(mktemp -d "$folder.XXXXXX")
    trap 'rm -rf "$work"' EXIT
    cp "$pom" "$work"
    mvn --batch-mode --quiet --file "$work/pom.xml" dependency:copy >&2
    # Another build may have got there first.
    mv --no-target-directory "$work" "$folder" || [ -d "$folder" ]
fi
printf '%s\n' "$folder"/*.jar

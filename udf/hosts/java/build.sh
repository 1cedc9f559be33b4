#!/usr/bin/env bash
# build.sh OUTPUT.jar [JAVAC OPTION | LIBRARY.jar | SOURCE.java]...: builds the host.
set -euo pipefail
output=$1
shift
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

classpath=
arguments=()
for argument; do
    if [[ $argument == *.jar ]]; then
        classpath+=${classpath:+:}$argument
    else
        arguments+=("$argument")
    fi
done

# Linking string concatenation at run time would slow the worker's start.
javac -J-XX:TieredStopAtLevel=1 -J-XX:+UseSerialGC --release 11 -encoding UTF-8 -proc:none -XDstringConcat=inline \
    -classpath "$classpath" -d "$work/classes" "${arguments[@]}"
jar --create --file "$output" -C "$work/classes" .

#!/usr/bin/env bash
# build.sh OUTPUT.jar [JAVAC OPTION | LIBRARY.jar | SOURCE.java]...: builds the host, which finds the libraries beside it.
set -euo pipefail
output=$1
shift
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

classpath=
arguments=()
printf 'Main-Class: tailrace.host.Server\nClass-Path: \n' >"$work/manifest"
for argument; do
    if [[ $argument == *.jar ]]; then
        classpath+=${classpath:+:}$argument
        printf '  %s\n' "${argument##*/}" >>"$work/manifest"
    else
        arguments+=("$argument")
    fi
done

# Linking string concatenation at run time would slow the worker's start.
javac -J-XX:TieredStopAtLevel=1 -J-XX:+UseSerialGC --release 11 -encoding UTF-8 -proc:none -XDstringConcat=inline \
    -classpath "$classpath" -d "$work/classes" "${arguments[@]}"
jar --create --file "$output" --manifest "$work/manifest" -C "$work/classes" .

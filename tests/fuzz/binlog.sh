#!/usr/bin/env bash
# Fuzzes the decoder of MySQL's and MariaDB's binary logs: tests/fuzz/binlog.sh [SECONDS [LIBFUZZER OPTIONS]]
# Needs clang and libclang-rt-dev. The corpus and any finding are kept in build-fuzz/. Each seed in tests/fuzz/binlog is
# a byte of options, and then a real server's log with no checksums.
set -euo pipefail
cd "$(dirname "$0")/../.."
build='build-fuzz'
mkdir -p $build/binlog-corpus
read -ra libraries < <(pkg-config --libs jansson libutf8proc libxxhash libzstd simdjson zlib)
flags=(-g -O1 -D_GNU_SOURCE -I. "-fsanitize=fuzzer,address,undefined" -fno-sanitize-recover=all)
objects=()
for source in core/base/{number,utf8_valid}.cpp core/json/json_reader.cpp core/types/zone_rules.cpp; do
    objects+=("$build/binlog-$(basename "$source").o")
    [ "${objects[-1]}" -nt "$source" ] || clang++ -std=c++17 -O1 -I. -c "$source" -o "${objects[-1]}"
done
clang "${flags[@]}" tests/fuzz/binlog.c connectors/mysql/{binlog,types}/*.c connectors/formats/{mysql_*,geometry}.c \
    core/base/{arena,base,buffer,error,map,slots,utf8,nearest}.c core/types/*.c "${objects[@]}" "${libraries[@]}" \
    -lcctz -lstdc++ -o $build/fuzz_binlog
exec $build/fuzz_binlog -max_total_time="${1:-60}" -max_len=4000 -timeout=20 -artifact_prefix=$build/ "${@:2}" \
    $build/binlog-corpus tests/fuzz/binlog

# shellcheck shell=bash
# Source this at the top of the tree. `build_fuzzer NAME ARCHIVE...` links build-fuzz/NAME from instrumented archives.
build='build-fuzz'

build_fuzzer() {
    local name=$1 sanitizers=address,undefined libraries
    local instrument="-fsanitize=fuzzer-no-link,$sanitizers -fno-sanitize-recover=all"
    shift
    [ -f $build/build.ninja ] || CC=clang CXX=clang++ CFLAGS=$instrument CXXFLAGS=$instrument \
        LDFLAGS=-fsanitize=$sanitizers \
        meson setup $build -Dtests=true -Djava=disabled -Db_lundef=false --buildtype=debugoptimized -Doptimization=1
    ninja -C $build "$@"
    read -ra libraries < <(pkg-config --libs jansson libcrypto liblz4 libpcre2-8 libpq libutf8proc libxxhash libzip \
        libcurl libmariadb libzstd protobuf snappy rdkafka simdjson sqlite3 yaml-0.1 zlib)
    clang++ -fsanitize=fuzzer,$sanitizers "${@/#/$build/}" "${libraries[@]}" -lcctz -o "$build/$name"
}

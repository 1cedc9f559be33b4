#!/usr/bin/env bash
# Fuzzes the reader of pipeline files: tests/fuzz/pipeline_file.sh [SECONDS [LIBFUZZER OPTIONS]]
# Needs clang and libclang-rt-dev. The corpus and any finding are kept in build-fuzz/.
set -euo pipefail
cd "$(dirname "$0")/../.."
source tests/fuzz/build.sh
build_fuzzer fuzz_pipeline_file tests/pipeline/libfuzz_pipeline_file.a pipeline/libpipeline.a \
    connectors/libconnectors.a transform/libtransform.a udf/libudf.a core/libcore.a

# Each example and each block of YAML in the docs is a seed, and each option's name a word of the dictionary.
corpus=$build/pipeline-file-corpus
mkdir -p $corpus
for example in $(git ls-files 'examples/*.yaml'); do
    sed '/user-defined-function/,$d' "$example" >"$corpus/${example//\//-}"
done
awk -v corpus=$corpus '/^```/ { file = $0 == "```yaml" ? corpus "/doc-" NR : ""; next } file { print >file }' README.md docs/*/*.md
sed -n 's/^| .\([a-z0-9._-]*\). |.*/"\1: "/p' docs/generated/options.md | sort -u >$build/pipeline-file.dict
# With no environment, a ${NAME} in an input can read nothing.
exec env -i $build/fuzz_pipeline_file -max_total_time="${1:-60}" -max_len=2000 -timeout=10 \
    -dict=$build/pipeline-file.dict -artifact_prefix=$build/ "${@:2}" $corpus

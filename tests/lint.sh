#!/usr/bin/env bash
# Lints the given files, or all that git knows. clang-tidy reads the compile commands in $BUILD (default: build).
set -uo pipefail
cd "$(dirname "$0")/.." || exit
build=${BUILD:-build}
files=("$@")
[ $# -gt 0 ] || mapfile -t files < <(git ls-files --cached --others --exclude-standard)
status=0

# lint REGEX COMMAND...: runs the command on the files that match, if any do.
lint() {
    local pattern=$1
    shift
    printf '%s\n' "${files[@]}" | { grep -E "$pattern" || true; } | xargs -r -d '\n' "$@" || status=1
}

# Templates and fuzz targets are not part of the build, so they have no compile command of their own.
tidy_flags=(--quiet -p "$build" --extra-arg=-Wno-unknown-warning-option --extra-arg=-Wno-error)

lint '\.(c|h|cpp)$' clang-format --dry-run -Werror
lint '\.(c|cpp)$' -n 8 -P "$(nproc)" clang-tidy "${tidy_flags[@]}" 2> >(grep -v 'warnings\? generated' >&2)
lint '\.py$' ruff check --quiet
lint '\.py$' ruff format --check --quiet
lint '^(udf|examples|scripts|daemon)/.*\.py$' -n 1 mypy --no-error-summary
lint '(\.sh|\.bash|^\.ci/run|^debian/.*\.post(inst|rm))$' shellcheck -x
exit "$status"

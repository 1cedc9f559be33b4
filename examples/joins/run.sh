#!/bin/bash
# Prints the rows of the two views in pipeline.yaml, and then what two more changes do to them.
set -euo pipefail
here=$(realpath "$(dirname "$0")")
tailrace=$(realpath "${TAILRACE:-$here/../../build/tailrace}")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
cp "$here/pipeline.yaml" .

cat "$here/first.jsonl" >events.jsonl
"$tailrace" run pipeline.yaml --state-dir state

echo "A customer changes her name, and notebooks double in price:"
cat "$here/later.jsonl" >>events.jsonl
"$tailrace" run pipeline.yaml --state-dir state

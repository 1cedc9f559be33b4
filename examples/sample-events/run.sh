#!/bin/bash
# Pipes the sample events through pipeline.yaml. Order 1 enters the filter, and order 2 enters and leaves it.
set -euo pipefail
here=$(dirname "$0")
state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT
"${TAILRACE:-$here/../../build/tailrace}" run "$here/pipeline.yaml" --state-dir "$state" <"$here/events.jsonl"

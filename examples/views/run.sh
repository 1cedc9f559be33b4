#!/bin/bash
# Prints the changes of the view in pipeline.yaml, as twelve rows arrive.
set -euo pipefail
here=$(dirname "$0")
tailrace=${TAILRACE:-$here/../../build/tailrace}
state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT
"$tailrace" run "$here/pipeline.yaml" --state-dir "$state" --udf-path "$(dirname "$tailrace")/examples/udf"

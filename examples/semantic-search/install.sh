#!/bin/bash
# Prints a folder with the programs that the example needs, and installs them there on first use: PostgreSQL with
# pgvector under postgres/, and Python with a runtime for the model under python/.
set -euo pipefail

folder=${XDG_CACHE_HOME:-$HOME/.cache}/tailrace/semantic-search
# The server must not run as root, and the user who runs it cannot enter root's home.
[[ $(id -u) != 0 ]] || folder=/var/cache/tailrace/semantic-search
mkdir -p "$folder"
exec 9>"$folder/lock"
flock 9
if [[ ! -e $folder/complete ]]; then
    echo "Installing PostgreSQL with pgvector, and the model's runtime, in $folder" >&2
    rm -rf "$folder/postgres" "$folder/python"
    micromamba create -q -y -p "$folder/postgres" --override-channels -c conda-forge postgresql=17 pgvector >&2
    /usr/bin/python3 -m venv "$folder/python"
    "$folder/python/bin/pip" install -q 'onnxruntime<2' 'tokenizers<0.24' huggingface-hub >&2
    touch "$folder/complete"
fi
echo "$folder"

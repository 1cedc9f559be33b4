#!/bin/bash
# Keeps a semantic search over a table current, with a small model on this machine.
# It needs the built tailrace, micromamba, python3-venv and curl, and downloads the model (90 MB) on first use.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
tailrace=${TAILRACE:-$here/../../build/tailrace}
programs=$("$here/install.sh")
work=$(mktemp -d)
export PATH=$programs/postgres/bin:$PATH PGHOST=127.0.0.1 PGPORT=${PGPORT:-15433} PGUSER=app

as_owner=()
if [[ $(id -u) == 0 ]]; then
    as_owner=(runuser -u nobody --)
    chown nobody "$work"
fi
cd "$work"
"${as_owner[@]}" initdb -D data -U app -A trust -E UTF8 -N >/dev/null
"${as_owner[@]}" pg_ctl start -s -D data -l log -o "-c wal_level=logical -h 127.0.0.1 -k ''"
"$programs/python/bin/python" "$here/serve.py" >asked &
model=$!
trap 'kill "$model" || true; "${as_owner[@]}" pg_ctl stop -s -D data -m immediate; rm -rf "$work"' EXIT
psql -q -d postgres -f "$here/setup.sql"
until MODEL_URL=$(grep -m1 '^http' asked); do
    kill -0 "$model"
    sleep 0.2
done
export MODEL_URL

catch_up() {
    local before
    before=$(wc -l <asked)
    "$tailrace" run "$here/pipeline.yaml" --state-dir state --until-caught-up --log-level warning
    echo "Texts sent to the model: $(($(wc -l <asked) - before))"
}

search() {
    local vector
    vector=$(curl -sS --noproxy '*' "$MODEL_URL/embeddings" -d "{\"input\": [\"$1\"]}" | grep -o '\[[-0-9][^]]*\]')
    echo "Q: $1"
    psql -At -d search -c "SELECT 'A: ' || body FROM articles ORDER BY embedding <=> '$vector' LIMIT 1"
}

catch_up
search "I cannot log in"
search "how long does shipping take?"

psql -qe -d help -c "UPDATE articles SET views = views + 1"
catch_up

psql -qe -d help -c "INSERT INTO articles VALUES (4, 'Send the goods back within a month for a full refund.')" \
    -c "UPDATE articles SET body = 'Delivery now takes a single day.' WHERE id = 2"
catch_up
search "can I get my money back?"
search "how long does shipping take?"
"$tailrace" verify "$here/pipeline.yaml" --state-dir state --log-level warning

"""Random expressions over rows with NULLs give what PostgreSQL gives: the same value, or an error in both.

SQL_SEEDS=100 tries more seeds.
"""

import json
import os
import struct
from datetime import datetime
from decimal import Decimal

import pytest

from .random_sql import COLUMNS, Generator

EXPRESSIONS, ROWS, ZONE = 400, 24, "Europe/Paris"
FAILS = "fails"

# Only faults of the data count: any other error means that the generator wrote bad SQL.
ATTEMPT = """
create function attempt(expression text, row_id int) returns text language plpgsql as $$
declare result text;
begin
    execute format('select json_build_array(pg_typeof(x)::text, x)::text from (select %s x from sample where id = %s '
                   'offset 0) q', expression, row_id) into result;
    return result;
exception when data_exception then
    return null;
end $$
"""


def exact(text):
    return json.loads(text, parse_float=Decimal)


def canonical(postgres_type, value):
    """Takes out what is only a matter of spelling in JSON."""
    if value is None or value is FAILS:
        return value
    if postgres_type.startswith("timestamp"):
        return datetime.fromisoformat(value)
    if postgres_type == "real":
        return struct.unpack("f", struct.pack("f", float(value)))[0]
    return float(value) if postgres_type == "double precision" else value


def ask_postgres(database, rows, expressions):
    connection = database.connect()
    try:
        cursor = connection.cursor()
        columns = ", ".join(f"{name} {type_}" for name, (_, type_, _) in COLUMNS.items())
        cursor.execute(f"set timezone = '{ZONE}'; create table sample(id int, {columns}); {ATTEMPT}")
        cursor.execute("insert into sample select * from json_populate_recordset(null::sample, %s)", [json.dumps(rows)])
        cursor.execute(
            "select n - 1, id, attempt(e, id) from unnest(%s) with ordinality x(e, n), sample", [expressions]
        )
        return {(n, row): exact(result) if result else ["", FAILS] for n, row, result in cursor}
    finally:
        connection.close()


def ask_tailrace(pipeline, rows, expressions):
    """Each expression has a table of its own, so that its failures cost no other."""
    columns = {"id": "INT NOT NULL", **{name: type_ for name, (type_, _, _) in COLUMNS.items()}}
    tables = range(len(expressions))
    job = pipeline(
        source={
            "type": "file",
            "path": "in.jsonl",
            "schema": [{"table": f"s.e{n}", "columns": dict(columns), "primary-keys": "id"} for n in tables],
        },
        transform=[{"source-table": f"s.e{n}", "projection": f"id, {expressions[n]} AS x"} for n in tables],
        sink={"type": "stdout"},
        pipeline={
            "sql-dialect": "standard",
            "local-time-zone": ZONE,
            "on-error": "dead-letter",
            "dead-letter.path": "dead.jsonl",
        },
    )
    events = [{"op": "c", "after": row, "source": {"schema": "s", "table": f"e{n}"}} for n in tables for row in rows]
    (job.folder / "in.jsonl").write_text("".join(json.dumps(event) + "\n" for event in events))
    delivered = [exact(line) for line in job.run().stdout.splitlines()]
    assert len(delivered) + len((job.folder / "dead.jsonl").read_bytes().splitlines()) == len(events)
    return {(int(event["source"]["table"][1:]), event["after"]["id"]): event["after"]["x"] for event in delivered}


@pytest.mark.parametrize("seed", range(int(os.environ.get("SQL_SEEDS", "2"))))
def test_random_expressions(seed, source, pipeline):
    generator = Generator(seed)
    rows = [{"id": n, **generator.row()} for n in range(ROWS)]
    expressions = [generator.expression() for _ in range(EXPRESSIONS)]
    wanted = ask_postgres(source, rows, expressions)
    got = ask_tailrace(pipeline, rows, expressions)

    differences = {}
    for (n, row), (type_, value) in wanted.items():
        ours = got.get((n, row), FAILS)
        if type_ == "numeric" and isinstance(ours, str) and ours is not FAILS:
            ours = Decimal(ours)
        if canonical(type_, ours) != canonical(type_, value):
            differences[n] = f"{expressions[n]} is {ours!r}, not {value!r}, for {rows[row]}"
    assert not differences, "\n".join(sorted(differences.values(), key=len)[:10])

    outcomes = [value for _, value in wanted.values()]
    assert 0.01 < outcomes.count(FAILS) / len(outcomes) < 0.3
    assert 0.05 < outcomes.count(None) / len(outcomes) < 0.5

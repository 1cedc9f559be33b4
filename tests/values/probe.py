"""The other end of probe.c, and PostgreSQL's answers to compare with."""

import json
import os
import subprocess

from support.daemon import BUILD, expect_no_report

# The value is computed in the given zone, and printed in UTC.
ATTEMPT = """
create or replace function attempt(expression text, zone text) returns text language plpgsql as $$
declare
    answer text;
begin
    perform set_config('TimeZone', zone, true);
    execute $q$ with computed as materialized (select $q$ || expression || $q$ as v)
        select case when v is not null then format('%2$s', set_config('TimeZone', 'UTC', true), v) end from computed $q$
        into answer;
    return answer;
exception when data_exception then
    return 'ERROR';
end $$
"""


def ask(requests, env=None):
    lines = "".join(json.dumps([str(word) for word in request]) + "\n" for request in requests)
    done = subprocess.run(
        [BUILD / "tests" / "values" / "probe"], input=lines.encode(), capture_output=True, env=os.environ | (env or {})
    )
    expect_no_report(done.stderr.decode(errors="replace"))
    answers = [json.loads(line) for line in done.stdout.split(b"\n")[:-1]]
    assert done.returncode == 0 and len(answers) == len(requests), done.stderr
    return answers


def evaluate(expressions, dialect="standard", zone="UTC"):
    return ask([("eval", dialect, zone, expression) for expression in expressions])


def varying(expression):
    """The same value, but not a constant, so that nothing is worked out from it beforehand."""
    return f"CASE WHEN UUID() <> '' THEN {expression} END"


def quoted(text):
    return "'" + text.replace("'", "''") + "'"


def referee(database, expressions, zone="UTC"):
    """Each expression's text form in PostgreSQL: None for NULL, and ERROR if its value is refused."""
    connection = database.connect()
    with connection.cursor() as cursor:
        cursor.execute(ATTEMPT)
        cursor.execute("select attempt(e, %s) from unnest(%s) with ordinality t(e, n) order by n", (zone, expressions))
        answers = [answer for (answer,) in cursor.fetchall()]
    connection.close()
    return answers


def expect_same(questions, got, wanted):
    wrong = [f"{q!r}: {g!r}, not {w!r}" for q, g, w in zip(questions, got, wanted, strict=True) if g != w]
    assert not wrong, f"{len(wrong)} of {len(got)} differ:\n" + "\n".join(wrong[:25])

"""Random queries over several tables, under random transactions and crashes, hold what PostgreSQL answers.

JOIN_SEEDS=FIRST-LAST widens it.
"""

import os
import random

import pytest

from views.random_queries import SETUP, random_change, random_query

FIRST, LAST = map(int, os.environ.get("JOIN_SEEDS", "1-2").split("-"))


def rows(connection, query):
    """A view's sink table has numbers at the scale of their column, and PostgreSQL's query need not."""
    with connection.cursor() as cursor:
        cursor.execute(
            f"select x::numeric(20, 2), y::numeric(20, 2), z::numeric(20, 2) from ({query}) r_ order by 1, 2, 3"
        )
        return cursor.fetchall()


@pytest.mark.parametrize("seed", [pytest.param(0, marks=pytest.mark.threads), *range(FIRST, LAST + 1)])
def test_random_queries(pipeline, source, sink, seed):
    r = random.Random(seed)
    source.sql(SETUP, *(random_change(r) for _ in range(r.choice([0, 30]))))
    queries = [random_query(r) for _ in range(30 if seed else 8)]
    made = pipeline(source=source.as_source(), sink={**sink.as_sink(), "tables.exclude": "public.[a-d]"})
    for round in range(6):
        if round in (0, 3):
            queries[r.randrange(len(queries))] = random_query(r)
            made.edit(view=[{"name": f"public.v{i}", "query": query} for i, query in enumerate(queries)])
        source.sql(*("; ".join(random_change(r) for _ in range(r.randrange(1, 4))) for _ in range(8)))
        if r.random() < 0.15:
            source.sql(f"alter table {r.choice('acd')} alter v type int using (v + 1) % 7", random_change(r))
        if r.random() < 0.5:
            point = r.choice(["views-before-commit", "views-after-commit", "after-commit"])
            assert made.run(env={"TAILRACE_FAILPOINT": f"{point}:{r.randrange(1, 4)}"}, exit=None).returncode in (
                0,
                -9,
                78,
            )
            source.sql(random_change(r))
        made.run()
        with source.connect() as left, sink.connect() as right:
            wrong = [query for i, query in enumerate(queries) if rows(right, f"table v{i}") != rows(left, query)]
        left.close()
        right.close()
        assert not wrong, f"round {round}: {min(wrong, key=len)}"

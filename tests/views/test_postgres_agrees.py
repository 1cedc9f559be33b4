"""Random views, under random changes, restarts and crashes, hold what PostgreSQL answers. VIEW_SEEDS widens it."""

import os
import random

import pytest

from views.table import EXAMPLES

SETUP = """
create table t(id int primary key, g int, s text collate "C", n bigint, d numeric(8, 2), x numeric, f float8, ts timestamp,
               tz timestamptz, list int[], tags text collate "C");
alter table t replica identity full;
create function weighted_step(sums numeric[], v bigint, w bigint) returns numeric[] strict
    return array[sums[1] + v * w, sums[2] + w];
create function weighted_end(sums numeric[]) returns float8 return sums[1]::float8 / nullif(sums[2], 0)::float8;
create aggregate weighted_avg(bigint, bigint) (sfunc = weighted_step, stype = numeric[], initcond = '{0,0}', finalfunc = weighted_end);
"""
VALUES = {
    "g": lambda r: r.randrange(-1, 4),
    "s": lambda r: r.choice(["''", "'a'", "'ab'", "'B'", "'é'", "'x''y'"]),
    "n": lambda r: r.choice([r.randrange(-5, 6), r.randrange(-(10**12), 10**12)]),
    "d": lambda r: r.randrange(-999, 999) / 4,
    "x": lambda r: f"{r.randrange(-99, 99)}.{r.choice(['', '5', '25', '001'])}",
    # Sums of these are exact, whatever order PostgreSQL adds them in.
    "f": lambda r: r.choice([r.randrange(-80, 80) / 8] * 30 + ["'NaN'", "'Infinity'"]),
    "ts": lambda r: f"timestamp '1969-12-31 23:00' + interval '{r.randrange(9) * 900 + r.choice([0, -0.5])} seconds'",
    "tz": lambda r: f"timestamptz '2031-03-30 00:00+00' + interval '{r.randrange(60)} hours'",
    "list": lambda r: f"'{{{','.join(r.choices(['1', '2', '3', 'null'], k=r.randrange(4)))}}}'",
    "tags": lambda r: f"'{','.join(r.choices(['p', 'q', 'r', ''], k=r.randrange(4)))}'",
}
CONDITIONS = ["g > 0", "t.n < 3", "s <> 'a'", "d IS NOT NULL", "id % 2 = 0", "g = 1 OR d > 0"]


def hop(column, slide, size):
    kind = "timestamptz" if column == "tz" else "timestamp"
    last = f"date_bin('{slide} min', {column}, {kind} '1970-01-01')"
    ours = f"TABLE(HOP(TABLE t, DESCRIPTOR({column}), INTERVAL '{slide}' MINUTE, INTERVAL '{size}' MINUTE))"
    series = f"generate_series({last} - interval '{size - slide} min', {last}, '{slide} min') window_start"
    return ours, f"t, {series}", ["window_start"], []


def split(join, on):
    theirs = "unnest(string_to_array(tags, ',')) with ordinality p(part, pos)"
    return f"t {join} LATERAL TABLE(split(tags, ',')) p {on}", f"t {join} {theirs} {on}", ["pos"], ["part"]


def unnest(join, on):
    both = f"t {join} UNNEST(list) WITH ORDINALITY u(e, i) {on}"
    return both, both, ["i"], ["e"]


# Ours, PostgreSQL's, the columns that tell joined rows apart, and others.
SOURCES = [
    *[("t", "t", [], [])] * 5,
    split(",", ""),
    split("LEFT JOIN", "ON TRUE"),
    unnest("CROSS JOIN", ""),
    unnest("LEFT JOIN", "ON TRUE"),
    hop("ts", 30, 30),
    hop("ts", 20, 60),
    hop("tz", 720, 1440),
]


def aggregate(r, joined):
    distinct, where = r.choice(["", "", "DISTINCT "]), r.choice(["", "", f" FILTER (WHERE {r.choice(CONDITIONS)})"])
    text = r.choice(["s", "tags"])
    joining = f"string_agg({distinct}{text}, '{{}}' order by {text}){where}"
    both = r.choice(
        [
            f"count(*){where}",
            f"count({distinct}{r.choice([*VALUES, *joined])}){where}",
            f"{r.choice(['sum', 'avg'])}({distinct}{r.choice(['g', 'n', 'd', 'x', 'g * d'])}){where}",
            f"sum({distinct}f){where}",
            f"{r.choice(['min', 'max'])}({r.choice([*VALUES, *joined])}){where}",
            f"{r.choice(['min', 'max'])}({r.choice(['g', 'd'])}){where} - count(s)",
            f"weighted_avg({distinct}n, g){where}",
            (f"listagg({distinct}{text}, '|'){where}", joining.format("|")),
            (f"concat_agg({distinct}{text}){where}", joining.format(",")),
        ]
    )
    return both if isinstance(both, tuple) else (both, both)


def ordered_aggregate(r, joined):
    """Every order is total, since PostgreSQL settles ties by chance."""
    where = r.choice(["", "", f" FILTER (WHERE {r.choice(CONDITIONS)})"])
    value, number = r.choice([name for name in VALUES if name != "list"]), r.choice(["g", "n", "d", "x"])
    ways = ["", " DESC", " NULLS FIRST", " DESC NULLS LAST"]
    order = "ORDER BY " + ", ".join(
        key + r.choice(ways) for key in [*r.sample(list(VALUES), r.randrange(3)), "id", *joined]
    )
    listed, fraction = f"array_agg({value} {order}){where}", r.choice([0, 0.1, 0.5, 0.75, 0.99, 1])
    spread = r.choice(["stddev", "stddev_pop", "stddev_samp", "variance", "var_pop", "var_samp"])
    both = r.choice(
        [
            listed,
            f"array_agg(DISTINCT {r.choice(['s ORDER BY s', 'g ORDER BY g'])}{r.choice(ways)}){where}",
            f"string_agg(s, '; ' {order}){where}",
            (f"first_value({value} {order}){where}", f"({listed})[1]"),
            (f"last_value({value} {order}){where}", f"({listed})[count(*){where}]"),
            (f"first_value({value} {order}) IGNORE NULLS{where}", f"(array_remove({listed}, null))[1]"),
            f"jsonb_agg({r.choice(list(VALUES))} {order}){where}",
            (f"json_arrayagg({value} {order})", f"jsonb_agg({value} {order}) filter (where {value} is not null)"),
            (
                f"json_objectagg(id % 5 VALUE {value} {order}){where}",
                f"jsonb_object_agg(id % 5, {value} {order}){where}",
            ),
            (
                f"json_agg(json_object('v' VALUE {value}, 'l': json_array(s, list NULL ON NULL)) {order})",
                f"jsonb_agg(jsonb_build_object('v', {value}, 'l', jsonb_build_array(s, list)) {order})",
            ),
            f"{spread}({r.choice(['', 'DISTINCT '])}{number}){where}",
            f"cast({spread}(f){where} as real)",
            f"{r.choice(['bool_and', 'bool_or', 'every'])}({r.choice(CONDITIONS)}){where}",
            f"percentile_cont({fraction}) WITHIN GROUP (ORDER BY {r.choice([number, 'f'])}{r.choice(ways)}){where}",
            f"percentile_disc({fraction}) WITHIN GROUP (ORDER BY {value}{r.choice(ways)}){where}",
            (f"median({number}){where}", f"percentile_cont(0.5) within group (order by {number}){where}"),
        ]
    )
    return both if isinstance(both, tuple) else (both, both)


def random_view(r):
    """The view's query, and PostgreSQL's."""
    ours, theirs, ordinals, others = r.choice(SOURCES)
    where = r.choice(["", f"WHERE {r.choice(CONDITIONS)}", f"WHERE ({r.choice(CONDITIONS)}) AND id > 3"])
    shape = r.choice(["groups"] * 5 + ["rows", "top"])
    if shape == "rows":
        columns = ", ".join([*r.choice([["id", *ordinals]] * 3 + [[]]), *others, "s", "g * d AS product"])
        if "id" not in columns and not ordinals:
            columns = "DISTINCT " + columns
        return f"SELECT {columns} FROM {ours} {where}", f"SELECT {columns} FROM {theirs} {where}"
    keys = r.sample(["g", "s", "d", "list", "id % 3", "t.n > 0", *ordinals, *others], r.randrange(3))
    keys += ["window_start"] if "window_start" in ordinals and "window_start" not in keys else []
    named = "".join(f"{key} AS k{i}, " for i, key in enumerate(keys))
    group_by = f"GROUP BY {', '.join(keys)}" if keys else ""
    if shape == "top":
        partition = f"partition by {', '.join(keys)}" if keys else ""
        ranked = f"SELECT {named} row_number() over ({partition} order by n desc, s desc) place, n, s FROM {theirs}"
        ranked += f" {where or 'WHERE true'}".replace("WHERE", "WHERE n is not null and (", 1) + ")"
        query = f"SELECT {named} top_n(n, 3, s) AS (place, n, s) FROM {ours} {where} {group_by}"
        return query, f"SELECT * FROM ({ranked}) r WHERE place <= 3"
    pairs = [aggregate(r, ordinals + others) for _ in range(r.randrange(1, 5))]
    pairs += [ordered_aggregate(r, ordinals) for _ in range(r.randrange(4))]
    having = r.choice(["", "", "HAVING count(*) > 2", "HAVING sum(g) < 5"])
    lists = [", ".join(f"{pair[side]} AS a{i}" for i, pair in enumerate(pairs)) for side in (0, 1)]
    return [
        f"SELECT {named} {lists[side]} FROM {table} {where} {group_by} {having}"
        for side, table in enumerate([ours, theirs])
    ]


def cell(r, column):
    return "null" if r.random() < 0.15 else VALUES[column](r)


def random_change(r):
    some = f"id % {r.choice([3, 7, 20, 50])} = {r.randrange(3)}"
    column = r.choice(list(VALUES))
    rows = (
        f"({r.randrange(90)}, {', '.join(str(cell(r, name)) for name in VALUES)})" for _ in range(r.randrange(1, 15))
    )
    return r.choices(
        [
            f"insert into t values {', '.join(rows)} on conflict do nothing",
            f"update t set {column} = {cell(r, column)} where {some}",
            f"update t set id = -id - 1 where {some} and -id - 1 not in (select id from t)",
            f"delete from t where {some}",
            f"delete from t where {column} = (select max({column}) from t)",
            "truncate t",
        ],
        [30, 30, 5, 10, 10, 1],
    )[0]


@pytest.mark.parametrize(
    "seed", [pytest.param(0, marks=pytest.mark.threads), *range(1, int(os.environ.get("VIEW_SEEDS", 2)))]
)
def test_random_views(pipeline, source, sink, seed):
    r = random.Random(seed)
    source.sql(SETUP, *(random_change(r) for _ in range(10)))
    views = [random_view(r) for _ in range(25)]
    made = pipeline(
        source=source.as_source(),
        sink=sink.as_sink(),
        pipeline={"user-defined-function": EXAMPLES, "parallelism": 2 - seed % 2},
    )
    for round in range(5):
        if round in (0, 3):
            views.append(random_view(r))
            made.edit(view=[{"name": f"public.v{i}", "query": ours} for i, (ours, _) in enumerate(views)])
        source.sql(*("; ".join(random_change(r) for _ in range(r.randrange(1, 4))) for _ in range(8)))
        if r.random() < 0.5:
            point = r.choice(["views-before-commit", "views-after-commit", "after-commit"])
            assert made.run(env={"TAILRACE_FAILPOINT": f"{point}:{r.randrange(1, 3)}"}, exit=None).returncode in (0, -9)
            source.sql(random_change(r))
        made.run()
        with source.connect() as left, sink.connect() as right:
            for i, (ours, theirs) in enumerate(views):
                assert rows(right, f"table v{i}") == rows(left, theirs), f"round {round}: {ours}"
        left.close()
        right.close()


def rows(connection, query):
    with connection.cursor() as cursor:
        cursor.execute(f"select r_::text from ({query}) r_ order by 1")
        return cursor.fetchall()

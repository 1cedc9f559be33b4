"""Random queries that tailrace and PostgreSQL both understand, and whose answers are determined."""

TABLES = {
    "a": ('id int primary key, k int, v int, s text collate "C"', ["id", "k", "v"]),
    "b": ('id bigint primary key, k int not null, v numeric(6, 1), s varchar(9) collate "C"', ["id", "k", "v"]),
    "c": ('id int, k int, v int, s text collate "C"', ["id", "k", "v"]),
    "d": ('id int, k int, v int, s text collate "C", primary key (id, k)', ["id", "k", "v"]),
}
SETUP = ";".join(f"create table {name}({columns})" for name, (columns, _) in TABLES.items())
SETUP += "; alter table c replica identity full"


def random_change(r):
    table = r.choice(list(TABLES))

    def cell(column):
        required = column == "id" and table != "c" or column == "k" and table in "bd"
        if not required and r.random() < 0.2:
            return "null"
        return r.choice(["'x'", "'y'", "''"]) if column == "s" else str(r.randrange({"id": 12, "k": 5, "v": 7}[column]))

    some = r.choice(
        [f"id % {r.choice([2, 3, 5])} = {r.randrange(2)}", f"id = {r.randrange(12)}", f"k = {r.randrange(5)}"]
    )
    rows = ", ".join(f"({', '.join(map(cell, ['id', 'k', 'v', 's']))})" for _ in range(r.randrange(1, 7)))
    column = r.choice(["v", "s"] if table == "d" else ["k", "v", "s"])
    return r.choices(
        [
            f"insert into {table} values {rows} on conflict do nothing",
            f"update {table} set {column} = {cell(column)} where {some}",
            f"update {table} set id = 11 - id where {some} and 11 - id not in (select id from {table})",
            f"delete from {table} where {some}",
            f"delete from {table}",
            f"truncate {table}",
        ],
        [35, 30, 6, 20, 2, 1],
    )[0]


class Queries:
    """Each query has the number columns x, y and z. `outer` lists the number columns of the queries around it."""

    def __init__(self, r):
        self.r = r
        self.names = 0

    def name(self):
        self.names += 1
        return f"t{self.names}"

    def value(self, columns):
        r, pick = self.r, lambda: self.r.choice(columns)
        return r.choice(
            [pick(), pick(), pick(), pick(), f"{pick()} + {pick()}", f"coalesce({pick()}, 1)", f"{pick()} % 2"]
        )

    def comparison(self, left, right, equal=0.6):
        r = self.r
        symbol = "=" if r.random() < equal else r.choice(["<", "<=", "<>", ">", "IS NOT DISTINCT FROM"])
        return f"{self.value(left)} {symbol} {self.value(right)}"

    def test(self, columns):
        r, column = self.r, self.r.choice(columns)
        return r.choice(
            [
                f"{column} > {r.randrange(4)}",
                f"{column} IS NOT NULL",
                f"{column} <> 2",
                self.comparison(columns, columns, 0.1),
            ]
        )

    def item(self, depth, outer):
        r, name = self.r, self.name()
        if depth > 0 and r.random() < 0.3:
            return f"({self.query(depth - 1, outer if r.random() < 0.3 else [])}) {name}", [
                f"{name}.{each}" for each in "xyz"
            ]
        table = r.choice(list(TABLES))
        return f"{table} {name}", [f"{name}.{each}" for each in TABLES[table][1]]

    def source(self, depth, outer):
        r = self.r
        text, columns = self.item(depth, outer)
        for _ in range(r.choice([0, 0, 1, 1, 2] if depth > 1 else [0, 0, 1])):
            kinds = ["JOIN", "JOIN", "LEFT JOIN", "LEFT JOIN", *([] if outer else ["RIGHT JOIN", "FULL JOIN"])]
            kind = r.choice(kinds)
            if depth > 0 and kind in ("JOIN", "LEFT JOIN") and r.random() < 0.2:
                name = self.name()
                other, more = f"LATERAL ({self.query(depth - 1, columns)}) {name}", [f"{name}.{each}" for each in "xyz"]
                on = r.choice(["TRUE", self.test(more)])
            else:
                other, more = self.item(depth, [])
                on = self.comparison(columns, more, 1 if kind == "FULL JOIN" else 0.85)
                on += r.choice(
                    ["", "", f" AND {self.test(columns + more)}", f" AND {self.comparison(columns, more, 0.3)}"]
                )
            text, columns = f"{text} {kind} {other} ON {on}", columns + more
        return text, columns

    def scalar(self, depth, outer):
        r, name = self.r, self.name()
        text, columns = self.source(0, outer)
        where = f" WHERE {self.comparison(columns, outer, 0.7)}" if outer and r.random() < 0.8 else ""
        value = self.value(columns)
        return r.choice(
            [
                f"(SELECT {self.aggregate(columns)} FROM {text}{where})",
                f"(SELECT {self.aggregate(columns)} + 1 FROM {text}{where})",
                f"(SELECT {value} FROM {text}{where} ORDER BY 1 LIMIT 1)",
                f"(SELECT {name}.v FROM a {name} WHERE {name}.id = {r.choice(outer or ['3'])})",
                f"(SELECT max({name}.x) FROM ({self.query(depth, outer)}) {name})",
            ]
        )

    def condition(self, depth, columns):
        r, name = self.r, self.name()
        if depth <= 0 or r.random() < 0.4:
            return self.test(columns)
        outer = columns if r.random() < 0.7 else []
        rows, negation = self.query(depth - 1, outer), r.choice(["", "NOT "])
        text, inner = self.source(0, outer)
        linked = f"FROM {text} WHERE {self.comparison(inner, columns)}"
        return r.choice(
            [
                f"{negation}EXISTS ({rows})",
                f"{negation}EXISTS (SELECT * {linked})",
                f"{self.value(columns)} {negation}IN (SELECT {name}.x FROM ({rows}) {name})",
                f"{self.value(columns)} {negation}IN (SELECT {self.value(inner)} {linked})",
                f"({self.value(columns)}, {self.value(columns)}) {negation}IN (SELECT {inner[1]}, {inner[2]} FROM {text})",
                f"{self.value(columns)} {r.choice(['<', '>=', '<>'])} {r.choice(['ANY', 'ALL'])} (SELECT {inner[2]} {linked})",
                f"{self.value(columns)} > {self.scalar(depth - 1, outer)}",
                f"({self.test(columns)} OR {negation}EXISTS (SELECT 1 {linked}))",
            ]
        )

    def aggregate(self, columns):
        r, value = self.r, self.value(columns)
        return r.choice(
            ["count(*)", f"count(DISTINCT {value})", *(f"{name}({value})" for name in ["count", "sum", "min", "max"])]
        )

    def window(self, columns):
        """Rows that tie in the whole order are alike, so it does not matter which of them gets which value."""
        r, value = self.r, self.value(columns)
        partition = r.choice(["", f"PARTITION BY {r.choice(columns)}"])
        first = r.choice(columns) + r.choice(["", " DESC", " NULLS FIRST"])
        loose, strict = f"{partition} ORDER BY {first}", f"{partition} ORDER BY {first}, {', '.join(columns)}"
        edges = [
            "UNBOUNDED PRECEDING",
            "3 PRECEDING",
            "1 PRECEDING",
            "CURRENT ROW",
            "1 FOLLOWING",
            "2 FOLLOWING",
            "UNBOUNDED FOLLOWING",
        ]
        start = r.randrange(6)
        frame = f"BETWEEN {edges[start]} AND {edges[r.randrange(max(start, 1), 7)]}"
        total = r.choice(["count(*)", *(f"{name}({value})" for name in ["count", "sum", "min", "max"])])
        return r.choice(
            [
                f"{r.choice(['rank()', 'dense_rank()', total])} OVER ({loose})",
                f"{total} OVER ({partition})",
                f"{total} OVER ({loose} RANGE {frame})",
                f"{r.choice([total, f'first_value({value})', f'last_value({value})'])} OVER ({strict} ROWS {frame})",
                f"{r.choice(['row_number()', 'ntile(3)', f'lag({value})', f'lead({value}, 2, 9)'])} OVER ({strict})",
                f"CAST(floor(100 * {r.choice(['percent_rank()', 'cume_dist()'])} OVER ({loose})) AS INT)",
            ]
        )

    def select(self, depth, outer):
        r = self.r
        text, columns = self.source(depth, outer)
        conditions = [self.condition(depth, columns) for _ in range(r.choice([0, 0, 1, 1, 2]))]
        if outer:
            conditions.append(self.comparison(columns, outer, 0.7))
        where = f" WHERE {' AND '.join(conditions)}" if conditions else ""
        x, y, z = (self.value(columns + (outer if r.random() < 0.1 else [])) for _ in range(3))
        one, two = r.sample(columns, 2)
        shape = r.choice(
            ["rows"] * 4 + ["distinct", "groups", "groups", "all", "sets", "window", "window", "top", "limit", "value"]
        )
        rest = f"FROM {text}{where}"
        if shape == "groups":
            having = r.choice(["", "", " HAVING count(*) > 1", f" HAVING count(*) >= {self.scalar(0, [one])}"])
            return f"SELECT {one} AS x, {self.aggregate(columns)} AS y, {self.aggregate(columns)} AS z {rest} GROUP BY {one}{having}"
        if shape == "all":
            return f"SELECT {self.aggregate(columns)} AS x, {self.aggregate(columns)} AS y, count(*) AS z {rest}"
        if shape == "sets":
            sets = r.choice([f"ROLLUP({one}, {two})", f"CUBE({one}, {two})", f"GROUPING SETS ({one}, ({one}, {two}))"])
            return f"SELECT {one} AS x, {two} AS y, {self.aggregate(columns)} + 100 * GROUPING({one}, {two}) AS z {rest} GROUP BY {sets}"
        if shape == "window":
            return f"SELECT {x} AS x, {y} AS y, {self.window(columns)} AS z {rest}"
        if shape == "top":
            name, order = self.name(), f"{r.choice(columns)} DESC, {', '.join(columns)}"
            ranked = f"SELECT {x} AS x, {y} AS y, row_number() OVER (PARTITION BY {one} ORDER BY {order}) AS z {rest}"
            return f"SELECT * FROM ({ranked}) {name} WHERE {r.choice(['z = 1', 'z <= 2', 'z < 4', 'z = 2'])}"
        if shape == "value" and depth > 0:
            z = r.choice(
                [
                    self.scalar(depth - 1, columns),
                    f"CASE {self.condition(1, columns)} WHEN TRUE THEN 1 WHEN FALSE THEN 0 END",
                ]
            )
        query = f"SELECT {'DISTINCT ' * (shape == 'distinct')}{x} AS x, {y} AS y, {z} AS z {rest}"
        if shape == "limit":
            query += r.choice(
                [
                    f" ORDER BY y DESC, x, z LIMIT {r.randrange(5)}",
                    " ORDER BY 1, 2, 3 LIMIT 3 OFFSET 2",
                    " ORDER BY z FETCH FIRST 2 ROWS WITH TIES",
                ]
            )
        return query

    def query(self, depth, outer):
        r = self.r
        if depth > 0 and r.random() < 0.2:
            operation = r.choice(["UNION", "INTERSECT", "EXCEPT"]) + r.choice(["", " ALL"])
            return f"({self.select(depth - 1, outer)}) {operation} ({self.select(depth - 1, outer if r.random() < 0.5 else [])})"
        if depth > 1 and not outer and r.random() < 0.1:
            name = self.name()
            both = f"SELECT p.x, q.y, p.z FROM {name} p LEFT JOIN {name} q ON p.y = q.x"
            return f"WITH {name} AS ({self.select(depth - 1, [])}) {both}"
        return self.select(depth, outer)


def random_query(r):
    return Queries(r).query(2, [])

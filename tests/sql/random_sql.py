"""Random rows, and random expressions over them that are spelt the same for tailrace and PostgreSQL."""

import random
import re

# name: (tailrace's type, PostgreSQL's, values as text)
COLUMNS = {
    "t": ("BOOLEAN", "boolean", ["true", "false"]),
    "u": ("BOOLEAN", "boolean", ["true", "false"]),
    "sm": ("SMALLINT", "smallint", ["0", "1", "-1", "3", "-7", "181", "32767", "-32768"]),
    "i": ("INT", "int", ["0", "1", "-1", "2", "5", "-12", "46341", "2147483647", "-2147483648"]),
    "big": ("BIGINT", "bigint", ["0", "-1", "4", "99", "-3000000000", "9223372036854775807", "-9223372036854775808"]),
    "price": ("DECIMAL(8, 2)", "numeric(8, 2)", ["0.00", "0.50", "-2.50", "1.00", "19.99", "-999999.99", "3.14"]),
    "rate": ("DECIMAL", "numeric", ["0", "0.001", "1.5", "-7.125", "100", "12345.6789", "2.50"]),
    "r": ("FLOAT", "real", ["0", "0.5", "-1.5", "7.7", "16777216", "-3e-05", "2.5"]),
    "d": ("DOUBLE", "double precision", ["0", "0.1", "2.5", "-3.5", "1000000.25", "-1e-07", "88.88"]),
    "s": ("STRING", 'text collate "C"', ["", "a", "ab", "AB", " ab ", "a%b", "12", "-7", "2.5", "true", "é", "猫b"]),
    "v": ("VARCHAR(9)", 'varchar(9) collate "C"', ["", "a", "b", "ab", "a_", "%b", "0", "no", "é"]),
    "day": ("DATE", "date", ["1969-12-31", "2000-02-29", "2031-01-31", "2031-03-30", "2031-10-25"]),
    "ts": (
        "TIMESTAMP(6)",
        "timestamp",
        ["1969-12-31 23:59:59.25", "2031-01-31 00:00:00", "2031-03-29 02:30:00", "2031-10-25 02:30:00.123456"],
    ),
    "tz": (
        "TIMESTAMP_LTZ(6)",
        "timestamptz",
        ["2000-02-28 23:30:00+00", "2031-01-30 23:00:00+00", "2031-03-29 11:00:00.75+00", "2031-10-25 00:30:00+00"],
    ),
}
LEAVES = {
    "bool": ["t", "u"],
    "int": ["sm", "i", "big", "i"],
    "decimal": ["price", "rate"],
    "float": ["r", "d"],
    "text": ["s", "v"],
    "date": ["day"],
    "timestamp": ["ts", "tz"],
}
LITERALS = {
    "bool": ["TRUE", "FALSE"],
    "int": ["0", "1", "2", "3", "(-1)", "10", "100000", "5000000000"],
    "decimal": ["0.5", "1.0", "(-2.50)", "0.001", "19.99"],
    "float": ["CAST(0.5 AS REAL)", "CAST(3 AS DOUBLE PRECISION)"],
    "text": ["'a'", "'ab'", "''", "'é'", "'it''s'"],
    "date": ["DATE '2031-01-31'", "DATE '1999-12-31'"],
    "timestamp": ["TIMESTAMP '2031-01-31 00:00:00'", "TIMESTAMP '2031-10-25 02:30:00'"],
}
# {kind} is an expression that reads a column, so PostgreSQL cannot fold it away; {kind?} may be a literal; {kind!} is
# a column or a literal, and {kind!!} a column. Decimals grow only by small steps, since PostgreSQL's have no limit.
FORMS = {
    "bool": [
        "{bool} AND {bool}",
        "{bool} OR {bool}",
        "{bool} AND {bool} OR NOT {bool}",
        "NOT {bool}",
        "{bool} IS {truth}",
        "{any} IS {not}NULL",
        "{number} {compare} {number?}",
        "{number} {compare} {number?}",
        "{same} {compare} {same?}",
        "{date} {compare} {timestamp?}",
        "{same} IS {not}DISTINCT FROM {same?}",
        "{same!!} {not}BETWEEN {same?} AND {same?}",
        "{int!!} {not}BETWEEN SYMMETRIC {int!} AND {decimal!}",
        "{int} {not}IN (1, 2, 5, -1)",
        "{int} {not}IN (0, NULL, 1.0)",
        "{same} {not}IN ({same!}, {same!})",
        "{text} {not}LIKE {pattern}",
        "CAST({text} AS BOOLEAN)",
        "CAST(CAST({int} AS INT) AS BOOLEAN)",
    ],
    "int": [
        "{int} {sum} {int?}",
        "{int} * {int?}",
        "{int} / {int?}",
        "{int} % {int?}",
        "{int} {sum} {int!} * {int!!}",
        "-{int}",
        "ABS({int})",
        "CAST({number} AS {integer})",
        "CAST({text} AS {integer})",
        "CAST({bool} AS INT)",
        "CHAR_LENGTH({text})",
        "POSITION({text?} IN {text})",
        "{date} - {date?}",
        "(ARRAY[{int}, {int?}])[CAST({int!} % 4 AS INT)]",
    ],
    "decimal": [
        "{decimal} {sum} {decimal?}",
        "{decimal} {sum} {int?}",
        "{decimal!!} * {decimal!}",
        "{decimal!!} * {int!}",
        "ROUND({decimal!!} / {decimal!}, 6)",
        "{decimal} % {decimal?}",
        "-{decimal}",
        "ABS({decimal})",
        "FLOOR({decimal})",
        "ROUND({decimal}, 1)",
        "CAST({number} AS NUMERIC(9, 1))",
        "CAST({text} AS NUMERIC(5, 2))",
    ],
    "float": [
        "{float} {sum} {number?}",
        "{float} * {number?}",
        "{float} / {number?}",
        "-{float}",
        "CAST({number} AS REAL)",
        "CAST({number} AS DOUBLE PRECISION)",
    ],
    "text": [
        "{text} || {text?}",
        "{text} || {int} || {text?}",
        "CAST({printable} AS TEXT) || s",
        "CAST({decimal!!} / {decimal!} AS TEXT) || s",
        "CAST({text} AS VARCHAR(2))",
        "SUBSTRING({text} FROM 2 FOR 2)",
        "TRIM({text})",
        "REPLACE({text}, 'a', {text?})",
    ],
    "date": ["{date} {sum} CAST({int!} % 1000 AS INT)", "CAST({timestamp} AS DATE)"],
    "timestamp": [
        "{timestamp} {sum} {interval}",
        "{date} {sum} {interval}",
        "CAST({timestamp} AS TIMESTAMP(1))",
        "CAST({timestamp} AS TIMESTAMPTZ)",
    ],
}
CHOICES = [
    "CASE WHEN {bool} THEN {own?} WHEN {bool} THEN {own} END",
    "CASE WHEN {bool} THEN {own} ELSE {own?} END",
    "CASE {same} WHEN {same?} THEN {own} ELSE {own?} END",
    "COALESCE({own}, {own}, {own?})",
    "NULLIF({own}, {own?})",
    "GREATEST({own}, {own?})",
    "LEAST({own}, {own?})",
]
WORDS = {
    "not": ["", "NOT "],
    "truth": ["TRUE", "FALSE", "UNKNOWN", "NOT TRUE", "NOT FALSE", "NOT UNKNOWN"],
    "compare": ["=", "<>", "<", "<=", ">", ">="],
    "sum": ["+", "-"],
    "integer": ["SMALLINT", "INT", "BIGINT"],
    "pattern": ["'a%'", "'%b'", "'_'", "'%_b%'", "'a!%%' ESCAPE '!'", "v"],
    "interval": ["INTERVAL '1' DAY", "INTERVAL '13' MONTH", "INTERVAL '90' MINUTE", "INTERVAL '2 03:04' DAY TO MINUTE"],
}
GROUPS = {
    "any": list(LEAVES),
    "number": ["int", "decimal", "float"],
    "printable": ["bool", "int", "float", "date", "timestamp"],
}


class Generator(random.Random):
    def row(self):
        return {name: None if self.random() < 0.12 else self.choice(values) for name, (*_, values) in COLUMNS.items()}

    def expression(self, kind=None, depth=3):
        kind = kind or self.choice([*LEAVES, "bool", "int", "decimal"])
        if depth == 0 or (depth < 3 and self.random() < 0.25):
            return self.choice(LEAVES[kind])
        kinds = {"own": kind, "same": self.choice(GROUPS["any"])}
        form = self.choice(CHOICES if self.random() < 0.25 else FORMS[kind])
        return "(" + re.sub(r"\{(\w+)([?!]*)\}", lambda hole: self.fill(kinds, *hole.groups(), depth), form) + ")"

    def fill(self, kinds, name, mark, depth):
        if name in WORDS:
            return self.choice(WORDS[name])
        kind = self.choice(GROUPS[name]) if name in GROUPS else kinds.get(name, name)
        if mark in ("?", "!") and self.random() < 0.4:
            return self.choice(LITERALS[kind])
        return self.expression(kind, 0 if "!" in mark else depth - 1)

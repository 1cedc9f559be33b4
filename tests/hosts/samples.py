"""A column of each type, with rows of ordinary values, extremes and NULLs."""

COLUMNS = {
    "flag": ("BOOLEAN", True, False),
    "tiny": ("TINYINT", 1, -128),
    "small": ("SMALLINT", 2, -32768),
    "number": ("INT", 3, -(2**31)),
    "big": ("BIGINT", 4, -(2**63)),
    "single": ("FLOAT", 0.1, -3.4e38),
    "real": ("DOUBLE", 0.1, 5e-324),
    "price": ("DECIMAL(38, 10)", "1.5", "-9999999999999999999999999999.9999999999"),
    "words": ("STRING", "é😀\0'\"", ""),
    "raw": ("BYTES", "AP8=", ""),
    "born": ("DATE", "2031-04-05", "0001-01-01"),
    "alarm": ("TIME(3)", "06:07:08.123", "23:59:59.999"),
    "seen": ("TIMESTAMP(6)", "2031-04-05T06:07:08.123456", "1969-12-31T23:59:59.999999"),
    "moment": ("TIMESTAMP_LTZ(6)", "2031-04-05T06:07:08.123456Z", "9999-12-31T23:59:59.999999Z"),
    "zoned": ("TIMESTAMP(6) WITH TIME ZONE", "2031-04-05T06:07:08.5+05:30", "1900-01-01T00:00:00-11:00"),
    "grid": ("ARRAY<ARRAY<INT>>", [[1, None], None, [], [2]], []),
    "prices": ("MAP<STRING, DECIMAL(5, 2)>", {"z": "1.50", "a": None}, {}),
    "pair": ("ROW<a INT, b STRING>", {"a": 1, "b": "x"}, {"a": None, "b": None}),
}


def sample_table(table, functions, names=COLUMNS, **options):
    t = table({name: COLUMNS[name][0] for name in names}, functions, **options)
    return t.insert([COLUMNS[name][1] for name in names], [], [COLUMNS[name][2] for name in names])


def expect_unchanged(t, calls):
    """Each call, such as {"flag": "same(flag)"}, gives its column back."""
    rows = t.project(", ".join(["*", *(f"{call} AS again_{name}" for name, call in calls.items())])).run()
    assert len(rows) == 3
    for row in rows:
        assert {name: row[f"again_{name}"] for name in calls} == {name: row[name] for name in calls}
    assert None not in [rows[0][name] for name in calls]

import zipfile
from decimal import Decimal

from hosts.rows import DEAD_LETTERS
from hosts.samples import COLUMNS, expect_unchanged, sample_table


def probes(*names):
    return {name.lower(): f"probes.{name}" for name in names}


def test_every_type_comes_back_as_it_went(table):
    expect_unchanged(sample_table(table, probes("same")), {name: f"same({name})" for name in COLUMNS})
    classes = sample_table(table, probes("class_of")).compute(*(f"class_of({name})" for name in COLUMNS))
    assert " ".join(classes[0]) == (
        "bool int int int int float float Decimal str bytes date time datetime datetime datetime list dict Row"
    )
    assert set(classes[1]) == {None}


def test_annotations_give_the_types(table):
    functions = probes("typed", "tomorrow", "which", "or_else", "cents", "field", "move", "cached", "otherwise")
    functions["untyped"] = {"classpath": "probes.untyped", "return-type": "DECIMAL(4, 1)"}
    calls = {
        "typed(TRUE, id, 2, FROM_BASE64_BINARY('AP8='), DATE '2031-04-05', TIME '06:07:08', ARRAY['a', 'a'])": (
            r"(True, 1.0, Decimal('2'), b'\x00\xff', datetime.date(2031, 4, 5), datetime.time(6, 7, 8), {'a'})"
        ),
        "tomorrow(seen) = TIMESTAMP '2031-04-06 06:07:08'": True,
        "tomorrow(moment) = moment + INTERVAL '24' HOUR": True,
        "which(id)": "1![]",
        "which('a', '?', 1, 2.5)": "'a'?[1.0, 2.5]",
        "or_else(nothing, 'else')": "else",
        "or_else('a', nothing)": None,
        "cents(id * 1005)": Decimal("1.01"),
        """CAST(field(PARSE_JSON('{"a": [1, null, "é"]}'), 'a') AS STRING)""": '[1,null,"é"]',
        "move(ROW(id, 'p'))": {"points": [{"x": 2, "label": "p"}], "count": 1},
        "cached(id)": 2,
        "otherwise('b')": "b",
        "untyped(id)": Decimal("1.0"),
    }
    t = table({"seen": "TIMESTAMP", "moment": "TIMESTAMP_LTZ", "nothing": "STRING"}, functions)
    t.insert(["2031-04-05T06:07:08", "2031-04-05T06:07:08Z"])
    assert dict(zip(calls, t.compute(*calls)[0], strict=True)) == calls


def test_a_class_is_constructed_opened_and_closed(table):
    greeter = {"classpath": "probes.Greeter", "arguments": [2, "!"], "options": {"greeting": "${GREETING}"}}
    t = table({"name": "STRING"}, {"greet": greeter, **probes("Counter")}).insert(["Ann"], ["Bo"])
    rows = t.compute("greet(name)", "counter()", env={"GREETING": "hush-hush"})
    assert rows == [["hush-hush, Ann!!", 1], ["hush-hush, Bo!!", 2]]
    assert t.log.count("counter opened") == t.log.count("counter closed at 2") == 1
    assert "greeting with ${GREETING}" in t.log and "hush-hush" not in t.log


def test_code_in_the_pipeline_file(table, tmp_path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder" / "from_folder.py").write_text("MARK = '<'")
    with zipfile.ZipFile(tmp_path / "more.zip", "w") as archive:
        archive.writestr("from_zip/__init__.py", "MARK = '>'\ndef twice(n: int) -> int:\n    return 2 * n")
    files = [str(tmp_path / "folder"), str(tmp_path / "more.zip")]
    code = (
        "import from_folder, from_zip\nprint('loading')\n"
        "def eval(value: int) -> str:\n    return f'{from_folder.MARK}{value}${{x}}{from_zip.MARK}'"
    )
    functions = {
        "mark": {"python-code": code, "python-files": files, "python-executable": "/usr/bin/python3"},
        "twice": {"classpath": "from_zip.twice", "python-files": files},
    }
    t = table({"name": "STRING"}, functions).insert(["a"], [])
    assert t.compute("mark(id)", "mark(name)", "twice(id)") == [["<1${x}>", "<a${x}>", 2], ["<2${x}>", "<None${x}>", 4]]
    assert t.log.count("loading") == 1


def test_a_bad_row_costs_only_itself(table):
    t = table({"day": "DATE", "days": "ARRAY<DATE>"}, probes("wrong", "same", "cents"), settings=DEAD_LETTERS)
    t.insert([], [], [], [], ["infinity"], [None, ["2031-04-05", "-infinity"]], [], ["2031-04-05"])
    rows = t.compute("wrong(id)", "same(`day`)", "same(days)", "cents(IF(id = 7, 1000000, 0))")
    assert [row[:2] for row in rows] == [[1, None], [8, "2031-04-05"]]
    causes = t.causes()
    assert sorted(causes) == [2, 3, 4, 5, 6, 7]
    assert all("wrong: a result is not a valid BIGINT" in causes[key] for key in (2, 3, 4))
    assert all("same: Python cannot hold this DATE argument" in causes[key] for key in (5, 6))
    assert "cents: a result is not a valid DECIMAL(5, 2)" in causes[7]


def test_a_bad_row_of_a_generator_costs_only_itself(table):
    t = table({"limit": "INT"}, {"upto": "probes.count", **probes("words")}, settings=DEAD_LETTERS)
    t.insert([1], [3], [-1], [70000], [2])
    t.view(
        counts="SELECT id, count(*) AS n FROM s.t, LATERAL TABLE(upto(`limit`)) AS f GROUP BY id",
        words="SELECT f.`value` FROM s.t, LATERAL TABLE(words('a b')) AS f WHERE id = 1",
    ).run()
    assert dict(t.viewed("counts")) == {1: 1, 4: 70000, 5: 2}
    assert [row[0] for row in t.viewed("words")] == ["a", "b"]
    assert "not a valid ROW: it is of type int" in t.causes()[2]
    assert "more than 1000000 rows" in t.causes()[3]


def test_an_accumulator_apart_from_its_function(table):
    t = table({"n": "INT"}, probes("Total"), settings={"parallelism": 2})
    t.view(append_only=True, total="SELECT total(n) AS n FROM s.t").insert(*([n] for n in range(5000)), []).run()
    t.insert([1]).run()
    assert t.viewed("total")[-1][0] == sum(range(5000)) + 1


def test_an_exception_names_the_function_the_key_and_the_frames(table):
    t = table({}, probes("throws", "exits")).insert([], [], [])
    t.compute("throws(id)", exit=65)
    for part in (
        "throws: RuntimeError: no luck",
        "row id=2",
        "at throws (",
        "caused by ValueError",
        "return int(text)",
    ):
        assert part in t.log
    assert "tailrace_host" not in t.log
    t.compute("exits(id)", exit=65)
    assert "exits: SystemExit: 3" in t.log


def test_check_names_each_fault_of_a_function(table, tmp_path):
    (tmp_path / "needy.py").write_text("import not_installed_anywhere\n")
    (tmp_path / "json.py").write_text("def f(x: int) -> int: return x\n")
    functions = {
        **probes("NoEval", "Greeter", "unusable", "tomorow"),
        "module": "probes",
        "nowhere": "probs.same",
        "needy": {"classpath": "needy.f", "python-files": [str(tmp_path)]},
        "hidden": {"classpath": "json.f", "python-files": [str(tmp_path)]},
        "unfit": {"classpath": "probes.Greeter", "arguments": ["many", "!"]},
        "syntax": {"python-code": "def eval(x:\n  return"},
        "empty": {"python-code": "x = 1"},
        "runtime": {"python-code": "x = 1", "python-executable": "/no/such/python"},
        "impostor": {"python-code": "x = 1", "python-executable": "/bin/false"},
        "files": {"python-code": "x = 1", "python-files": ["/no/such.zip"]},
    }
    problems = table({}, functions).problems()
    for message in (
        "function noeval: no usable eval: probes.NoEval has no `eval`",
        "function greeter: no usable constructor: Greeter(times, mark) does not fit the 0 in `arguments`",
        "function unusable: its annotation complex has no SQL type",
        "probes.tomorow was not found; did you mean probes.tomorrow?",
        "function module: probes is a module",
        "probs.same was not found; did you mean probes.same?",
        "function needy: ModuleNotFoundError: No module named 'not_installed_anywhere'",
        "json.py is hidden by Python's own module json",
        "function unfit: its constructor's argument times is not of type int",
        "SyntaxError",
        "function empty: its python-code defines no `eval`",
        "function runtime: no Python runtime: cannot start /no/such/python",
        "function impostor: the Python worker, while starting, exited with code 1",
        "function files: python-files: cannot read /no/such.zip",
    ):
        assert message in problems


def test_check_lists_the_overloads(table):
    t = table({}, probes("which", "untyped"))
    problems = t.view(a="SELECT id, which(TRUE) AS c FROM s.t", b="SELECT id, untyped(id) AS c FROM s.t").problems()
    assert "no overload of which takes (BOOLEAN); it takes (BIGINT value) -> STRING or (STRING value)" in problems
    assert "function untyped does not say what it returns; add return-type" in problems

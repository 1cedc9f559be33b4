"""Finding, binding and calling C functions."""

import json
import signal

import pytest
from support.daemon import BUILD, functions, tailrace
from support.events import declared

from udf.probe import causes, compile_library, probe, projecting, results, settings, tallied

ENTRIES = [
    *functions(inc="AddOne", format="Format", mapkey="MapKeys", upper="AddOne", split="Split"),
    *(probe(name.lower(), name) for name in ["Describe", "Widened", "Tied", "Pair", "Same"]),
    probe("as_text", "Same", return_type="STRING"),
    probe("as_short", "Same", return_type="VARCHAR(2)"),
    probe("as_money", "Same", return_type="DECIMAL(4, 1)"),
    probe("as_list", "Same", return_type="ARRAY<TINYINT>"),
    probe("as_json", "Same", return_type="VARIANT"),
    probe("as_time", "Same", return_type="TIME"),
]


def evaluate(pipeline, expression, entries=ENTRIES, exit=0):
    made = pipeline(source={"type": "file", "path": "-"}, sink={"type": "stdout"}, pipeline=settings(*entries))
    return tailrace("eval", expression, "--pipeline", made.file, "--udf-path", BUILD / "examples/udf", exit=exit)


@pytest.mark.parametrize(
    "expression, value",
    [
        ("inc(INC(1))", "3"),
        ("inc(2147483648)", "2147483649"),
        ("inc(NULL)", "null"),
        ("upper(1)", "2"),
        ("format(7, '%n %d%% %s %')", "%n 7% 7 %"),
        ("format('%s%n', '<%s>')", "<%s%n>"),
        ("mapkey(MAP['A', 1, 'B', 2])", "[A, B]"),
        ("describe()", ""),
        ("describe(1.50, CAST(NULL AS INT), ARRAY[1])", "DECIMAL(3, 2)=1.50;INT=null;ARRAY<INT>={1}"),
        ("widened(1, 2, DATE '2031-04-05')", "DOUBLE=1;DECIMAL(10, 0)=2;TIMESTAMP(6)=2031-04-05 00:00:00"),
        ("pair('day', DATE '2031-04-05').`day`", "2031-04-05"),
        ("pair('x', TRUE).kind", "1"),
        ("as_money(1.25)", "1.3"),
    ],
)
def test_values(pipeline, expression, value):
    assert evaluate(pipeline, expression).stdout.rstrip("\n").replace("NULL", "null") == value


@pytest.mark.parametrize(
    "expression, words",
    [
        ("inc('a')", "no overload of inc takes (STRING); it takes (INT) -> INT or (BIGINT) -> BIGINT"),
        ("inc(2147483647)", "not a valid INT"),
        ("inc(9223372036854775807)", "inc: BIGINT out of range"),
        ("formta(1, 'a')", "did you mean format"),
        ("tied(1, 1)", "ambiguous"),
        ("same(1)", "add return-type"),
        ("pair(UUID(), 1)", "the name must be a constant"),
        ("split('a', ',')", "view"),
        ("as_text(X'ff')", "not UTF-8"),
        ("as_short('abc')", "too long"),
        ("as_money(1000.0)", "out of range"),
        ("as_list(ARRAY[1, 300])", "not a valid ARRAY<TINYINT>"),
        ("as_json('{')", "not JSON"),
        ("as_time(-1)", "out of range"),
    ],
)
def test_wrong_calls_and_results(pipeline, expression, words):
    done = evaluate(pipeline, expression, exit=None)
    assert done.returncode in (65, 78) and words in done.stderr


@pytest.mark.parametrize(
    "entry, words",
    [
        ({"classpath": "tailrace.examples.AddOen"}, "did you mean tailrace.examples.AddOne"),
        ({"classpath": "tailrace.exampels.AddOne"}, "did you mean tailrace.examples.AddOne"),
        ({"classpath": "no.such.Thing"}, f"such as no.such.so, in {BUILD}"),
        ({"classpath": "other.ALongNameOfAFunction"}, "other.ALongNameOfAFunction was not found; add its place"),
        ({"classpath": "probe.NoEval"}, "it has no eval"),
        ({"classpath": "probe.BadSignature"}, "the signature '(INT -> INT'"),
        ({}, "needs a classpath"),
        ({"classpath": "probe.Same", "return-type": "INTT"}, "return-type"),
        ({"classpath": "probe.Same", "return-tpye": "INT"}, "did you mean return-type"),
        ({"classpath": "probe.Same", "async.retries": 1}, "async.retries does not apply"),
        ({"classpath": "probe.Total", "cache.max-rows": 1}, "cache.max-rows does not apply"),
        ({"classpath": "probe.Same", "cache.ttl": "1s"}, "needs cache.max-rows"),
        ({"classpath": "probe.Scale", "return-type": "STRING"}, "its return-type cannot be STRING"),
        ({"classpath": "probe.Scale", "options": {"refuse": "no licence"}}, "opening function f: refused: no licence"),
    ],
)
def test_wrong_entries(pipeline, entry, words):
    done = projecting(pipeline, "f(n)", [1], {"name": "f", **entry}).run(exit=78)
    assert words in done.stderr and not done.stdout


def test_a_name_is_registered_once(pipeline):
    made = projecting(pipeline, "f(n)", [1], probe("f", "Scale"), probe("F", "Scale"))
    assert "registered twice" in made.run(exit=78).stderr


@pytest.mark.parametrize(
    "source, words",
    [
        (None, "cannot load"),
        ("int other;", "does not export tr_plugin_v1"),
        ("const tr_plugin tr_plugin_v1 = {sizeof(tr_plugin), TR_UDF_VERSION + 1};", "built for a newer tailrace"),
        ("const tr_plugin tr_plugin_v1 = {sizeof(tr_plugin), TR_UDF_VERSION, 8};", "malformed tr_plugin_v1"),
        ("int missing(void); int f(void) { return missing(); }", "undefined symbol: missing"),
    ],
)
def test_libraries_that_cannot_be_used(pipeline, source, words):
    made = projecting(pipeline, "f(n)", [1], {"name": "f", "classpath": "odd.F"})
    (made.folder / "odd.so").write_text("not a library")
    if source:
        compile_library(made.folder / "odd.so", source)
    assert words in made.run(exit=78, env={"TAILRACE_UDF_PATH": f"/nowhere:{made.folder}"}).stderr


@pytest.mark.parametrize("function", ["Scale", "ScaleBatch"])
def test_a_failure_costs_only_its_row(pipeline, function):
    made = projecting(pipeline, "f(n)", [1, None, 13, 4], probe("f", function, options={"by": 10}), skipping=True)
    assert results(made.run()) == [10, None, 40]
    (cause,) = causes(made)
    assert "f: unlucky 13%s" in cause


def test_a_failure_names_the_row_and_still_closes(pipeline):
    log = projecting(pipeline, "f(n)", [1, 13], probe("f", "Scale")).run(exit=65).stderr
    assert "s.t" in log and "id=1" in log and "unlucky" in log
    assert log.count("opened") >= 1 and "closed" in log


def test_nulls_make_no_call_and_a_batch_makes_one(pipeline):
    numbers = [None, 1, None, 2, 3]
    assert tallied(projecting(pipeline, "f(n)", numbers, probe("f", "Scale")).run(), "calls") == 3
    done = projecting(pipeline, "f(n)", numbers, probe("f", "ScaleBatch", options={"by": 2})).run()
    assert results(done) == [None, 2, None, 4, 6]
    assert tallied(done, "batches") in (1, 2) and tallied(done, "calls") == 0


def test_a_reload_takes_a_library_that_was_overwritten(pipeline):
    def build(number):
        source = f"static int f(tr_call *c, const tr_value *a, tr_value *r) {{ r->i64 = {number}; return 0; }}"
        compile_library(made.folder / "mine.so", source + 'TR_PLUGIN({"F", "(INT) -> INT", .eval = f})')

    def seen():
        return [json.loads(line)["after"]["r"] for line in daemon.output().split("\n")[:-1]]

    made = pipeline(
        source={"type": "datagen", "rows-per-second": 50, "schema": [declared("s.t", key=None, id="INT")]},
        transform=[{"source-table": "s.t", "projection": "f(id) AS r"}],
        sink={"type": "stdout"},
        pipeline={"udf-path": ".", "user-defined-function": [{"name": "f", "classpath": "mine.F"}]},
    )
    build(1)
    daemon = made.start()
    daemon.wait_for(seen)
    build(2)
    before = len(seen())
    daemon.wait_for(lambda: len(seen()) > before + 1)
    assert set(seen()) == {1}
    daemon.process.send_signal(signal.SIGHUP)
    daemon.wait_for(lambda: 2 in seen())
    daemon.stop()


def test_the_listing_has_signatures():
    listing = tailrace("functions", "--udf-path", BUILD / "examples/udf").stdout
    assert "tailrace.examples.Split" in listing and "ROW<pos INT, part STRING>" in listing

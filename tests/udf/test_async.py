"""Async functions, and the result cache."""

import pytest
from support.events import declared, feed, file_source, insert, printed

from udf.probe import causes, probe, projecting, results, settings, tallied


def expanding(pipeline, numbers, function, **more):
    made = pipeline(
        source=file_source(declared("s.t", id="INT NOT NULL", n="BIGINT")),
        view=[{"name": "s.v", "query": "SELECT id, x FROM s.t, LATERAL TABLE(f(n)) AS f(x)"}],
        sink={"type": "stdout", "tables.exclude": "s.t"},
        pipeline=settings(function, **more),
    )
    return feed(made, *(insert("s.t", id=i, n=n) for i, n in enumerate(numbers)))


def pairs(done):
    return [(row["id"], row["x"]) for _, _, row in printed(done)]


@pytest.mark.threads
def test_results_keep_their_order_and_capacity_holds(pipeline):
    numbers = range(100, 124, 3)
    done = expanding(pipeline, numbers, probe("f", "SlowRows", async_capacity=8, options={"hold": 8})).run()
    assert pairs(done) == [(i, str(n)) for i, n in enumerate(numbers)] and tallied(done, "most") == 8
    numbers = range(100, 140)
    done = projecting(pipeline, "f(n)", numbers, probe("f", "Slow", async_capacity=3, options={"delay-ms": 2})).run()
    assert results(done) == [str(n) for n in numbers] and tallied(done, "most") <= 3


@pytest.mark.threads
def test_failures_cost_only_their_rows(pipeline):
    function = probe("f", "Slow", async_retries=2, options={"flaky": 2})
    made = projecting(pipeline, "f(n)", [1, 7, None, 13, 14, 2], function, skipping=True)
    assert results(made.run()) == ["1", "7", None, "2"]
    refused, invalid = causes(made)
    assert "unlucky, on the last of 3 tries" in refused and "not UTF-8" in invalid


def test_a_timeout_fails_the_row_and_a_late_answer_is_harmless(pipeline):
    done = projecting(pipeline, "f(n)", [99], probe("f", "Slow", async_timeout="20ms", async_retries=1)).run(exit=65)
    assert "timed out after 20 ms" in done.stderr and "id=0" in done.stderr and tallied(done, "calls") == 2


def test_a_stop_does_not_wait_for_a_lookup(pipeline):
    daemon = projecting(pipeline, "f(n)", [99], probe("f", "Slow", async_timeout="1h")).start()
    daemon.wait_for(lambda: "ignoring 99" in daemon.log())
    daemon.stop()
    assert "closed" in daemon.log() and not daemon.output()


def test_an_async_table_function(pipeline):
    made = expanding(pipeline, [5, 3, 14, None, 4], probe("f", "SlowRows", options={"hold": 4}), skipping=True)
    assert pairs(made.run()) == [(0, "5"), (0, "5"), (4, "4")]
    assert len(causes(made)) == 1


def test_a_cache_calls_once_for_each_argument_and_keeps_no_failure(pipeline):
    numbers = [n % 3 for n in range(10000)]
    done = projecting(pipeline, "f(n)", numbers, probe("f", "Slow", cache_max_rows=3)).run()
    assert results(done) == [str(n) for n in numbers] and tallied(done, "calls") == 3

    numbers = [7, *[1] * 9000, 7]
    made = projecting(
        pipeline, "f(n)", numbers, probe("f", "Slow", cache_max_rows=9, options={"flaky": 1}), skipping=True
    )
    assert results(made.run()) == [str(n) for n in numbers[1:]]


def test_a_cache_forgets(pipeline):
    numbers = [n % 600 + 100 for n in range(10000)]
    done = projecting(pipeline, "f(n)", numbers, probe("f", "Scale", cache_max_rows=300, options={"by": 2})).run()
    assert results(done) == [n * 2 for n in numbers] and tallied(done, "calls") > 600

    # Each lookup outlasts the time to live, so the next batch asks again.
    function = probe("f", "Slow", cache_max_rows=9, cache_ttl="1ms", options={"delay-ms": 3})
    assert tallied(projecting(pipeline, "f(n)", [1] * 5000, function).run(), "calls") > 1


def test_a_cache_of_a_table_function(pipeline):
    numbers = [2, 0, 13, 2, 40000, None, 40000, 3, 40000, 2]
    made = expanding(pipeline, numbers, probe("f", "Series", cache_max_rows=10), skipping=True)
    wanted = [(i, x + 1) for i, n in enumerate(numbers) if n != 13 for x in range(n or 0)]
    assert pairs(made.run()) == wanted and len(causes(made)) == 1


@pytest.mark.threads
def test_the_postgres_lookup(pipeline, source):
    source.sql("create table names(id int primary key, name text); insert into names values (1, 'Åsa'), (2, null)")
    options = {"connection": source.url, "query": "select name from names where id = $1", "pool-size": 2}
    entry = {"name": "f", "classpath": "tailrace.lookup.Postgres", "options": options}
    made = projecting(pipeline, "f(n)", [1, 2, 3, 2**40, 1], entry, skipping=True)
    assert results(made.run()) == ["Åsa", None, None, "Åsa"]
    assert "out of range for type integer" in causes(made)[0]
    options["connection"] += "_missing"
    assert "does not exist" in projecting(pipeline, "f(n)", [1], entry).run(exit=78).stderr


def test_the_postgres_lookup_outlives_its_connections(pipeline, source):
    source.sql("create table t(id int primary key); insert into t values (1)")
    options = {"connection": f"{source.url}?application_name=pool", "query": "select 'found ' || $1", "pool-size": 2}
    daemon = pipeline(
        source=source.as_source(),
        transform=[{"source-table": "public.t", "projection": "id, f(id) AS r"}],
        sink={"type": "stdout"},
        pipeline={
            "user-defined-function": [{"name": "f", "classpath": "tailrace.lookup.Postgres", "options": options}]
        },
    ).start()
    daemon.wait_for(lambda: "found 1" in daemon.output())
    assert source.sql("select pg_terminate_backend(pid, 60000) from pg_stat_activity where application_name = 'pool'")
    source.sql("insert into t values (2)")
    daemon.wait_for(lambda: "found 2" in daemon.output())
    daemon.stop()

"""All of TPC-H as views."""

from views import tpch


def test_each_query_equals_postgres_after_inserts_updates_and_deletes(pipeline, source, sink):
    source.sql(tpch.SCHEMA, tpch.static_rows() + tpch.new_orders(1, 900))
    views = [{"name": f"public.q{number}", "query": query} for number, query in tpch.QUERIES.items()]
    made = pipeline(source=source.as_source(), sink={**sink.as_sink(), "tables.exclude": "public.[^q]\\.*"}, view=views)
    assert "has no equality" not in made.call("check").stderr.split("view public.q11")[0]
    earlier = {}
    for changes in [], ["select setseed(0.25);" + tpch.new_orders(901, 1100), *tpch.CHANGES]:
        source.sql("analyze", *changes)
        made.run()
        for number, query in tpch.QUERIES.items():
            wanted = sorted(source.sql(query))
            assert sorted(sink.sql(f"table q{number}")) == wanted, f"query {number}"
            assert wanted and None not in wanted[0] and wanted != earlier.get(number), (
                f"query {number} tests too little"
            )
            earlier[number] = wanted
    made.call("verify")

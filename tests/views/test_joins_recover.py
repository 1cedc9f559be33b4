"""A join over PostgreSQL through copies, edits, schema changes and lost state."""

import shutil

import pytest

JOIN = "SELECT o.id, o.total, c.name FROM orders o LEFT JOIN customers c ON c.id = o.customer"
SETUP = """
create table customers(id int primary key, name text, city text);
create table orders(id int primary key, customer int, total int);
insert into customers select i, 'name ' || i, 'city ' || i % 3 from generate_series(1, 20) i;
insert into orders select i, i % 23, i from generate_series(1, 100) i;
"""
CHANGE = "update customers set name = name || '.' where id % 3 = 0; delete from orders where id = (select max(id) from orders)"


@pytest.fixture
def shop(pipeline, source, sink):
    source.sql(SETUP)
    return pipeline(source=source.as_source(), sink=sink.as_sink(), view=[{"name": "public.v", "query": JOIN}])


def test_only_what_a_view_lacks_is_copied(shop, source, sink):
    def copied(**queries):
        source.sql(CHANGE)
        log = (
            shop.edit(view=[{"name": f"public.{name}", "query": query} for name, query in queries.items()]).run().stderr
        )
        for name, query in queries.items():
            assert sink.rows(f"table {name}") == source.rows(query)
        return {table for table in ("customers", "orders") if f"copied public.{table}" in log}

    assert copied(v=JOIN) == {"customers", "orders"}
    assert copied(v=JOIN) == set()
    assert copied(v=JOIN.replace("LEFT", "") + " WHERE total > 9") == set()
    assert copied(v=JOIN.replace("c.name", "c.name, c.city")) == {"customers"}
    shutil.rmtree(shop.state)
    assert copied(v=JOIN) == {"customers", "orders"}

    untouched = "select id, xmin::text from v where id < 3"
    versions = sink.rows(untouched)
    assert copied(v=JOIN, w="SELECT city, count(*) FROM customers GROUP BY city") == {"customers"}
    assert sink.rows(untouched) == versions
    assert copied(v="SELECT id, total, 'x' AS name FROM orders") == {"orders"}


def test_a_reader_sees_whole_transactions_while_one_side_is_copied_again(shop, source, sink):
    source.sql("insert into orders select i, i % 20 + 1, 0 from generate_series(101, 30000) i")
    query = "SELECT c.city, sum(o.total) AS total, count(*) AS n FROM orders o JOIN customers c ON c.id = o.customer GROUP BY 1"
    shop.edit(view=[{"name": "public.v", "query": query}]).run()
    totals = "select sum(total), sum(n) from v"
    (old,) = sink.sql(totals)
    daemon, seen = shop.start(), set()
    source.sql(
        "alter table orders alter total type int using total + 1; update customers set city = 'moved' where id < 9"
    )
    daemon.wait_for(lambda: seen.update(sink.sql(totals)) or sink.rows("table v") == source.rows(query))
    assert seen <= {old, (old[0] + old[1], old[1])}


def test_a_star_follows_its_tables(shop, source, sink):
    query = "SELECT o.id AS order_id, c.* FROM orders o JOIN customers c ON c.id = o.customer"
    shop.edit(view=[{"name": "public.v", "query": query}]).run()
    for change in ["add note text default 'x'", "rename note to remark", "drop city", "alter id type bigint"]:
        source.sql(f"alter table customers {change}", CHANGE)
        shop.run()
        assert sink.rows("table v") == source.rows(query)
    source.sql("alter table orders drop customer")
    assert "no column customer" in shop.run(exit=78).stderr


def test_a_mask_that_is_added_holds_for_the_rows_that_were_kept(shop, sink):
    query = "SELECT o.id AS order_id, c.* FROM orders o JOIN customers c ON c.id = o.customer"
    shop.edit(view=[{"name": "public.v", "query": query}]).run()
    rule = {"source-table": "public.customers", "projection": "id, city"}
    shop.edit(transform=[rule], route=[{"source-table": "public.v", "sink-table": "public.w"}]).run()
    assert len(sink.sql("table w")) > 80 and "name" not in str(sink.sql("table w"))


@pytest.mark.parametrize("excluded", ["public.orders", "public.customers"])
@pytest.mark.parametrize(
    "query",
    ["SELECT * FROM customers", "SELECT o.id AS order_id, c.* FROM orders o JOIN customers c ON c.id = o.customer"],
)
def test_a_mask_that_is_lifted_gives_every_row_its_value(shop, source, sink, query, excluded):
    rule = {"source-table": "public.customers", "projection": "* EXCEPT (name)"}
    shop.edit(view=[{"name": "public.v", "query": query}], transform=[rule], sink={"tables.exclude": excluded}).run()
    assert "name" not in str(sink.sql("select to_jsonb(v) from v"))
    shop.edit(transform=[{**rule, "projection": "*, name"}]).run()
    assert sink.rows("select id, name from v") == source.rows(f"select id, name from ({query}) v")


def test_a_table_that_is_swapped_is_followed_and_one_that_is_dropped_stops_the_run(shop, source, sink):
    shop.run()
    daemon = shop.start()
    source.sql(
        """create table fresh(like customers including all); insert into fresh values (1, 'only', 'here');
           drop table customers; alter table fresh rename to customers"""
    )
    daemon.wait_for(lambda: sink.rows("table v") == source.rows(JOIN))
    source.sql("drop table customers")
    daemon.wait_for(lambda: source.sql("update orders set total = total + 1") or "which is gone" in daemon.log())
    daemon.wait(exit=78)
    assert "not among the source's tables" in shop.run(exit=78).stderr


def test_resnapshot_mends_the_sink_and_verify_agrees(shop, source, sink):
    shop.run()
    sink.sql("delete from v where id < 5")
    assert "public.v" in "".join(map(str, shop.call("verify", exit=None).__dict__.values()))
    shop.call("resnapshot", "public.customers")
    shop.run()
    assert sink.rows("table v") == source.rows(JOIN)
    shop.call("verify")


def test_values_compare_as_at_the_source_all_the_way(shop, source, sink):
    source.sql(
        """create extension citext; create type level as enum ('low', 'high');
           create table users(mail citext primary key, level level, note text);
           alter table users alter note set storage external;
           create table visits(id int primary key, mail citext);
           insert into users values ('Ann@x', 'high', repeat('long', 9000)), ('bob@x', 'low', '');
           insert into visits values (1, 'ANN@X'), (2, 'ann@x'), (3, 'BOB@x')"""
    )
    sink.sql("create extension citext")
    queries = [
        "SELECT v.id, CHAR_LENGTH(u.note) AS size, u.level > 'low' AS high FROM visits v JOIN users u USING (mail)",
        "SELECT level, (SELECT count(*) FROM visits v WHERE v.mail = u.mail) AS n FROM users u ORDER BY level LIMIT 1",
        "SELECT count(*) AS n FROM (SELECT max(level) AS top FROM users) m WHERE top > 'low'",
        "SELECT level, CHAR_LENGTH(note) AS size FROM users",
    ]
    shop.edit(view=[{"name": f"public.v{i}", "query": query} for i, query in enumerate(queries)])
    for change in "select", "update users set level = case level when 'low' then 'high'::level else 'low' end":
        source.sql(change)
        shop.run()
        assert [sink.rows(f"table v{i}") for i in range(len(queries))] == [source.rows(query) for query in queries]


def test_history_has_what_each_transaction_made_of_the_view(shop, source, sink):
    shop.edit(view=[{"name": "public.v", "query": JOIN, "write-mode": "history"}]).run()
    source.sql(
        "update orders set total = -1 where id = 1; update customers set name = 'a' where id = 1",
        "update customers set name = 'b' where id = 1",
    )
    shop.run()
    assert sink.sql("select total, name from v where id = 1 order by _valid_from") == [
        (1, "name 1"),
        (-1, "a"),
        (-1, "b"),
    ]


@pytest.mark.parametrize("query", ["SELECT max(n), count(*) FROM bag", "SELECT a.n, b.n AS m FROM bag a, bag b"])
def test_old_rows_after_a_rewrite_that_keeps_the_type_are_not_taken_back(pipeline, source, sink, query):
    source.sql("create table bag(n int); alter table bag replica identity full; insert into bag values (1), (2)")
    made = pipeline(source=source.as_source(), sink=sink.as_sink(), view=[{"name": "public.v", "query": query}])
    made.run()
    source.sql("alter table bag alter n type int using n * 10", "update bag set n = 5 where n = 20")
    made.run()
    assert sink.rows("table v") == source.rows(query) and sink.rows("table bag") == source.rows("table bag")


UNSEEN = {
    "unlogged": ("alter table low set unlogged", "alter table low set logged"),
    "unpublished": ("alter publication given drop table t", "alter publication given add table t"),
    "detached": ("alter table t detach partition low", "alter table t attach partition low default"),
}


@pytest.mark.parametrize("how, identity", [("unlogged", "full"), ("unpublished", "default"), ("detached", "full")])
def test_views_copy_again_after_changes_that_the_stream_lacks(pipeline, source, sink, how, identity):
    source.sql(
        "create table t(id int primary key, n int, body text) partition by range (id)",
        f"create table low partition of t default; alter table low replica identity {identity}",
        "alter table low alter body set storage external; insert into t values (1, 1, 'a'), (2, 2, 'b')",
        "create publication given for table t",
    )
    queries = {
        "greatest": "SELECT max(n) AS n, count(*) AS c FROM t",
        "lengths": "SELECT id, n + length(body) AS n FROM t WHERE n > 0",
        "pairs": "SELECT a.id, b.body FROM t a JOIN t b ON a.n = b.n",
    }
    made = pipeline(
        source=source.as_source(**{"publication.name": "given"}),
        sink=sink.as_sink(),
        transform=[{"source-table": "public.t", "primary-keys": "n"}] if identity == "full" else [],
        view=[{"name": f"public.{name}", "query": query} for name, query in queries.items()],
    )
    made.run()
    leave, back = UNSEEN[how]
    unseen = "insert into low values (3, 30, repeat('x', 9000)); update low set n = 20 where id = 2"
    source.sql(leave, unseen, back, "update t set n = 2 where id = 3", "delete from t where id = 2")
    made.run()
    for name, query in {**queries, "t": "table t"}.items():
        assert sink.rows(f"table {name}") == source.rows(query)

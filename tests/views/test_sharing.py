"""What `check` says about keeping a view in a consumer group. tests/kafka/test_shared_views.py runs one."""

COLUMNS = {"id": "INT", "customer": "INT", "item": "INT"}
JOIN = "FROM orders o JOIN customers c ON c.id = o.customer"
SHARED, NO_WAY = "can be shared", "no way to partition"
CASES = [
    ("SELECT customer, count(*) FROM orders GROUP BY item, customer", SHARED),
    (f"SELECT c.id, max(o.id) {JOIN} GROUP BY c.id", SHARED),
    ("SELECT id FROM customers c WHERE EXISTS (SELECT 1 FROM orders WHERE customer = c.id)", SHARED),
    ("SELECT id, (SELECT count(*) FROM orders WHERE customer = c.id) AS n FROM customers c", SHARED),
    ("SELECT id, rank() OVER (PARTITION BY customer ORDER BY id) FROM orders", SHARED),
    ("SELECT customer FROM orders UNION SELECT id FROM customers", SHARED),
    (f"SELECT o.id {JOIN} JOIN orders p ON p.customer = c.id GROUP BY o.customer, o.id", SHARED),
    ("SELECT item, count(*) FROM orders GROUP BY item", "partition s.orders by item,"),
    ("SELECT o.id FROM orders o JOIN customers c USING (item)", "s.orders by item and s.customers by item,"),
    ("SELECT o.id FROM orders o JOIN items i ON i.id = o.customer", "s.orders by customer and s.items by id,"),
    ("SELECT count(*) FROM orders", NO_WAY),
    ("SELECT customer / 2 AS pair, count(*) FROM orders GROUP BY 1", NO_WAY),
    (f"SELECT c.item, count(*) {JOIN} GROUP BY c.item", NO_WAY),
    ("SELECT c.id, count(*) FROM orders o LEFT JOIN customers c ON c.id = o.customer GROUP BY c.id", NO_WAY),
    ("SELECT a.id FROM orders a JOIN orders b ON a.id = b.customer", NO_WAY),
    ("SELECT id FROM customers WHERE id NOT IN (SELECT item FROM orders)", NO_WAY),
    ("SELECT id FROM orders ORDER BY id LIMIT 3", NO_WAY),
    ("SELECT customer, count(*) FROM orders GROUP BY ROLLUP(customer)", NO_WAY),
    ("SELECT a, count(*) FROM pairs GROUP BY a", "partition s.pairs by a,"),
    ("SELECT a, b, count(*) FROM pairs GROUP BY b, a", SHARED),
    ("SELECT id, count(*) FROM unknown GROUP BY id", "does not declare"),
]


def checked(pipeline, schema, queries, **options):
    source = {"type": "kafka", "properties.bootstrap.servers": "127.0.0.1:9092", "topic": "t", "schema": schema}
    views = [{"name": f"s.v{i}", "query": query} for i, query in enumerate(queries)]
    return pipeline(source=source, view=views, sink={"type": "stdout"}).call("check", "--offline", **options).stderr


def test_check_names_the_key_to_partition_by(pipeline):
    schema = [
        {"table": "s.orders", "columns": COLUMNS, "primary-keys": ["customer", "id"], "partitioned-by": "customer"},
        {"table": "s.customers", "columns": COLUMNS, "primary-keys": "id", "partitioned-by": "id"},
        {"table": "s.items", "columns": COLUMNS, "primary-keys": "id"},
        {"table": "s.pairs", "columns": {"a": "INT", "b": "INT"}, "partitioned-by": ["a", "b"]},
    ]
    said = checked(pipeline, schema, [query for query, _ in CASES]).splitlines()
    for i, (query, words) in enumerate(CASES):
        (line,) = [line for line in said if f"view s.v{i} needs one" in line or f"view s.v{i} can be" in line]
        assert words in line, query


def test_a_column_that_an_update_may_change_is_refused(pipeline):
    schema = [{"table": "s.orders", "columns": COLUMNS, "primary-keys": "id", "partitioned-by": "customer"}]
    assert "must be in primary-keys" in checked(pipeline, schema, ["SELECT id FROM orders"], exit=78)

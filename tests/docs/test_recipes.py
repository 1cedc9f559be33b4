"""Recipes and examples do what their pages show. One that needs a heavy server is in that server's xdist group."""

import pytest
from support.daemon import ROOT
from support.http_servers import ClickHouse, Search
from support.manual import Reader, blocks, follow_openings, follow_recipe
from support.redis_server import RedisServer


@pytest.mark.parametrize("name", ["masked-copy.md", "history.md", "live-aggregate.md", "migration.md"])
def test_between_databases(name, tmp_path):
    follow_recipe(name, tmp_path)


def test_the_cache(tmp_path):
    with RedisServer() as redis:
        follow_recipe("cache.md", tmp_path, {6379: redis.port})


@pytest.mark.heavy("search")
def test_the_search_index(shared, tmp_path):
    server = shared(Search)
    server.clear()
    follow_recipe("search-index.md", tmp_path, {9200: server.port})


@pytest.mark.heavy("kafka")
@pytest.mark.parametrize("name", ["outbox.md", "from-flink-cdc.md"])
def test_into_kafka(name, broker, tmp_path):
    follow_recipe(name, tmp_path, {9092: broker.port})


def test_the_examples_that_open_pages(tmp_path):
    pages = ["connectors/files.md", "connectors/redis-sink.md", "connectors/sqlite-sink.md", "formats/json.md"]
    pages += ["pipeline/pipeline-file.md", "pipeline/several-sinks.md", "pipeline/write-modes.md"]
    with RedisServer() as redis:
        follow_openings(pages, tmp_path, {6379: redis.port})


@pytest.mark.heavy("kafka")
def test_the_example_for_kafka(broker, tmp_path):
    follow_openings(["connectors/kafka.md"], tmp_path, {9092: broker.port})


@pytest.mark.heavy("search")
def test_the_example_for_elasticsearch(shared, tmp_path):
    server = shared(Search)
    server.clear()
    follow_openings(["connectors/elasticsearch-sink.md"], tmp_path, {9200: server.port})


@pytest.mark.heavy("clickhouse")
def test_the_example_for_clickhouse(shared, tmp_path):
    server = shared(ClickHouse)
    server.sql("drop database if exists public")
    follow_openings(["connectors/clickhouse-sink.md"], tmp_path, {8123: server.port})


def test_the_readmes_pipeline(tmp_path):
    tables = """create table customers(id int primary key, email text, city text);
                create table orders(id int primary key, customer_id int, total numeric(8, 2));
                insert into customers values (1, 'a@example.org', 'London'), (2, 'g@example.org', 'New York');
                insert into orders values (1, 1, 20), (2, 2, 120), (3, 1, 35);"""
    pipeline, result = blocks(ROOT / "README.md")[:2]
    query = "\\c warehouse\nselect * from revenue order by city"
    with Reader(tmp_path) as reader:
        reader.follow([("sql", tables), pipeline, ("sh", "tailrace run shop.yaml"), ("sql", query), result])
        reader.expect(
            lambda: reader.psql("\\t\nselect c::text from customers c order by id", "app", "warehouse"),
            ' (1,London)\n (2,"New York")',
        )

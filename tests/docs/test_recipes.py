"""The recipes do what their pages show. Those that need Kafka or OpenSearch are in those servers' xdist groups."""

import pytest
from support.http_servers import Search
from support.manual import follow_recipe
from support.redis_server import RedisServer


@pytest.mark.parametrize("name", ["masked-copy.md", "history.md", "live-aggregate.md", "migration.md"])
def test_between_databases(name, tmp_path):
    follow_recipe(name, tmp_path)


def test_the_cache(tmp_path):
    with RedisServer() as redis:
        follow_recipe("cache.md", tmp_path, {6379: redis.port})


@pytest.mark.xdist_group("search")
def test_the_search_index(shared, tmp_path):
    server = shared(Search)
    server.clear()
    follow_recipe("search-index.md", tmp_path, {9200: server.port})


@pytest.mark.xdist_group("kafka")
@pytest.mark.parametrize("name", ["outbox.md", "from-flink-cdc.md"])
def test_into_kafka(name, broker, tmp_path):
    follow_recipe(name, tmp_path, {9092: broker.port})

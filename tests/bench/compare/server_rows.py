"""Into ClickHouse and OpenSearch, against each one's own bulk loader with the very bytes that the sink sends."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from support.http_proxy import HttpProxy
from support.http_servers import ClickHouse, Search

from compare import loads
from compare.measure import catch_up, cpu_seconds_of, result
from compare.postgres_rows import MEMORY, Source, catch_up_with, output_of

LIMITS = MEMORY | {"cpu_us_each": 3}


class IntoClickHouse:
    name, loader, url_key, mark = "ClickHouse", "RowBinary over HTTP", "url", "query=INSERT"

    def __init__(self, bench):
        self.server = bench.stack.enter_context(ClickHouse())

    def empty(self):
        self.server.sql("truncate table if exists public.orders")

    def load(self, requests):
        for each in requests:
            assert self.server.request("POST", each.path, each.body)[0] == 200

    def totals(self):
        (row,) = self.server.sql("select count() as n, countIf(status = 'paid') as paid from public.orders final")
        return row["n"], row["paid"]


class IntoOpenSearch:
    name, loader, url_key, mark = "OpenSearch", "_bulk", "hosts", "_bulk"

    def __init__(self, bench):
        self.server = bench.stack.enter_context(Search(SEARCH_JAVA_OPTIONS="-Xms2g -Xmx2g"))

    def empty(self):
        """Its aliases stay, so that each pipeline finds its table."""
        (index,) = self.server.call("GET", "/public.orders").values()
        self.server.call("DELETE", "/public.orders")
        self.server.call("PUT", "/public.orders", {"mappings": index["mappings"], "aliases": index["aliases"]})

    def load(self, requests):
        def send(request):
            assert self.server.request("POST", "/public.orders/_bulk?filter_path=errors", request.body)[0] == 200

        with ThreadPoolExecutor(5) as pool:
            list(pool.map(send, requests))

    def totals(self):
        self.server.call("POST", "/public.orders/_refresh")
        return tuple(
            self.server.call("GET", f"/public.orders/_count?q={query}")["count"] for query in ("*", "status:paid")
        )


def into(make_end, make_load, size, copy, bench):
    """The peer is the slower of the loader, and the source's own limit: the same pipeline into a file."""
    end, source = make_end(bench), Source(bench, load := make_load(bench.scaled(size)))
    proxy = bench.stack.enter_context(HttpProxy(end.server.port))
    recorder = source.pipeline(0, end.server.as_sink(**{end.url_key: proxy.url}), follow=not copy)
    rounds = [
        (
            source.pipeline(2 * number + 1, end.server.as_sink(), not copy),
            source.to_file(2 * number + 2, follow=not copy),
        )
        for number in range(bench.rounds)
    ]
    load.run(source.database)
    (wanted,) = source.database.sql("select count(*), count(*) filter (where status = 'paid') from orders")
    recorder.run(timeout=3600)
    requests = [each for each in proxy.requests if end.mark in each.path and "orders" in each.path]
    ours, theirs = [], []
    for pipeline, to_file in rounds:
        end.empty()
        before = cpu_seconds_of(end.server.process.pid)
        figures = catch_up_with(pipeline, source=bench.near)
        ours.append(figures | {"sink_cpu_seconds": cpu_seconds_of(end.server.process.pid) - before})
        assert end.totals() == wanted, "the sink differs from the source"
        end.empty()
        started = time.monotonic()
        end.load(requests)
        loader = time.monotonic() - started
        assert end.totals() == wanted, "the loader's table differs from the source"
        limit = catch_up(to_file)["seconds"]
        output_of(to_file).unlink()
        theirs.append({"seconds": max(loader, limit), "loader_seconds": loader, "source_seconds": limit})
    work = f"{'First copy into' if copy else 'To'} {end.name}: {load.work}"
    return result(work, load.changes, f"{end.loader}, or the source's limit", ours, theirs, {"seconds": 0.8}, LIMITS)


ROWS = {
    "clickhouse-backlog": partial(into, IntoClickHouse, loads.bulk, 2_000_000, False),
    "clickhouse-copy": partial(into, IntoClickHouse, loads.table, 3_000_000, True),
    "opensearch-backlog": partial(into, IntoOpenSearch, loads.bulk, 400_000, False),
    "opensearch-copy": partial(into, IntoOpenSearch, loads.table, 300_000, True),
}

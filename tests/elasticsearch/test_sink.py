"""What only the sink for Elasticsearch and OpenSearch does. tests/sinks has what every sink must."""

import base64
import json

import pytest
import yaml
from support.daemon import ROOT
from support.events import declared, event, feed, file_source, insert
from support.http_proxy import HttpProxy
from support.http_servers import Search
from support.postgres import free_port
from support.tls import certificate

pytestmark = pytest.mark.heavy("search")

LETTERS = {"on-error": "dead-letter", "dead-letter.path": "letters.jsonl"}


@pytest.fixture
def server(shared):
    running = shared(Search)
    running.clear()
    return running


@pytest.fixture
def job(server, source, pipeline):
    def make(sink=(), **blocks):
        return pipeline(**{"source": source.as_source(), **blocks}, sink=server.as_sink(**dict(sink)))

    return make


def fields(server, index="public.t"):
    (described,) = server.call("GET", f"/{index}").values()
    return described["mappings"]["properties"]


def found(server, query, index="public.t"):
    server.call("POST", f"/{index}/_refresh")
    return [hit["_id"] for hit in server.call("POST", f"/{index}/_search", query)["hits"]["hits"]]


def letters(made):
    return (made.folder / "letters.jsonl").read_text().splitlines()


# A type, its field's, and values as PostgreSQL takes them and as the document has them.
TYPES = [
    ("bool", "boolean", {"t": True}),
    ("int2", "long", {"-32768": -32768}),
    ("int8", "long", {"9223372036854775807": 2**63 - 1}),
    ("float4", "float", {"0.1": 0.1, "NaN": "NaN", "-Infinity": "-Infinity"}),
    ("float8", "double", {"5e-324": 5e-324, "0.30000000000000004": 0.30000000000000004}),
    ("numeric(9,2)", "double", {"1.5": "1.50", "NaN": "NaN"}),
    ("numeric", "double", {"1.500": "1.500", "9" * 400: "9" * 400}),
    ("text", "text", {"Quick foxes": "Quick foxes", "": "", '\\N\t"🚚' * 9000: '\\N\t"🚚' * 9000}),
    ("bytea", "binary", {"\\x00ff": "AP8=", "\\x": ""}),
    ("uuid", "keyword", {"01234567-89AB-CDEF-fedc-ba9876543210": "01234567-89ab-cdef-fedc-ba9876543210"}),
    ("date", "date", {"2031-04-05": "2031-04-05", "infinity": "infinity", "0044-03-15 BC": "-0043-03-15"}),
    ("time", "keyword", {"24:00": "24:00:00"}),
    ("timestamp", "date", {"2031-04-05 06:07:08.000009": "2031-04-05T06:07:08.000009", "-infinity": "-infinity"}),
    ("timestamptz", "date", {"2031-04-05 06:07+02": "2031-04-05T04:07:00Z"}),
    ("interval", "text", {"1 mon -2 days": "1 mon -2 days"}),
    ("json", "text", {'{"a":1, "a":1e400}': '{"a":1, "a":1e400}', "null": "null"}),
    ("mood", "keyword", {"calm": "calm"}),
    ("int[]", "long", {"{1,NULL}": [1, None], "{}": [], "{{1},{2}}": "{{1},{2}}"}),
    ("text[]", "text", {'{"NULL",NULL,""}': ["NULL", None, ""], "[0:0]={a}": "[0:0]={a}"}),
]


def check_every_type(server, source, made):
    columns = ", ".join(f"c{at} {type}" for at, (type, _, _) in enumerate(TYPES))
    source.sql(f"create type mood as enum ('calm'); create table t(id int primary key, {columns})")

    def cells(row, side):
        return [list(values.items())[row][side] if row < len(values) else None for _, _, values in TYPES]

    with source.connect() as connection, connection.cursor() as cursor:
        for row in range(4):
            cursor.execute(f"insert into t values (%s{', %s' * len(TYPES)})", [row, *cells(row, 0)])
    made.run()
    # The new column has every document read and written again.
    source.sql(
        "update t set id = id + 10 where id = 2", "alter table t add more int default 5; insert into t(id) values (4)"
    )
    made.run()
    expected = {
        str(id): {"id": id, **{f"c{at}": value for at, value in enumerate(cells(id % 10, 1))}, "more": 5}
        for id in (0, 1, 12, 3, 4)
    }
    assert server.documents("public.t") == expected
    mapped = fields(server)
    assert [mapped[f"c{at}"]["type"] for at in range(len(TYPES))] == [there for _, there, _ in TYPES]
    for query in {"match": {"c7": "quick"}}, {"range": {"c5": {"gt": 1.4}}}, {"range": {"c12": {"gte": "2031-04-05"}}}:
        assert found(server, {"query": query}) == ["0"]
    made.call("verify")
    server.call("PUT", "/public.t/_doc/1", {**expected["1"], "c3": 1})
    server.call("PUT", "/public.t/_doc/stray", {"id": 77})
    assert sorted(made.call("verify", exit=1).stdout.splitlines()) == [
        "public.t\tdiffers\tid=1\tc3",
        "public.t\textra\tid=77\t",
    ]
    made.call("verify", "--repair")
    assert server.documents("public.t") == expected


def check_vectors(server, source, made, nearest):
    source.sql(
        "create table docs(id int primary key, v real[]); insert into docs values (1, '{1,0}'), (2, '{0.1,1}'), (3, null)"
    )
    said = made.edit(sink={"vector.dimensions.v": 2, "vector.dimensions.w": 2}).run().stderr
    assert "the column w, which no table has" in said and "the column v" not in said
    assert found(server, nearest("v", [0, 1]), "public.docs")[0] == "2"
    source.sql("update docs set v = '{0,1}' where id = 1")
    source.sql("create table later(id int primary key); insert into later values (1)")
    made.run()
    assert found(server, nearest("v", [0, 1]), "public.docs")[0] == "1"
    source.sql("alter table later add w float8[]; insert into later values (2, '{1,1}')")
    made.run()
    assert found(server, nearest("w", [1, 1]), "public.later") == ["2"] and len(server.documents("public.later")) == 2
    source.sql("insert into docs values (4, '{1,2,3}')")
    said = made.run(exit=65).stderr
    assert "public.docs, row id=4" in said and "column v" in said and "2 finite numbers" in said


def test_every_type(server, source, job):
    check_every_type(server, source, job())


def test_an_array_of_floats_is_a_vector(server, source, job):
    check_vectors(server, source, job(), lambda field, vector: {"query": {"knn": {field: {"vector": vector, "k": 2}}}})


@pytest.mark.heavy("elasticsearch")
def test_elasticsearch_itself_with_a_password(source, pipeline):
    server = Search(SEARCH_SERVER="elasticsearch", SEARCH_PASSWORD="sesame-1")
    server.headers = {**server.headers, "Authorization": "Basic " + base64.b64encode(b"elastic:sesame-1").decode()}
    with server:
        made = pipeline(source=source.as_source(), sink=server.as_sink(username="elastic", password="not-sesame"))
        said = made.call("check", exit=78).stderr
        assert "refused the credentials" in said and "not-sesame" not in said
        check_every_type(server, source, made.edit(sink={"password": "sesame-1"}))
        source.sql("alter table t alter c1 type text; alter table t rename c7 to words; delete from t where id = 1")
        made.run()
        made.call("verify")
        check_vectors(
            server, source, made, lambda field, vector: {"knn": {"field": field, "query_vector": vector, "k": 2}}
        )


def test_the_example_keeps_an_index_of_a_joined_view(server, source, job):
    example = yaml.safe_load((ROOT / "examples/search/pipeline.yaml").read_text())
    source.sql("""create table brands(id int primary key, name text); insert into brands values (1, 'Hearth'), (2, 'Nordlys');
                  create table products(id int primary key, brand_id int, name text, price numeric(8, 2));
                  insert into products values (1, 1, 'kettle', 24.9), (2, 1, 'teapot', 15), (3, 2, 'mug', 4)""")
    made = job({"tables": example["sink"]["tables"]}, view=example["view"])
    made.run()
    source.sql("update brands set name = 'Ember' where id = 1; delete from brands where id = 2")
    made.run()
    assert sorted(server.documents("shop.catalog").values(), key=lambda document: document["id"]) == [
        {"id": 1, "name": "kettle", "price": "24.90", "brand": "Ember"},
        {"id": 2, "name": "teapot", "price": "15.00", "brand": "Ember"},
    ]
    assert len(found(server, {"query": {"match": {"brand": "ember"}}}, "shop.catalog")) == 2


def test_no_two_keys_share_an_id(server, job):
    long = "k" * 600
    made = job(
        source=file_source(declared("S.One", "k", k="STRING"), declared("s.two", "a, b", a="STRING", b="STRING"))
    )
    single = ["a_b/?é", "", "%empty", long, long + "!"]
    pairs = [("a_b", "c"), ("a", "b_c"), ("a", "b"), ("a%5Fb", "c")]
    feed(made, *(insert("S.One", k=k) for k in single), *(insert("s.two", a=a, b=b) for a, b in pairs)).run()
    ids = {document["k"]: id for id, document in server.documents("s.one").items()}
    assert [ids[k][:8] for k in single] == ["a_b/?é", "%empty", "%25empty", "%sha256:", "%sha256:"]
    assert sorted(server.documents("s.two")) == ["a%255Fb_c", "a%5Fb_c", "a_b", "a_b%5Fc"]
    feed(made, *(event("d", "S.One", {"k": k}) for k in single)).run()
    assert not server.documents("s.one")


def test_a_readers_mappings_settings_and_aliases_survive(server, source, job):
    template = {
        "settings": {"number_of_shards": 2},
        "mappings": {"properties": {"title": {"type": "text", "analyzer": "whitespace"}}},
    }
    server.call("PUT", "/_index_template/own", {"index_patterns": ["public.styled"], "template": template})
    source.sql("create table styled(id int primary key, title text, n int); insert into styled values (1, 'A-b', 1)")
    made = job()
    made.run()
    server.call("PUT", "/public.styled/_alias/catalog")
    server.call("DELETE", "/_index_template/own")
    source.sql(
        "alter table styled rename title to name; alter table styled alter n type text; insert into styled values (2, 'c', 'x')"
    )
    made.run()
    (described,) = server.call("GET", "/catalog").values()
    assert described["settings"]["index"]["number_of_shards"] == "2"
    assert (
        fields(server, "catalog")["name"]["analyzer"] == "whitespace"
        and fields(server, "catalog")["n"]["type"] == "text"
    )
    assert server.documents("catalog") == {
        "1": {"id": 1, "name": "A-b", "n": "1"},
        "2": {"id": 2, "name": "c", "n": "x"},
    }


def test_a_document_that_the_server_refuses_is_that_rows_failure(server, source, job):
    server.call("PUT", "/public.t", {"mappings": {"properties": {"address": {"type": "ip"}}}})
    source.sql("create table t(id int primary key, address text)")
    made = job()
    made.run()
    source.sql("insert into t values (1, '10.0.0.1'), (2, 'nowhere'), (3, '10.0.0.3')")
    for _ in range(2):
        said = made.run(exit=65).stderr
        assert "public.t, row id=2" in said and "address" in said
    source.sql("update t set address = '10.0.0.2' where id = 2")
    assert "will be copied again" in made.run().stderr
    made.call("verify")
    source.sql("insert into t values (4, 'elsewhere'), (5, null)")
    made.edit(pipeline=LETTERS).run()
    (letter,) = letters(made)
    assert "elsewhere" in letter and sorted(server.documents("public.t")) == ["1", "2", "3", "5"]


def test_a_route_gets_past_an_index_that_the_server_will_not_create(server, source, job):
    source.sql("create table t(id int primary key); insert into t values (1)")
    with HttpProxy(server.port) as proxy:
        made = job({"hosts": proxy.url})
        proxy.answers = [("public.t", 404, {})] * 3 + [("public.t", 403, {}, b"not allowed")] * 9
        assert "not allowed" in made.run(exit=78).stderr
        made.edit(route=[{"source-table": "public.t", "sink-table": "shop.t"}]).run()
    assert server.documents("shop.t") == {"1": {"id": 1}}


def test_limits_a_dead_host_and_items_that_the_server_is_too_busy_for(server, source, job, tmp_path):
    source.sql("create table t(id int primary key, v text); insert into t select n from generate_series(1, 7) n")
    files = certificate(tmp_path, "server")
    with HttpProxy(server.port, tls=files, api_key="a2V5") as proxy:
        limits = {"batch.size.max": 3, "inflight.requests.max": 1, "record.size.max.bytes": 100}
        hosts = f"https://127.0.0.1:{free_port()},{proxy.url}"
        made = job({"hosts": hosts, "ssl.ca.location": str(files[0]), "api-key": "a2V5", **limits})
        busy = {"index": {"status": 429, "error": {"type": "es_rejected_execution_exception"}}}
        conflict = {"index": {"status": 409, "error": {"type": "version_conflict_engine_exception"}}}
        proxy.answers = [("_bulk", 200, {}, json.dumps({"errors": True, "items": [busy, conflict, busy]}).encode())]
        made.run()
        sent = [
            [json.loads(line)["id"] for line in each.body.splitlines()[1::2]]
            for each in proxy.requests
            if "_bulk" in each.path
        ]
        assert sent == [[1, 2, 3], [1, 3], [4, 5, 6], [7]]
        source.sql("update t set v = repeat('x', 100) where id = 5")
        assert "record.size.max.bytes" in made.run(exit=65).stderr


def test_a_late_request_is_refused_even_once_the_server_has_forgotten_a_delete(server, source, job):
    server.call("PUT", "/public.t", {"settings": {"index.gc_deletes": "0s"}})
    source.sql("create table t(id int primary key); insert into t values (2)")
    with HttpProxy(server.port) as proxy:
        made = job({"hosts": proxy.url})
        made.run()
        source.sql("insert into t values (1); delete from t where id = 2")
        made.run()
        late = [each for each in proxy.requests if "_bulk" in each.path][-1]
    source.sql("delete from t")
    made.edit(sink={"hosts": server.url}).run()
    assert not server.documents("public.t")
    assert json.loads(server.request("POST", late.path, late.body)[1])["errors"]
    assert not server.documents("public.t")
    assert [each["index"] for each in server.call("GET", "/_cat/indices/public*?format=json")] == ["public.t"]


@pytest.mark.parametrize(
    "columns, sink, words",
    [
        ("_id int", {}, "no field can be named `_id`"),
        ('a int, "a.b" int', {}, "no field can be named `a.b`"),
        ("v text", {"vector.dimensions.v": 3}, "not an array of numbers"),
        ("v real[]", {"vector.dimensions.v": "many"}, "must be a number"),
        ("v int", {"sharding.suffix.key": "public.t:v"}, "a table has one index"),
        ("v int", {"hosts": "http://me:hunter2@127.0.0.1:1"}, "must not hold a user"),
    ],
)
def test_what_cannot_work_is_refused_by_check(source, job, columns, sink, words):
    source.sql(f"create table t(id int primary key, {columns})")
    said = job(sink).call("check", exit=78).stderr
    assert words in said and "hunter2" not in said

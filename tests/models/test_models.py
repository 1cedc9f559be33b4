"""AI_EMBED and AI_COMPLETE, against a server that counts what it is asked."""

import json
import os
import subprocess

import pytest
from support.daemon import BINARY, ROOT
from support.events import declared, event, feed, file_source, insert, printed
from support.http_servers import Search
from support.postgres import free_port
from udf.probe import causes

from models.server import ModelServer, embedding

KEY = "sk-verysecret"
SKIPPING = {"on-error": "dead-letter", "dead-letter.path": "letters.jsonl"}


@pytest.fixture
def server():
    with ModelServer() as running:
        yield running
        running.shutdown()


def models(server, **options):
    given = {key.replace("_", "-"): value for key, value in options.items()}
    usual = {"model": "tiny", "endpoint": server.url, "api-key": KEY, "retry-backoff-base-interval": "20ms"}
    return [{"name": "m", "type": "openai-compatible", "options": usual | given}]


@pytest.fixture
def asking(pipeline, server):
    def make(texts, call="AI_EMBED('m', body)", settings=None, columns="*", **options):
        made = pipeline(
            source=file_source(declared("s.t", id="INT NOT NULL", body="STRING")),
            transform=[{"source-table": "s.t", "projection": f"{columns}, {call} AS r"}],
            sink={"type": "stdout"},
            pipeline={"parallelism": 1, "model": models(server, **options), **(settings or {})},
        )
        return feed(made, *(insert("s.t", id=i, body=text) for i, text in enumerate(texts)))

    return make


def results(done):
    assert KEY not in done.stderr
    return [row["r"] for _, _, row in printed(done)]


def test_requests_are_batched_and_bounded(asking, server):
    texts = [f'é "{n % 400}"\n' for n in range(500)]
    server.delay = 0.02
    options = {"batch.size.max": 10, "inflight.requests.max": 3, "extra_header": '{"X-Team": "a"}', "dimension": 3}
    assert results(asking([*texts, None, ""], **options).run()) == [*map(embedding, texts), None, None]
    first = server.requests[0]
    assert (first["headers"]["Authorization"], first["headers"]["X-Team"]) == (f"Bearer {KEY}", "a")
    assert (first["path"], first["body"]["model"], first["body"]["dimensions"]) == ("/v1/embeddings", "tiny", 3)
    assert server.most_in_flight == 3 and 40 <= len(server.requests) <= 44
    assert server.take_texts() == sorted(set(texts))


@pytest.mark.parametrize("identity", ["default", "full"])
def test_an_update_that_leaves_the_text_alone_asks_nothing(pipeline, source, sink, server, identity):
    large = "(select string_agg(md5(n::text), '') from generate_series(1, 500) n)"
    source.sql("create table t(id int primary key, body text, n int)", f"alter table t replica identity {identity}")
    source.sql(f"insert into t values (1, 'one', 0), (2, {large}, 0), (3, 'three', 0)")
    made = pipeline(
        source=source.as_source(),
        transform=[{"source-table": "public.t", "projection": "*, AI_EMBED('m', body) AS r"}],
        sink=sink.as_sink(),
        pipeline={"model": models(server), "parallelism": 2},
    )
    made.run()
    assert len(server.take_texts()) == 3
    source.sql("update t set n = 1", "update t set id = 4 where id = 1", "delete from t where id = 3")
    made.run()
    assert server.take_texts() == []
    source.sql("update t set body = 'new' where id = 4")
    made.edit(pipeline={"model": models(server, api_key="another", retry_num=5)}).run()
    assert server.take_texts() == ["new"]
    assert sink.rows("select id, n, r[1] from t") == ["(2,1,16000)", "(4,1,3)"]
    made.edit(pipeline={"model": models(server, model="larger")}).run()
    assert len(server.take_texts()) == 2


def test_retry_after_is_heeded(asking, server):
    server.script = [(503, "down"), (429, "slow down", ("Retry-After", 1))]
    done = asking(["a"]).run()
    assert results(done) == [embedding("a")] and "HTTP 503; trying again" in done.stderr
    first, second, third = (request["at"] for request in server.requests)
    assert second - first >= 0.015 and third - second >= 0.99


def test_an_outage_loses_no_row(asking, server):
    server.script = [(500, "down")] * 5
    made = asking(["a"], settings=SKIPPING, retry_num=2, retry_backoff_strategy="exponential")
    assert results(made.run()) == [embedding("a")] and causes(made) == [] and len(server.requests) == 6


def test_a_stop_ends_the_wait(asking, server):
    server.script = [(429, "", ("Retry-After", 3600))]
    daemon = asking(["a"]).start()
    daemon.wait_for(lambda: "trying again" in daemon.log())
    daemon.stop()
    assert daemon.output() == ""


@pytest.mark.parametrize(
    "options", [{"error_handling_strategy": "ignore"}, {"retry_fallback_strategy": "ignore", "retry_num": 1}]
)
def test_failures_may_be_ignored(asking, server, options):
    server.script = [(500, "down")]
    made = asking(["a"], **options)
    assert results(made.run()) == [None]
    assert results(feed(made, insert("s.t", id=1, body="bad"), insert("s.t", id=2, body="a")).run()) == [
        None,
        embedding("a"),
    ]


def test_a_refused_text_costs_only_its_row_until_it_is_mended(asking):
    made = asking([*"abc", "bad", *"def"], settings=SKIPPING)
    assert results(made.run()) == list(map(embedding, "abcdef"))
    (cause,) = causes(made)
    assert "HTTP 400: cannot take bad with Bearer ***" in cause and KEY not in cause
    mended = event("u", "s.t", {"id": 3, "body": "bad"}, {"id": 3, "body": "good"})
    assert results(feed(made, mended).run()) == [embedding("good")]


def test_a_withheld_text_stays_out_of_the_error(asking):
    said = asking(["bad PRIVATE"], columns="id").run(exit=65).stderr
    assert "AI_EMBED" in said and "PRIVATE" not in said


@pytest.mark.parametrize(
    "answer, exit, words",
    [
        ((401, f"wrong key {KEY}"), 78, "HTTP 401; see that api-key is right"),
        ((404, ""), 78, "see that endpoint is the base URL"),
        ((307, "", ("Location", "/elsewhere")), 78, "HTTP 307"),
        ((200, "<html>"), 65, "its answer is not JSON"),
        ((200, {"data": []}), 65, "one embedding for each text"),
        ((200, {"data": [{"index": 1, "embedding": [1, 2, 3]}]}), 65, "which text each embedding is for"),
        ((200, {"data": [{"embedding": [1, 2]}]}), 65, "has 2 numbers, but dimension is 3"),
        ((200, {"data": [{"embedding": [1, 2, 1e99]}]}), 65, "not a FLOAT"),
    ],
)
def test_wrong_answers(asking, server, answer, exit, words):
    server.script = [answer]
    said = asking(["a"], dimension=3).run(exit=exit).stderr
    assert words in said and KEY not in said and len(server.requests) == 1


def test_completions(asking, server):
    options = {"system_prompt": "Be brief.", "user_prompt": "Go.", "temperature": 0.2, "max_tokens": 50, "stop": "END"}
    options |= {"response_format": "json_object", "extra_body": '{"top_k": 3}'}
    texts = ['{"result": "é"}', '```json\n{"result": [1]}\n```', "Sure!", None]
    made = asking(texts, "AI_COMPLETE('m', body, 'Say ' || 'it.') ->> 'result'", SKIPPING, **options)
    assert results(made.run()) == ["é", "[1]", None]
    assert "its reply is not JSON: 'Sure!'" in causes(made)[0]
    body = server.requests[0]["body"]
    system, text, last = body.pop("messages")
    assert (
        system["content"].startswith("Be brief.\nSay it.\n") and text["content"] in texts and last["content"] == "Go."
    )
    sampling = {"temperature": 0.2, "max_tokens": 50, "stop": ["END"], "top_k": 3}
    assert body == {"model": "tiny", "response_format": {"type": "json_object"}, **sampling}


def test_stored_answers_keep_to_their_limit(asking, server):
    texts = [json.dumps(f"{n:020000}") for n in range(150)]
    made = asking(texts, "LENGTH(AI_COMPLETE('m', body, '') ->> 0)", **{"cache.max-mib": 2})
    made.run()
    (file,) = made.state.rglob("model-*.db")
    assert file.stat().st_size < 2.2 * 2**20
    server.requests.clear()
    feed(made, insert("s.t", id=500, body=texts[-1]), insert("s.t", id=501, body=texts[0])).run()
    assert [request["body"]["messages"][1]["content"] for request in server.requests] == [texts[0]]


@pytest.mark.parametrize(
    "call, options, words",
    [
        ("AI_EMBED('mm', body)", {}, "no model called mm; did you mean m"),
        ("AI_EMBED(body, body)", {}, "the name of a model, in single quotes"),
        ("AI_EMBED('m', id)", {}, "and a STRING"),
        ("AI_COMPLETE('m', body)", {}, "write AI_COMPLETE('name', text, 'prompt')"),
        ("AI_EMBED('m', body)", {"endpoint": f"http://u:{KEY}@127.0.0.1/v1"}, "must not hold a user or a password"),
        ("AI_EMBED('m', body)", {"temperature": "warm"}, "temperature must be a number"),
        ("AI_EMBED('m', body)", {"extra_header": '{"A": "b\\r\\nC: d"}'}, "one line of text"),
        ("AI_EMBED('m', body)", {"api_key": KEY + "\n"}, "api-key must be one line"),
        ("AI_EMBED('m', body)", {"model": None}, "needs model"),
    ],
)
def test_refusals(asking, server, call, options, words):
    said = asking([], call, **options).call("check", exit=78).stderr
    assert words in said and KEY not in said and not server.requests


@pytest.mark.heavy("search")
def test_an_embedding_is_a_vector_field_of_a_search_index(asking, shared):
    search = shared(Search)
    search.clear()
    made = asking([]).edit(source=file_source(declared("s.t", "id", id="INT", body="STRING")))
    made.edit(sink=search.as_sink(**{"vector.dimensions.r": 3}))
    feed(made, *(insert("s.t", id=i, body=text) for i, text in enumerate(["a", "several words", None]))).run()
    search.call("POST", "/s.t/_refresh")
    nearest = {"query": {"knn": {"r": {"vector": embedding("several words"), "k": 1}}}}
    assert search.call("POST", "/s.t/_search", nearest)["hits"]["hits"][0]["_id"] == "1"


def test_the_example_searches_with_a_real_model():
    env = {**os.environ, "TAILRACE": str(BINARY), "PGPORT": str(free_port())}
    done = subprocess.run([ROOT / "examples/semantic-search/run.sh"], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    lines = done.stdout.splitlines()
    assert [line.split()[-1] for line in lines if line.startswith("Texts")] == ["3", "0", "2"]
    assert [line.split()[1] for line in lines if line.startswith("A: ")] == ["To", "Parcels", "Send", "Delivery"]

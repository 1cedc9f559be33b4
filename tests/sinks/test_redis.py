"""What is particular to the Redis sink."""

import json
import signal
import subprocess

import pytest
from support.daemon import ROOT, tailrace
from support.events import declared, event, feed, file_source, insert
from support.postgres import free_port
from support.redis_server import RedisServer
from support.tls import certificate


@pytest.fixture
def redis(shared):
    server = shared(RedisServer)
    server.call("FLUSHALL")
    return server


def names(redis):
    return sorted(name for name in redis.call("KEYS", "*") if not name.startswith("tailrace:"))


# A column's type, a literal, and what it is in a hash and in JSON.
TYPES = [
    ("boolean", "true", "t", "true"),
    ("bigint", "-9223372036854775808", "-9223372036854775808", "-9223372036854775808"),
    ("numeric", "1234567890123456789012345678901234567890.50", *["1234567890123456789012345678901234567890.50"] * 2),
    ("numeric", "NaN", "NaN", '"NaN"'),
    ("float8", "0.1", "0.1", "0.1"),
    ("real", "-Infinity", "-Infinity", '"-Infinity"'),
    ("text", 'é\r\n"', 'é\r\n"', r'"é\r\n\""'),
    ("bytea", r"\x00ff", r"\x00ff", '"AP8="'),
    ("date", "0001-01-01 BC", "0001-01-01 BC", '"0000-01-01"'),
    ("date", "infinity", "infinity", '"infinity"'),
    ("time", "24:00", "24:00:00", '"24:00:00"'),
    ("timestamp", "2031-04-05 06:07:08.123456", "2031-04-05 06:07:08.123456", '"2031-04-05T06:07:08.123456"'),
    ("timestamptz", "2031-04-05 06:07:08+02", "2031-04-05 04:07:08+00", '"2031-04-05T04:07:08Z"'),
    ("interval", "1 month 2 days", "1 mon 2 days", '"1 mon 2 days"'),
    (
        "uuid",
        "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11",
        "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11",
        '"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"',
    ),
    ("jsonb", '{"a": [1]}', '{"a": [1]}', r'"{\"a\": [1]}"'),
    ("int[]", "{1,NULL}", "{1,NULL}", "[1,null]"),
    ("text[]", '{"a]","b\\""}', '{a],"b\\""}', r'["a]","b\""]'),
    ("int4range", "[1,3)", "[1,3)", '"[1,3)"'),
]


@pytest.mark.parametrize("mode", ["hash", "json"])
def test_types_are_stored_exactly_and_survive_a_rewrite_at_the_server(source, redis, pipeline, mode):
    columns = ", ".join(f"c{n} {row[0]}" for n, row in enumerate(TYPES))
    values = ", ".join(f"'{row[1]}'" for row in TYPES)
    source.sql(f"create table t(id int primary key, gone int, {columns}); insert into t values (1, 1, {values})")
    made = pipeline(source=source.as_source(), sink=redis.as_sink(mode=mode))
    made.run()
    source.sql("alter table t drop gone", f"insert into t values (2, {values}); insert into t values (3)")
    made.run()
    for id in 1, 2:
        if mode == "hash":
            assert redis.hashes([f"public.t:{id}"]) == [
                {"id": str(id)} | {f"c{n}": row[2] for n, row in enumerate(TYPES)}
            ]
        else:
            members = "".join(f',"c{n}":{row[3]}' for n, row in enumerate(TYPES))
            assert redis.call("GET", f"public.t:{id}") == f'{{"id":{id}{members}}}'
    assert mode == "json" or redis.hashes(["public.t:3"]) == [{"id": "3"}]
    assert redis.call("KEYS", "tailrace:index:*") == []
    made.call("verify")
    for id in 1, 9:
        redis.call(*(["HSET", f"public.t:{id}", "c0", "f"] if mode == "hash" else ["SET", f"public.t:{id}", "{"]))
    differing, extra = made.call("verify", "--repair").stdout.splitlines()
    assert differing.startswith("public.t\tdiffers\tid=1\t") and "c0" in differing
    assert extra == "public.t\textra\tpublic.t:9\t"


def test_names_of_keys(source, redis, pipeline):
    source.sql("""create table "a:b"(x text, y text, primary key (x, y)); insert into "a:b" values ('1:2', '3:4'), ('\\', '');
                  create table n(id numeric primary key); insert into n values (1.50), (100)""")
    made = pipeline(source=source.as_source(), sink=redis.as_sink())
    made.run()
    assert names(redis) == [r"public.a\:b:1\:2:3:4", r"public.a\:b:\\:", "public.n:1.5", "public.n:100"]
    assert "start afresh with `tailrace drop`" in made.edit(sink={"mode": "json"}).call("check", exit=78).stderr


def test_a_key_of_the_users_own_touches_no_other_key(source, redis, pipeline):
    source.sql("create table users(org int, id int, primary key (org, id)); insert into users values (1, 2), (1, 3)")
    redis.calls([("HSET", "users/9@9", "mine", 1), ("SET", "users/2@1", "in the way")])
    made = pipeline(source=source.as_source(), sink=redis.as_sink(key="{table.name}/{id}@{org}"))
    made.run()
    assert redis.hashes(["users/2@1"]) == [{"org": "1", "id": "2"}]
    made.call("verify")
    source.sql("truncate users")
    made.run()
    assert names(redis) == ["users/9@9"] and redis.call("KEYS", "tailrace:index:*") == []


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"key": "{table}:{a}"}, "key lacks {b}"),
        ({"key": "{table}:{a}{b}"}, "needs a separator"),
        ({"key": "{table}:{key}:{v}"}, "no column of the key"),
        ({"key": "row:{key}"}, "could have the same Redis key"),
        ({"key": "tailrace:{table}:{key}"}, "as tailrace's own do"),
        ({"key": "{table}:{key}", "mode": "stream"}, "a stream's name"),
        ({"format": "json"}, "format needs mode: stream"),
        ({"url": "127.0.0.1:1"}, "url must be redis://"),
        ({"url": "redis://:hunter2@127.0.0.1:1/zero"}, "only a database's number"),
        ({"ssl.ca.location": "x"}, "starts with rediss://"),
    ],
)
def test_options_that_cannot_work_are_refused(redis, pipeline, keys, message):
    tables = [declared(f"public.{name}", key="a, b", a="INT", b="INT", v="INT") for name in "tu"]
    said = feed(pipeline(source=file_source(*tables), sink=redis.as_sink(**keys))).call("check", exit=78).stderr
    assert message in said and "hunter2" not in said and redis.call("DBSIZE") == 0


def test_a_job_that_a_crash_interrupts_is_finished_once(source, redis, pipeline):
    source.sql(
        "create table t(id int primary key, a int, b int); insert into t select n, 1, 2 from generate_series(1, 4000) n"
    )
    made = pipeline(source=source.as_source(), sink=redis.as_sink())
    made.run()
    source.sql(
        "alter table t rename a to x; alter table t rename b to a; alter table t rename x to b; update t set a = 5 where id = 1"
    )
    made.run(env={"TAILRACE_FAILPOINT": "redis-slice:2"}, exit=-signal.SIGKILL)
    made.run()
    assert redis.hashes([f"public.t:{n}" for n in range(1, 4001)]) == [
        {"id": str(n), "b": "1", "a": "5" if n == 1 else "2"} for n in range(1, 4001)
    ]


def test_a_column_that_widens_with_no_source_to_copy_from(redis, pipeline):
    made = pipeline(source=file_source(declared("public.t", id="INT", v="INT")), sink=redis.as_sink(mode="json"))
    feed(made, insert("public.t", id=1, v=5), insert("public.t", id=2, v=None)).run()
    feed(
        made.edit(source=file_source(declared("public.t", id="INT", v="STRING"))), insert("public.t", id=3, v="x")
    ).run()
    assert [json.loads(text)["v"] for text in redis.call("MGET", *names(redis))] == ["5", None, "x"]


def test_streams(redis, pipeline):
    made = pipeline(
        source=file_source(declared("public.t", id="INT", v="INT")),
        sink=redis.as_sink(mode="stream", key="cdc:{table.name}"),
    )
    redis.call("SET", "cdc:t", "text")
    assert "is a string, and no stream" in feed(made, insert("public.t", id=1, v=1)).run(exit=78).stderr
    redis.call("DEL", "cdc:t")
    feed(made, event("u", "public.t", {"id": 1, "v": 1}, {"id": 2, "v": 1})).run()
    entries = [(each["key"], json.loads(each["value"])["op"]) for each in redis.entries("cdc:t")]
    assert entries == [('{"id":1}', "c"), ('{"id":1}', "d"), ('{"id":2}', "c")]
    feed(made.edit(sink={"stream.max-length": 100}), *[insert("public.t", id=n) for n in range(3, 1000)]).run()
    assert 100 <= redis.call("XLEN", "cdc:t") <= 200


def test_a_command_that_fails_inside_a_transaction_stops_the_run_and_brings_a_new_copy(source, redis, pipeline):
    source.sql("create table t(id int primary key); insert into t values (1)")
    made = pipeline(source=source.as_source(), sink=redis.as_sink(mode="stream"))
    daemon = made.start()
    daemon.wait_for(lambda: redis.call("EXISTS", "public.t"))
    redis.call("SET", "public.t", "text")
    source.sql("insert into t values (2)")
    daemon.wait(exit=78)
    assert "WRONGTYPE" in daemon.log()
    redis.call("DEL", "public.t")
    source.sql("insert into t values (3)")
    assert "public.t will be copied again" in made.run().stderr
    assert "copied again" not in made.run().stderr
    assert [each.get("key") for each in redis.entries("public.t")][-4:] == [None, '{"id":1}', '{"id":2}', '{"id":3}']


@pytest.mark.parametrize("loss", ["everything", "the latest"])
def test_a_server_that_has_lost_data_is_never_passed_over(source, pipeline, loss):
    source.sql("create table t(id int primary key); insert into t values (1)")
    with RedisServer(durable=False) as redis:
        made = pipeline(source=source.as_source(), sink=redis.as_sink())
        assert "no append-only file" in made.run().stderr
        if loss == "the latest":
            redis.call("SAVE")
        source.sql("insert into t values (2); delete from t where id = 1")
        made.run()
        redis.kill()
        redis.start()
        source.sql("insert into t values (3)")
        assert f"slot {source.name}" in made.run(exit=78).stderr
        made.call("drop")
        source.release()
        made.run()
        assert names(redis) == ["public.t:2", "public.t:3"]


def test_servers_that_would_lose_rows_are_refused(pipeline):
    for arguments, message in (
        (["--maxmemory", "100mb", "--maxmemory-policy", "allkeys-lru"], "would evict"),
        (["--cluster-enabled", "yes", "--cluster-port", free_port()], "cluster"),
    ):
        with RedisServer(*arguments) as redis:
            assert message in feed(pipeline(source=file_source(), sink=redis.as_sink())).run(exit=78).stderr


def test_tls_a_client_certificate_and_an_acl_user(pipeline, tmp_path):
    port, (server, server_key), (client, client_key) = (
        free_port(),
        certificate(tmp_path, "server"),
        certificate(tmp_path, "client"),
    )
    with RedisServer(
        "--tls-port", port, "--tls-cert-file", server, "--tls-key-file", server_key, "--tls-ca-cert-file", client
    ) as redis:
        redis.call("ACL", "SETUSER", "app", "on", ">p@ss word", "~tailrace:*", "+@all", "-@dangerous", "+info")
        made = pipeline(
            source=file_source(declared("public.t", id="INT", v="STRING")),
            sink={"type": "redis", "url": f"rediss://app:wrong@127.0.0.1:{port}/3"},
        )
        feed(made, *[insert("public.t", id=n, v="v" * 5000) for n in range(300)])

        def refusal(**keys):
            said = made.edit(sink=keys).run(exit=78).stderr
            assert "wrong@" not in said and "p@ss" not in said
            return said

        assert "ssl options" in refusal()
        assert "WRONGPASS" in refusal(
            **{
                "ssl.ca.location": str(server),
                "ssl.certificate.location": str(client),
                "ssl.key.location": str(client_key),
            }
        )
        assert "NOPERM" in refusal(url=f"rediss://app:p%40ss%20word@127.0.0.1:{port}/3")
        redis.call("ACL", "SETUSER", "app", "~public.*")
        made.run()
        assert redis.calls([("DBSIZE",), ("SELECT", 3), ("DBSIZE",)]) == [0, "OK", 301]


def test_init(redis, source, tmp_path):
    source.sql("create table t(id int primary key); insert into t values (1)")
    tailrace("init", source.url, f"{redis.url}?mode=json", cwd=tmp_path)
    tailrace("run", "pipeline.yaml", "--until-caught-up", "--state-dir", "state", cwd=tmp_path)
    assert redis.call("GET", "public.t:1") == '{"id":1}'
    text = tailrace("init", source.url, "rediss://app:hunter2@cache:6380/2", "--output", "-").stdout
    assert (
        "url: rediss://cache:6380/2\n  username: app\n  password: ${SINK_PASSWORD}\n" in text and "hunter2" not in text
    )


def test_the_example():
    shown = subprocess.run([ROOT / "examples/redis/run.sh"], stdout=subprocess.PIPE, text=True, check=True).stdout
    assert (
        "  product:1  id=1 name=kettle price=24.90 stock=10\n  product:3  id=3 name=mug price=4.50 stock=10\n" in shown
    )

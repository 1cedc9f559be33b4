"""`tailrace init`"""

import re
import sqlite3

import pytest
import yaml
from support.daemon import UDF_PATH, tailrace


def written(source, sink, **options):
    return yaml.safe_load(tailrace("init", source, sink, "--output", "-", **options).stdout)


def url(database):
    return f"postgres://postgres:s3cret%40word@127.0.0.1:{database.server.port}/{database.name}"


def test_the_file_runs_and_holds_no_password(source, sink, tmp_path):
    source.sql("create table orders (id int primary key, customer text); insert into orders values (1, 'Ada')")
    done = tailrace("init", url(source), url(sink), cwd=tmp_path)
    assert "SOURCE_PASSWORD and SINK_PASSWORD" in done.stderr
    assert "s3cret" not in (tmp_path / "pipeline.yaml").read_text() + done.stderr

    secrets = {"SOURCE_PASSWORD": "s3cret@word", "SINK_PASSWORD": "s3cret@word"}
    tailrace("run", "pipeline.yaml", "--until-caught-up", "--state-dir", "state", cwd=tmp_path, env=secrets)
    assert sink.sql("table orders") == [(1, "Ada")]


def test_its_examples_run_once_their_comment_signs_are_removed(tmp_path):
    tailrace(
        "init",
        "datagen?number-of-rows=20&rows-per-second=0&fields.quantity.min=1",
        "sqlite:out.db",
        "--output",
        "demo.yaml",
        cwd=tmp_path,
    )
    file = tmp_path / "demo.yaml"
    text = re.sub(r"^#(?! [^ ])", "", file.read_text(), flags=re.M)
    file.write_text(re.sub(r"# (user-defined|  - \{name)", r"\1", text))
    assert yaml.safe_load(file.read_text())["pipeline"]["user-defined-function"]
    tailrace("run", file, "--state-dir", tmp_path / "state", "--udf-path", UDF_PATH, cwd="/")
    database = sqlite3.connect(tmp_path / "out.db")
    (table,) = [
        name for (name,) in database.execute("select name from sqlite_master where type = 'table'") if "orders" in name
    ]
    assert database.execute(f'select count(*) from "{table}" where shouted = upper(customer)').fetchone() == (20,)


@pytest.mark.parametrize(
    "source,wanted",
    [
        ("postgres://app@db/shop", {"hostname": "db", "port": 5432, "username": "app", "tables": r"shop.public.\.*"}),
        ("JDBC:PostgreSQL://[::1]:6432/shop?user=a@b", {"hostname": "::1", "port": 6432, "username": "a@b"}),
        ("postgres://app@a:1,b:2/shop?sslmode=require", {"hostname": "a:1,b:2", "properties.sslmode": "require"}),
        ("postgres:///shop?host=/run/postgresql", {"hostname": "/run/postgresql", "slot.name": "shop_to_values"}),
        ("postgres://%22a%0A%23%20b@db/shop?password=x", {"username": '"a\n# b', "password": "${SOURCE_PASSWORD}"}),
        (
            "postgres://${HOME}@db/shop?sslpassword=x",
            {"username": "$${HOME}", "properties.sslpassword": "${SOURCE_SSLPASSWORD}"},
        ),
        ("kafka://a:9092,b:9092/orders", {"properties.bootstrap.servers": "a:9092,b:9092", "topic": "orders"}),
        (
            "kafka://me:x@a/orders",
            {"properties.security.protocol": "SASL_SSL", "properties.sasl.password": "${SOURCE_PASSWORD}"},
        ),
        ("file:///in/é.jsonl?format=canal-json", {"path": "/in/é.jsonl", "format": "canal-json"}),
        ("file:in.jsonl", {"path": "/usr/in.jsonl"}),
        ("file:-", {"path": "-"}),
    ],
)
def test_urls(source, wanted, tmp_path):
    pipeline = written(source, "values", cwd="/usr")
    assert {key: pipeline["source"].get(key) for key in wanted} == wanted
    if pipeline["source"]["type"] != "file":
        tailrace("init", source, "kafka://broker:9092", cwd=tmp_path)
        secrets = {"SOURCE_PASSWORD": "a-password", "SOURCE_SSLPASSWORD": "a-password"}
        tailrace("check", "--offline", "pipeline.yaml", "--state-dir", "state", cwd=tmp_path, env=secrets)


@pytest.mark.parametrize(
    "source,cause",
    [
        ("oracle://app:hunter2@db/shop", "must be postgres://"),
        ("host=db password=hunter2", "must be postgres://"),
        ("sqlite:a.db", "must be postgres://"),
        ("postgres://app:hunter2@db", "names no database"),
        ("postgres://app:1/hunter2@db/shop", "%2F"),
        ("postgres://app:1?hunter2@db/shop", "%3F"),
        ("postgres://app:hunter2%@db/shop", "%25"),
        ("postgres://app:hunter2/shop", "port"),
        ("kafka://broker", "TOPIC"),
        ("file://host/a", "file:///PATH"),
    ],
)
def test_a_bad_url_is_explained_and_not_repeated(source, cause, tmp_path):
    done = tailrace("init", source, "stdout", exit=78, cwd=tmp_path)
    assert cause in done.stderr and "hunter2" not in done.stderr
    assert not list(tmp_path.iterdir())


def test_a_file_is_never_replaced(tmp_path):
    (tmp_path / "pipeline.yaml").write_text("mine")
    assert "--output" in tailrace("init", "datagen", "stdout", exit=78, cwd=tmp_path).stderr
    assert (tmp_path / "pipeline.yaml").read_text() == "mine"


@pytest.mark.parametrize(
    "url, block",
    [
        ("clickhouse://h", {"type": "clickhouse", "url": "http://h:8123"}),
        (
            "clickhouse+https://me:s3cret@[::1]/shop?commit.interval=5s",
            {
                "type": "clickhouse",
                "url": "https://[::1]:8443",
                "username": "me",
                "password": "${SINK_PASSWORD}",
                "commit.interval": "5s",
                "database": "shop",
            },
        ),
        ("opensearch://a,b:9201", {"type": "elasticsearch", "hosts": "http://a:9200,http://b:9201"}),
        (
            "elasticsearch+https://h?api-key=s3cret",
            {"type": "elasticsearch", "hosts": "https://h:9200", "api-key": "${SINK_API_KEY}"},
        ),
    ],
)
def test_sinks_that_are_reached_over_http(url, block):
    assert written("datagen", url)["sink"] == block

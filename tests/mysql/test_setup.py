"""Checks, privileges, TLS, the commands around a run, and other sinks."""

import json
import sqlite3
import subprocess

import pytest
import yaml
from support.daemon import tailrace
from support.mysql import Server, both_servers
from support.proxy import Proxy


@both_servers
def test_the_script_grants_all_that_a_run_needs(db, mirror):
    db.sql("create table t (id int primary key); insert into t values (1)")
    db.sql("create table u (t int, foreign key (t) references t (id) on update cascade); insert into u values (1)")
    user = f"reader_{db.name}"
    mirror.edit(source={"username": user, "password": "${PASSWORD}", "ssl.mode": "disabled"})
    secret = {"env": {"PASSWORD": "hunter2"}}
    refused = mirror.run(exit=78, **secret).stderr
    assert "Access denied" in refused and "hunter2" not in refused

    printed = mirror.call("check", "--sql", **secret).stdout
    script = [line for line in printed.replace("CHANGE ME", "hunter2").splitlines() if f"'{user}'" in line]
    assert "hunter2" not in printed and len(script) == 3
    db.sql(script[0], script[2])
    assert "check --sql" in mirror.call("check", exit=78, **secret).stderr
    db.sql(script[1], "flush privileges")
    mirror.run(**secret)
    db.sql("update t set id = 2")
    mirror.run(**secret)
    mirror.expect_equal("t", "u")
    mirror.call("verify", **secret)


def test_check_names_each_problem_and_its_fix(db, mirror):
    db.sql("create table orders (id int primary key) with system versioning; create table _orders_new (n int)")
    mirror.edit(source={"tables": rf"{db.name}.\.*, {db.name}x.orders"})
    db.sql("set global binlog_format = mixed, global binlog_row_metadata = no_log")
    try:
        said = mirror.call("check", exit=78).stderr
        script = mirror.call("check", "--sql").stdout
    finally:
        db.sql("set global binlog_format = row, global binlog_row_metadata = full")
    for fix in ("SET GLOBAL binlog_format = 'ROW';", "SET GLOBAL binlog_row_metadata = 'FULL';"):
        assert fix in said and fix in script
    assert "system-versioned" in said and f"{db.name}x.orders" in said and "_orders_new is left out" in said


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certificates")
    for name in ("own", "other"):
        make = f"openssl req -x509 -newkey rsa:2048 -nodes -keyout {name}.key -out {name}.pem -subj /CN=localhost"
        subprocess.run(
            [*make.split(), "-addext", "subjectAltName=DNS:localhost"], cwd=folder, check=True, capture_output=True
        )
    return folder


@both_servers
def test_tls(flavor, certificates, mirror_of):
    own, key, other = (str(certificates / name) for name in ("own.pem", "own.key", "other.pem"))
    with Server(flavor, f"--ssl-cert={own}", f"--ssl-key={key}", f"--ssl-ca={own}") as server:
        db = server.database()
        db.sql("create table t (id int primary key); insert into t values (1)")
        db.sql("create user strict identified by 'pw' require x509; grant all on *.* to strict")
        client = {"username": "strict", "password": "pw", "ssl.cert": own, "ssl.key": key}
        for keys in (
            {"ssl.mode": "disabled", **client},
            {"ssl.ca": other, "hostname": "localhost"},
            {"ssl.ca": other, "ssl.mode": "verify-ca"},
            {"ssl.mode": "VERIFY_IDENTITY", "hostname": "localhost"},
            {"ssl.ca": own},
        ):
            assert "connecting to the source" in mirror_of(db, keys).call("check", exit=78).stderr, keys
        mirror_of(db, {"ssl.ca": own, "ssl.mode": "verify-ca"}).call("check")
        mirror = mirror_of(db, {"ssl.ca": own, "hostname": "localhost", **client})
        daemon = mirror.start()
        for id_ in (2, 3):
            db.sql(f"insert into t values ({id_})")
            daemon.wait_for(lambda: mirror.tables() and not mirror.differences("t"))
        daemon.stop()


def test_tls_that_is_required_and_not_offered(db, mirror):
    assert "TLS" in mirror.edit(source={"jdbc.properties.requireSSL": True}).call("check", exit=78).stderr


def test_a_standby_takes_over_and_a_silent_connection_is_made_again(db, mirror):
    db.sql("create table t (id int primary key)")
    with Proxy(db.server.port) as proxy:
        mirror.edit(source={"port": proxy.port, "connect.silence-timeout": "2s"}).run()
        first = mirror.start()
        db.sql("insert into t values (1)")
        first.wait_for(lambda: mirror.arrived("t"))
        second = mirror.start("--state-dir", mirror.pipeline.folder / "second")
        second.wait_for(lambda: "standby" in second.log())
        assert "running" in mirror.call("drop", exit=78).stderr
        first.kill()
        db.sql("insert into t values (2)")
        second.wait_for(lambda: not mirror.differences("t"))
        proxy.silence(
            lambda port: db.sql(
                f"select 1 from information_schema.processlist where host like '%:{port}' and command like 'Binlog%'"
            )
        )
        db.sql("insert into t values (3)")
        second.wait_for(lambda: not mirror.differences("t"))
        assert "silent" in second.log()
        status = json.loads(mirror.call("status", "--json", exit=None).stdout)["source"]
        assert status["live_tables"] == 1 and status["gtids"] == db.server.gtids()
        second.stop()


def test_a_large_transaction_is_one_commit_at_the_sink(db, mirror):
    db.sql("create table t (id int primary key)")
    mirror.run()
    db.sql(f"insert into t select n from {db.numbers(100_000)}")
    daemon = mirror.start()
    assert daemon.wait_for(lambda: mirror.sink.value(f"select count(*) from {db.name}.t")) == 100_000


def test_flink_cdcs_own_file_runs(db, pipeline):
    db.sql(
        "create table orders (id int primary key, price decimal(10, 2), at time); insert into orders values (1, 4, '1:02')"
    )
    keys = {"password": "", "server-id": "5400-5404", "server-time-zone": "UTC", "jdbc.properties.useSSL": False}
    settings = {"compatibility": "flink-cdc", "parallelism": 2}
    printed = pipeline(source=db.as_source(**keys), sink={"type": "values"}, pipeline=settings).run().stdout
    assert "columns={`id` INT NOT NULL,`price` DECIMAL(10, 2),`at` TIME(0)}, primaryKeys=id" in printed
    assert "after=[1, 4.00, 01:02], op=INSERT" in printed


def test_init_writes_a_file_that_runs(db, tmp_path):
    db.sql("create table t (id int primary key, v text); insert into t values (1, 'a')")
    tailrace(
        "init", f"mysql://root@127.0.0.1:{db.server.port}/{db.name}?ssl-mode=DISABLED", "sqlite:out.db", cwd=tmp_path
    )
    assert yaml.safe_load((tmp_path / "pipeline.yaml").read_text())["source"]["ssl.mode"] == "DISABLED"
    tailrace("run", "pipeline.yaml", "--until-caught-up", "--state-dir", "state", cwd=tmp_path)
    [(table,)] = sqlite3.connect(tmp_path / "out.db").execute(
        "select name from sqlite_master where name like '%t' and name not like 'tailrace%'"
    )
    assert list(sqlite3.connect(tmp_path / "out.db").execute(f'select * from "{table}"')) == [(1, "a")]


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"tables": "orders"}, "database.table"),
        ({"hostname": "db:port"}, "HOST:PORT"),
        ({"scan.startup.mode": "timestamp"}, "timestamp-millis"),
        ({"scan.startup.mode": "specific-offset", "scan.startup.specific-offset.gtid-set": "1'; --"}, "not a GTID set"),
        ({"debezium.column.exclude.list": "a"}, "projection"),
        ({"jdbc.properties.zeroDateTimeBehavior": "round"}, "zero-dates"),
        ({"ssl.mode": "verify-ca"}, "ssl.ca"),
    ],
)
def test_a_wrong_key_is_refused_with_no_server(pipeline, keys, said):
    source = {"type": "mysql", "hostname": "127.0.0.1", "username": "u", "tables": "a.b", **keys}
    assert said in pipeline(source=source, sink={"type": "values"}).call("check", "--offline", exit=78).stderr

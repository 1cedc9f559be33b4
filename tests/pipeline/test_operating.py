"""What an operator sees: the outcome of `reload`, a `status` that fits, hints, and the end of a fault."""

import pytest
from support.postgres import Server

RULE = {"source-table": "public.t", "projection": "id, UPPER(note) AS note"}


@pytest.fixture
def running(pipeline, source, sink):
    def start(**blocks):
        source.sql("create table t(id int primary key, note text); insert into t values (1, 'a')")
        made = pipeline(**{"source": source.as_source(), "sink": sink.as_sink(), **blocks})
        made.run()
        assert "no daemon is running" in made.call("reload", exit=78).stderr
        daemon = made.start()
        daemon.wait_for(lambda: ": running" in made.call("status").stdout)
        return made, daemon

    return start


def test_reload_reports_each_outcome(running, source, sink):
    made, daemon = running()
    assert "reloaded" in made.edit(transform=[RULE]).call("reload").stderr
    daemon.wait_for(lambda: sink.sql("table t") == [(1, "A")])

    refused = made.edit(transform=[{**RULE, "filter": "nothing > 1"}]).call("reload", exit=78).stderr
    assert "nothing" in refused and "the earlier pipeline runs on" in refused
    daemon.wait_for(lambda: "problem: the last reload was refused" in made.call("status").stdout)

    sink.sql(
        """create function refuse() returns event_trigger language plpgsql as $$ begin raise 'no DDL here'; end $$;
           create event trigger refuse on ddl_command_start when tag in ('ALTER TABLE') execute function refuse();
           alter event trigger refuse enable always"""
    )
    refused = made.edit(transform=[{**RULE, "projection": "*, 1 AS one"}]).call("reload", exit=65).stderr
    assert "no DDL here" in refused and "the earlier pipeline runs again" in refused
    source.sql("insert into t values (2, 'b')")
    daemon.wait_for(lambda: sink.sql("table t order by 1") == [(1, "A"), (2, "B")])
    daemon.stop()


def test_reload_of_a_list_whose_sinks_change(running, sink):
    log = {"name": "log", "type": "file", "path": "out.jsonl"}
    made, daemon = running(sink=[{"name": "db", **sink.as_sink()}, log])
    assert "reloaded" in made.edit(sink=[{**log, "name": "other", "path": "other.jsonl"}]).call("reload").stderr
    daemon.wait_for(lambda: '"note":"a"' in (made.folder / "other.jsonl").read_text())
    assert daemon.log().count("reloaded") == 1
    daemon.stop()


def test_status_fits_a_screen_with_200_tables(pipeline, source):
    source.sql(";".join(f"create table t{n}(id int primary key); insert into t{n} values ({n})" for n in range(200)))
    made = pipeline(
        source=source.as_source(),
        sink={"type": "sqlite", "path": "out.db"},
        transform=[{"source-table": "public.t150", "projection": "id, 1 / (id - 150) AS n"}],
        pipeline={"on-error": "pause-table"},
    )
    made.run(exit=65)
    lines = made.call("status").stdout.splitlines()
    assert sum(len(line) // 80 + 1 for line in lines) <= 24
    assert lines[3] == "Flows: 1 failed, 199 live" and "public.t150" in lines[4]
    assert "public.t199" in made.call("status", "--all").stdout


def test_status_claims_no_progress_without_the_sink(pipeline, source, sink):
    source.sql("create table t(id int primary key)")
    made = pipeline(source=source.as_source(), sink=sink.as_sink())
    made.run()
    shown = made.edit(sink={"database": "nowhere"}).call("status").stdout
    assert "progress unknown" in shown and "wal held" in shown and "not begun" not in shown


def test_a_sink_that_another_pipeline_has_says_what_to_do(pipeline, source, sink):
    source.sql("create table t(id int primary key)")
    made = pipeline(source=source.as_source(), sink=sink.as_sink())
    made.run()
    assert "its own pipeline.name" in made.edit(source={"slot.name": "another"}).run(exit=78).stderr
    sink.sql(f"create role {sink.name}_other login")
    refusal = made.edit(sink={"username": f"{sink.name}_other"}).call("check", exit=78).stderr
    assert "permission denied for schema tailrace; have its owner GRANT" in refusal


def test_the_log_says_when_a_fault_has_cleared(running, source):
    made, daemon = running()
    for times in (1, 2):
        source.sql(
            "select pg_terminate_backend(active_pid) from pg_replication_slots where database = current_database()"
        )
        daemon.wait_for(lambda times=times: daemon.log().count("the fault has cleared") == times)
        assert daemon.log().count("trying again") >= times
    daemon.stop()


def test_common_errors_have_a_hint_that_fits(pipeline, tmp_path):
    with Server() as server:
        source, sink = server.database(), server.database()
        source.sql(
            "create table t(id int primary key); create role plain login; create role guarded login password 'right'"
        )
        rules = server.data / "pg_hba.conf"
        rules.write_text("host all guarded 127.0.0.1/32 scram-sha-256\n" + rules.read_text())
        source.sql("select pg_reload_conf()")
        for end, keys, hint in [
            ("sink", {"username": "guarded", "password": "wrong"}, "check `username` and `password`"),
            ("source", {"username": "guarded"}, "give `password`"),
            ("source", {"username": "nobody"}, "have the role created"),
            ("sink", {"database": "nowhere"}, "check the database's name"),
            ("source", {"hostname": "a" * 64 + ".invalid"}, "check the spelling of `hostname`"),
            ("source", {"username": "plain"}, "REPLICATION"),
            ("sink", {"username": "plain"}, "GRANT"),
        ]:
            made = pipeline(source=source.as_source(), sink=sink.as_sink()).edit(**{end: keys})
            assert hint in made.call("check", exit=None).stderr, keys


NO_HOST = "a" * 64 + ".invalid"  # too long for any name server to be asked


@pytest.mark.parametrize(
    "end, keys",
    [
        ("source", {"type": "mysql", "hostname": NO_HOST, "username": "app", "tables": "shop.t"}),
        ("sink", {"type": "redis", "url": f"redis://{NO_HOST}"}),
        ("sink", {"type": "clickhouse", "url": f"http://{NO_HOST}"}),
    ],
)
def test_other_connectors_have_a_hint_for_an_unknown_host(pipeline, end, keys):
    made = pipeline(**{"source": {"type": "file", "path": "-"}, "sink": {"type": "stdout"}, end: keys})
    assert "that this machine can look it up" in made.call("check", exit=75).stderr

"""A sink with no room holds the pipeline up, and nothing is lost or repeated once there is room again."""

import json
import resource
import sqlite3
import time

import pytest

ROWS = 20000
FILL = f"insert into t select n, md5(n::text) || md5(n::text) from generate_series(1, {ROWS}) n"


def in_file(folder):
    lines = (folder / "out").read_text().split("\n")[:-1]
    return sorted(json.loads(line)["after"]["n"] for line in lines)


def in_sqlite(folder):
    connection = sqlite3.connect(folder / "out", timeout=60)
    try:
        return [n for (n,) in connection.execute("select n from t order by n")]
    finally:
        connection.close()


@pytest.fixture
def keyless(source):
    source.sql("create table t(n int, v text); alter table t replica identity full")
    return source


@pytest.mark.parametrize("kind, read", [("file", in_file), ("sqlite", in_sqlite)])
def test_a_local_file_that_cannot_grow(pipeline, keyless, kind, read):
    p = pipeline(source=keyless.as_source(), sink={"type": kind, "path": "out"}, pipeline={"retry.max-delay": "200ms"})
    p.run()
    daemon = p.start()
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (500_000, resource.RLIM_INFINITY))
    keyless.sql(FILL)
    daemon.wait_for(lambda: "trying again" in daemon.log(), "the failure")
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    end = keyless.value("select pg_current_wal_lsn()")
    keyless.sql("insert into t values (0)")
    confirmed = f"select confirmed_flush_lsn > '{end}' from pg_replication_slots where slot_name = '{keyless.name}'"
    daemon.wait_for(lambda: keyless.value(confirmed), "the commit")
    daemon.stop()
    p.run()
    assert read(p.folder) == list(range(ROWS + 1))


def test_a_database_that_reports_a_full_disk(pipeline, keyless, sink):
    p = pipeline(source=keyless.as_source(), sink=sink.as_sink(), pipeline={"on-error": "dead-letter"})
    p.run()
    sink.sql(
        """create table full_disk(); insert into full_disk default values;
           create function room(n int) returns boolean language plpgsql as $$ begin
             if n = 15000 and exists (select from public.full_disk) then raise disk_full; end if; return true; end $$;
           alter table t add check (room(n))"""
    )
    daemon = p.start()
    keyless.sql(FILL)
    daemon.wait_for(lambda: "trying again" in daemon.log(), "the failure")
    assert not sink.rows("table t") and "make room there" in daemon.log()
    sink.sql("delete from full_disk")
    daemon.wait_for(lambda: sink.value("select count(*) from t"), "the rows")
    assert sink.rows("table t") == keyless.rows("table t")


def test_attempts_that_each_commit_a_little_grow_apart(pipeline, sink):
    """Each attempt delivers the first row of a second, and meets the full disk with the next."""
    table = {"table": "public.t", "columns": {"n": "BIGINT NOT NULL"}, "primary-keys": "n"}
    source = {"type": "datagen", "schema": [table], "rows-per-second": 50, "fields.n.kind": "sequence"}
    sink.sql(
        """create function room() returns boolean language plpgsql as $$ begin
             if current_setting('disk.full', true) = 'yes' then raise disk_full; end if;
             return set_config('disk.full', 'yes', false) = 'yes'; end $$;
           create table t(n bigint primary key check (public.room()))"""
    )
    daemon = pipeline(source=source | {"fields.n.start": 1, "fields.n.end": 1000}, sink=sink.as_sink()).start()
    daemon.wait_for(lambda: "trying again" in daemon.log(), "the failure")
    time.sleep(3)
    assert daemon.log().count("resuming after") < 16

#!/usr/bin/python3
"""PostgreSQL to PostgreSQL at sizes that the tests have no time for, and the delays that they may not measure."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from support.daemon import Pipeline  # noqa: E402
from support.postgres import Server, program  # noqa: E402


def peak_mib(daemon):
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def expect_same(source, sink, *tables):
    for table in tables:
        digest = f"select count(*), sum(hashtextextended(r::text, 0)) from {table} r"
        assert source.sql(digest) == sink.sql(digest), table


def pgbench(pipeline, source, sink):
    subprocess.run([program("pgbench"), "-iq", "-s10", source.url], check=True, stderr=subprocess.DEVNULL)
    pipeline.edit(source={"tables.append-only": "public.pgbench_history"})
    with subprocess.Popen([program("pgbench"), "-n", "-c2", "-T600", source.url], stdout=subprocess.DEVNULL) as load:
        time.sleep(1)
        pipeline.run(timeout=500)
        load.terminate()
    time.sleep(1)
    pipeline.run()
    expect_same(source, sink, *(f"pgbench_{name}" for name in ("accounts", "branches", "tellers", "history")))
    return f"equal, after {sink.value('select count(*) from pgbench_history'):,} transactions during the copy"


def transaction(pipeline, source, sink):
    source.sql("create table t(id int primary key, v text)")
    pipeline.run()
    source.sql("insert into t select n, md5(n::text) from generate_series(1, 5000000) n")
    daemon = pipeline.start()
    daemon.wait_for(lambda: sink.value("select pg_relation_size('t')") > 10 << 20, timeout=500)
    began = time.monotonic()
    daemon.stop()
    stopping = time.monotonic() - began
    daemon = pipeline.start()
    while daemon.alive() and not sink.sql("select 1 from t where id = 5000000"):
        time.sleep(1)
    peak = peak_mib(daemon)
    expect_same(source, sink, "t")
    return f"5,000,000 rows in {peak:.0f} MiB; SIGTERM in the middle took {stopping:.2f} s"


def takeover(pipeline, source, sink):
    source.sql("create table t(id int primary key)")
    pipeline.run()
    first = pipeline.start()
    source.sql("insert into t values (1)")
    first.wait_for(lambda: sink.rows("table t"))
    second = pipeline.start()
    time.sleep(3)
    began = time.monotonic()
    first.kill()
    source.sql("insert into t values (2)")
    second.wait_for(lambda: len(sink.rows("table t")) == 2)
    return f"a standby delivered the next change {time.monotonic() - began:.2f} s after the kill"


def tables(pipeline, source, sink):
    source.sql(
        *(f"create table t{n}(id int primary key, v text); insert into t{n} values (1, 'a')" for n in range(1000))
    )
    began = time.monotonic()
    daemon = pipeline.start()
    daemon.wait_for(lambda: "the snapshot is done" in daemon.log(), timeout=300)
    daemon.wait_for(lambda: not sink.sql("select 1 from tailrace.positions where key = 'copying'"))
    seconds = time.monotonic() - began
    source.sql(";".join(f"update t{n} set v = 'b'" for n in range(1000)))
    daemon.wait_for(lambda: sink.sql("select 1 from t999 where v = 'b'"))
    return f"1,000 tables copied in {seconds:.1f} s, and followed in {peak_mib(daemon):.0f} MiB"


def main():
    rows = {row.__name__: row for row in (pgbench, transaction, takeover, tables)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="ROW", help=", ".join(rows))
    for name in parser.parse_args().names or rows:
        with Server(max_wal_size="4GB") as server, tempfile.TemporaryDirectory() as folder:
            source, sink = server.database(), server.database()
            pipeline = Pipeline(folder, source=source.as_source(), sink=sink.as_sink())
            try:
                print(f"{name}: {rows[name](pipeline, source, sink)}", flush=True)
            finally:
                pipeline.close()


main()

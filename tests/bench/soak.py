#!/usr/bin/python3
"""Runs a pipeline under load with a reload every 15 seconds, printing its memory and descriptors, and then idle."""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from support.daemon import Pipeline, functions  # noqa: E402
from support.postgres import Server, free_port, program  # noqa: E402

BY_BRANCH = (
    "SELECT aid % 100 AS part, count(*) AS n, sum(abalance) AS total FROM public.pgbench_accounts GROUP BY aid % 100"
)
RELOAD_SECONDS = 15
IDLE_SECONDS = 30


def resident_mib(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def cpu_seconds(pid):
    return sum(int((task / "schedstat").read_text().split()[0]) for task in Path(f"/proc/{pid}/task").iterdir()) / 1e9


def under_load(pipeline, source, minutes):
    daemon = pipeline.start("--listen", f"127.0.0.1:{free_port()}")
    pid = daemon.process.pid
    command = [program("pgbench"), "-n", "-R100", f"-T{minutes * 60}", source.url]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL):
        for reloads in range(minutes * 60 // RELOAD_SECONDS):
            time.sleep(RELOAD_SECONDS)
            if reloads % 8 == 7:
                descriptors = len(os.listdir(f"/proc/{pid}/fd"))
                print(f"after {reloads} reloads: {resident_mib(pid):.1f} MiB, {descriptors} descriptors", flush=True)
            daemon.process.send_signal(signal.SIGHUP)
    assert "refused" not in daemon.log()
    pipeline.call("verify")
    daemon.stop()
    print("the sink equals the source")


def idle(pipeline):
    pipeline.run()
    daemon = pipeline.start()
    time.sleep(5)
    before = cpu_seconds(daemon.process.pid)
    time.sleep(IDLE_SECONDS)
    share = (cpu_seconds(daemon.process.pid) - before) / IDLE_SECONDS
    print(f"idle: {share:.2%} of a core, {resident_mib(daemon.process.pid):.1f} MiB")
    daemon.stop()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=20)
    minutes = parser.parse_args().minutes
    with Server() as server, tempfile.TemporaryDirectory(prefix="tailrace-soak-") as folder:
        source, sink = server.database(), server.database()
        subprocess.run([program("pgbench"), "-iq", source.url], check=True, stderr=subprocess.DEVNULL)
        source.sql(
            "alter table pgbench_accounts replica identity full; alter table pgbench_history replica identity full"
        )
        pipeline = Pipeline(
            folder,
            source=source.as_source(),
            sink=sink.as_sink(),
            transform=[{"source-table": "public.pgbench_accounts", "projection": "aid, inc(abalance) AS more"}],
            view=[{"name": "public.totals", "query": BY_BRANCH}],
            pipeline={"parallelism": 2, "user-defined-function": functions(inc="AddOne")},
        )
        try:
            idle(pipeline)
            under_load(pipeline, source, minutes)
        finally:
            pipeline.close()


main()

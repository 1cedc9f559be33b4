"""Figures of one run, and the ratios between two contenders."""

import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from kafka.java import HERE as KAFKA_TESTS
from support.daemon import BINARY

JAVA_ROUNDS = 2


def measure(command, **options):
    """GNU time starts the command, since a child of this process would begin at this process's size."""
    os.sync()
    with tempfile.NamedTemporaryFile("r") as memory, tempfile.TemporaryFile("w+") as log:
        started = time.monotonic()
        process = subprocess.Popen(
            ["/usr/bin/time", "-o", memory.name, "-f", "%M", *map(str, command)], stderr=log, **options
        )
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = time.monotonic() - started
        log.seek(0)
        assert process.returncode == 0, f"{command[0]} failed: {log.read()[-3000:]}"
        return {"seconds": seconds, "cpu_seconds": usage.ru_utime + usage.ru_stime, "mib": int(memory.read()) / 1024}


def cpu_seconds_of(process: int | str, children: bool = False) -> float:
    """The CPU time of a running process, by its id, or else of its children that have ended."""
    fields = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
    user, system = fields[13:15] if children else fields[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def catch_up(pipeline):
    return measure([BINARY, *pipeline.arguments("run", "--until-caught-up")], cwd=pipeline.folder)


def without_start(run, start):
    """Takes a peer's start-up out of its figures. Tailrace's own stays in."""
    apart = {f"start_{key}": start[key] for key in ("seconds", "cpu_seconds")}
    return run | {key: max(run[key] - start[key], 1e-3) for key in ("seconds", "cpu_seconds")} | apart


def medians(runs):
    return {key: statistics.median(run[key] for run in runs) for key in runs[0]}


def result(work, count, peer, ours, theirs, targets, limits=None):
    """Each ratio is the peer's figure over tailrace's, so more is better. `limits` are the most that tailrace may use."""
    ours, theirs = medians(ours), medians(theirs)
    if "cpu_seconds" in ours:
        ours["cpu_us_each"] = ours["cpu_seconds"] / count * 1e6
    ratios = [{"figure": key, "ratio": theirs[key] / ours[key], "target": target} for key, target in targets.items()]
    return {
        "work": work,
        "count": count,
        "peer": peer,
        "ours": ours,
        "theirs": theirs,
        "ratios": ratios,
        "limits": limits or {},
    }


def java(name, artifacts, folder, *flags):
    """Fetches and compiles a program in peers/, and gives the command that runs it."""
    fetch = [KAFKA_TESTS / "jars.sh", *artifacts, "org.slf4j:slf4j-simple:1.7.36"]
    jars = subprocess.run(fetch, check=True, stdout=subprocess.PIPE, text=True).stdout.strip() + "/*"
    source = Path(__file__).parent / "peers" / f"{name}.java"
    # `path` and `classfile` warn of what the peers' own jars name.
    subprocess.run(
        ["javac", "-Xlint:all,-path,-classfile", "-Werror", "-proc:none", "-cp", jars, "-d", folder, source], check=True
    )
    # The parallel collector is the JDK's advice for throughput.
    return [
        "java",
        "-XX:+UseParallelGC",
        *flags,
        "-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
        "-cp",
        f"{jars}:{folder}",
        name,
    ]


def records(*paths):
    for path in paths:
        with open(path, "rb") as lines:
            yield from map(json.loads, lines)


def expect_same(ours, theirs):
    count = 0
    for count, (mine, other) in enumerate(zip(ours, theirs, strict=True), 1):
        assert mine == other, f"record {count} differs:\n{mine}\n{other}"
    assert count, "there is no output"

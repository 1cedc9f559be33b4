"""The daemon under a service manager: readiness, the watchdog, reloads, metrics and status."""

import json
import os
import select
import signal
import socket
import subprocess
import threading
import urllib.error
import urllib.request

import pytest
from support.daemon import BINARY, ROOT, functions, tailrace
from support.postgres import Server, free_port
from support.tools import promtool


class Manager:
    """Plays systemd's end of NOTIFY_SOCKET."""

    def __init__(self, folder):
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.socket.bind(str(folder / "notify"))
        self.socket.settimeout(90)
        self.env = {"NOTIFY_SOCKET": str(folder / "notify"), "WATCHDOG_USEC": "30000000"}

    def until(self, wanted):
        """The fields of the messages up to the first that has this one."""
        seen = []
        while not any(field.startswith(wanted) for field in seen):
            seen += self.socket.recv(4096).decode().split("\n")
        return seen

    def pending(self):
        """Takes the messages that have come. A sender waits while the socket holds too many."""
        messages = []
        while select.select([self.socket], [], [], 0)[0]:
            messages.append(self.socket.recv(4096).decode())
        return messages


class Load(threading.Thread):
    """Appends numbered rows, to a table with no key, until the `with` block ends."""

    def __init__(self, database):
        super().__init__()
        self.database, self.done = database, threading.Event()

    def run(self):
        connection = self.database.connect()
        for n in range(0, 10**6, 20):
            connection.cursor().execute(f"insert into t select generate_series({n}, {n + 19})")
            if self.done.wait(0.005):
                break
        connection.close()

    def __enter__(self):
        self.start()

    def __exit__(self, *_):
        self.done.set()
        self.join()


def fetch(port, path):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            f"http://127.0.0.1:{port}{path}"
        ) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as failure:
        return failure.code, ""
    except OSError:
        return None, ""


def metric(port, name):
    lines = [line for line in fetch(port, "/metrics")[1].splitlines() if line.startswith(f"tailrace_{name}")]
    return float(lines[0].split()[-1]) if lines else None


def status_of(p):
    return json.loads(p.call("status", "--json").stdout)


def rule(step):
    return [{"source-table": "public.t", "projection": f"n, inc(n) + {step} AS m"}]


@pytest.mark.threads
def test_reloads_under_load_lose_and_repeat_nothing(pipeline, source, tmp_path):
    source.sql("create table t(n int); alter table t replica identity full")
    p = pipeline(
        source=source.as_source(),
        sink={"type": "file", "path": "out.jsonl"},
        transform=rule(0),
        pipeline={"parallelism": 2, "user-defined-function": functions(inc="AddOne")},
    )
    manager, output = Manager(tmp_path), p.folder / "out.jsonl"
    daemon = p.start(env=manager.env)
    manager.until("READY=1")
    manager.until("WATCHDOG=1")

    def reload_and_see_more():
        daemon.process.send_signal(signal.SIGHUP)
        assert any(field.startswith("MONOTONIC_USEC=") for field in manager.until("RELOADING=1"))
        manager.until("READY=1")
        size = output.stat().st_size
        daemon.wait_for(lambda: output.stat().st_size > size + 50000, "more output")

    with Load(source):
        daemon.wait_for(lambda: output.exists() and output.stat().st_size, "output")
        p.edit(transform=[{"source-table": "public.t", "projection": "nn"}])
        reload_and_see_more()
        assert "reload refused" in daemon.log() and "did you mean n?" in daemon.log()
        for step in (100, 200):
            p.edit(transform=rule(step))
            reload_and_see_more()
        daemon.process.send_signal(signal.SIGTERM)
        manager.until("STOPPING=1")
        daemon.wait()
    p.run()

    rows = [json.loads(line)["after"] for line in open(output)]
    assert [row["n"] for row in rows] == list(range(source.value("select count(*) from t")))
    steps = [row["m"] - row["n"] - 1 for row in rows]
    assert steps == sorted(steps) and set(steps) == {0, 100, 200}
    assert all(len(set(steps[start : start + 20])) == 1 for start in range(0, len(steps), 20))


@pytest.mark.threads
def test_metrics_health_and_status_through_an_outage(pipeline, source):
    source.sql("create table t(id int primary key)")
    port = free_port()
    with Server() as far:
        sink = far.database()
        p = pipeline(source=source.as_source(), sink=sink.as_sink(), pipeline={"retry.max-delay": "200ms"})
        p.run()
        daemon = p.start("--listen", f"127.0.0.1:{port}")
        daemon.wait_for(lambda: fetch(port, "/readyz")[0] == 200, "readiness")
        source.sql("insert into t values (1), (2); delete from t where id = 1")
        daemon.wait_for(lambda: 'tailrace_changes_total{table="public.t",op="delete"} 1' in fetch(port, "/metrics")[1])
        page = fetch(port, "/metrics")[1]
        assert 'tailrace_changes_total{table="public.t",op="insert"} 2' in page
        subprocess.run([promtool(), "check", "metrics"], input=page, text=True, check=True)
        assert fetch(port, "/nothing")[0] == 404

        daemon.wait_for(lambda: "tailrace_changes_total" in status_of(p)["metrics"], "the status file")
        assert (status_of(p)["phase"], status_of(p)["pid"]) == ("running", daemon.process.pid)
        assert "insert: 2" in p.call("status").stdout
        assert "stop it first" in p.call("drop", exit=78).stderr

        far.stop("immediate")
        source.sql("insert into t values (3)")
        daemon.wait_for(lambda: fetch(port, "/readyz")[0] == 503, "unreadiness")
        assert fetch(port, "/healthz")[0] == 200
        assert "error" in status_of(p)["sink"]
        held = metric(port, "postgres_wal_held_bytes")
        source.sql("select pg_logical_emit_message(true, 'filler', repeat('x', 4000000))")
        daemon.wait_for(lambda: metric(port, "postgres_wal_held_bytes") > held + 2000000, "the WAL to show")
        far.start()
        daemon.wait_for(lambda: sink.rows("table t") == ["(2)", "(3)"], "the sink")
        daemon.stop()
        last = status_of(p)
        assert (last["running"], last["phase"], last["sink"]["has_position"]) == (False, "stopped", True)


def test_a_daemon_that_waits_for_its_sink_is_no_standby(pipeline, source, sink):
    source.sql("create table t(id int primary key)")
    p = pipeline(source=source.as_source(), sink=sink.as_sink())
    p.run()
    blocker = sink.connect(autocommit=False)
    blocker.cursor().execute("lock table tailrace.claims")
    ports = free_port(), free_port()
    first = p.start("--listen", f"127.0.0.1:{ports[0]}")
    first.wait_for(lambda: sink.value("select count(*) from pg_locks where not granted"), "the sink to block")
    second = p.start("--listen", f"127.0.0.1:{ports[1]}")
    second.wait_for(lambda: metric(ports[1], "standby") == 1, "the standby")
    first.wait_for(lambda: status_of(p)["phase"] == "connecting", "the report")
    assert (metric(ports[0], "standby"), metric(ports[0], "connected")) == (0, 0)
    blocker.close()
    first.stop()
    second.wait_for(lambda: (metric(ports[1], "standby"), metric(ports[1], "connected")) == (0, 1), "the takeover")


def test_status_says_how_the_last_run_ended(pipeline, source, sink, tmp_path):
    source.sql("create table t(id int primary key)")
    p = pipeline(source=source.as_source(), sink=sink.as_sink())
    p.run()
    assert status_of(p)["error"] is None
    daemon = p.start()
    daemon.wait_for(lambda: status_of(p)["phase"] == "running", "the report")
    daemon.kill()
    assert "killed" in status_of(p)["error"]
    source.sql("alter table t drop constraint t_pkey")
    manager = Manager(tmp_path)
    daemon = p.start(env=manager.env)
    line = manager.until(f"STATUS={p.file}")[-1]
    daemon.wait(exit=78)
    assert "public.t" in line and line == "STATUS=" + status_of(p)["error"]


HANGING = """
#include <fcntl.h>
#include <tailrace/udf.h>
#include <unistd.h>
static int hang(void) { close(creat("hung", 0600)); while (access("go", F_OK)) usleep(10000); return 0; }
static int eval(tr_call *call, const tr_value *args, tr_value *result) { *result = *args; return hang(); }
static int add(tr_call *call, void *state, const tr_value *args) { return hang(); }
static int value(tr_call *call, const void *state, tr_value *result) { result->i64 = 0; return 0; }
TR_PLUGIN({.name = "Scalar", .signature = "(BIGINT) -> BIGINT", .flags = TR_PURE, .eval = eval},
          {.name = "Sum", .signature = "(BIGINT) -> BIGINT", .flags = TR_PURE, .kind = TR_AGGREGATE,
           .accumulator_size = 8, .accumulate = add, .retract = add, .value = value})
"""
NUMBERS = {"type": "datagen", "schema": [{"table": "a.t", "columns": {"id": "BIGINT NOT NULL"}}]}


@pytest.mark.parametrize(
    "name,use",
    [
        ("Scalar", {"transform": [{"source-table": "a.t", "projection": "f(id) AS n"}]}),
        ("Sum", {"view": [{"name": "a.v", "query": "SELECT id, f(id) AS n FROM a.t GROUP BY id"}]}),
    ],
)
def test_the_watchdog_is_not_fed_while_a_function_hangs(pipeline, tmp_path, name, use):
    tailrace("udf", "new", "hanging", cwd=tmp_path)
    (tmp_path / "hanging/hanging.c").write_text(HANGING)
    subprocess.run(["make", "-C", tmp_path / "hanging"], check=True, capture_output=True)
    registered = {"user-defined-function": [{"name": "f", "classpath": f"hanging.{name}"}]}
    p = pipeline(source=NUMBERS | {"rows-per-second": 5}, sink={"type": "values"}, pipeline=registered, **use)
    manager, port = Manager(tmp_path), free_port()
    env = manager.env | {"WATCHDOG_USEC": "400000"}
    daemon = p.start("--listen", f"127.0.0.1:{port}", "--udf-path", tmp_path / "hanging", env=env)

    def starved():
        manager.pending()
        return (p.folder / "hung").exists() and fetch(port, "/healthz")[0] == 503

    daemon.wait_for(starved, "ill health")
    manager.pending()
    daemon.process.send_signal(signal.SIGHUP)
    assert "WATCHDOG=1" not in manager.until("RELOADING=1")
    (p.folder / "go").touch()
    manager.until("WATCHDOG=1")
    manager.socket.close()
    daemon.stop()


def test_a_stop_is_not_taken_for_having_caught_up(pipeline):
    p = pipeline(source=NUMBERS | {"rows-per-second": 5, "number-of-rows": 10**6}, sink={"type": "values"})
    daemon = p.start("--until-caught-up")
    daemon.wait_for(daemon.output, "output")
    daemon.process.send_signal(signal.SIGTERM)
    daemon.wait(exit=75)


def test_a_stop_does_not_wait_for_a_function_to_load(pipeline):
    registered = {"udf-path": ".", "user-defined-function": [{"name": "f", "classpath": "slow.f"}]}
    p = pipeline(source=NUMBERS, sink={"type": "values"}, pipeline=registered)
    (p.folder / "slow.py").write_text(f"import time\nopen('{p.folder}/loading', 'w')\ntime.sleep(999)")
    daemon = p.start()
    daemon.wait_for((p.folder / "loading").exists, "the import")
    daemon.stop()


@pytest.mark.parametrize("format,start", [("text", "<3>"), ("json", '<3>{"time"')])
def test_the_journal_gets_priorities(tmp_path, format, start):
    with open(tmp_path / "journal", "w") as journal:
        stream = os.fstat(journal.fileno())
        env = os.environ | {"JOURNAL_STREAM": f"{stream.st_dev}:{stream.st_ino}"}
        subprocess.run([BINARY, "run", tmp_path / "absent.yaml", "--log-format", format], stderr=journal, env=env)
    assert (tmp_path / "journal").read_text().startswith(start)


def test_a_server_that_was_never_reached_exits_with_75(pipeline, source):
    source.sql("create table t(id int primary key)")
    p = pipeline(source=source.as_source(), sink=source.as_sink(port=free_port(), password="hunter2"))
    said = p.edit(pipeline={"retry.max-delay": "100ms"}).run(exit=75).stderr
    assert "giving up" in said and said.count("trying again") == 1 and "hunter2" not in said


def test_a_stop_gives_up_a_commit_that_is_blocked(pipeline, source, sink):
    source.sql("create table t(id int primary key)")
    p = pipeline(source=source.as_source(), sink=sink.as_sink())
    p.run()
    blocker = sink.connect(autocommit=False)
    blocker.cursor().execute("lock table t")
    source.sql("insert into t values (1)")
    daemon = p.start()
    daemon.wait_for(lambda: sink.value("select count(*) from pg_locks where not granted"), "the sink to block")
    daemon.wait_for(
        lambda: status_of(p)["metrics"].get("tailrace_lag_seconds", [{}])[0].get("value"), "the lag to show"
    )
    daemon.stop()
    blocker.close()
    p.run()
    assert sink.rows("table t") == ["(1)"]


def test_resnapshot_reaches_a_running_daemon(pipeline, source, sink):
    source.sql("create table t(id int primary key, v text); insert into t values (1, 'a')")
    p = pipeline(source=source.as_source(), sink=sink.as_sink())
    p.run()
    daemon = p.start()
    sink.sql("update t set v = 'damaged'")
    assert "did you mean public.t?" in p.call("resnapshot", "public.tt", exit=78).stderr
    p.call("resnapshot", "public.t")
    daemon.wait_for(lambda: sink.rows("table t") == ["(1,a)"], "the copy")
    daemon.wait_for(lambda: not list(p.state.glob("*/resnapshot/*")), "the request to go")


def test_quickstart(monkeypatch):
    monkeypatch.setenv("TAILRACE", str(BINARY))
    shown = subprocess.run([ROOT / "examples" / "quickstart.sh"], capture_output=True, text=True, check=True).stdout
    assert "BARBARA" in shown and "order #2" in shown


@pytest.mark.parametrize("edit", ["slot", "sink"])
def test_a_file_that_is_refused_after_it_took_over_gives_way(pipeline, source, sink, edit):
    source.sql("create table t(id int primary key)")
    p, port = pipeline(source=source.as_source(), sink=sink.as_sink()), free_port()
    p.run()
    daemon, good = p.start("--listen", f"127.0.0.1:{port}"), dict(p.blocks)
    daemon.wait_for(lambda: fetch(port, "/readyz")[0] == 200, "readiness")
    if edit == "slot":
        p.edit(source={"slot.name": f"{source.name}_other"})
    else:
        p.blocks["sink"] = {"type": "sqlite", "path": "other.db"}
        p.edit()
    daemon.process.send_signal(signal.SIGHUP)
    daemon.wait_for(lambda: metric(port, "reload_failed"), "the refusal")
    source.sql("insert into t values (1)")
    daemon.wait_for(lambda: sink.sql("table t") == [(1,)], "the row")
    assert "the earlier pipeline runs again" in daemon.log()

    p.blocks = good
    p.edit()
    daemon.process.send_signal(signal.SIGHUP)
    daemon.wait_for(lambda: metric(port, "reload_failed") == 0, "the next reload")
    daemon.stop()


def test_a_failure_that_is_not_utf8_is_still_in_the_status_and_the_log(pipeline):
    p = pipeline(source={"type": "file", "path": "in.avro", "format": "avro"}, sink={"type": "stdout"})
    (p.folder / "in.avro").write_bytes(b"Obj\x01\x02\x14avro.codec\x0ecaf\xe9-\xc3\xa9\x00" + bytes(16))
    assert "compressed with caf?-é" in p.run(exit=65).stderr
    assert "compressed with caf?-é" in status_of(p)["error"]

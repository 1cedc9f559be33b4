"""The daemon under a service manager: readiness, the watchdog, reloads, metrics and status."""

import json
import signal
import socket
import subprocess
import threading
import urllib.error
import urllib.request

import pytest
from support.daemon import BINARY, ROOT, functions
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
        p = pipeline(source=source.as_source(), sink=sink.as_sink())
        p.run()
        daemon = p.start("--listen", f"127.0.0.1:{port}")
        daemon.wait_for(lambda: fetch(port, "/readyz")[0] == 200, "readiness")
        source.sql("insert into t values (1), (2); delete from t where id = 1")
        daemon.wait_for(lambda: 'tailrace_changes_total{table="public.t",op="delete"} 1' in fetch(port, "/metrics")[1])
        page = fetch(port, "/metrics")[1]
        assert 'tailrace_changes_total{table="public.t",op="insert"} 2' in page
        subprocess.run([promtool(), "check", "metrics"], input=page, text=True, check=True)
        assert fetch(port, "/nothing")[0] == 404

        def status():
            return json.loads(p.call("status", "--json").stdout)

        daemon.wait_for(lambda: "tailrace_changes_total" in status()["metrics"], "the status file")
        assert (status()["phase"], status()["pid"]) == ("running", daemon.process.pid)
        assert "insert 2" in p.call("status").stdout
        assert "stop it first" in p.call("drop", exit=78).stderr

        far.stop("immediate")
        source.sql("insert into t values (3)")
        daemon.wait_for(lambda: fetch(port, "/readyz")[0] == 503, "unreadiness")
        assert fetch(port, "/healthz")[0] == 200
        assert "error" in status()["sink"]
        far.start()
        daemon.wait_for(lambda: sink.rows("table t") == ["(2)", "(3)"], "the sink")
        daemon.stop()
        assert (status()["running"], status()["phase"], status()["sink"]["has_position"]) == (False, "stopped", True)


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

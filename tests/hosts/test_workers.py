"""What is the same in both languages: supervision, output and async calls."""

import os
import re
import signal
from pathlib import Path

import pytest
from hosts.jars import NEWEST_CDC, NEWEST_FLINK
from hosts.rows import DEAD_LETTERS, parse
from support.daemon import wait_for
from support.stores import edit_values

CLASSPATHS = {
    "noisy": ("probe.Cdc$Noisy", "probes.noisy"),
    "fragile": ("probe.Cdc$Fragile", "probes.fragile"),
    "cannot_open": ("probe.Cdc$CannotOpen", "probes.CannotOpen"),
    "tally": ("probe.Flink$Tally", "probes.Tally"),
    "crowd": ("probe.Async$Crowd", "probes.Crowd"),
    "flaky": ("probe.Async$Flaky", "probes.flaky"),
    "recovering": ("probe.Async$Recovering", "probes.Recovering"),
    "upto": ("probe.Async$Upto", "probes.upto"),
}


@pytest.fixture(params=["java", "python"])
def using(request, table, jars):
    """Makes a table with the functions of these names in one language. Each value holds more keys of the entry."""

    def make(columns=None, settings=None, **entries):
        column = request.param == "python"
        functions = {name: {"classpath": CLASSPATHS[name][column], **keys} for name, keys in entries.items()}
        places = [] if column else [jars[NEWEST_CDC], jars[NEWEST_FLINK]]
        return table(columns or {}, functions, jars=places, settings=settings)

    return make


def attempts(t):
    return (t.pipeline.folder / "attempts").stat().st_size


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def expect_gone(log):
    """The processes that `fragile` named when it hung."""
    pids = re.search(r"hanging as (\d+) with (\d+)", log).groups()
    wait_for(lambda: not any(map(is_running, pids)), "the worker and its child to end")


def test_prints_go_to_the_log_and_corrupt_nothing(using):
    t = using(noisy={}).insert([], [], [])
    assert t.compute("noisy(id)") == [[1], [2], [3]]
    assert "on stderr -1" in t.log and "raw" in t.log and "on stdout 3" in t.log


@pytest.mark.threads
def test_a_batch_is_tried_again_when_its_worker_dies(using):
    t = using(fragile={}).insert(*[[]] * 5)
    assert t.compute("fragile(id, 3, 'die', 2)") == [[10], [20], [30], [40], [50]]
    assert attempts(t) == 2
    assert "exited with code 7; trying again in a new worker (2 of 2)" in t.log


def test_a_batch_is_tried_again_when_its_worker_hangs(using):
    t = using(fragile={"worker.timeout": "2s", "worker.retries": 9}).insert([], [], [])
    assert t.compute("fragile(id, 2, 'hang', 1)") == [[10], [20], [30]]
    assert "made no progress for 2 s" in t.log


def test_a_forked_child_does_not_answer_for_its_worker(table):
    assert table({}, {"forking": "probes.forking"}).insert([], []).compute("forking(id)") == [[1], [2]]


def test_a_slow_batch_is_not_a_hung_one(table):
    t = table({}, {"slow": {"classpath": "probes.slow", "worker.timeout": "2s", "worker.retries": 0}})
    assert t.insert(*[[]] * 24).compute("slow(id)") == [[key] for key in range(1, 25)]


def test_a_row_that_always_ends_its_worker_fails_alone(using):
    t = using(settings=DEAD_LETTERS, fragile={"worker.retries": 1}).insert([], [], [])
    assert t.compute("fragile(id, 2, 'die', 99)") == [[10], [30]]
    assert attempts(t) == 2
    assert "fragile: given up after 2 attempts" in t.causes()[2]


def test_a_function_that_always_ends_its_worker_stops_the_run(table):
    t = table({}, {"fragile": {"classpath": "probes.fragile", "worker.retries": 0}}, settings=DEAD_LETTERS)
    assert t.insert(*[[]] * 9).compute("fragile(id, 0, 'die', 99)", exit=65) == []
    assert attempts(t) == 4
    assert "function fragile: given up after 1 attempt: the Python worker exited with code 7" in t.log


def test_an_aggregate_counts_each_row_once(using):
    t = using({"word": "STRING"}, DEAD_LETTERS, tally={})
    t.view(append_only=True, words="SELECT tally(word) AS words FROM s.t").insert(["a"], ["a"], []).run()
    t.insert(["a"], ["die"], ["bad"], ["longest"]).run()
    assert "exited with code 7" in t.log
    assert t.viewed("words")[-1][0] == "{a=3, die=1, longest=1, null=1} longest"
    assert list(t.causes()) == [6]


def test_an_accumulator_from_a_newer_release_is_refused(using):
    t = using({"word": "STRING"}, tally={})
    t.view(append_only=True, words="SELECT tally(word) AS words FROM s.t").insert(["a"]).run()
    # The version byte, and what Kryo or pickle starts with.
    saved = re.compile(rb"\x02(?=\x27\x01)|\x01(?=\x80\x05)")
    changed = sum(
        edit_values(path, lambda _, value: saved.sub(b"\x03", value)) for path in t.pipeline.state.rglob("*.db")
    )
    assert changed == 1
    t.insert(["b"]).run(exit=65)
    assert "its accumulator was saved by a newer release" in t.log


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM], ids=["kill", "stop"])
def test_no_worker_outlives_the_daemon(using, how):
    t = using(fragile={}).insert([]).project("id, fragile(id, 1, 'hang', 9) AS c")
    daemon = t.pipeline.start()
    daemon.wait_for(lambda: "hanging as" in daemon.log())
    daemon.process.send_signal(how)
    daemon.wait(exit=0 if how == signal.SIGTERM else None)
    expect_gone(daemon.log())
    assert daemon.output() == ""


def test_a_worker_that_is_killed_while_idle_is_replaced(table):
    t = table({}, {"worker_of": "probes.worker_of"}).project("id, worker_of(id) AS pid")
    t.input.unlink()
    os.mkfifo(t.input)
    keep_open = os.open(t.input, os.O_RDWR)
    daemon = t.pipeline.start()

    def worker_for_next_row():
        t.insert([])
        daemon.wait_for(lambda: daemon.output().count("\n") == t.count)
        return parse(daemon.output())[-1]["after"]["pid"]

    first = worker_for_next_row()
    assert worker_for_next_row() == first
    os.kill(first, signal.SIGKILL)
    second = worker_for_next_row()
    os.close(keep_open)
    daemon.wait()
    assert second != first and not is_running(second)


def test_a_function_that_cannot_open_is_refused(using):
    t = using(cannot_open={}).insert([])
    t.compute("cannot_open(id)", exit=78)
    assert "opening function cannot_open" in t.log and "no such model" in t.log


def test_async_calls_keep_their_order_and_their_capacity(using):
    t = using(crowd={"async.capacity": 8}).insert(*[[]] * 60)
    keys, most = zip(*(map(int, text.split("/")) for (text,) in t.compute("crowd(id)")), strict=True)
    assert list(keys) == list(range(1, 61))
    assert 1 < max(most) <= 8


def test_async_calls_are_retried_and_time_out(using):
    t = using({"failures": "INT"}, DEAD_LETTERS, flaky={"async.retries": 1, "async.timeout": "1s"})
    assert t.insert([0], [1], [2], [-1], []).compute("flaky(id, failures)") == [[1], [2], [None]]
    assert "attempt 2" in t.causes()[3]
    assert "timed out after 1000 ms" in t.causes()[4]


def test_async_retries_wait_for_an_outage_to_pass(using):
    t = using({"millis": "INT"}, recovering={"async.retries": 6})
    assert t.insert([400]).compute("recovering(millis)") == [[400]]


def test_async_table_functions(using):
    t = using({"limit": "INT"}, upto={"deterministic": True}).insert([2], [0], [], [1])
    t.view(rows="SELECT id, n FROM s.t, LATERAL TABLE(upto(`limit`)) AS f(n)").run()
    assert [row[:2] for row in t.viewed("rows")] == [(1, 1), (1, 2), (4, 1)]


def test_a_new_worker_does_not_go_on_with_other_code(table):
    t = table({}, {"pid": "mine.pid"}, settings={"udf-path": "."}).project("id, pid(id) AS pid")
    module = t.pipeline.folder / "mine.py"
    module.write_text("import os\ndef pid(id: int) -> int: return os.getpid()\n")
    t.input.unlink()
    os.mkfifo(t.input)
    with open(t.input, "r+b", buffering=0):
        daemon = t.pipeline.start()
        t.insert([])
        daemon.wait_for(lambda: daemon.output().endswith("\n"))
        module.write_text(module.read_text().replace("getpid", "getuid"))
        os.kill(parse(daemon.output())[0]["after"]["pid"], signal.SIGKILL)
        t.insert([])
        daemon.wait(exit=78)
    assert "its code was changed" in daemon.log() and daemon.output().count("\n") == 1

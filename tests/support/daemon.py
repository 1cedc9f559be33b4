"""Runs the built binary as a user would. TAILRACE names it; the default is build/tailrace."""

import os
import signal
import subprocess
import time
import urllib.request
from pathlib import Path

import yaml

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("TAILRACE", ROOT / "build" / "tailrace")).resolve()
BUILD = BINARY.parent
UDF_PATH = BUILD / "examples" / "udf"
SANITIZER_REPORTS = ("AddressSanitizer", "LeakSanitizer", "ThreadSanitizer", "runtime error:")


def expect_no_report(stderr):
    assert not any(mark in stderr for mark in SANITIZER_REPORTS), stderr


def tailrace(*arguments, exit=0, env=None, timeout=120, **options):
    """Runs one command to its end, and checks its exit code unless `exit` is None."""
    done = subprocess.run(
        [BINARY, *map(str, arguments)],
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        env={**os.environ, **(env or {})},
        timeout=timeout,
        **options,
    )
    expect_no_report(done.stderr)
    assert exit is None or done.returncode == exit, f"exit {done.returncode}: {done.stderr[-3000:]}"
    return done


def wait_for(condition, what="the condition", timeout=90):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.03)
    return result


def metric(port, name):
    """Of a daemon that listens on loopback. The name has its labels."""
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as answer:
        return float(answer.read().decode().split(f"\n{name} ")[1].split()[0])


def functions(**classes):
    """The entries of `user-defined-function` for example functions: functions(inc="AddOne")."""
    return [{"name": name, "classpath": f"tailrace.examples.{example}"} for name, example in classes.items()]


class Daemon:
    """A `run` in the background. Its output goes to files."""

    def __init__(self, command, folder, number, env):
        self.out_path, self.log_path = folder / f"out{number}", folder / f"log{number}"
        with open(self.out_path, "wb") as out, open(self.log_path, "wb") as log:
            self.process = subprocess.Popen(
                command, cwd=folder, stdin=subprocess.DEVNULL, stdout=out, stderr=log, env={**os.environ, **(env or {})}
            )

    def log(self):
        return self.log_path.read_text(errors="replace")

    def output(self):
        return self.out_path.read_text(errors="replace")

    def alive(self):
        return self.process.poll() is None

    def wait_for(self, condition, what="the condition", timeout=90):
        """Like wait_for, but fails at once, with the log, if the daemon ends."""

        def met():
            was_alive = self.alive()
            result = condition()
            assert result or was_alive, f"exit {self.process.returncode} while waiting for {what}: {self.log()[-3000:]}"
            return result

        return wait_for(met, what, timeout)

    def wait(self, exit=0, timeout=90):
        code = self.process.wait(timeout)
        expect_no_report(self.log())
        assert exit is None or code == exit, f"exit {code}: {self.log()[-3000:]}"
        return code

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        self.wait()

    def kill(self):
        self.process.kill()
        self.wait(exit=None)


class Pipeline:
    """pipeline.yaml in a folder of its own, which is also the working directory of each command."""

    def __init__(self, folder, **blocks):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.file = self.folder / "pipeline.yaml"
        self.state = self.folder / "state"
        self.blocks = {}
        self.daemons = []
        self.edit(**blocks)

    def edit(self, **blocks):
        """Merges maps key by key, and replaces lists."""
        for name, block in blocks.items():
            self.blocks[name] = {**self.blocks.get(name, {}), **block} if isinstance(block, dict) else block
        self.file.write_text(yaml.safe_dump(self.blocks, sort_keys=False, allow_unicode=True), encoding="utf-8")
        return self

    def arguments(self, verb, *more):
        return [verb, self.file, *more, "--state-dir", self.state, "--udf-path", UDF_PATH]

    def call(self, verb, *more, **options):
        return tailrace(*self.arguments(verb, *more), cwd=self.folder, **options)

    def run(self, *more, **options):
        """Runs until caught up."""
        return self.call("run", "--until-caught-up", *more, **options)

    def start(self, *more, env=None):
        command = [BINARY, *map(str, self.arguments("run", *more))]
        self.daemons.append(Daemon(command, self.folder, len(self.daemons), env))
        return self.daemons[-1]

    def close(self):
        for daemon in self.daemons:
            daemon.process.kill()
        for daemon in self.daemons:
            daemon.wait(exit=None)

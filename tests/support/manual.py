"""Follows a page of the manual as a reader would: saves its files, runs its SQL and commands, and expects its results."""

import os
import re
import shlex
import subprocess
import time

from support.daemon import BINARY, ROOT, Daemon, expect_no_report
from support.postgres import Server, program

RECIPES = ROOT / "docs" / "recipes"


def blocks(page, until=None):
    """The language and the text of each fenced block, in all the page or before the text `until`."""
    text = page.read_text(encoding="utf-8")
    return re.findall(r"^```(\w*)\n(.*?)^```$", text.partition(until)[0] if until else text, re.M | re.S)


def comparable(output):
    """Without blank lines, spaces at the ends of lines, and the clock."""
    output = re.sub(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d", "TIME", output)
    return [line.rstrip() for line in output.splitlines() if line.strip()]


class Reader:
    """Has a PostgreSQL server that is set up as docs/recipes/README.md says, for one `with` block.

    `ports` maps each other port that the page names to the test's own."""

    def __init__(self, folder, ports=()):
        self.folder, self.server, self.daemon = folder, Server(), None
        self.ports = {5432: self.server.port, **dict(ports)}
        self.env = {
            "PATH": f"{BINARY.parent}:{os.environ['PATH']}",
            "XDG_STATE_HOME": str(folder / "state"),
            "PGOPTIONS": "-c client_min_messages=warning",
        }

    def __enter__(self):
        self.server.__enter__()
        (_, as_administrator), (_, exports) = blocks(RECIPES / "README.md")
        self.finish(self.psql(as_administrator, "postgres", "postgres"))
        self.shell(exports)
        return self

    def __exit__(self, *_):
        try:
            if self.daemon:
                self.daemon.kill()
        finally:
            self.server.__exit__()

    def local(self, text):
        return re.sub(r"\b\d{4}\b", lambda port: str(self.ports.get(int(port[0]), port[0])), text)

    def call(self, command, script):
        env = {**os.environ, **self.env}
        done = subprocess.run(command, input=script, cwd=self.folder, env=env, capture_output=True, text=True)
        expect_no_report(done.stderr)
        return done

    def psql(self, script, user="app", database="shop"):
        address = ["-h", "127.0.0.1", "-p", str(self.server.port), "-U", user, database]
        return self.call([program("psql"), "-Xq", "-v", "ON_ERROR_STOP=1", "-P", "footer=off", *address], script)

    def bash(self, script):
        return self.call(["bash", "-e", "-o", "pipefail", "-c", self.local(script)], "")

    def finish(self, done):
        assert done.returncode == 0, f"{done.args[-1]}\n{done.stdout}{done.stderr}"

    def shell(self, script):
        """A plain `run` goes on in the background, until a command comes for which the page says to stop it."""
        for line in script.splitlines():
            words = shlex.split(line, comments=True)
            if words[0] == "export":
                self.env.update([words[1].split("=", 1)])
            elif words[:2] == ["tailrace", "run"] and "--until-caught-up" not in words:
                self.daemon = Daemon([BINARY, *words[1:]], self.folder, 0, self.env)
            else:
                if words[:2] == ["tailrace", "cutover"] and "--sql" not in words:
                    self.stop()
                self.finish(self.bash(line))

    def stop(self):
        if self.daemon:
            self.daemon.stop()
        self.daemon = None

    def expect(self, ask, result):
        """Asks again while the daemon may still be catching up."""
        deadline = time.monotonic() + 90
        while comparable((done := ask()).stdout) != comparable(result):
            log = self.daemon.log() if self.daemon else ""
            waiting = self.daemon and self.daemon.alive() and time.monotonic() < deadline
            assert waiting, f"the page shows\n{result}but the result is\n{done.stdout}{done.stderr}\n{log}"
            time.sleep(0.1)

    def follow(self, steps):
        """A `text` block is the result of the block before it. Returns how many results were as shown."""
        for (language, text), (next_language, result) in zip(steps, [*steps[1:], ("", "")], strict=True):
            if language == "yaml":
                (self.folder / re.match(r"# (\S+)", text)[1]).write_text(self.local(text))
            elif next_language == "text":
                ask = self.psql if language == "sql" else self.bash
                self.expect(lambda ask=ask, text=text: ask(text), result)
            elif language == "sql":
                self.finish(self.psql(text))
            elif language == "sh":
                self.shell(text)
        return sum(language == "text" for language, _ in steps)


def follow_recipe(name, folder, ports=()):
    with Reader(folder, ports) as reader:
        assert reader.follow(blocks(RECIPES / name)) > 0
        reader.stop()


def follow_openings(names, folder, ports=()):
    """Runs the example that each page has before its first section, over the table that the contents give."""
    with Reader(folder, ports) as reader:
        for name in names:
            reader.finish(reader.psql("drop table if exists orders; \\c warehouse\ndrop table if exists orders"))
            assert reader.follow(blocks(ROOT / "docs/README.md") + blocks(ROOT / "docs" / name, "\n## ")) > 0
            reader.stop()
